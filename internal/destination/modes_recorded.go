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
	mappings := make([]*mapping, len(tables))
	for i, name := range tables {
		mappings[i] = &mapping{source: &schema.Table{Name: name}}
	}
	for group := range slices.Chunk(mappings, tablesPerStatement) {
		if err := d.books.readRecords(ctx, group); err != nil {
			return nil, failed(step, err)
		}
	}
	modes := map[schema.TableName]rules.Mode{}
	for _, m := range mappings {
		if m.record.Source != nil {
			modes[m.source.Name] = m.record.Layout.Mode
		}
	}
	return modes, nil
}
