package verify

import (
	"context"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	pollsHeld = "an open transaction at the source holds the polls back"
	heldPause = 250 * time.Millisecond
)

func (c *comparison) isPolled() bool { return c.table.Polling != nil }

// pollingObstacle returns why a polled table cannot be compared, beyond what its standing shows as a gap.
func pollingObstacle(stored *control.Table, standing source.Standing) error {
	if stored == nil || stored.Polling == nil {
		return nil
	}
	// The producer has stored a gap whose evidence may be gone.
	if stored.Break != nil && !stored.Break.Resync {
		if cause, lost := source.LostPollsCause(stored.Break.Cause); lost {
			return inspect.Gap(stored.Name, cause)
		}
	}
	if standing.Reload != "" {
		return redefined
	}
	return nil
}

// confirmPolled judges the candidates of tables whose source keeps no history. Their topic stands in for it: the
// destination must have what was published, and the source what was published or what a poll will bring.
//
// The order of the reads carries the proof. The state is read after the destination's rows, so its topic has all that
// they came from. The source's rows are read next, and the poll comes last. So each change that they show is below the
// state's offsets, or follows its watermark and is named, or is one that polls do not see.
func (b *batch) confirmPolled(ctx context.Context) error {
	return b.steps(ctx,
		b.readPositions,
		b.each((*comparison).readDestination),
		b.readPositions,
		b.each((*comparison).findWatermarks),
		func(ctx context.Context) error { return b.refreshState(ctx, (*comparison).isPolled) },
		b.each((*comparison).readSource),
		b.dropInFlight,
		b.findQueuedRepairs,
		b.each((*comparison).judgePolled),
		b.dropInFlight,
		b.run.refreshCatalog,
		b.each((*comparison).bindSource),
		b.markParked,
		b.reportDifferences,
	)
}

func (c *comparison) judgePolled(ctx context.Context) error {
	named, held, err := c.poll(ctx)
	if err != nil {
		return err
	}
	trails, err := c.readTrails(ctx)
	if err != nil {
		return err
	}
	parked := map[string]bool{}
	for _, key := range c.table.Parked {
		parked[key.Identity()] = true
	}
	interval := c.source.ComparisonInterval()
	for _, k := range c.candidates {
		switch trail := trails[k]; {
		case k.pending != "", parked[c.identity(k.key)]:
		case trail.reread:
			k.pending = rereadUnapplied
		// Compaction may have taken the event that the destination's row came from.
		case !trail.copied && trail.unapplied:
			k.pending = eventUnapplied
		// The producer would publish nothing, even if a poll names the key, as an overlap does.
		case !trail.copied, trail.current && !trail.unapplied:
		case trail.current, named[k]:
			k.kind = ""
		case held:
			k.pending = pollsHeld
		case interval != rules.Never:
			k.uncompared = true
			c.report.ComparisonDue = c.table.Polling.ComparedAt.Add(interval).Truncate(time.Second)
		}
	}
	return nil
}

// poll returns the candidates that the producer's next polls name. held is true if an open transaction has kept some
// committed changes back for all of Wait.
func (c *comparison) poll(ctx context.Context) (named map[*candidate]bool, held bool, err error) {
	named = map[*candidate]bool{}
	if c.table.Method() == rules.Compare {
		return named, false, nil
	}
	poll, err := c.pollToEnd(ctx, c.table.Polling.Watermark, named)
	awaited, began := poll.Awaited, time.Now()
	for err == nil && awaited != 0 && poll.Next.Mark < awaited {
		if c.run.pollsStalled || time.Since(began) >= c.run.config.Wait {
			c.run.pollsStalled = true
			return named, true, nil
		}
		c.run.showWait(c.progress)
		if err = retry.Sleep(ctx, heldPause); err == nil {
			poll, err = c.pollToEnd(ctx, poll.Next, named)
		}
	}
	return named, false, err
}

// pollToEnd adds to named, and returns the poll's last page.
func (c *comparison) pollToEnd(ctx context.Context, from source.Watermark, named map[*candidate]bool) (source.Poll, error) {
	name := func(key schema.Row) {
		if k := c.byIdentity[c.identity(key)]; k != nil {
			named[k] = true
		}
	}
	for {
		var page source.Poll
		err := c.readTable(ctx, func() (err error) {
			page, err = c.run.config.Source.Poller.Poll(ctx, c.source, from, c.run.throttle.Batch(mostChunkRows))
			return err
		})
		if err != nil {
			return page, err
		}
		for _, polled := range page.Keys {
			name(polled.Key)
		}
		for _, row := range page.Rows {
			name(c.source.KeyOf(row))
		}
		if err := c.run.throttle.Wait(ctx, len(page.Keys)+len(page.Rows)); err != nil || !page.More {
			return page, err
		}
		from = page.Next
	}
}
