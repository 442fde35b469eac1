package inspect

import (
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// Positions returns a destination's positions for each table.
func Positions(checkpoint destination.Checkpoint) map[schema.TableName][]destination.PartitionPosition {
	positions := map[schema.TableName][]destination.PartitionPosition{}
	for _, position := range checkpoint.Positions {
		positions[position.Table] = append(positions[position.Table], position)
	}
	return positions
}

// NextOffsets returns where a consumer would go on in each partition, or begin. With its error, which says that the
// positions are another topic's, it returns where a rebuild would begin. It needs Stored.
func (t *Table) NextOffsets(positions []destination.PartitionPosition) ([]int64, error) {
	next := slices.Clone(t.Stored.EveryRowFrom())
	for _, position := range positions {
		if position.TopicID != t.Stored.Topic.ID || int(position.Partition) >= len(t.Stored.End) {
			return slices.Clone(t.Stored.EveryRowFrom()), fault.New(fault.EventsLost, "topic %s was re-created since the destination read it", t.Topic).
				Fix("run `lsnflow consume --rebuild %s`", t.Name)
		}
		next[position.Partition] = position.Next
	}
	return next, nil
}

// CheckUnread fails if a partition, which now begins at its place in starts, has lost all that follows next. It needs Stored.
func (t *Table) CheckUnread(next, starts []int64) error {
	for partition, end := range t.Stored.End {
		if next[partition] < end && (partition >= len(starts) || starts[partition] >= end) {
			return fault.New(fault.EventsLost, "topic %s has lost events that the destination had not applied", t.Topic).
				Fix("start the consumer, and do what it asks")
		}
	}
	return nil
}

// CheckPositions names each published table that cannot go on from the destination's positions. It needs Dest and State.
func (s *Survey) CheckPositions(ctx context.Context) error {
	var (
		problems []error
		topics   []string
	)
	positions, waiting := Positions(s.Checkpoint), map[*Table][]int64{}
	for _, t := range s.Tables {
		if t.Stored == nil {
			continue
		}
		next, err := t.NextOffsets(positions[t.Name])
		problems = append(problems, err)
		if err == nil && !slices.Equal(next, t.Stored.End) {
			waiting[t], topics = next, append(topics, t.Topic)
		}
	}
	starts, err := s.Cluster.StartOffsets(ctx, topics...)
	for _, t := range s.Tables {
		if next, waits := waiting[t]; waits && err == nil {
			problems = append(problems, t.CheckUnread(next, starts[t.Topic]))
		}
	}
	return errors.Join(append(problems, err)...)
}
