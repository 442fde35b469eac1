//go:build unix

package main

import (
	"fmt"
	"slices"
)

// follow numbers the transactions again, in the order in which the source committed them, and gives them their LSNs.
func (m *model) follow(commits []committed) error {
	if len(commits) != m.tick {
		return fmt.Errorf("the source logged %d commits for %d transactions", len(commits), m.tick)
	}
	places, highest := make([]int, m.tick+1), 0
	for i, c := range commits {
		if c.tick < 1 || c.tick > m.tick || places[c.tick] != 0 {
			return fmt.Errorf("the source logged transaction %d, which is unknown or repeated, at LSN %s", c.tick, c.lsn)
		}
		places[c.tick] = i + 1
		m.lsns = append(m.lsns, c.lsn)
		if highest = max(highest, c.tick); c.tick < highest {
			m.overtaken++
		}
	}
	for _, t := range m.tables {
		if err := t.follow(commits, places); err != nil {
			return err
		}
	}
	return nil
}

// follow relies on each key's changes keeping their order: a transaction then adds the same to the digest in any place.
func (t *table) follow(commits []committed, places []int) error {
	for id, changes := range t.changes {
		for i := range changes {
			if changes[i].tick = places[changes[i].tick]; i > 0 && changes[i].tick < changes[i-1].tick {
				return fmt.Errorf("the source changed key %d of %s in another order than the model", id, t.name)
			}
		}
	}
	planned := slices.Clone(t.digests)
	for i, c := range commits[t.created:] {
		if c.tick <= t.created {
			return fmt.Errorf("transaction %d committed after %s was created", c.tick, t.name)
		}
		before, after, sum := planned[c.tick-t.created-1], planned[c.tick-t.created], t.digests[i]
		t.digests[i+1] = digest{sum.Count + after.Count - before.Count, sum.Rows + after.Rows - before.Rows, sum.Notes + after.Notes - before.Notes}
	}
	return nil
}

// learnStarts finds from its topic when the stream took up a table that was created under the pipeline, and the note.
// All from then on is due.
func (m *model) learnStarts(t *table, topic map[int64][]event) {
	first, firstNote := m.tick+1, m.tick+1
	for _, events := range topic {
		for _, e := range events {
			if !e.streamed {
				continue
			}
			tick := m.tickAt(e.commitLSN)
			if first = min(first, tick); e.before.note != 0 || e.after.note != 0 {
				firstNote = min(firstNote, tick)
			}
		}
	}
	t.noteCapturedAfter = firstNote - 1
	if t.created == 0 {
		return
	}
	for _, changes := range t.changes {
		for i := range changes {
			changes[i].unlogged = changes[i].tick < first
		}
	}
}
