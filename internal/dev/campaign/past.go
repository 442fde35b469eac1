//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// addToThePast changes the history's table or the log's, in every second transaction.
func (w *workload) addToThePast(amount int64) {
	if draw := w.random.IntN(4); draw < 2 && !w.pastRests {
		w.move(w.model.table([]string{loans, cards}[draw]), amount)
	}
}

func (w *workload) restPast(rests bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pastRests = rests
}

// version is a row of the history. from is empty for the one that the first load brought, and to while it is open.
type version struct {
	number   int
	row      row
	from, to string
}

// versions returns those that a key must have: one for each commit that left it a row.
func (m *model) versions(t *table, id int64) (versions []version) {
	if first, loaded := t.first[id]; loaded {
		versions = append(versions, version{number: 1, row: first})
	}
	changes := t.changes[id]
	for i, c := range changes {
		if i+1 < len(changes) && changes[i+1].tick == c.tick {
			continue
		}
		lsn := m.lsns[c.tick-1]
		if last := len(versions) - 1; last >= 0 && versions[last].to == "" {
			versions[last].to = lsn
		}
		if c.after != (row{}) {
			versions = append(versions, version{number: len(versions) + 1, row: c.after, from: lsn})
		}
	}
	return versions
}

// entry is a change in the log.
type entry struct {
	op, lsn string
	row     row
}

func (m *model) entries(t *table, id int64) (entries []entry) {
	for _, c := range t.changes[id] {
		e := entry{c.op(), m.lsns[c.tick-1], c.after}
		if e.op == "d" {
			e.row = c.before
		}
		entries = append(entries, e)
	}
	return entries
}

// checkPast holds the history and the log to the model: nothing is lost, doubled or out of its place.
func (c *campaign) checkPast(ctx context.Context, found *findings) error {
	m, counts := c.workload.model, &c.tally.Checked
	versions, entries := map[int64][]version{}, map[int64][]entry{}
	err := eachRow(ctx, c.dest.db, `SELECT _version, id, balance, stamp, CASE WHEN _from_read IS NULL THEN _from_lsn ELSE '' END,
		coalesce(_to_lsn, '') FROM dbo.loans ORDER BY _version`, func(rows *sql.Rows) error {
		var v version
		err := rows.Scan(&v.number, &v.row.id, &v.row.balance, &v.row.stamp, &v.from, &v.to)
		versions[v.row.id] = append(versions[v.row.id], v)
		counts.Versions++
		return err
	})
	if err != nil {
		return err
	}
	err = eachRow(ctx, c.dest.db, "SELECT _op, _lsn, id, balance, stamp FROM dbo.cards WHERE _read = 0 ORDER BY _seq", func(rows *sql.Rows) error {
		var e entry
		err := rows.Scan(&e.op, &e.lsn, &e.row.id, &e.row.balance, &e.row.stamp)
		entries[e.row.id] = append(entries[e.row.id], e)
		counts.LoggedChanges++
		return err
	})
	for id := int64(1); id <= highestKey; id++ {
		found.add("history", compareLists(id, versions[id], m.versions(m.table(loans), id)))
		found.add("log", compareLists(id, entries[id], m.entries(m.table(cards), id)))
	}
	return err
}

func compareLists[T comparable](id int64, got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("key %d has %+v, not %+v", id, got, want)
	}
	return nil
}
