package destination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// errChanged may be retried: the next Prepare says whether the change matters.
var errChanged = errors.New("has changed since this worker checked it")

func (t *Table) changedError() error { return fmt.Errorf("%s %w", t.target, errChanged) }

// checkBefore counts what the database has staged, and finds the tables that were emptied behind lsnflow's back.
func (a *applier) checkBefore(ctx context.Context) error {
	for group := range slices.Chunk(a.staged, tablesPerStatement) {
		terms := make([]string, len(group))
		for i, t := range group {
			terms[i] = fmt.Sprintf("SELECT %d, CASE WHEN EXISTS (SELECT 1 FROM %s) THEN 1 ELSE 0 END, n, writes FROM "+
				"(SELECT COUNT(*) AS n, COUNT(CASE WHEN op = %d THEN 1 END) AS writes FROM %s) s", i, t.target, opWrite, t.staging.Name)
		}
		var i, hasRows int
		var staged, writes int64
		err := a.db.query(ctx, []any{&i, &hasRows, &staged, &writes}, func() error {
			p := &group[i].pending
			if want := p.rows - p.dropped; staged != want {
				return fmt.Errorf("%d changes to %s were staged, but the destination has %d", want, group[i].target, staged)
			}
			p.wasEmpty = hasRows == 0
			p.atOnce, p.written = false, 0
			p.toWrite = writes
			return nil
		}, strings.Join(terms, " UNION ALL "))
		if err != nil {
			return err
		}
	}
	for _, t := range a.staged {
		if t.pending.wasEmpty {
			t.checkNotEmptied()
		}
		t.checkAppends()
	}
	return a.db.flush(ctx)
}

// checkStates fails if a table is no longer the one that was prepared, or treats writes differently. After a write to
// the table, its lock keeps the answer true until the commit.
func (c *connection) checkStates(ctx context.Context, tables []*Table) error {
	existing := existingOf(tables)
	states, err := c.states(ctx, existing)
	for i, state := range states {
		if state != existing[i].State {
			return tables[i].changedError()
		}
	}
	return err
}

func existingOf(tables []*Table) []*Existing {
	existing := make([]*Existing, len(tables))
	for i, t := range tables {
		existing[i] = t.existing
	}
	return existing
}

// checkAfter makes sure that the staged changes are what the tables now hold.
func (a *applier) checkAfter(ctx context.Context) error {
	if err := a.db.checkStates(ctx, a.staged); err != nil {
		return err
	}
	if slices.ContainsFunc(a.staged, func(t *Table) bool { return t.existing.State.Intercepts }) {
		if err := a.db.run(ctx, a.db.traits.Settle); err != nil {
			return err
		}
	}
	for _, t := range a.staged {
		if t.existing.State.Intercepts || t.fellShort() {
			if err := t.readBack(ctx); err != nil {
				return err
			}
		}
		t.noteRows()
	}
	return a.db.flush(ctx)
}

// fellShort reports whether the table took fewer rows than were written to it at once.
func (t *Table) fellShort() bool {
	return t.pending.atOnce && t.pending.written < t.pending.toWrite && !t.KeepsEvents()
}

// readBack checks that each staged write has one row, with its values, and that no staged delete has any.
func (t *Table) readBack(ctx context.Context) error {
	found := t.mode.landing(t)
	same := found.own
	for _, c := range t.columns {
		same = append(same, t.sameValue(c, c.settled("s"), c.Storage.Read.Of("t."+targetName(c)))...)
	}
	undeletedRows := "0"
	if found.undeleted != "" {
		undeletedRows = "(SELECT COUNT(*) FROM " + found.undeleted + ")"
	}
	var writes, matches, equal, undeleted int64
	err := t.db.queryRow(ctx, []any{&writes, &matches, &equal, &undeleted},
		fmt.Sprintf("SELECT (SELECT COUNT(*) FROM %[1]s s), (SELECT COUNT(*) FROM %[1]s s JOIN %[2]s t ON %[3]s), "+
			"(SELECT COUNT(DISTINCT s.seq) FROM %[1]s s JOIN %[2]s t ON %[3]s WHERE %[4]s), %[5]s", found.written, found.rows, found.on, allOf(same), undeletedRows))
	if err != nil {
		return err
	}
	if matches != writes || equal != writes || undeleted > 0 {
		return t.interceptedError()
	}
	return nil
}

// allOf joins conditions in a balanced tree, because SQLite limits the depth of an expression.
func allOf(conditions []string) string {
	if len(conditions) == 1 {
		return conditions[0]
	}
	half := len(conditions) / 2
	return "(" + allOf(conditions[:half]) + " AND " + allOf(conditions[half:]) + ")"
}

func (t *Table) interceptedError() error {
	return fault.New(fault.DestinationRule, "a trigger or rule of %s discards, repeats or rewrites what lsnflow writes, so nothing was "+
		"committed", t.target).Fix("disable it, or change it to leave the replicated columns as they come")
}

// remove runs a removal, fails if a trigger has kept any of its rows, and brings has_rows up to date.
func (t *Table) remove(ctx context.Context, r removal) error {
	if err := t.db.run(ctx, t.tables.deferral(), r.statement); err != nil {
		return err
	}
	if err := t.db.checkStates(ctx, []*Table{t}); err != nil {
		return err
	}
	if t.existing.State.Intercepts {
		remain, err := t.db.exists(ctx, r.rows)
		if err != nil {
			return err
		}
		if remain {
			return t.interceptedError()
		}
	}
	t.recountRows()
	return nil
}
