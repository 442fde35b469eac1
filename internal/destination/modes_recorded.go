package destination

import (
	"context"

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
