package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/stall"
)

// When there is a choice, a destination commit takes up to commitEvents events. Each partition in it costs
// statements of its own, so one of many partitions takes up to partitionEvents for each.
const commitEvents, partitionEvents = 25_000, 200

var errIdle = errors.New("no cut has come")

// follower applies in transaction consistency: it stages up to a whole cut, and commits there.
type follower struct {
	*session
	feed     *feed
	election *kafka.Election
	// behind holds the tables that do not stand at the destination's cut. bootstrap reads them up to the state's offsets,
	// so they equal the source at no earlier cut than the state's.
	behind map[*table]bool
	holes  holes
	ties   ties
	// refused holds what the destination refused at the end of the session before, and in those that it went on from.
	refused refusals
}

func (s *session) follow(ctx context.Context, election *kafka.Election) (err error) {
	f := &follower{session: s, election: election, behind: map[*table]bool{}, holes: holes{}, ties: s.findTies()}
	f.refused, s.worker.refused = s.worker.refused, nil
	f.keepLimitWhileHeld(stall.From(ctx))
	from := kafka.Offsets{}
	for _, t := range s.tables {
		// The cuts from before a table was resumed lack its changes.
		if !t.follows() || s.cutsLost || s.checkpoint.Cut.Number < t.Resumed {
			f.behind[t] = true
		}
		for _, p := range t.partitions {
			from[p.Topic] = append(from[p.Topic], p.Next)
		}
	}
	// With no table tied to the destination's cut, the cuts up to the state's can be skipped.
	number, offset := s.checkpoint.Cut.Number, s.checkpoint.Cut.NextOffset
	if len(f.behind) == len(s.tables) {
		number, offset = s.state.Cut, s.state.CutsOffset
	}
	if f.feed, err = openFeed(s.worker.cluster, from, s.worker.pipeline.CutsTopic(), max(offset, s.cutsStart), number); err != nil {
		return err
	}
	defer f.feed.close()
	defer func() { err = f.outwaitConflict(cmp.Or(f.report(context.WithoutCancel(ctx)), err)) }()
	s.worker.summary.Cut, s.worker.summary.LSN = s.checkpoint.Cut.Number, s.checkpoint.Cut.LSN

	if err := f.bootstrap(ctx); err != nil {
		return err
	}
	if number == s.state.Cut && !f.restsAtState() {
		cut := stateCut(s.state)
		cut.nextOffset = max(offset, s.cutsStart)
		if err := f.commitAt(ctx, cut); err != nil {
			return err
		}
	}
	for !s.config.Once || number < f.goal() {
		cut, err := f.advance(ctx)
		if err != nil {
			return err
		}
		if err := f.commitAt(ctx, cut); err != nil {
			return err
		}
		number = cut.Number
	}
	if err := f.standingRefusal(); err != nil {
		return err
	}
	if waiting := s.stager.events + f.ties.leftOut(); waiting > 0 {
		s.config.Logger.Warn("the last events wait for the rest of their transaction or load; run the producer, then the consumer again",
			"events", waiting)
	}
	return nil
}

// restsAtState reports whether a commit at the state's cut would change nothing.
func (f *follower) restsAtState() bool {
	at := f.checkpoint.Cut
	return at.Number == f.state.Cut && at.Consistent && len(f.behind) == 0 &&
		!slices.ContainsFunc(f.tables, func(t *table) bool { return t.sweepDue })
}

// goal is the cut at which Once is done.
func (f *follower) goal() int64 { return max(f.state.Cut, f.holes.lastCut()) }

// bootstrap reads the tables that are behind up to the state's offsets, committing in pieces that are marked as such.
func (f *follower) bootstrap(ctx context.Context) error {
	if err := f.holdTies(func(t *table) bool { return f.behind[t] }); err != nil {
		return err
	}
	for t := range f.behind {
		// No count says whether these records are all there.
		if t.tombstonesKept > 0 && t.hasUnread() {
			f.holes.note(t.Name)
		}
		for i, p := range t.partitions {
			f.feed.aim(t.PartitionEnd(i))
			f.setPhase(p, destination.Behind)
		}
	}
	if err := f.stageToTargets(ctx, true); err != nil {
		return err
	}
	for _, t := range f.tables {
		for i, p := range t.partitions {
			if f.behind[t] && t.Deletes != nil {
				f.sweeper.compareDeletes(p, t.PartitionEnd(i))
			}
			if f.behind[t] && p.expected < t.End[i] {
				if err := t.holeError(p.Partition, t.End[i]); err != nil {
					return err
				}
			}
			p.counted = true
		}
	}
	return nil
}

func (f *follower) stageToTargets(ctx context.Context, inPieces bool) error {
	for {
		records, err := f.feed.nextRecords(ctx)
		if err != nil {
			return err
		}
		if records == nil {
			return f.checkCounts()
		}
		if inPieces && (f.stager.events >= commitEvents || f.stager.waitingBytes >= stageBytes/2) && f.hasUnheldEvents() {
			if err := f.commitUnheld(ctx, nil); err != nil {
				return err
			}
		}
		before := f.stager.events
		if err := f.stager.stage(ctx, records); err != nil {
			return err
		}
		if tied := f.ties.of[f.byTopic[records[0].Topic]]; tied != nil {
			tied.events += f.stager.events - before
		}
	}
}

// checkCounts compares the staged records with what the cuts say that they added.
func (f *follower) checkCounts() error {
	for _, tally := range f.feed.takeTallies() {
		t := f.byTopic[tally.Topic]
		if tally.missing < 0 {
			return fault.New(fault.ForeignRecords, "topic %s has records below offset %d of partition %d that are not events of %s",
				tally.Topic, tally.Next, tally.Partition, t.Name).Fix("%s", t.ForeignRecordRemedy())
		}
		if tally.missing > 0 {
			if err := t.holeError(tally.Partition, tally.Next); err != nil {
				return err
			}
			f.holes.note(t.Name)
		}
		if tally.Records > 0 {
			f.sweeper.compareDeletes(t.partitions[tally.Partition], tally.PartitionEnd)
		}
	}
	return nil
}

// awaitCuts audits the destination while it waits, since without a commit nothing else would notice a change there.
func (f *follower) awaitCuts(ctx context.Context) ([]publishedCut, error) {
	for {
		if err := f.audit(ctx); err != nil {
			return nil, err
		}
		if f.feed.lastCut < f.goal() {
			return f.feed.awaitCuts(ctx, true)
		}
		idle, cancel := context.WithTimeoutCause(ctx, auditInterval/4, errIdle)
		cuts, err := f.feed.awaitCuts(idle, false)
		cancel()
		if !errors.Is(err, errIdle) {
			return cuts, err
		}
		// With nothing to apply, no commit will show that the worker has got past a stall.
		stall.From(ctx).Idle()
	}
}

// advance stages the events of the next cuts, and returns the last of them.
func (f *follower) advance(ctx context.Context) (publishedCut, error) {
	// A failed commit must show now, and not when the next cut comes.
	if len(f.feed.queue) == 0 {
		if err := f.stager.writer.wait(); err != nil {
			return publishedCut{}, err
		}
	}
	cuts, err := f.awaitCuts(ctx)
	if err != nil {
		return publishedCut{}, err
	}
	for i := range cuts {
		f.dropOvertaken(&cuts[i].Cut)
	}
	if cuts, err = f.merge(cuts); err != nil {
		return publishedCut{}, err
	}
	f.feed.takeCuts(len(cuts))
	return cuts[len(cuts)-1], f.stageToTargets(ctx, false)
}

// dropOvertaken removes the offsets that a bootstrap has passed. They may even be those of an earlier topic of that name.
func (f *follower) dropOvertaken(cut *control.Cut) {
	if cut.Number <= f.state.Cut {
		cut.Offsets = slices.DeleteFunc(cut.Offsets, func(end control.PartitionEnd) bool { return f.behind[f.byTopic[end.Topic]] })
	}
}

// merge returns the first cuts: as many as one commit should take, ending with a whole one if there is any.
func (f *follower) merge(cuts []publishedCut) ([]publishedCut, error) {
	var (
		count, whole int
		events       int64
		ahead        = map[*stream]int64{}
	)
	for _, cut := range cuts {
		redefines := cut.Generation > f.state.Generation
		if redefines && count == 0 {
			return nil, errRedefined
		}
		if redefines || (f.config.Once && cut.Number > f.goal()) {
			break
		}
		for _, end := range cut.Offsets {
			s := f.feed.stream(end.Topic, end.Partition)
			if s == nil || end.Next <= s.target {
				continue
			}
			if t := f.byTopic[end.Topic]; t.mayHaveLostDeletes(cut.publishedAt) {
				return nil, rebuildError(causeAway, t)
			}
			events += end.Next - s.target - ahead[s]
			ahead[s] = end.Next - s.target
		}
		if whole > 0 && f.stager.events+events > int64(max(commitEvents, partitionEvents*len(ahead))) {
			break
		}
		count++
		if cut.Whole {
			whole = count
		}
	}
	if whole > 0 {
		count = whole
	}
	return cuts[:count], nil
}
