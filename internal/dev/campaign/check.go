//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// findings collects broken promises. It keeps the first few of each kind, since one fault can cause thousands.
type findings struct {
	counts   map[string]int
	examples []string
}

func (f *findings) add(kind string, err error) {
	if err == nil {
		return
	}
	if f.counts == nil {
		f.counts = map[string]int{}
	}
	if f.counts[kind]++; f.counts[kind] <= 3 {
		f.examples = append(f.examples, kind+": "+err.Error())
	}
}

func (f *findings) err() error {
	if f.counts == nil {
		return nil
	}
	return fmt.Errorf("%v\n  %s", f.counts, strings.Join(f.examples, "\n  "))
}

// check holds the source, the topics and the destination's history to the model.
func (c *campaign) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	m, counts := c.workload.model, &c.tally.Checked
	if err := c.workload.confirmModel(ctx); err != nil {
		return err
	}
	if err := c.archive.read(ctx); err != nil {
		return err
	}
	if err := c.servers.confirmDurable(ctx, slices.Collect(maps.Keys(c.archive.topics))); err != nil {
		return err
	}
	counts.Cuts, counts.PartialCuts = c.archive.cuts, c.archive.partialCuts
	counts.Overtaken, counts.Cascaded = m.overtaken, m.cascaded
	commits, err := c.dest.commits(ctx)
	if err != nil {
		return err
	}
	var found findings
	for _, t := range m.tables {
		writes, rewinds, err := c.dest.writes(ctx, t.name)
		if err != nil {
			return err
		}
		if c.kind.takesUpLate {
			m.learnStarts(t, c.archive.events[t.name])
		}
		if t.polled == nil {
			checkTopic(m, t, c.archive.events[t.name], counts, &found)
		} else {
			checkPolledTopic(t, c.archive.events[t.name], c.archive.deletions[topicPrefix+t.name], counts, &found)
		}
		if t.name != loans && t.name != cards {
			checkWrites(t.name, c.archive.events[t.name], writes, rewinds, counts, &found)
		}
	}
	if err := c.checkPast(ctx, &found); err != nil {
		return err
	}
	checkCommits(m, commits, counts, &found)
	found.add("leak", c.searchDestination(ctx))
	found.add("leak", c.searchLogs())
	c.tally.checkCoverage(c.kind, &found)
	return found.err()
}

// checkTopic holds a table's topic to the model: every change once and in order, and the model's rows at the end.
func checkTopic(m *model, t *table, topic map[int64][]event, counts *checked, found *findings) {
	for id, changes := range t.changes {
		if len(topic[id]) == 0 && len(fromLogged(changes)) > 0 {
			found.add("topic", fmt.Errorf("key %d of %s has changes and no event", id, t.name))
		}
	}
	replayed := map[int64]row{}
	for id, events := range topic {
		if err := checkKey(m, t, id, events, counts); err != nil {
			found.add("topic", fmt.Errorf("key %d of %s: %w", id, t.name, err))
		}
		if last := events[len(events)-1].after; last != (row{}) {
			replayed[id] = last
		}
	}
	found.add("topic's end state", firstDifference(t, replayed))
}

func checkKey(m *model, t *table, id int64, events []event, counts *checked) error {
	due, sequence := t.changes[id], ""
	for i, e := range events {
		var err error
		switch afterDelete := i > 0 && events[i-1].op == "d"; {
		case i > 0 && e.incarnation == events[i-1].incarnation && e.partition != events[i-1].partition:
			err = errors.New("the key is in two partitions")
		case afterDelete != (e.op == ""), e.op == "d" && i == len(events)-1:
			err = errors.New("a delete and its tombstone are apart")
		case e.op == "":
			continue
		case e.sequence <= sequence:
			err = fmt.Errorf("source.sequence was already %s", sequence)
		case !e.streamed:
			counts.LoadedRows++
			err = checkRead(t, id, e, len(due))
		case len(fromLogged(due)) == 0:
			err = errors.New("the source made no more changes")
		default:
			counts.Changes++
			due = fromLogged(due)
			err, due = checkChange(m, t, due[0], e), due[1:]
		}
		if err != nil {
			return fmt.Errorf("%+v: %w", e, err)
		}
		sequence = e.sequence
	}
	if due = fromLogged(due); len(due) > 0 {
		return fmt.Errorf("%d changes are missing, from %+v on", len(due), due[0])
	}
	return nil
}

// fromLogged returns the changes from the first that the stream must have.
func fromLogged(changes []change) []change {
	for len(changes) > 0 && changes[0].unlogged {
		changes = changes[1:]
	}
	return changes
}

func checkChange(m *model, t *table, want change, e event) error {
	if !t.capturesNote(want.tick) {
		want.before, want.after = want.before.withoutNote(), want.after.withoutNote()
	}
	if lsn := m.lsns[want.tick-1]; e.op != want.op() || e.before != want.before || e.after != want.after || e.commitLSN != lsn {
		return fmt.Errorf("the next change is %+v at LSN %s", want, lsn)
	}
	return nil
}

// checkRead accepts a row, or its absence, that is no older than the changes published before it.
func checkRead(t *table, id int64, e event, changesDue int) error {
	states := t.states(id)
	if !slices.ContainsFunc(states[len(states)-1-changesDue:], func(r row) bool { return e.after == r || e.after == r.withoutNote() }) {
		return errors.New("the source did not hold that row then or later")
	}
	return nil
}

// checkWrites holds each row of the destination to its topic: a write may skip events, but never repeats one or goes
// back. The topic is the measure because a load may run ahead of the stream, whose next events then are older.
// A restore or a rebuild takes a key back to where it then stood in its topic, and no further.
func checkWrites(table string, topic map[int64][]event, writes map[int64][]write, rewinds []rewind, counts *checked, found *findings) {
	for id, history := range writes {
		if err := checkKeyWrites(topic[id], history, rewinds, counts); err != nil {
			found.add("row went back", fmt.Errorf("key %d of %s %w", id, table, err))
		}
	}
}

func checkKeyWrites(events []event, writes []write, rewinds []rewind, counts *checked) error {
	type place struct {
		serial int64
		next   int
	}
	// places holds where in the topic each write that still stands has left the key.
	places := []place{{}}
	for i, w := range writes {
		for len(rewinds) > 0 && rewinds[0].serial < w.serial {
			places = slices.DeleteFunc(places, func(p place) bool { return p.serial > rewinds[0].backTo })
			rewinds = rewinds[1:]
		}
		next := places[len(places)-1].next
		at := slices.IndexFunc(events[next:], func(e event) bool { return e.after.withoutNote() == w.row })
		if at < 0 {
			return fmt.Errorf("was set to %+v, which no later event holds, after %+v", w, writes[max(0, i-3):i])
		}
		places = append(places, place{w.serial, next + at + 1})
		counts.RowWrites++
	}
	return nil
}

// checkCommits holds every table that a commit vouched for to the source at the commit's LSN.
func checkCommits(m *model, commits []commit, counts *checked, found *findings) {
	fixed := []string{accounts, savings, clock, rates, members, loans, cards}
	if m.table(cars) != nil {
		fixed = append(fixed, owners, cars)
	}
	var last commit
	for _, c := range commits {
		if c.lsn < last.lsn && !c.restored {
			found.add("checkpoint went back", fmt.Errorf("from LSN %s to %s", last.lsn, c.lsn))
		}
		tick := m.tickAt(c.lsn)
		for name, got := range c.digests {
			if err := checkDigest(m.table(name), tick, got); err != nil {
				found.add("torn commit", fmt.Errorf("%s at LSN %s (transaction %d, consistent %t): %w", name, c.lsn, tick, c.consistent, err))
			}
		}
		if c.consistent {
			counts.ConsistentCommits++
			if len(c.excused) > 0 {
				counts.ExcusedCommits++
			}
			for _, name := range fixed {
				if _, vouched := c.digests[name]; !vouched && !slices.Contains(c.excused, name) {
					found.add("torn commit", fmt.Errorf("the consistent commit at LSN %s lacks %s", c.lsn, name))
				}
			}
		} else if len(c.digests) > 0 {
			counts.CommitsDuringLoads++
		}
		last = c
	}
}

func checkDigest(t *table, tick int, got digest) error {
	if t == nil || tick < t.created {
		return errors.New("the source had no such table")
	}
	want := t.digests[tick-t.created]
	if !t.capturesNote(tick) {
		want.Notes = got.Notes
	}
	if got != want {
		return fmt.Errorf("the digest is %+v, and the source's was %+v", got, want)
	}
	return nil
}

// confirmModel checks that the source ended as the model did, and learns each transaction's place and LSN from it.
func (w *workload) confirmModel(ctx context.Context) error {
	for _, t := range w.model.tables {
		if err := compareRows(ctx, w.db(), t, "dbo."+t.name+sourceFilter(t)); err != nil {
			return fmt.Errorf("the source departs from the model: %w", err)
		}
	}
	commits, err := w.committed(ctx)
	if err != nil {
		return err
	}
	return w.model.follow(commits)
}

// compareRows returns nil if a table of the source or the destination holds just the model's rows. from is as after FROM.
func compareRows(ctx context.Context, db *sql.DB, t *table, from string) error {
	note := "0"
	if t.hasNote {
		note = "COALESCE(note, 0)"
	}
	found := map[int64]row{}
	if err := eachRow(ctx, db, "SELECT id, balance, stamp, "+note+" FROM "+from, func(rows *sql.Rows) error {
		var r row
		err := rows.Scan(&r.id, &r.balance, &r.stamp, &r.note)
		found[r.id] = r
		return err
	}); err != nil {
		return err
	}
	return firstDifference(t, found)
}

func firstDifference(t *table, found map[int64]row) error {
	for _, id := range slices.Concat(slices.Sorted(maps.Keys(t.rows)), slices.Sorted(maps.Keys(found))) {
		if found[id] != t.rows[id] {
			return fmt.Errorf("key %d of %s is %+v, not %+v", id, t.name, found[id], t.rows[id])
		}
	}
	return nil
}
