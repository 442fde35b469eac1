package destination

import (
	"context"
	"errors"

	"github.com/lsnflow/lsnflow/internal/fault"
)

const causeEmptied = "it was emptied, and `verify --repair` asked for its rows again"

// AllowRefill lets the consumer go on with a table that was emptied, once the repair of its rows is queued. The table
// is unproven from then on. It reports false, and writes nothing, for a table that was not emptied.
func (r *Reader) AllowRefill(ctx context.Context) (allowed bool, err error) {
	t := r.table
	err = r.inspector.patiently(ctx, always, func() error {
		t.checkNotEmptied()
		return t.db.flush(ctx)
	})
	if !errors.Is(err, errChanged) {
		return false, failed("read "+t.target, err)
	}
	if t.record.Doubted {
		return false, fault.New(fault.DestinationChanged, "the consumer has stopped because %s, and takes no repair", t.record.doubtCause()).
			Fix("run `lsnflow consume --rebuild %s`", t.source.Name)
	}
	err = r.inspector.repeat(ctx, always, func() error {
		return t.checkpointer.amendProofs(ctx, func() error { return t.recordAsEmpty(ctx) })
	})
	return err == nil, failed("let the repair fill "+t.target, err)
}

// recordAsEmpty keeps the rest of the table's proof, which is the consumer's.
func (t *Table) recordAsEmpty(ctx context.Context) error {
	updated, err := t.db.exec(ctx, "UPDATE "+t.books.own(proofsTable)+" SET unproven = ?, cause = ?, revision = ? WHERE "+ofTable,
		append([]any{true, causeEmptied, NewID()}, t.books.tableArgs(t.source.Name)...)...)
	if err != nil {
		return err
	}
	if updated == 0 {
		t.checkpointer.writeProof(t.source.Name, Proof{Unproven: true, Cause: causeEmptied})
	}
	t.recountRows()
	return nil
}
