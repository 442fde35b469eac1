package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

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

// missingColumns goes by the source as it is now, which may have columns that the producer has not seen.
func (c *comparison) missingColumns() []string {
	accounted := c.table.WithheldNames()
	for _, column := range c.source.Columns {
		accounted = append(accounted, column.Name)
	}
	var missing []string
	for _, column := range c.source.Origin.Columns {
		if !slices.Contains(accounted, column.Name) {
			missing = append(missing, column.Name)
		}
	}
	return missing
}

// stillReading reports whether the topic lacks rows that the producer has yet to read.
func stillReading(t *control.Table) bool {
	return t.Phase == control.Loading || t.Phase == control.Sweeping || t.Cascaded || t.Binlog.Any()
}
