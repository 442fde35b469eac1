package sqlserver

import (
	"context"
	"database/sql"

	"github.com/lsnflow/lsnflow/internal/source"
)

// ReadIndexes reads the indexes that keep rows in order, which leaves out columnstore, XML, spatial and hash indexes
// unless they are unique.
func (r *CatalogReader) ReadIndexes(ctx context.Context) error {
	functions, err := r.readPartitionFunctions(ctx)
	if err != nil {
		return err
	}
	var lastTable, lastIndex int64
	return r.db.Each(ctx, "list indexes", "SELECT i.object_id, i.index_id, i.is_unique, i.is_primary_key, i.data_space_id,"+
		" k.column_id, k.is_descending_key, k.partition_ordinal FROM sys.indexes i"+
		" JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id"+
		" WHERE (i.is_unique = 1 OR i.type IN (1, 2)) AND i.has_filter = 0 AND i.is_disabled = 0 AND i.is_hypothetical = 0"+
		" AND k.key_ordinal > 0 AND i.object_id IN "+r.described+
		" ORDER BY i.object_id, i.is_primary_key DESC, i.index_id, k.key_ordinal", nil,
		func(rows *sql.Rows) error {
			var (
				tableID, indexID, spaceID, partitionOrdinal int64
				unique, primary                             bool
				col                                         source.IndexColumn
			)
			err := rows.Scan(&tableID, &indexID, &unique, &primary, (*IntCell)(&spaceID), &col.ID, &col.Descending, &partitionOrdinal)
			col.Partitions = partitionOrdinal > 0
			// An indexed view is read like any other.
			if table := r.tables[tableID]; table != nil && !table.View {
				if tableID != lastTable || indexID != lastIndex {
					table.Indexes = append(table.Indexes, source.Index{Unique: unique, Primary: primary, Function: functions[spaceID]})
				}
				last := &table.Indexes[len(table.Indexes)-1]
				last.Columns = append(last.Columns, col)
			}
			lastTable, lastIndex = tableID, indexID
			return err
		})
}

// readPartitionFunctions returns the function of each partition scheme, by the scheme's data space.
func (r *CatalogReader) readPartitionFunctions(ctx context.Context) (map[int64]source.PartitionFunction, error) {
	functions := map[int64]source.PartitionFunction{}
	err := r.db.Each(ctx, "list partition schemes", "SELECT s.data_space_id, f.function_id, f.name FROM sys.partition_schemes s"+
		" JOIN sys.partition_functions f ON f.function_id = s.function_id", nil,
		func(rows *sql.Rows) error {
			var (
				spaceID  int64
				function source.PartitionFunction
			)
			err := rows.Scan(&spaceID, &function.ID, &function.Name)
			functions[spaceID] = function
			return err
		})
	if IsMissing(err) { // Babelfish has neither partitions nor their views
		return nil, nil
	}
	return functions, err
}
