package producer

import (
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Some changes do not prove what the table holds for their key:
//   - Under a key that no index keeps unique, an insert may repeat a key.
//   - Under any but the primary key, a delete may leave another row behind, as when one UPDATE shifts every key onto the next.
//   - A value may be unknown, or the whole change outdated.
//
// Such keys are looked up in the table before the cut is whole. They are read back from the source's changes, so that
// the state needs only an LSN, and a lookup that gives way can be put off.

// recheckKeys is how many keys are looked up together.
const recheckKeys = 2048

// checker proves what the events of a turn do not by themselves.
type checker struct {
	worker  *worker
	out     *publisher
	capture source.Capture
}

// checkTable finds, at a session's start, what would make a table's events differ from its rows.
func (w *worker) checkTable(ctx context.Context, t *reconcile.Table) error {
	if t.Source == nil {
		return nil
	}
	record := t.Record
	record.RowSecurityAccepted = slices.ContainsFunc(t.Names(), w.rules.AcceptRowSecurity.Table)
	if err := w.source.Method.Check(ctx, t.Source, record.RowSecurityAccepted); err != nil {
		return err
	}
	// The stream checks a key that no index keeps unique, or did not for some of the unread changes. The whole table is
	// searched for repeats only where the stream has not been.
	if t.Source.Keyless() {
		return nil
	}
	if t.Origin.Polled() {
		// Polls and comparisons check the key from then on.
		record.NamedKey = false
		if t.Stored != nil && t.Remedy == source.NoRemedy {
			return nil
		}
		return w.source.Database.CheckKey(ctx, t.Source)
	}
	if t.Source.HasUniqueKey() {
		record.NamedKey = record.NamedKey || record.Break != nil && record.Break.Cause == source.LostKey
		return nil
	}
	if t.Remedy == source.NoRemedy {
		if record.NamedKey {
			return nil
		}
		if t.Stored != nil {
			// Changes were published unchecked: by an older producer, or since the key's index went.
			record.Widen(source.Recheck{})
		}
	}
	record.NamedKey = true
	return w.source.Database.CheckKey(ctx, t.Source)
}

// note records what a change leaves to be checked.
func (c *checker) note(t *table, change *source.Change) {
	if change.ReadAhead {
		c.out.readAhead(t)
	}
	if t.leavesKeyInQuestion(change, c.out.checkpoint.Window != nil) || change.Unconfirmed || change.Outdated {
		t.record.Widen(source.Recheck{From: change.CommitLSN, Values: change.Unconfirmed || change.Outdated, Absence: change.Outdated})
	}
}

// leavesKeyInQuestion takes a table's changes in order. midCommit is true if earlier ones of the same commit may have
// been published by another session.
func (t *table) leavesKeyInQuestion(change *source.Change, midCommit bool) bool {
	if !t.keysMayOverlap && !t.record.NamedKey || change.Op == schema.OpUpdate && !keyMoved(t.source.Table, change) {
		return false
	}
	// Under a unique index, only a row that has arrived in the same commit can still be on a key that another has left.
	followsArrival := t.lastArrival == change.CommitLSN || midCommit
	if change.Op != schema.OpDelete {
		t.lastArrival = change.CommitLSN
	}
	return t.record.NamedKey || change.Op != schema.OpCreate && followsArrival
}

// check does what a turn's reads and changes have left, before any of them is committed in a whole cut.
func (c *checker) check(ctx context.Context) error {
	for _, t := range c.out.tables {
		record := t.record
		if record.Phase != control.Loading && !t.checkedLoad.Equal(record.LoadStarted) && !record.RowSecurityAccepted {
			if err := c.worker.source.Database.CheckHiddenRows(ctx, t.source, record.LoadedRows); err != nil {
				return err
			}
			t.checkedLoad = record.LoadStarted
		}
	}
	// A recheck may commit, so these come second.
	round := source.Round{Capture: c.capture}
	for i, t := range c.out.tables {
		if err := c.recheck(ctx, i); err != nil && !c.worker.postponeIfBlocked(t, err) {
			return err
		}
		if err := c.trustKeyIndex(ctx, t, &round); err != nil {
			return err
		}
	}
	c.out.holdUnchecked()
	return nil
}

// trustKeyIndex ends the checks of a key once every unread change was made under its unique index.
func (c *checker) trustKeyIndex(ctx context.Context, t *table, round *source.Round) error {
	if !t.record.NamedKey || t.record.Recheck != nil || !t.source.HasUniqueKey() {
		return nil
	}
	passed, err := round.Passed(ctx, &t.keyIndexed)
	if passed {
		t.record.NamedKey = false
		c.out.save(t)
	}
	return err
}

// recheck publishes the rows that a table's changes so far have left wrong, and stops at a repeated key.
func (c *checker) recheck(ctx context.Context, index int) error {
	t := c.out.tables[index]
	if t.record.Recheck == nil || time.Now().Before(t.blockedUntil) {
		return nil
	}
	keys, touched := t.source.Narrowed(), touchedKeys{}
	err := c.capture.Replay(ctx, index, func(change *source.Change) error {
		touched.add(keys.Table, change)
		if len(touched) < recheckKeys {
			return nil
		}
		if err := c.lookUpTouched(ctx, t, touched); err != nil {
			return err
		}
		clear(touched)
		return c.commitIfFull(ctx)
	})
	if err != nil {
		return err
	}
	if err := c.lookUpTouched(ctx, t, touched); err != nil {
		return err
	}
	t.record.Recheck = nil
	c.out.save(t)
	return nil
}

// touchedKeys holds what some changes did to each key, by its identity.
type touchedKeys map[string]*touchedKey

type touchedKey struct {
	key schema.Row
	// createdAt is the last commit that gave a row the key, or zero.
	createdAt schema.LSN
	// moved is true if an UPDATE did so.
	moved bool
	// deletedAt is the commit of the last change, if that took a row off the key.
	deletedAt schema.LSN
}

// add takes a change of the key columns alone.
func (all touchedKeys) add(table *schema.Table, change *source.Change) {
	entry := func(row schema.Row) *touchedKey {
		id := control.NewKey(table, row).Identity()
		if all[id] == nil {
			all[id] = &touchedKey{key: table.KeyOf(row)}
		}
		return all[id]
	}
	inPlace := change.Op == schema.OpUpdate && !keyMoved(table, change)
	if change.Before != nil && !inPlace {
		entry(change.Before).deletedAt = change.CommitLSN
	}
	if change.After == nil {
		return
	}
	written := entry(change.After)
	written.deletedAt = schema.LSN{}
	if !inPlace {
		written.createdAt = change.CommitLSN
		// An update that the source records as a delete and a create has both at one position.
		written.moved = change.Op == schema.OpUpdate || change.Serial > 1
	}
}

func (c *checker) lookUpTouched(ctx context.Context, t *table, touched touchedKeys) error {
	var created, unproven []schema.Row
	mayBeLeftBehind := t.record.NamedKey || t.keysMayOverlap || t.record.Recheck.Absence
	for _, k := range touched {
		deleted := !k.deletedAt.IsZero()
		if t.record.NamedKey && !k.createdAt.IsZero() {
			created = append(created, k.key)
		}
		if (deleted && mayBeLeftBehind) || (!deleted && t.record.Recheck.Values) {
			unproven = append(unproven, k.key)
		}
		// A shifted row that the delete left behind may have gone since, so that only the later changes make the copy right.
		// A row that was just inserted and deleted is no such case, or a busy queue would never be current.
		if t.record.Recheck.Values || (deleted && k.deletedAt == k.createdAt && k.moved) {
			c.out.readAhead(t)
		}
	}
	if err := c.worker.source.Database.CheckKeys(ctx, t.source, created); err != nil {
		return err
	}
	return c.publishAgain(ctx, t, unproven)
}

// publishAgain publishes what the table has for some keys, a chunk's worth at a time.
func (c *checker) publishAgain(ctx context.Context, t *table, keys []schema.Row) error {
	for len(keys) > 0 {
		at := time.Now()
		read, rest, err := lookUp(ctx, c.worker.source.Database, t.source, keys)
		// Otherwise the stream has a delete for each of these keys, or will have, or has never published the key.
		if !t.record.Recheck.Absence || t.source.View.Filters() {
			read.absent = nil
		}
		if err != nil || len(read.rows)+len(read.absent) == 0 {
			return err
		}
		c.out.readAhead(t)
		if err := c.out.publishRead(ctx, t, read, at, t.reads); err != nil {
			return err
		}
		keys = rest
		if len(keys) > 0 {
			if err := c.commitIfFull(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// commitIfFull makes a cut in the middle of a recheck.
func (c *checker) commitIfFull(ctx context.Context) error {
	if !c.out.isFull(time.Now()) {
		return nil
	}
	return c.out.commit(ctx)
}
