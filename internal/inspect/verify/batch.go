package verify

import (
	"context"
)

// batch takes several comparisons through the same steps.
type batch struct {
	run *run
	// open holds the comparisons that still need the next step.
	open []*comparison
}

type step func(context.Context) error

func newBatch(r *run, comparisons []*comparison) *batch {
	b := &batch{run: r, open: comparisons}
	b.keep(func(c *comparison) bool { return !c.report.stopped() })
	return b
}

func (b *batch) keep(wanted func(*comparison) bool) {
	var open []*comparison
	for _, c := range b.open {
		if wanted(c) {
			open = append(open, c)
		}
	}
	b.open = open
}

// steps runs steps while any comparison is open. A step that fails stops them all.
func (b *batch) steps(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if len(b.open) == 0 {
			return nil
		}
		if cause := step(ctx); cause != nil {
			return b.stopAll(cause)
		}
	}
	return nil
}

// stopAll returns the cause if that must end the run.
func (b *batch) stopAll(cause error) error {
	for _, c := range b.open {
		if err := c.report.stop(cause); err != nil {
			return err
		}
	}
	b.open = nil
	return nil
}

// each returns the step that does work for every open comparison. A table's own trouble stops only that one.
func (b *batch) each(work func(*comparison, context.Context) error) step {
	return func(ctx context.Context) error {
		for _, c := range b.open {
			if err := c.stop(work(c, ctx)); err != nil {
				return err
			}
		}
		b.keep(func(c *comparison) bool { return !c.report.stopped() })
		return nil
	}
}
