package destination

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"slices"
)

// bulkRows is the number of staged rows from which choosing a good statement is worth a round trip.
const bulkRows = 500

// applier gathers the tables that have staged changes, and commits them together.
type applier struct {
	db           *connection
	books        *bookkeeping
	checkpointer *checkpointer
	tables       *tableSet
	auditor      *auditor
	parkRejected bool // Config.ParkRejected
	values       Values

	staged    []*Table
	seed      maphash.Seed
	keyHashes int // in all tables' stagedKeys
}

// Commit applies the staged changes, and stores the advances and cut, in one transaction. A nil cut leaves the stored
// one, and held tables are left out. It returns ErrFenced if another worker has taken over.
//
// last holds each table's final changes, in at most one batch. Unlike those given to Stage, they may be loaded directly.
func (d *Destination) Commit(ctx context.Context, cut *AppliedCut, advances []Advance, last ...Batch) error {
	if len(d.tables.doubted) > 0 {
		return d.tables.doubted[0].doubtError()
	}
	for _, batch := range last {
		if err := batch.Table.stageLast(ctx, batch.Changes); err != nil {
			return failed("stage changes to "+batch.Table.source.Name.String(), err)
		}
	}
	return d.applier.commit(ctx, cut, advances)
}

func (a *applier) commit(ctx context.Context, cut *AppliedCut, advances []Advance) error {
	held := a.setHeldAside()
	// Parents come before their children, and shared workers take their locks in one order.
	slices.SortFunc(a.staged, func(x, y *Table) int { return cmp.Or(cmp.Compare(y.height, x.height), cmp.Compare(x.target, y.target)) })
	for _, t := range a.staged {
		if err := t.reduce(ctx); err != nil {
			return failed("reduce the staged changes of "+t.source.Name.String(), err)
		}
	}

	// Savepoints are dear, so only a commit that has met a refusal uses them.
	err := a.apply(ctx, cut, advances, pace{(*Table).deleteAtOnce, (*Table).writeAtOnce})
	if isRefusal(err) {
		for _, t := range a.staged {
			if err := t.stageDirectRows(ctx); err != nil {
				return failed("stage changes to "+t.source.Name.String(), err)
			}
		}
		err = a.apply(ctx, cut, advances, pace{(*Table).deleteWithCare, (*Table).writeWithCare})
	}
	if err != nil {
		return a.commitError(err)
	}

	for _, t := range a.staged {
		if t.pending.parked > 0 {
			a.db.logger.Warn("parked rows that the destination refuses; `lsnflow parked` lists them", "table", t.source.Name.String(), "rows", t.pending.parked)
		}
		t.listed = false
		t.wholeCommits = cut != nil && cut.Consistent
		if err := t.clear(ctx); err != nil {
			return failed("clear the staged changes of "+t.source.Name.String(), err)
		}
	}
	a.staged = held
	a.keyHashes = 0
	return nil
}

// setHeldAside takes the held tables off the list of staged ones. They give up their key hashes, or they would keep
// that memory from the others.
func (a *applier) setHeldAside() (held []*Table) {
	for _, t := range a.staged {
		if t.Held {
			t.pending.keys.hashes = nil
			held = append(held, t)
		}
	}
	a.staged = slices.DeleteFunc(a.staged, func(t *Table) bool { return t.Held })
	return held
}

// pace is a way to apply a table's staged rows: all at once, or with care for refused ones.
type pace struct {
	deletes, writes func(*Table, context.Context) error
}

// applyRows applies each table's deletes and then its writes, except that a parent's deletes wait until its children
// have let go of it.
func (a *applier) applyRows(ctx context.Context, how pace) error {
	apply := func(t *Table, needed bool, step func(*Table, context.Context) error) error {
		if !needed {
			return nil
		}
		if err := step(t, ctx); err != nil {
			return fmt.Errorf("apply changes to %s: %w", t.target, err)
		}
		return nil
	}
	for _, t := range a.staged {
		if err := apply(t, t.pending.deletes && t.height == 0, how.deletes); err != nil {
			return err
		}
		if err := apply(t, t.pending.writes, how.writes); err != nil {
			return err
		}
	}
	for _, t := range slices.Backward(a.staged) {
		if err := apply(t, t.pending.deletes && t.height > 0, how.deletes); err != nil {
			return err
		}
	}
	return nil
}

// apply is the applying transaction.
func (a *applier) apply(ctx context.Context, cut *AppliedCut, advances []Advance, how pace) error {
	return a.db.transact(ctx, func() error {
		if err := a.checkpointer.fence(ctx); err != nil {
			return err
		}
		if err := a.checkpointer.advance(ctx, advances); err != nil {
			return err
		}
		if err := a.db.run(ctx, a.tables.deferral()); err != nil {
			return err
		}
		if err := a.checkBefore(ctx); err != nil {
			return err
		}
		if err := a.applyRows(ctx, how); err != nil {
			return err
		}
		if err := a.updateParked(ctx); err != nil {
			return err
		}
		if err := a.checkAfter(ctx); err != nil {
			return err
		}
		if cut != nil && cut.Consistent {
			if err := a.auditor.checkCatalog(ctx); err != nil {
				return err
			}
		}
		return a.checkpointer.storeCut(ctx, cut)
	})
}

// reduce fills in unavailable values, and leaves the staged rows that the mode applies. It writes only to the staging
// table, so it needs no fence.
func (t *Table) reduce(ctx context.Context) error {
	p := &t.pending
	if p.rows == 0 {
		return nil
	}
	repeats := p.mayRepeat()
	joins := repeats || p.deletes || p.nullKeys || len(p.missing) > 0 || len(t.uniques) > 0 || t.KeepsEvents()
	statements := []string{textIf(!t.keyed() || joins && p.rows >= bulkRows, t.staging.Analyze)}
	for _, c := range t.columns {
		if p.doubtful[c.staged] {
			refused, err := t.db.exec(ctx, t.refuseLossy(c), "the value of column "+Quote(c.name)+" does not fit its code page and length")
			if err != nil {
				return err
			}
			p.refused = p.refused || refused > 0
		}
	}
	if err := t.db.run(ctx, append(statements, t.mode.complete(t, repeats)...)...); err != nil {
		return err
	}
	var err error
	p.dropped, err = t.db.change(ctx, t.mode.reduce(t, repeats)...)
	return err
}

func (t *Table) deleteAtOnce(ctx context.Context) error {
	return t.db.run(ctx, t.mode.deletes(t, span{})...)
}

func (t *Table) writeAtOnce(ctx context.Context) error {
	if t.pending.direct != nil {
		return t.loadDirectly(ctx)
	}
	appends, err := t.onlyAppends(ctx)
	if err != nil {
		return err
	}
	statements := []string{t.insert("", span{}.staged(opWrite))}
	if !appends {
		statements = t.mode.writes(t).all(t)
	}
	written, err := t.db.change(ctx, statements...)
	t.pending.shortfall = written < t.pending.toWrite && !t.KeepsEvents()
	return err
}
