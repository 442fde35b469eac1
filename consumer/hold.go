package consumer

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/stall"
)

// tie is a set of tables whose constraints may refuse any state that the source never had. While one of them is in
// such a state, the tie is held: its changes gather in the destination's temporary tables, and commits leave it out.
// Its stored positions stay where its rows are, marked as behind, so the next session reads it again from there.
type tie struct {
	tables []*table
	held   bool
	// polled is true if one of the tables is, so that even a whole cut may be a state that the source never had.
	polled bool
	// events counts those that are staged and not committed, and leftOut those of them that a commit has left out.
	events, leftOut int64
	// committed has each partition's position as the destination holds it.
	committed map[*partition]destination.PartitionPosition
	// marks are the positions that the next commit stores in place of the partitions' own.
	marks []*partition
}

// ties holds a session's ties. Most tables are in none.
type ties struct {
	all []*tie
	of  map[*table]*tie
}

func (s *session) findTies() ties {
	byDest := make(map[*destination.Table]*table, len(s.tables))
	for _, t := range s.tables {
		byDest[t.dest] = t
	}
	found := ties{of: map[*table]*tie{}}
	for _, tables := range s.dest.TiedTables() {
		tied := &tie{committed: map[*partition]destination.PartitionPosition{}}
		for _, dest := range tables {
			t := byDest[dest]
			tied.tables = append(tied.tables, t)
			tied.polled = tied.polled || t.Polling != nil
			found.of[t] = tied
			for _, p := range t.partitions {
				tied.committed[p] = p.PartitionPosition
			}
		}
		found.all = append(found.all, tied)
	}
	return found
}

func (ts ties) holds(t *table) bool { return ts.of[t] != nil && ts.of[t].held }

// leftOut counts the staged events that commits have left out.
func (ts ties) leftOut() (events int64) {
	for _, tied := range ts.all {
		events += tied.leftOut
	}
	return events
}

// holdTies holds each tie that has an unsettled table, and releases the others. It comes before the tables are placed.
func (f *follower) holdTies(unsettled func(*table) bool) error {
	for _, tied := range f.ties.all {
		cause := slices.IndexFunc(tied.tables, unsettled)
		held := cause >= 0
		if held == tied.held {
			continue
		}
		// The commit that is under way reads which tables are held, and writes the checkpoint.
		if err := f.stager.writer.wait(); err != nil {
			return err
		}
		tied.held = held
		for _, t := range tied.tables {
			t.dest.Held = held
		}
		if held {
			if t := tied.tables[cause]; !f.isStillRefused(t) {
				f.config.Logger.Info("holding a table and those tied to it until it has loaded or caught up, for the destination's foreign keys or unique indexes",
					"table", t.Name, "tables", len(tied.tables))
			}
			f.markBehind(tied)
			continue
		}
		tied.marks = nil
		for p := range tied.committed {
			f.stager.move(p)
		}
	}
	return nil
}

// keepLimitWhileHeld keeps the commits of other tables from resetting the stall limit. A tie's commit holds its whole
// load, so it is the likeliest to need a longer one.
func (f *follower) keepLimitWhileHeld(watch *stall.Watch) {
	progressed := f.progressed
	f.progressed = func() {
		if slices.ContainsFunc(f.ties.all, func(tied *tie) bool { return tied.held }) {
			watch.KeepingLimit(progressed)
			return
		}
		progressed()
	}
}

// hasUnheldEvents reports whether a commit would apply any event.
func (f *follower) hasUnheldEvents() bool {
	events := f.stager.events
	for _, tied := range f.ties.all {
		if tied.held {
			events -= tied.events - tied.leftOut
		}
	}
	return events > 0
}

// markBehind has the next commit store a tie's positions as they are, but no longer following cuts.
func (f *follower) markBehind(tied *tie) {
	for p, position := range tied.committed {
		position = f.withSeenAt(position)
		position.Phase = destination.Behind
		tied.committed[p] = position
		tied.marks = append(tied.marks, &partition{PartitionPosition: position, stored: p.stored})
	}
}

// commitUnheld starts to commit all that is staged, except for the tables that are held.
func (f *follower) commitUnheld(ctx context.Context, cut *destination.AppliedCut) error {
	// If the commit that is under way meets a conflict, the ties must still have the positions that it has tried.
	if slices.ContainsFunc(f.ties.all, func(tied *tie) bool { return tied.polled }) {
		if err := f.stager.writer.wait(); err != nil {
			return err
		}
	}
	moved := f.stager.moved
	f.stager.moved = nil
	for _, p := range moved {
		p.moved = false
		tied := f.ties.of[f.byTopic[p.Topic]]
		if tied != nil && tied.held {
			continue
		}
		if tied != nil {
			tied.committed[p] = p.PartitionPosition
		}
		f.stager.move(p)
	}
	// An event counts in the commit that applies it.
	for _, tied := range f.ties.all {
		f.stager.moved = append(f.stager.moved, tied.marks...)
		tied.marks = nil
		if tied.held {
			f.stager.events -= tied.events - tied.leftOut
			tied.leftOut = tied.events
			continue
		}
		f.stager.events += tied.leftOut
		tied.events = 0
		tied.leftOut = 0
	}
	return f.stager.startCommit(ctx, cut)
}
