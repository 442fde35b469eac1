package doctor

import (
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

func (d *doctor) examineRegistry(ctx context.Context) {
	const check = "schemas"
	d.report.Area = "registry"
	if d.Cluster == nil || !slices.ContainsFunc(d.Tables, func(t *inspect.Table) bool { return t.Source != nil }) {
		d.report.Add(check, fault.Skipped, "compatibility is checked only with Kafka, the registry and a captured table at the source", "")
		return
	}
	var problems error
	for _, t := range d.Tables {
		if t.Source != nil && t.Problem == nil {
			problems = errors.Join(problems, d.checkSchemas(ctx, t))
		}
	}
	if d.report.Passed(check, problems) {
		d.report.Okay(check, "each table's schemas are new, or compatible with those registered")
	}
}

func (d *doctor) checkSchemas(ctx context.Context, t *inspect.Table) error {
	registry := d.Cluster.Registry
	layout := schema.Layout{Table: t.Source.Published(), Topic: t.Topic, Pipeline: string(d.Pipeline), Mode: d.Mode}
	if t.Stored != nil {
		key, err := registry.Schema(ctx, t.Stored.KeySchemaID)
		if errors.Is(err, kafka.ErrNoSchema) {
			return fault.New(fault.Registry, "the registry has lost the key schema of %s", t.Name).
				Fix("restore the registry, or start the producer and do what it asks")
		} else if err != nil {
			return err
		}
		if schema.CheckKeySchema(layout, key) != nil {
			return fault.New(fault.Key, "the key of %s is no longer the one in its topic", t.Name).
				Fix("put the key (or LSNFLOW_KEY_COLUMNS and LSNFLOW_SCHEMA_MODE) back, or start the producer and do what it asks")
		}
	}
	subject := t.Topic + "-value"
	accepted, err := registry.Accepts(ctx, subject, layout.ValueSchema())
	if err == nil && !accepted {
		return fault.New(fault.Registry, "the registry would reject the schema of %s under subject %s", t.Name, subject).
			Fix(kafka.RelaxRemedy, subject)
	}
	return err
}
