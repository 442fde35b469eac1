package control

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// Cut is the joint checkpoint: an LSN and the offsets that correspond to it, committed with the events.
type Cut struct {
	Epoch int64 `json:"epoch"`
	// Number counts the producer's commits from 1, across epochs and without holes.
	Number int64 `json:"number"`
	// LSN is the commit up to which every change is published, and SourceTime its time in UTC.
	LSN        schema.LSN `json:"lsn"`
	SourceTime time.Time  `json:"source_time,omitzero"`
	// Whole is false if some changes above LSN are published too.
	Whole bool `json:"whole"`
	// Generation is the State's, as of this cut.
	Generation int64 `json:"generation"`
	// Loading and Parked list the tables that do not equal the source at LSN.
	Loading []schema.TableName `json:"loading,omitempty"`
	Parked  []schema.TableName `json:"parked,omitempty"`
	// Polled lists the other tables that LSN says nothing about, as they are not read from the log.
	Polled []schema.TableName `json:"polled,omitempty"`
	// Offsets lists the partitions that this commit wrote to.
	Offsets []PartitionEnd `json:"offsets,omitempty"`
	// Filters lists the tables that publish only some of their rows.
	Filters []FilterPin `json:"filters,omitempty"`
}

// PartitionEnd is the offset after a cut's last record in a partition.
type PartitionEnd struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Next      int64  `json:"next"`
	// Records counts those that the cut added, so that a reader notices any that are gone or foreign. Deletes is the
	// table's count of tombstones. A cut has neither if Records is zero.
	Records int64 `json:"records,omitempty"`
	Deletes int64 `json:"deletes,omitempty"`
}

// PartitionEnd returns where a partition ends as of the table's record. The record does not count its records.
func (t *Table) PartitionEnd(partition int) PartitionEnd {
	end := PartitionEnd{Topic: t.Topic.Name, Partition: int32(partition), Next: t.End[partition]}
	if t.Deletes != nil {
		end.Deletes = t.Deletes[partition]
	}
	return end
}

// EveryRowFrom returns the offsets from which the topic has every row that it has ever had, and the source still has.
// An empty destination starts there.
func (t *Table) EveryRowFrom() []int64 {
	if t.LoadBegin == nil {
		return t.Begin
	}
	return t.LoadBegin
}

func (c Cut) holdsPolling() bool { return len(c.Polled) > 0 }

func (c Cut) valid() bool {
	return c.Epoch > 0 && c.Number > 0 &&
		!slices.ContainsFunc(c.Offsets, func(end PartitionEnd) bool { return end.Partition < 0 || end.Next < 0 })
}

// AsCut returns the cut that a checkpoint and its tables stand for, without offsets.
func (c Checkpoint) AsCut(tables ...*Table) Cut {
	cut := Cut{Epoch: c.Epoch, Number: c.Cut, Generation: c.Generation, LSN: c.LSN, SourceTime: c.SourceTime, Whole: c.Window == nil}
	for _, t := range tables {
		cut.NoteExceptions(t)
	}
	return cut
}

// NoteExceptions lists a table as loading, polled or parked, if it is.
func (c *Cut) NoteExceptions(t *Table) {
	if t.IsLoading() {
		c.Loading = append(c.Loading, t.Name)
	}
	if t.Phase == Polled {
		c.Polled = append(c.Polled, t.Name)
	}
	if len(t.Parked) > 0 {
		c.Parked = append(c.Parked, t.Name)
	}
}

// CutRecord returns the record that holds a cut.
func (p Pipeline) CutRecord(cut Cut) *kgo.Record {
	return &kgo.Record{Topic: p.CutsTopic(), Value: encode(cut)}
}

// DecodeCut reads a record of the cuts topic.
func DecodeCut(record *kgo.Record) (Cut, error) {
	cut, err := decode[Cut](record.Value)
	if err != nil {
		return Cut{}, unreadable(record, err, "stop what writes there, let the producer run, then run `lsnflow consume --rebuild '*.*'`")
	}
	return cut, nil
}

// LastCut returns the last committed cut below an offset, and when it was made. It is zero if there is none.
func (p Pipeline) LastCut(ctx context.Context, cluster *kafka.Cluster, end int64) (last Cut, madeAt time.Time, err error) {
	record, err := cluster.Last(ctx, p.CutsTopic(), 0, end, func(record *kgo.Record) bool {
		_, err := DecodeCut(record)
		return err == nil
	})
	if record == nil {
		return Cut{}, time.Time{}, err
	}
	last, err = DecodeCut(record)
	return last, record.Timestamp, err
}
