package destination

import (
	"context"

	"github.com/lsnflow/lsnflow/schema"
)

// BulkRows is the size from which a batch may be appended.
const BulkRows = bulkRows

// OnlyAppends reports whether the staged writes would be appended. A wrong yes shows nowhere else, because the
// commit is refused and then tried with care.
func (t *Table) OnlyAppends(ctx context.Context) (bool, error) {
	t.checkAppends()
	err := t.db.flush(ctx)
	return t.pending.appends, err
}

// Rows reads the destination table back as source values.
func (t *Table) Rows(ctx context.Context) (all []schema.Row, err error) {
	scanned, into := cells(len(t.columns))
	err = t.db.query(ctx, into, func() error {
		row := make(schema.Row, len(t.source.Columns))
		t.readRow(row, scanned)
		all = append(all, row)
		return nil
	}, "SELECT "+list(t.columns, func(c Column) string { return c.Storage.Read.Of(targetName(c)) })+" FROM "+t.target)
	return all, err
}

// Freeze stops as a worker might in the middle of a commit, holding its locks.
func (d *Destination) Freeze(ctx context.Context) error {
	if err := d.db.run(ctx, d.db.traits.Begin); err != nil {
		return err
	}
	return d.checkpointer.fence(ctx)
}

// FreezeInLoad stops in the middle of a direct load until ctx ends. frozen is closed once it holds its locks.
func (t *Table) FreezeInLoad(ctx context.Context, frozen chan<- struct{}) error {
	if err := (&Destination{db: t.db, checkpointer: t.checkpointer}).Freeze(ctx); err != nil {
		return err
	}
	const rows = 10_000 // enough that some are sent
	return t.db.dialect.Load(context.WithoutCancel(ctx), t.db.conn, t.target, t.columns, rows, func(i int) schema.Row {
		if i == rows-1 {
			close(frozen)
			<-ctx.Done()
		}
		return schema.Row{schema.IntValue(int64(i)), {}}
	})
}

// LoseStagedRows empties the staging table behind the applier's back.
func (t *Table) LoseStagedRows(ctx context.Context) error { return t.db.run(ctx, t.staging.Clear) }

// Setting returns a setting of the worker's PostgreSQL session, or the error in reading it.
func (d *Destination) Setting(ctx context.Context, name string) (value string) {
	if err := d.db.conn.QueryRowContext(ctx, "SELECT current_setting('"+name+"')").Scan(&value); err != nil {
		return err.Error()
	}
	return value
}

// Scalar returns a number from the worker's own session.
func (d *Destination) Scalar(ctx context.Context, query string) (value int, err error) {
	err = d.db.queryRow(ctx, []any{&value}, query)
	return value, err
}

// Evict does what a statement does that finds a frozen blocker.
func (d *Destination) Evict(ctx context.Context, blocker Blocker) error {
	return d.db.dialect.(Evictor).Evict(ctx, blocker)
}

// ReadBack checks the staged changes against the table, as a commit does where there are triggers.
func (t *Table) ReadBack(ctx context.Context) error { return t.readBack(ctx) }

// Name returns the destination table's name.
func (t *Table) Name() Name { return t.existing.Name }

// Distrust turns consistent false, as an audit does.
func (d *Destination) Distrust(ctx context.Context) error {
	return d.checkpointer.withdrawConsistent(ctx)
}

// chainsOnly is a history that takes no short cut for a key's lone event.
type chainsOnly struct{ history }

func (m chainsOnly) writesAtOnce(t *Table) []string { return m.writes(t).all(t) }

// ChainEveryKey is for a history.
func (t *Table) ChainEveryKey() { t.mode = chainsOnly{} }
