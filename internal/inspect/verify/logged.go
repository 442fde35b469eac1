package verify

import (
	"context"
	"errors"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// confirmLogged holds each candidate's row at the destination against the source's history.
//
// The order of the reads carries the proof. The destination's rows are read between two readings of its position.
// The source's rows are read next, and then capture is awaited, so that every change which they show is in the change
// table. A key's first change after the position has the row as of the position for its before-image; a key without
// one has not changed since.
func (b *batch) confirmLogged(ctx context.Context) error {
	return b.steps(ctx,
		b.readPositions,
		b.placeIdlePartitions,
		b.each((*comparison).readDestination),
		b.readPositions,
		b.each((*comparison).findWatermarks),
		b.awaitReplica,
		b.each((*comparison).readSource),
		b.dropInFlight,
		b.readHistory,
		b.dropInFlight,
		b.run.refreshCatalog,
		b.each((*comparison).bindSource),
		b.findPending,
		b.markParked,
		b.reportDifferences,
	)
}

// readHistory awaits capture, and compares the candidates with their images between the watermarks.
func (b *batch) readHistory(ctx context.Context) error {
	patience := b.run.config.Wait
	if b.run.captureStalled {
		patience = 0
	}
	var last schema.LSN
	err := b.run.retryBlocked(ctx, func() (err error) {
		var captured bool
		last, captured, err = b.run.config.Source.History.Await(ctx, patience, func() { b.run.showWait(b.open[0].progress) })
		b.run.captureStalled = !captured
		return err
	})
	if err != nil {
		return err
	}
	return b.each(func(c *comparison, ctx context.Context) error {
		// Reading the same changes again comes to the same result.
		err := c.readTable(ctx, func() error { return c.readChanges(ctx, last) })
		if unlogged, is := errors.AsType[*source.UnloggedError](err); is {
			return postponed(unlogged.Cause + ", and the workers have not passed that")
		}
		return err
	})(ctx)
}

func (c *comparison) readChanges(ctx context.Context, last schema.LSN) error {
	return c.run.config.Source.History.Changes(ctx, c.source, c.watermarks.low, last, func(change *source.Change) error {
		left, reached := c.candidateOf(change.Before), c.candidateOf(change.After)
		inRange := c.watermarks.reaches(change.CommitLSN)
		before, after := c.asPublished(left, change.Before), c.asPublished(reached, change.After)
		if left == reached {
			c.compareImages(left, before, after, inRange)
		} else {
			c.compareImages(left, before, nil, inRange)
			c.compareImages(reached, nil, after, inRange)
		}
		return nil
	})
}

// asPublished redacts an image of a candidate's row, and returns nil for one outside the filter.
func (c *comparison) asPublished(k *candidate, image schema.Row) schema.Row {
	verdict := c.source.View.Judge(image)
	if k == nil || verdict == rules.Outside {
		return nil
	}
	if verdict == rules.Undecided {
		k.pending = "the source did not record whether they were in the filter, and the workers have not passed that change"
	}
	c.source.View.Redact(image)
	return image
}

// compareImages takes a key's changes in order. A nil image stands for no row.
func (c *comparison) compareImages(k *candidate, before, after schema.Row, inRange bool) {
	if k == nil || k.kind == "" {
		return
	}
	if !k.changed {
		k.changed = true
		k.kind, k.columns = c.difference(k.atDestination, before)
	}
	if inRange {
		if kind, _ := c.difference(k.atDestination, after); kind == "" {
			k.kind = ""
		}
	}
}
