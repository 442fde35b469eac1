package consumer

import (
	"context"
	"maps"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

// commitAt commits what is staged, which ends at cut, if that is whole. It leaves out the tables whose constraints
// might not accept it.
func (f *follower) commitAt(ctx context.Context, cut publishedCut) error {
	if !cut.Whole {
		return nil
	}
	if err := f.holes.pass(ctx, cut.Number, func(ctx context.Context) (*control.State, error) { return f.worker.readState(ctx, cut.Number) }); err != nil {
		return err
	}
	loading := setOf(cut.Loading)
	f.ties.notePolled(cut.Polled)
	// A retired table gets no more changes, and counts as soon as it has the last.
	unsettled := func(t *table) bool {
		return f.isReadAhead(t, cut) || f.isStillRefused(t) || t.Phase != control.Retired && (loading[t.Name] || f.isTorn(t, cut))
	}
	if err := f.holdTies(unsettled); err != nil {
		return err
	}
	consistent := f.placeAt(cut, loading)
	err := f.commitUnheld(ctx, &destination.AppliedCut{
		TopicID: f.state.CutsTopicID, NextOffset: cut.nextOffset, Epoch: cut.Epoch, Number: cut.Number,
		LSN: cut.LSN, SourceTime: cut.SourceTime, PublishedAt: cut.publishedAt, Consistent: consistent,
	})
	if err == nil && time.Since(f.lastReport) >= reportInterval {
		err = f.report(ctx)
	}
	if err != nil || cut.Number < f.state.Cut {
		return err
	}
	// A held table's rows are not yet those of its load.
	unswept := maps.Clone(loading)
	for t, tied := range f.ties.of {
		unswept[t.Name] = unswept[t.Name] || tied.held
	}
	cleared, err := f.sweeper.sweep(ctx, unswept)
	if err != nil || len(cleared) == 0 {
		return err
	}
	// A sweep keeps the rows whose keys come later in the topic, so it shows nothing before the present cut.
	for _, t := range cleared {
		f.holes.note(t.Name)
	}
	return f.commitAt(ctx, cut)
}

// isReadAhead reports whether a table has staged changes of later cuts than this one.
func (f *follower) isReadAhead(t *table, cut publishedCut) bool {
	return (f.behind[t] || t.lostValues) && cut.Number < f.state.Cut
}

// isTorn reports whether what is staged may leave a table in a state that the source was never in.
func (f *follower) isTorn(t *table, cut publishedCut) bool {
	return f.isReadAhead(t, cut) || f.holes.has(t.Name)
}

// placeAt gives each partition its phase at a cut. It reports whether all tables but the polled ones equal the source there.
func (f *follower) placeAt(cut publishedCut, loading map[schema.TableName]bool) (consistent bool) {
	consistent = true
	parked, polled := setOf(cut.Parked), setOf(cut.Polled)
	for _, t := range f.tables {
		phase := destination.Streaming
		switch {
		case f.ties.holds(t):
			phase = destination.Behind
		case t.Phase == control.Retired && !f.isReadAhead(t, cut):
			phase = destination.Stopped
		case f.isTorn(t, cut) || t.missedDeletes():
			phase = destination.Behind
		case loading[t.Name] || t.sweepDue || parked[t.Name] && !polled[t.Name]:
			phase = destination.Loading
		case polled[t.Name]:
			phase = destination.Polled
		}
		if phase == destination.Behind || phase == destination.Loading {
			consistent = false
		}
		for _, p := range t.partitions {
			f.setPhase(p, phase)
			if p.moved && phase != destination.Behind {
				p.Next = f.feed.stream(p.Topic, p.Partition).next
				p.LSN = cut.LSN
				p.SeenAt = cut.publishedAt
			}
		}
	}
	return consistent
}

func (f *follower) setPhase(p *partition, phase destination.Phase) {
	if p.Phase != phase {
		p.Phase = phase
		f.stager.move(p)
	}
}

func setOf(names []schema.TableName) map[schema.TableName]bool {
	set := make(map[schema.TableName]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
