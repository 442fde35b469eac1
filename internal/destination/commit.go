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
	last, err := d.applier.setNewRowsAside(ctx, last)
	if err != nil {
		return failed("stage changes", err)
	}
	if err := d.applier.stage(ctx, last); err != nil {
		return err
	}
	return d.applier.commit(ctx, cut, advances)
}

func (a *applier) commit(ctx context.Context, cut *AppliedCut, advances []Advance) error {
	held := a.setHeldAside()
	// Parents come before their children, and shared workers take their locks in one order.
	slices.SortFunc(a.staged, func(x, y *Table) int { return cmp.Or(cmp.Compare(y.height, x.height), cmp.Compare(x.target, y.target)) })
	if err := a.db.flushGroups(ctx, a.staged, (*Table).reduce); err != nil {
		return failed("reduce the staged changes", err)
	}

	atOnce := pace{(*Table).deleteAtOnce, (*Table).writeAtOnce}
	err := a.apply(ctx, cut, advances, atOnce)
	if isRefusal(err) {
		switch hadDirect, stageErr := a.stageDirectRows(ctx); {
		case stageErr != nil:
			return stageErr
		case hadDirect:
			err = a.apply(ctx, cut, advances, atOnce)
		}
	}
	// Savepoints are dear, so only a commit that has met a refusal uses them.
	if isRefusal(err) {
		err = a.apply(ctx, cut, advances, pace{(*Table).deleteWithCare, (*Table).writeWithCare})
	}
	if err != nil {
		return a.commitError(err)
	}

	for _, t := range a.staged {
		if t.pending.parked > 0 {
			a.db.logger.Warn("parked rows that the destination refuses; `lsnflow parked` lists them", "table", t.source.Name.String(), "rows", t.pending.parked)
		}
		t.inCommit = false
		t.wholeCommits = cut != nil && cut.Consistent
	}
	if err := a.db.flushGroups(ctx, a.staged, (*Table).clear); err != nil {
		return failed("clear the staged changes", err)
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

// pace is a way to apply a table's staged rows: all at once, which only queues statements, or with care for refused ones.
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
			return fmt.Errorf("%s: %w", t.applyingStep(), err)
		}
		return a.db.flushIfLong(ctx)
	}
	for _, t := range a.staged {
		if err := apply(t, t.pending.deletes && t.height == 0, how.deletes); err != nil {
			return err
		}
		if err := apply(t, t.pending.writes || t.pending.direct != nil, how.writes); err != nil {
			return err
		}
	}
	for _, t := range slices.Backward(a.staged) {
		if err := apply(t, t.pending.deletes && t.height > 0, how.deletes); err != nil {
			return err
		}
	}
	return a.db.flush(ctx)
}

func (t *Table) applyingStep() string { return "apply changes to " + t.target }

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

// reduce queues the statements that fill in unavailable values, and leave the staged rows that the mode applies. They
// write only to the staging table, so they need no fence.
func (t *Table) reduce() {
	p, step := &t.pending, t.source.Name.String()
	if p.rows == 0 {
		return
	}
	for _, c := range t.columns {
		if p.nonASCII[c.staged] {
			reason := "the value of column " + Quote(c.name) + " does not fit its code page and length"
			t.db.enqueue(queued{Statement: Statement{Text: t.refuseLossy(c), Args: []any{reason}}, step: step, then: func(refused int64) error {
				p.refused = p.refused || refused > 0
				return nil
			}})
		}
	}
	repeats := p.mayRepeat()
	joins := repeats || p.deletes || p.nullKeys || len(p.missing) > 0 || len(t.uniques) > 0 || t.KeepsEvents()
	t.db.changeLater(step, nil, textIf(!t.keyed() || joins && p.rows >= bulkRows, t.staging.Analyze))
	t.db.changeLater(step, nil, t.mode.complete(t, repeats)...)
	t.db.changeLater(step, &p.dropped, t.mode.reduce(t, repeats)...)
}

// checkAppends queues the question whether every staged write lies above the table's keys, as in a load or with an
// IDENTITY key. A plain insert then does, which is faster than one that looks for each key.
func (t *Table) checkAppends() {
	p := &t.pending
	p.appends = false
	if t.KeepsEvents() || !t.hasHighestKey() || p.nullKeys || p.rows < bulkRows {
		return
	}
	t.db.existsLater(func(overlaps bool) error {
		p.appends = !overlaps
		return nil
	}, t.keysFrom(p.lowest))
}

// hasHighestKey reports whether an index gives the table's highest key as an integer.
func (t *Table) hasHighestKey() bool { return t.leads && t.key[0].Storage.Form == FormInteger }

// keysFrom returns, as after FROM, some rows if the table's first key column reaches an integer, and otherwise none.
func (t *Table) keysFrom(lowest int64) string {
	// MAX makes a planner use the index whatever its statistics say. Where it does not, a range seeks in each partition.
	reaching := "(SELECT MAX(%[1]s) AS highest FROM %[2]s) m WHERE highest >= %[3]d"
	if t.db.traits.ScansForMax {
		reaching = "%[2]s WHERE %[1]s >= %[3]d"
	}
	return fmt.Sprintf(reaching, targetName(t.key[0]), t.target, lowest)
}

func (t *Table) deleteAtOnce(context.Context) error {
	t.db.changeLater(t.applyingStep(), nil, t.mode.deletes(t, span{})...)
	return nil
}

func (t *Table) writeAtOnce(context.Context) error {
	p := &t.pending
	p.atOnce = true
	if p.writes {
		t.db.changeLater(t.applyingStep(), &p.written, t.mode.writesAtOnce(t)...)
	}
	if p.direct != nil {
		t.db.enqueue(queued{Statement: Statement{Load: t.directLoad()}, step: t.applyingStep()})
	}
	return nil
}
