package producer

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// step begins one read of a table, or does at once what needs none.
type step func(ctx context.Context, limit int) error

// dueSteps returns a turn's steps in the order in which they get its share. Polls, loads and chores take turns to go
// first, so that none starves. Among polled tables the one that has waited longest leads, and among loads the smallest.
func (l *loader) dueSteps(now time.Time) []step {
	var polled, loading []*table
	for _, t := range l.out.tables {
		if !t.mayBeRead(now) {
			continue
		}
		if t.polls != nil {
			polled = append(polled, t)
		}
		if t.isBeingLoaded() && t.mayPublish() {
			loading = append(loading, t)
		}
	}
	slices.SortStableFunc(polled, func(a, b *table) int { return a.polls.lastStep.Compare(b.polls.lastStep) })
	slices.SortStableFunc(loading, func(a, b *table) int { return cmp.Compare(a.record.EstimatedRows, b.record.EstimatedRows) })

	var polls, loads, chores []step
	for i := range loading {
		loads = append(loads, func(ctx context.Context, limit int) error { return l.beginLoadStep(ctx, loading[i:], limit) })
	}
	for _, t := range polled {
		if t.mayPublish() && t.pollIsDue(now, l.worker.config.Once) {
			polls = append(polls, t.noting(now, func(ctx context.Context, limit int) error {
				l.beginPoll(ctx, t, limit)
				return nil
			}))
		}
		if chore := l.choreOf(t, now); chore != nil {
			chores = append(chores, t.noting(now, chore))
		}
	}
	for _, child := range l.cascades.due(now) {
		chores = append(chores, func(ctx context.Context, _ int) error {
			l.beginSearch(ctx, child)
			return nil
		})
	}
	kinds := [][]step{polls, loads, chores}
	l.lead = (l.lead + 1) % len(kinds)
	return slices.Concat(slices.Concat(kinds[l.lead:], kinds[:l.lead])...)
}

// choreOf returns the long read that a polled table is due for, or nil.
func (l *loader) choreOf(t *table, now time.Time) step {
	switch {
	case !t.mayPublish():
		return func(ctx context.Context, _ int) error { return l.beginRecall(ctx, t) }
	case t.pruneIsDue(now):
		return func(ctx context.Context, _ int) error {
			l.beginPrune(ctx, t)
			return nil
		}
	case t.wantsComparison(now, l.worker.config.Once):
		return func(ctx context.Context, limit int) error { return l.beginComparison(ctx, t, limit) }
	}
	return nil
}

func (t *table) noting(now time.Time, begin step) step {
	return func(ctx context.Context, limit int) error {
		t.polls.lastStep = now
		return begin(ctx, limit)
	}
}
