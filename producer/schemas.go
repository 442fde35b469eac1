package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/version"
	"github.com/lsnflow/lsnflow/schema"
)

// readPublished leaves a lost schema to be judged later: a table that gets a new topic does without it.
func (w *worker) readPublished(ctx context.Context, t *reconcile.Table) error {
	if t.Stored == nil {
		return nil
	}
	decoder, err := t.Stored.Decoder(ctx, w.cluster.Registry)
	if errors.Is(err, kafka.ErrNoSchema) {
		t.LostSchema = err
		return nil
	}
	if err != nil {
		return err
	}
	t.Published = decoder.Table()
	addPin(t.Record, control.NewSchemaPin(t.Stored.ValueSchemaID, decoder.Table(), decoder.Mode()))
	return nil
}

func addPin(record *control.Table, pin control.SchemaPin) {
	if !slices.Contains(record.Schemas, pin) {
		record.Schemas = append(record.Schemas, pin)
	}
}

func (w *worker) layout(t *reconcile.Table) schema.Layout {
	return schema.Layout{
		Table: t.Source.Published(), Topic: t.Record.Topic.Name, Pipeline: string(w.pipeline), Version: version.String(), Mode: w.config.SchemaMode,
	}
}

// registerSchemas records a table's schema ids, and what they stand for.
func (w *worker) registerSchemas(ctx context.Context, t *reconcile.Table) error {
	if err := w.pinKeySchema(ctx, t); err != nil {
		return err
	}
	id, err := w.registerValueSchema(ctx, t)
	if err != nil {
		return err
	}
	pin := control.NewSchemaPin(id, t.Source.Published(), w.config.SchemaMode)
	if t.Record.Contradicts(pin) {
		return t.Record.LostSchemaError(id)
	}
	addPin(t.Record, pin)
	t.Record.ValueSchemaID = id
	return nil
}

func (w *worker) registerValueSchema(ctx context.Context, t *reconcile.Table) (id int, err error) {
	registry, text := w.cluster.Registry, w.layout(t).ValueSchema()
	// An unchanged schema, which the registry has just given, needs no second request.
	if !t.NewTopic {
		if registered, err := registry.Schema(ctx, t.Record.ValueSchemaID); err != nil || registered == text {
			return t.Record.ValueSchemaID, err
		}
	}
	return registry.Register(ctx, t.Record.Topic.Name+"-value", text)
}

// pinKeySchema keeps the id that a topic's records already have: it is part of the bytes that choose the partition.
func (w *worker) pinKeySchema(ctx context.Context, t *reconcile.Table) (err error) {
	registry, subject := w.cluster.Registry, t.Record.Topic.Name+"-key"
	var registered string
	switch {
	case !t.NewTopic:
		registered, err = registry.Schema(ctx, t.Record.KeySchemaID)
	case slices.Max(t.Record.End) == 0:
		t.Record.KeySchemaID, err = registry.Register(ctx, subject, w.layout(t).KeySchema())
		return err
	default:
		t.Record.KeySchemaID, registered, err = registry.Latest(ctx, subject)
	}
	if errors.Is(err, kafka.ErrNoSchema) {
		return fault.New(fault.Registry, "topic %s has records, but the registry has no schema for their keys, so new events could not "+
			"replace them", t.Record.Topic.Name).Fix("choose another LSNFLOW_TOPIC, or %s", t.Record.StartAfresh())
	}
	if err != nil {
		return err
	}
	err = schema.CheckKeySchema(w.layout(t), registered)
	switch {
	case err == nil:
		return nil
	case t.NewTopic:
		return fault.New(fault.ForeignRecords, "topic %s has records whose keys are not those of %s (%w)", t.Record.Topic.Name, t.Record.Name, err).
			Fix("set LSNFLOW_SCHEMA_MODE=debezium if Debezium wrote them, or choose another LSNFLOW_TOPIC")
	}
	return fmt.Errorf("%w (%w)", t.ChangedKey(), err)
}

// pinnedDecoder returns nil for a schema id that is not one of the table's, or that the registry has lost.
func (w *worker) pinnedDecoder(ctx context.Context, record *control.Table, id int) (*schema.Decoder, error) {
	if !record.Pins(id) {
		return nil, nil
	}
	decoder, err := record.DecoderFor(ctx, w.cluster.Registry, id)
	if errors.Is(err, kafka.ErrNoSchema) {
		return nil, nil
	}
	return decoder, err
}
