package destination

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// Refusal is the destination's objection to what a row holds. It names a column or a constraint, never a value.
type Refusal struct {
	Reason string
	// Conflict is set if a foreign key or a unique index is the cause, which changes to other rows may remove.
	Conflict bool
}

func (r *Refusal) Error() string { return r.Reason }

func isRefusal(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused
}

// refusedRow is a staged row that the destination would not take.
type refusedRow struct {
	seq    int64
	reason string
}

// ConflictError is that of a commit which a foreign key or a unique index has refused. Nothing of it was applied.
type ConflictError struct {
	// Tables are those that may have the refused row.
	Tables []*Table
	error
}

func (e *ConflictError) Unwrap() error { return e.error }

// commitError explains why a commit has failed. A deferred constraint does not say in which table.
func (a *applier) commitError(cause error) error {
	err := failed("commit", cause)
	if refusal, refused := errors.AsType[*Refusal](cause); refused && refusal.Conflict {
		return &ConflictError{slices.Clone(a.staged), err}
	}
	if problem, found := errors.AsType[*fault.Problem](cause); found && problem.Code == fault.RowRefused {
		if at := slices.IndexFunc(a.staged, func(t *Table) bool { return t.pending.conflicts && !t.mayPark() }); at >= 0 {
			return &ConflictError{[]*Table{a.staged[at]}, err}
		}
	}
	return err
}

// deleteWithCare and writeWithCare apply the staged rows that the destination takes, and mark the others as refused.
func (t *Table) deleteWithCare(ctx context.Context) error {
	return t.applyAround(ctx, step{rows: t.mode.deletes})
}

func (t *Table) writeWithCare(ctx context.Context) error {
	if !t.canReinsert() {
		return t.applyAround(ctx, t.mode.writes(t))
	}
	if err := t.db.attempt(ctx, t.mode.writes(t).all(t)); !isRefusal(err) {
		return err
	}
	return t.applyAround(ctx, t.reinsertion())
}

// applyAround takes a step, leaving out refused rows until it passes. It can take several rounds, because a refused
// row keeps its old unique values, which another row may want.
func (t *Table) applyAround(ctx context.Context, s step) error {
	for {
		refusal := t.db.attempt(ctx, s.all(t))
		if !isRefusal(refusal) {
			return refusal
		}
		refused, err := t.findRefused(ctx, s)
		if err != nil {
			return err
		}
		if len(refused) == 0 {
			return refusal
		}
		if err := t.markRefused(ctx, refused); err != nil {
			return err
		}
		if !t.mayPark() {
			return nil // parkRefused stops the commit
		}
	}
}

func (t *Table) markRefused(ctx context.Context, refused []refusedRow) error {
	const rowsPerStatement = 1000
	t.pending.refused = true
	byReason := map[string][]int64{}
	for _, row := range refused {
		byReason[row.reason] = append(byReason[row.reason], row.seq)
	}
	for reason, all := range byReason {
		for rows := range slices.Chunk(all, rowsPerStatement) {
			seqs := list(rows, func(seq int64) string { return fmt.Sprint(seq) })
			if _, err := t.db.exec(ctx, fmt.Sprintf("UPDATE %s SET op = %d, refusal = ? WHERE seq IN (%s)", t.staging.Name, opRefused, seqs), reason); err != nil {
				return err
			}
		}
	}
	return nil
}

// findRefused halves the staged rows until single ones fail, and then undoes its work. Unless rows may be parked, it
// stops at the first.
func (t *Table) findRefused(ctx context.Context, s step) (refused []refusedRow, err error) {
	const mark = "lsnflow_search"
	if err := t.db.run(ctx, slices.Concat([]string{t.db.traits.Savepoint.Fill(mark)}, s.setup, []string{t.staging.Index})...); err != nil {
		return nil, err
	}
	for spans := []span{{1, t.pending.rows}}; len(spans) > 0 && (len(refused) == 0 || t.mayPark()); {
		r := spans[len(spans)-1]
		spans = spans[:len(spans)-1]
		err := t.db.attempt(ctx, s.rows(t, r))
		if err == nil {
			continue
		}
		refusal, ok := errors.AsType[*Refusal](err)
		if !ok {
			return nil, err
		}
		if r.first == r.last {
			refused = append(refused, refusedRow{r.first, refusal.Reason})
			t.pending.conflicts = t.pending.conflicts || refusal.Conflict
			continue
		}
		middle := (r.first + r.last) / 2
		spans = append(spans, span{middle + 1, r.last}, span{r.first, middle})
	}
	return refused, t.db.run(ctx, t.db.traits.Undo.Fill(mark))
}

// attempt runs statements, and undoes them all if one is refused.
func (c *connection) attempt(ctx context.Context, statements []string) error {
	const mark = "lsnflow_attempt"
	err := c.run(ctx, slices.Concat([]string{c.traits.Savepoint.Fill(mark)}, statements, []string{c.traits.Keep.Fill(mark)})...)
	if isRefusal(err) {
		if undoErr := c.run(ctx, c.traits.Undo.Fill(mark)); undoErr != nil {
			return fmt.Errorf("undo after %s: %w", err.Error(), undoErr) // no longer a refusal
		}
	}
	return err
}
