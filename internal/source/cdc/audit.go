package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// stillLog counts the audits that have found nothing while the log's end stayed in one place. All that an audit looks for is
// written to the log, so further ones could not either.
type stillLog struct {
	end    schema.LSN
	audits int
}

// isAudited waits for a second audit, which settles the count of a table's rows.
func (l stillLog) isAudited() bool { return !l.end.IsZero() && l.audits >= 2 }

func (c *capture) Audit(ctx context.Context) error {
	server, err := c.method.db.Server(ctx)
	if err != nil {
		return err
	}
	c.clock.offset = server.UTCOffset
	log, err := c.method.logState(ctx)
	if err != nil {
		return err
	}
	if log.end != c.still.end {
		c.still = stillLog{end: log.end}
	}
	if c.still.isAudited() {
		return nil
	}
	if err := c.auditCatalog(ctx); err != nil {
		return err
	}
	// A table's partitions are not compared during its recount, so such an audit may have missed a change.
	if !slices.ContainsFunc(c.streams, func(s *stream) bool { return s.recount != nil }) {
		c.still.audits++
	}
	return nil
}

func (c *capture) auditCatalog(ctx context.Context) error {
	if _, err := c.method.windowAfter(ctx, c.at, 1); err != nil {
		return err
	}
	outline, err := c.method.outline(ctx)
	if err != nil {
		return err
	}
	if outline.Version != c.version {
		return source.ErrCatalogChanged
	}
	origins := outline.ByID()
	for _, s := range c.streams {
		if err := c.auditTable(ctx, s, origins[s.Table.Origin.ID]); err != nil {
			return err
		}
	}
	return nil
}

func (c *capture) auditTable(ctx context.Context, s *stream, now *source.Origin) error {
	if now == nil {
		return fmt.Errorf("%s is gone: %w", s.Table.Name, source.ErrCatalogChanged)
	}
	if err := s.changes.checkNewMasks(now); err != nil {
		return err
	}
	if !sameOutline(now, s.Table.Origin) {
		return fmt.Errorf("%s was altered: %w", s.Table.Name, source.ErrCatalogChanged)
	}
	s.auditPartitions(feedOf(now).size)
	return c.method.db.CheckName(ctx, s.Table)
}

// sameOutline reports whether two readings of a table agree, apart from its columns and partitions.
func sameOutline(a, b *source.Origin) bool {
	sameMasks := func(a, b *Instance) bool { return a.changeTable.Visibility.Equal(b.changeTable.Visibility) }
	return a.Name == b.Name && a.Tracked == b.Tracked && a.Visibility.Equal(b.Visibility) &&
		slices.EqualFunc(a.Indexes, b.Indexes, source.Index.Equal) && slices.EqualFunc(Instances(a), Instances(b), sameMasks)
}

// checkNewMasks returns a doubt if a later reading of the table shows the first mask on a published column, and the
// login cannot see through it: changes may have been read through it meanwhile.
func (c *changeTable) checkNewMasks(now *source.Origin) error {
	later := *c
	later.instance = cmp.Or(find(Instances(now), c.instance.Pin()), c.instance)
	problem, refused := errors.AsType[*fault.Problem](later.checkMasks(now.Visibility))
	if refused && len(c.maskedColumns(c.Origin.Visibility)) == 0 {
		return problem.Doubting(c.Name, "masks may have been published")
	}
	return nil
}
