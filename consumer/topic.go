package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/heap"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// topic decodes one table's records, whichever of its schemas they have.
type topic struct {
	*control.Table
	registry *kafka.Registry
	// current is the decoder of the state's value schema. others holds the rest, by schema id.
	current *schema.Decoder
	others  map[int]*schema.Decoder
	// afterDelete holds, by partition, the offset that follows the last delete decoded, where its tombstone lies.
	afterDelete map[int32]int64
}

func openTopic(ctx context.Context, registry *kafka.Registry, state *control.Table) (*topic, error) {
	current, err := state.Decoder(ctx, registry)
	return &topic{Table: state, registry: registry, current: current, others: map[int]*schema.Decoder{}, afterDelete: map[int32]int64{}}, err
}

// decoded is an event, and the table as its schema has it.
type decoded struct {
	schema.Event
	table *schema.Table
	// rows, if set, says that only Op, CommitLSN and Row are wanted, and holds the row. Otherwise goavro decodes.
	rows *heap.Blocks[schema.Value]
	// stamped adds what a destination.Stamp needs to that.
	stamped bool
}

// decode reports false for a record that brings no news: a transaction marker, or the tombstone right after its delete.
func (t *topic) decode(ctx context.Context, record *kgo.Record, into *decoded) (bool, error) {
	if record.Attrs.IsControl() {
		return false, nil
	}
	if id, err := schema.SchemaID(record.Key); err != nil || id != t.KeySchemaID {
		return false, t.foreign(record, errors.New("its key does not have the table's key schema"))
	}
	if record.Value == nil {
		if offset, known := t.afterDelete[record.Partition]; known && offset == record.Offset {
			return false, nil
		}
		decodeKey := t.current.DecodeKey
		if into.rows == nil {
			decodeKey = t.current.DecodeKeyByName
		}
		key, err := decodeKey(record.Key)
		if err != nil {
			return false, t.foreign(record, err)
		}
		into.table = t.current.Table()
		into.Event = schema.Event{Op: schema.OpDelete, Before: into.table.RowOf(key), PublishTime: record.Timestamp}
		return true, nil
	}
	decoder, err := t.decoder(ctx, record)
	if err != nil {
		return false, err
	}
	into.table = decoder.Table()
	switch {
	case into.rows == nil:
		err = decoder.DecodeValue(record.Value, &into.Event)
	case into.stamped:
		err = into.decodeStamped(decoder, record)
	default:
		row := into.rows.Next(len(into.table.Columns))
		into.Before, into.After = row, row
		into.Op, into.CommitLSN, err = decoder.DecodeRow(record.Value, row)
	}
	if err == nil && into.Op == schema.OpDelete {
		t.afterDelete[record.Partition] = record.Offset + 1
	}
	return true, t.foreign(record, err)
}

func (t *topic) decoder(ctx context.Context, record *kgo.Record) (*schema.Decoder, error) {
	id, err := schema.SchemaID(record.Value)
	if err != nil || id == t.ValueSchemaID {
		return t.current, t.foreign(record, err)
	}
	if decoder := t.others[id]; decoder != nil {
		return decoder, nil
	}
	decoder, err := t.DecoderFor(ctx, t.registry, id)
	if errors.Is(err, kafka.ErrNoSchema) && !t.Pins(id) {
		return nil, t.foreign(record, fmt.Errorf("the registry has no schema of that table as id %d", id))
	}
	if err != nil {
		return nil, err
	}
	t.others[id] = decoder
	return decoder, nil
}

// foreign returns nil without a cause.
func (t *topic) foreign(record *kgo.Record, cause error) error {
	if cause == nil {
		return nil
	}
	return t.ForeignRecordError(record, cause)
}
