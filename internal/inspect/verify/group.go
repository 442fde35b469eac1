package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// The checkpoint, the marks, the state and the destination's catalog each cover every table, so reading them for each
// table would take quadratic time. A group of tables shares one reading, and one wait for capture.
const (
	usualGroups  = 10
	largestGroup = 500
	// groupTime ends a group early, so that its readings do not grow stale and its reports are not held back.
	groupTime = 10 * time.Second
	// Where the shared steps are slow, a group scans for scanFactor times as long as they took, or it would repeat them
	// for every few tables.
	scanFactor = 10
)

func groupSize(tables int) int { return min((tables+usualGroups-1)/usualGroups, largestGroup) }

// compareGroup returns the finished comparisons of the first tables, of which there is at least one.
func (r *run) compareGroup(ctx context.Context, tables []*control.Table) ([]*comparison, error) {
	group := make([]*comparison, len(tables))
	for i, table := range tables {
		report := &TableReport{Table: table.Name.String(), Differences: []Difference{}, keyless: table.Keyless, method: table.Method()}
		group[i] = &comparison{run: r, report: report, state: r.firstState, table: table}
	}
	binding := time.Now()
	if err := r.bind(ctx, group); err != nil {
		return nil, err
	}
	scanTime := max(groupTime, scanFactor*(time.Since(binding)+r.confirmTime))
	deadline := time.Now().Add(scanTime)
	for i, c := range group {
		if i > 0 && time.Now().After(deadline) {
			group = group[:i]
			break
		}
		if c.report.stopped() {
			continue
		}
		if err := c.stop(c.scan(ctx)); err != nil {
			return nil, err
		}
	}
	confirming := time.Now()
	err := r.confirmCandidates(ctx)
	r.confirmTime = time.Since(confirming)
	return group, err
}

// bind finds both sides of each table, and stops the comparisons that cannot begin.
func (r *run) bind(ctx context.Context, group []*comparison) error {
	b := newBatch(r, group)
	return b.steps(ctx,
		b.each((*comparison).bindTopic),
		r.refreshCatalog,
		b.each((*comparison).bindSource),
		b.each((*comparison).noteColumns),
		b.bindDestination,
		b.readPositions,
	)
}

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

// stop ends the comparison if there is a cause, and returns an error if that must end the run.
func (c *comparison) stop(cause error) error {
	if err := c.report.stop(cause); err != nil {
		return fmt.Errorf("verify %s: %w", c.table.Name, err)
	}
	return nil
}

func (c *comparison) bindTopic(ctx context.Context) (err error) {
	switch name := c.table.Name; {
	case c.state.Table(name) != c.table:
		return unpublished
	case c.run.resyncs.Remedy(name) == source.Resync:
		return postponed("a resync is waiting for the producer")
	case c.run.gaps[name] != nil:
		return c.run.gaps[name]
	case stillReading(c.table):
		return loading
	}
	c.decoder, err = c.table.Decoder(ctx, c.run.config.Cluster.Registry)
	return err
}

// refreshCatalog learns how far cleanup has come, and whether a table has changed.
func (r *run) refreshCatalog(ctx context.Context) error {
	return r.retryBlocked(ctx, func() error {
		catalog, err := r.readCatalog(ctx)
		if err == nil && catalog != r.catalog {
			r.catalog, r.origins = catalog, catalog.ByID()
		}
		return err
	})
}

// readCatalog reads all of it where tables are polled, since the log's marks say nothing of those.
func (r *run) readCatalog(ctx context.Context) (*source.Catalog, error) {
	if r.polls {
		return r.config.Source.Method.Catalog(ctx)
	}
	return r.config.Source.History.Refresh(ctx, r.catalog)
}

// bindSource checks that the catalog, as last read, has the table as it was published.
func (c *comparison) bindSource(context.Context) error {
	origin := c.run.origins[c.table.SourceID]
	if origin == nil || origin.Feed == nil || origin.Polled() != c.isPolled() {
		return redefined
	}
	recording := origin.Feed.Find(c.table.Recording)
	if recording == nil {
		return redefined
	}
	rule, key := c.table.Rule, c.run.config.Rules.HashKey
	if rule.Hashes() {
		if err := key.Check(c.table.Name, rule.HashKey); err != nil {
			return err
		}
	}
	table, err := source.AsPublished(rule.Unredacted(c.decoder.Table()), origin, recording)
	if err != nil {
		return err
	}
	// The rule fitted the table when it was recorded.
	if table.View, err = rules.NewView(rule, table.Table, table.IDs, key); err != nil {
		return redefined
	}
	c.source = table
	return nil
}

// noteColumns notes the key, and the columns that the copy lacks.
func (c *comparison) noteColumns(context.Context) error {
	for _, index := range c.source.Key {
		c.report.KeyColumns = append(c.report.KeyColumns, c.source.Columns[index].Name)
	}
	c.report.MissingColumns = c.missingColumns()
	return nil
}

func (b *batch) bindDestination(ctx context.Context) error {
	sources := make([]*schema.Table, len(b.open))
	for i, c := range b.open {
		sources[i] = c.decoder.Table()
	}
	found, err := b.run.inspector.Tables(ctx, sources)
	if err != nil {
		return err
	}
	return b.each(func(c *comparison, _ context.Context) error {
		target := found[c.table.Name]
		c.target = target.Reader
		c.report.unfit = errors.Is(target.Err, fault.ErrNeedsPerson)
		return target.Err
	})(ctx)
}
