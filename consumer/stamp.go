package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

// stampBytes is what a destination.Stamp takes, apart from its old row.
const stampBytes = 112

// stamp gives a change what a table with a mode or metadata needs to know of its event.
func (t *table) stamp(change *destination.Change, record *kgo.Record, event *decoded) (err error) {
	stamp := &destination.Stamp{Op: event.Op, LSN: event.CommitLSN, At: event.SourceTime, Read: event.ChangeLSN.IsZero()}
	change.Stamp = stamp
	if record.Value == nil {
		// A lone tombstone stands for the delete before it, which compaction has removed or another session has applied.
		stamp.LSN, stamp.At, stamp.MayRepeat = t.partitions[record.Partition].LSN, record.Timestamp, true
		change.Offset--
		return nil
	}
	if stamp.Read && change.Delete {
		t.leaveOnlyKey(change.Row)
	}
	stamp.Remasked = t.projections[event.table].remasked
	stamp.ReadsFrom, stamp.Late = control.ReadsFrom(record)
	if stamp.Late && event.Before != nil {
		stamp.Before, err = t.project(record, event.table, event.Before)
	}
	return err
}

// leaveOnlyKey is for the delete of a row that was found gone. Debezium's schemas give its other values as NULL or zero.
func (t *table) leaveOnlyKey(row schema.Row) {
	key := t.topic.current.Table().Key
	for i := range row {
		if !slices.Contains(key, i) {
			row[i] = schema.Unavailable()
		}
	}
}

// decodeStamped is the decoding that stamp needs. Only a late change's old row is wanted.
func (into *decoded) decodeStamped(decoder *schema.Decoder, record *kgo.Record) (err error) {
	width := len(into.table.Columns)
	var before schema.Row
	if _, late := control.ReadsFrom(record); late {
		before = into.rows.Next(width)
	}
	into.Event, err = decoder.DecodeChange(record.Value, into.rows.Next(width), before)
	return err
}
