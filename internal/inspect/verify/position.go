package verify

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/schema"
)

// position is how far the destination has applied a table, at one moment.
type position struct {
	partitions []destination.PartitionPosition
	// atCut is set if the table holds every change through cut, and none after it.
	atCut bool
	cut   schema.LSN
	// readAhead is set if the table may also hold rows that a load or a repair read later than cut.
	readAhead bool
}

// readPositions reads the checkpoint, and gives each comparison its table's position.
func (b *batch) readPositions(ctx context.Context) error {
	checkpoint, err := b.run.inspector.Checkpoint(ctx)
	if err != nil {
		return err
	}
	byTable := inspect.Positions(checkpoint)
	return b.each(func(c *comparison, _ context.Context) (err error) {
		c.position, err = c.positionIn(checkpoint, byTable[c.table.Name])
		return err
	})(ctx)
}

// placeIdlePartitions reads the state again for the tables that are off a cut. Their idle partitions are placed by it,
// and an old one would have old history read again and again.
func (b *batch) placeIdlePartitions(ctx context.Context) error {
	offCut := func(c *comparison) bool { return !c.position.atCut }
	if !slices.ContainsFunc(b.open, offCut) {
		return nil
	}
	if err := b.refreshState(ctx, offCut); err != nil {
		return err
	}
	return b.readPositions(ctx)
}

func (c *comparison) positionIn(checkpoint destination.Checkpoint, partitions []destination.PartitionPosition) (position, error) {
	p := position{partitions: partitions, atCut: !checkpoint.Shared, cut: checkpoint.Cut.LSN}
	for _, partition := range partitions {
		if partition.TopicID != c.table.Topic.ID {
			return p, postponed("its topic was re-created since the consumer read it")
		}
		p.atCut = p.atCut && partition.Phase.FollowsCuts()
		p.readAhead = p.readAhead || partition.Phase != destination.Streaming
	}
	switch {
	case len(p.partitions) != len(c.table.End):
		return p, notBegun
	case p.atCut && checkpoint.Cut.Epoch != c.state.Epoch:
		return p, postponed("the source was restored, and the consumer has not followed")
	}
	return p, nil
}

// watermarks bound the source's history in which each row that was read at the destination must have been current.
type watermarks struct {
	// low is the lowest LSN whose changes the destination may have lacked.
	low schema.LSN
	// high, if bounded, is the highest whose changes it may have had.
	high    schema.LSN
	bounded bool
}

func (w watermarks) reaches(lsn schema.LSN) bool { return !w.bounded || lsn.Compare(w.high) <= 0 }

func (c *comparison) findWatermarks(context.Context) (err error) {
	c.watermarks, err = c.watermarksBetween(c.before, c.position)
	return err
}

// watermarksBetween returns those of the rows that were read between two positions. For a destination that stood
// still at a cut, they enclose no change.
func (c *comparison) watermarksBetween(before, after position) (watermarks, error) {
	for i, partition := range after.partitions {
		if partition.Next < before.partitions[i].Next || before.atCut && !after.atCut {
			return watermarks{}, rebuilding
		}
	}
	if before.atCut {
		return watermarks{low: before.cut.Next(), high: after.cut, bounded: !before.readAhead && !after.readAhead}, nil
	}
	lows := make([]schema.LSN, len(before.partitions))
	next := c.state.LSN.Next()
	for i, partition := range before.partitions {
		// The last event's transaction may be applied in part. A partition with nothing unread is as far as the producer.
		lows[i] = partition.LSN
		if partition.Next >= c.table.End[i] && next.Compare(lows[i]) > 0 {
			lows[i] = next
		}
	}
	return watermarks{low: slices.MinFunc(lows, schema.LSN.Compare)}, nil
}
