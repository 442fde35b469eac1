package verify

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/schema"
)

// trail is what a polled table's topic says of a candidate.
type trail struct {
	// copied is true if the destination's row is the one published at its position, or since.
	copied bool
	// current is true if the source's row is the last one published.
	current bool
	// unapplied is true if an event follows the destination's position, and reread if one of those is a load's or a repair's.
	unapplied, reread bool
}

// trailReader reads one topic for a comparison's candidates.
type trailReader struct {
	*comparison
	trails   map[*candidate]*trail
	decoders map[int]*schema.Decoder
}

// readTrails reads the whole topic, since a key's last event may lie anywhere in it.
func (c *comparison) readTrails(ctx context.Context) (map[*candidate]*trail, error) {
	cluster, topic := c.run.config.Cluster, c.table.Topic.Name
	offsets, err := cluster.StartOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	starts := offsets[topic]
	if len(starts) != len(c.table.End) {
		return nil, redefined
	}
	// Without hashes the producer publishes each key that is named, so a row that the topic lacks is replaced whatever it is.
	unknown := !c.source.KeepsHashes() && c.topicLacksRows(starts)
	r := trailReader{c, map[*candidate]*trail{}, map[int]*schema.Decoder{c.table.ValueSchemaID: c.decoder}}
	for _, k := range c.candidates {
		r.trails[k] = &trail{copied: unknown || k.atDestination.copies == 0, current: !unknown && k.atSource.copies == 0}
	}
	for i, applied := range c.before.partitions {
		from, to := max(starts[i], c.table.Begin[i]), max(c.table.End[i], c.position.partitions[i].Next)
		err := cluster.Each(ctx, topic, applied.Partition, from, to, func(record *kgo.Record) error {
			return r.read(ctx, record, record.Offset >= applied.Next)
		})
		if err != nil {
			return nil, err
		}
	}
	return r.trails, nil
}

func (c *comparison) topicLacksRows(starts []int64) bool {
	for i, first := range c.table.LoadBegin {
		if first < starts[i] {
			return true
		}
	}
	return c.table.LoadBegin == nil
}

func (r trailReader) read(ctx context.Context, record *kgo.Record, unapplied bool) error {
	key, err := r.decoder.DecodeKeyByName(record.Key)
	if err != nil {
		return nil // not the table's; the consumer reports it
	}
	k := r.byIdentity[r.identity(key)]
	trail := r.trails[k]
	if trail == nil {
		return nil
	}
	row, op, err := r.decode(ctx, record)
	if err != nil {
		return err
	}
	fromDestination, _ := r.difference(k.atDestination, row)
	fromSource, _ := r.difference(k.atSource, row)
	trail.copied = fromDestination == "" || unapplied && trail.copied
	trail.current = fromSource == ""
	trail.unapplied = unapplied
	trail.reread = trail.reread || unapplied && op == schema.OpRead
	return nil
}

// decode returns an event's row in the table's present columns, or nil for a delete. A value is unavailable if its
// column has been added or retyped since.
func (r trailReader) decode(ctx context.Context, record *kgo.Record) (_ schema.Row, _ schema.Op, err error) {
	if record.Value == nil {
		return nil, schema.OpDelete, nil
	}
	id, _ := schema.SchemaID(record.Value) // zero without a frame, which no registry has
	if r.decoders[id] == nil {
		if r.decoders[id], err = r.table.DecoderFor(ctx, r.run.config.Cluster.Registry, id); err != nil {
			return nil, 0, err
		}
	}
	var event schema.Event
	if err := r.decoders[id].DecodeValue(record.Value, &event); err != nil || event.After == nil || id == r.table.ValueSchemaID {
		return event.After, event.Op, err
	}
	var row schema.Row
	for _, column := range r.decoder.Table().Columns {
		value := schema.Unavailable()
		same := func(was schema.Column) bool { return was.Name == column.Name && was.Type == column.Type }
		if at := slices.IndexFunc(r.decoders[id].Table().Columns, same); at >= 0 {
			value = event.After[at]
		}
		row = append(row, value)
	}
	return row, event.Op, nil
}
