//go:build unix

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// await polls until check returns nil.
func await(ctx context.Context, what string, check func() error) error {
	return awaitFor(ctx, patience, what, check)
}

func awaitFor(ctx context.Context, limit time.Duration, what string, check func() error) error {
	for deadline := time.Now().Add(limit); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", limit, what, err)
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *campaign) awaitProgress(ctx context.Context) error {
	return await(ctx, "the pipeline to move on", c.movedOn(ctx))
}

// movedOn returns a check that the destination has a transaction from after this call, and every busy partition has moved.
func (c *campaign) movedOn(ctx context.Context) func() error {
	tick := c.workload.lastTick()
	var before []int64
	return func() error {
		reached, offsets, err := c.dest.progress(ctx)
		if err != nil {
			return err
		}
		if before == nil {
			before = offsets
		}
		if err := isPast(reached, tick); err != nil {
			return err
		}
		for i, was := range before {
			if i >= len(offsets) || offsets[i] <= was {
				return fmt.Errorf("some partitions stand still: offsets went from %v to %v", before, offsets)
			}
		}
		return nil
	}
}

func isPast(reached, tick int) error {
	if reached <= tick {
		return fmt.Errorf("the destination is at transaction %d, and the source is past %d", reached, tick)
	}
	return nil
}

// awaitTransaction waits until the destination has a transaction from after the call, whatever other tables do.
func (c *campaign) awaitTransaction(ctx context.Context) error {
	tick := c.workload.lastTick()
	return await(ctx, "a new transaction at the destination", func() error {
		reached, _, err := c.dest.progress(ctx)
		return cmp.Or(err, isPast(reached, tick))
	})
}

// awaitSound waits until the pipeline moves, and then pauses the source until the destination equals it. So a wrong
// row shows in key consistency too, before a later change can cover it up.
func (c *campaign) awaitSound(ctx context.Context) error {
	if err := c.awaitUnlessStopped(ctx, "the pipeline to move on", c.movedOn(ctx)); err != nil {
		return err
	}
	return c.workload.whilePaused(ctx, func(m *model) error {
		return c.awaitUnlessStopped(ctx, "the destination to equal the source", func() error { return c.dest.equals(ctx, m, c.consistency) })
	})
}
