package consumer

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// A history or a log needs every event, so it stops before it commits past a hole that compaction has left. The cuts'
// counts show one. Where no cut is followed the offsets do: only an aborted transaction leaves others out, and its marker
// comes right after them.

// abortKey is that of the marker of an aborted transaction.
var abortKey = []byte{0, 0, 0, 0}

// expectNext sets the offset that must be read next. The marker that a position rests on may be gone, and holds no event.
func (t *table) expectNext(p *partition) {
	p.expected = p.Next
	if i := p.Partition; p.Next > t.Begin[i] && (p.Phase.FollowsCuts() || p.Next == t.EveryRowFrom()[i]) {
		p.expected++
	}
}

// checkNoHole takes a partition's records in order.
func (t *table) checkNoHole(p *partition, record *kgo.Record) error {
	skipped := record.Offset > p.expected
	p.expected = record.Offset + 1
	if !skipped || p.counted || record.Attrs.IsControl() && bytes.Equal(record.Key, abortKey) {
		return nil
	}
	return t.holeError(p.Partition, record.Offset)
}

// holeError is nil for a table that can do without the events below an offset.
func (t *table) holeError(partition int32, offset int64) error {
	if !t.dest.KeepsEvents() || t.dest.AcceptsHoles(partition, offset) {
		return nil
	}
	problem := fault.New(fault.EventsLost, "cannot go on with %s: compaction has removed events below offset %d of partition %d, so its "+
		"history or log would lack them", t.Name, offset, partition)
	problem.Table = t.Name
	return problem.Fix("run `lsnflow consume --rebuild %s` to keep its past and go on with what Kafka still has", t.Name)
}

// isDispensable reports whether a rebuild reads a record only for the past's sake, and cannot trust it: the latest load,
// which follows, may have been the remedy for a foreign record or a lost schema.
func (t *table) isDispensable(record *kgo.Record) bool {
	if record.Offset >= t.EveryRowFrom()[record.Partition] || !t.dest.AcceptsHoles(record.Partition, record.Offset) {
		return false
	}
	keyID, _ := schema.SchemaID(record.Key) // zero without a frame
	valueID, _ := schema.SchemaID(record.Value)
	return keyID != t.KeySchemaID || record.Value != nil && !t.Pins(valueID)
}
