package control

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// LastEvent is a partition's last record with a value.
type LastEvent struct {
	Record  *kgo.Record
	Decoder *schema.Decoder
}

// Pipeline returns the one that wrote the event. It is empty if the record does not decode, or is not lsnflow's.
func (e LastEvent) Pipeline() Pipeline {
	name, _ := e.Decoder.Pipeline(e.Record.Value)
	return Pipeline(name)
}

// LastEvents returns each partition's, if it has a schema of lsnflow's.
func LastEvents(ctx context.Context, cluster *kafka.Cluster, topic string) ([]LastEvent, error) {
	stable, err := cluster.StableOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	var events []LastEvent
	for partition, end := range stable[topic] {
		last, err := cluster.Last(ctx, topic, int32(partition), end, func(record *kgo.Record) bool { return record.Value != nil })
		if err != nil {
			return nil, err
		}
		if last == nil {
			continue
		}
		id, err := schema.SchemaID(last.Value)
		if err != nil {
			continue
		}
		text, err := cluster.Registry.Schema(ctx, id)
		if err != nil && !errors.Is(err, kafka.ErrNoSchema) {
			return nil, err
		}
		if decoder, err := schema.NewDecoder(text); err == nil {
			events = append(events, LastEvent{last, decoder})
		}
	}
	return events, nil
}
