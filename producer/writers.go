package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source"
)

// markerOffsets is the most that a broker's own records take between two transactions.
const markerOffsets = 2

// checkWriters refuses a topic that another pipeline or program writes to.
func (e *eventTopics) checkWriters(ctx context.Context, t *reconcile.Table) error {
	ends := e.ends[t.Record.Topic.Name]
	if t.NewTopic {
		return e.checkOwner(ctx, t, ends)
	}
	// The offset at End is the marker of this pipeline's last transaction.
	var unexplained []int32
	for partition, end := range t.Record.End {
		if partition < len(ends) && ends[partition] > end+1 {
			unexplained = append(unexplained, int32(partition))
		}
	}
	if len(unexplained) == 0 {
		return nil
	}
	stable, err := e.worker.cluster.StableOffsets(ctx, t.Record.Topic.Name)
	if err != nil {
		return err
	}
	for _, partition := range unexplained {
		err := e.worker.cluster.Each(ctx, t.Record.Topic.Name, partition, t.Record.End[partition], stable[t.Record.Topic.Name][partition], func(record *kgo.Record) error {
			if t.Remedy != source.Resync {
				return t.Record.ForeignRecordError(record, errors.New("this pipeline did not write it"))
			}
			// The load begins after the foreign records, and the sweep covers their keys.
			t.Record.End[partition] = record.Offset + 1
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkOwner refuses to take over a topic whose last events are another lsnflow pipeline's. Debezium's are welcome.
func (e *eventTopics) checkOwner(ctx context.Context, t *reconcile.Table, ends []int64) error {
	if !slices.ContainsFunc(ends, func(end int64) bool { return end > 0 }) {
		return nil
	}
	events, err := control.LastEvents(ctx, e.worker.cluster, t.Record.Topic.Name)
	for _, event := range events {
		if owner := event.Pipeline(); owner != "" && owner != e.worker.pipeline {
			return fault.New(fault.ForeignRecords, "topic %s, which %s would get, belongs to pipeline %s", t.Record.Topic.Name, t.Record.Name, owner).
				Fix("put {pipeline} into LSNFLOW_TOPIC, or delete the topic if that pipeline is gone for good")
		}
	}
	return err
}

// checkOffset ends the session if a record did not land next after the table's last one. The next session then reads
// what lies between them.
func (t *table) checkOffset(record *kgo.Record) error {
	end := t.record.End[record.Partition]
	if record.Offset < end {
		return fmt.Errorf("partition %d went back to offset %d", record.Partition, record.Offset)
	}
	latest := end + markerOffsets
	if found := t.foundEnd[record.Partition]; found >= end {
		latest = found + markerOffsets - 1 // the last transaction's marker lies below it
	}
	if record.Offset > latest {
		return fmt.Errorf("partition %d has grown by records that this producer did not write: %w", record.Partition, retry.ErrStartOver)
	}
	return nil
}
