package destination

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// RecordedModes returns the mode of each of the tables that a consumer has prepared, whatever the settings say now.
func (d *Destination) RecordedModes(ctx context.Context, tables []schema.TableName) (map[schema.TableName]rules.Mode, error) {
	const step = "read the tables' modes"
	if found, err := d.books.hasBookkeeping(ctx); !found {
		return nil, failed(step, err)
	}
	mappings, err := d.books.recordedMappings(ctx, tables)
	modes := map[schema.TableName]rules.Mode{}
	for _, m := range mappings {
		modes[m.source.Name] = m.layout.Mode
	}
	return modes, failed(step, err)
}

// recordedMappings returns, for those of the tables that a consumer has prepared, the mapping that it recorded.
func (b *bookkeeping) recordedMappings(ctx context.Context, tables []schema.TableName) ([]*mapping, error) {
	mappings := make([]*mapping, len(tables))
	for i, name := range tables {
		mappings[i] = &mapping{source: &schema.Table{Name: name}}
	}
	if err := b.readRecords(ctx, mappings); err != nil {
		return nil, err
	}
	mappings = slices.DeleteFunc(mappings, func(m *mapping) bool { return m.record.Source == nil })
	for _, m := range mappings {
		source := *m.record.Source
		source.Name = m.source.Name
		m.source, m.name, m.layout = &source, m.record.Name, m.record.Layout
	}
	return mappings, nil
}
