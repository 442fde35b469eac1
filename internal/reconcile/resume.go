package reconcile

import (
	"github.com/lsnflow/lsnflow/schema"
)

// resume takes up the paused tables that the settings choose again, and returns them. If any has missed commits, the
// plan becomes a catch-up for those that stopped at the same place.
func (p *Plan) resume(stored []*Table) map[*Table]bool {
	checkpoint := p.in.Checkpoint
	origins := p.in.Catalog.ByID()
	var level, behind []*Table
	for _, t := range stored {
		if t.Record.Pause != nil && t.Record.Pause.Epoch != checkpoint.Epoch {
			retire(t.Record)
		}
		names := []schema.TableName{t.Record.Name}
		if origin := origins[t.Record.SourceID]; origin != nil {
			names = append(names, origin.Name)
		}
		if t.Record.Pause == nil || !p.in.Rules.Filter.Takes(names...) {
			continue
		}
		if t.Record.Pause.Equal(checkpoint.Progress) || p.in.Preview || p.isPolled(t.Record) {
			level = append(level, t)
		} else {
			behind = append(behind, t)
		}
	}
	resumed := map[*Table]bool{}
	// A catch-up ends at a whole cut, so an unfinished window goes first.
	if len(behind) > 0 && checkpoint.Window == nil {
		p.CatchUp = true
		p.At = behind[0].Record.Pause.Progress
		for _, t := range behind {
			if t.Record.Pause.Equal(p.At) {
				t.Record.Resume()
				resumed[t] = true
			}
		}
		return resumed
	}
	p.CatchUpWaits = len(behind) > 0
	for _, t := range level {
		t.Returning = !t.Record.Pause.Equal(checkpoint.Progress) && !p.isPolled(t.Record)
		t.Record.Resume()
		t.Record.Resumed = checkpoint.Cut + 1
	}
	return resumed
}

// LosePause has a catch-up's tables loaded again from the checkpoint, since their place is no longer in the source's log.
func (p *Plan) LosePause() {
	p.in.Broken = "the log no longer has the commit at which the table was left out"
	p.At = p.in.Checkpoint.Progress
}

// Paused reports whether this start leaves out a table that was being published.
func (t *Table) Paused() bool { return t.Record.Pause != nil && t.WasPublished() }
