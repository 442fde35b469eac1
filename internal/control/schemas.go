package control

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// SchemaPin records what a value schema's id stood for when events were written with it. An event holds only the id,
// so a registry that gives another schema for it would change values without any error.
type SchemaPin struct {
	ID          int    `json:"id"`
	Fingerprint string `json:"fingerprint"`
}

// NewSchemaPin covers what decoding depends on, and not the schema's text, which a registry may respell.
func NewSchemaPin(id int, table *schema.Table, mode schema.Mode) SchemaPin {
	hash := sha256.New()
	write := func(text string) { hash.Write(append([]byte(text), 0)) }
	write(string(mode))
	write(table.Database)
	write(table.Name.String())
	for _, column := range table.Columns {
		write(column.Name)
		write(column.Type.String())
		if column.Nullable {
			write("NULL")
		}
		if table.Engine == schema.MySQL {
			write(column.SourceType)
		}
		if column.Redaction != "" {
			write(column.Redaction)
		}
	}
	for _, index := range table.Key {
		write(table.Columns[index].Name)
	}
	return SchemaPin{ID: id, Fingerprint: hex.EncodeToString(hash.Sum(nil)[:12])}
}

// Contradicts reports whether the table has written events under a pin's id with another schema.
func (t *Table) Contradicts(pin SchemaPin) bool {
	return slices.ContainsFunc(t.Schemas, func(was SchemaPin) bool { return was.ID == pin.ID && was != pin })
}

// Pins reports whether the table has written events under a schema id.
func (t *Table) Pins(id int) bool {
	return slices.ContainsFunc(t.Schemas, func(pin SchemaPin) bool { return pin.ID == id })
}

// Decoder returns the decoder of a table's current value schema, which also gives the table's columns.
func (t *Table) Decoder(ctx context.Context, registry *kafka.Registry) (*schema.Decoder, error) {
	return t.DecoderFor(ctx, registry, t.ValueSchemaID)
}

// DecoderFor returns the decoder of one of a table's value schemas, unless the registry no longer has it under its id.
func (t *Table) DecoderFor(ctx context.Context, registry *kafka.Registry, id int) (*schema.Decoder, error) {
	decoder, err := t.lookUpDecoder(ctx, registry, id)
	if errors.Is(err, kafka.ErrNoSchema) {
		// The cache may date from before the registry was replaced.
		registry.Forget()
		decoder, err = t.lookUpDecoder(ctx, registry, id)
	}
	if errors.Is(err, kafka.ErrNoSchema) {
		return nil, t.LostSchemaError(id)
	}
	return decoder, err
}

func (t *Table) lookUpDecoder(ctx context.Context, registry *kafka.Registry, id int) (*schema.Decoder, error) {
	text, err := registry.Schema(ctx, id)
	if err != nil {
		return nil, err
	}
	decoder, err := schema.NewDecoder(text)
	if errors.Is(err, schema.ErrNewerFormat) {
		return nil, fault.New(fault.Registry, "cannot read schema %d of %s: %w", id, t.Name, err)
	}
	if err != nil || decoder.Table().Name != t.Name || t.Contradicts(NewSchemaPin(id, decoder.Table(), decoder.Mode())) {
		return nil, kafka.ErrNoSchema
	}
	return decoder, nil
}

// LostSchemaError matches kafka.ErrNoSchema.
func (t *Table) LostSchemaError(id int) error {
	return fault.New(fault.Registry, "%w for %s as id %d, so it is another registry, or was wiped or restored",
		kafka.ErrNoSchema, t.Name, id).
		Fix("point LSNFLOW_REGISTRY_URL at the pipeline's registry, or restore that with its ids, or else %s", t.StartAfresh())
}
