package sqlserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// lastSystemTypeID is the highest user_type_id of a type that comes with the server.
const lastSystemTypeID = 256

// CatalogReader joins the catalog's views by object id. Each of its steps is one statement.
type CatalogReader struct {
	db      *Database
	Catalog source.Catalog
	tables  map[int64]*source.Origin
	// described is the SQL set of the tables whose columns and keys are read, and companions that of other objects
	// whose columns are.
	described, companions string
	serverHasPolicies     bool
}

// NewCatalogReader describes the tables whose ids are in a SQL set.
func (d *Database) NewCatalogReader(described string) *CatalogReader {
	return &CatalogReader{db: d, Catalog: source.Catalog{Database: d.name}, tables: map[int64]*source.Origin{}, described: described}
}

// AddCompanion has the columns and masks of another object read too. Its id must be in the SQL set.
func (r *CatalogReader) AddCompanion(object *source.Origin, set string) {
	r.tables[object.ID] = object
	r.companions = set
}

// Catalog implements source.Database.
func (d *Database) Catalog(ctx context.Context) (*source.Catalog, error) {
	r := d.NewCatalogReader("")
	return &r.Catalog, r.ReadTables(ctx)
}

// Describe reads the columns, keys and policies of a table that a Catalog has only listed.
func (d *Database) Describe(ctx context.Context, table *source.Origin) error {
	r := d.ReaderOf(table)
	return r.Read(ctx, r.ReadColumns, r.ReadIndexes, r.ReadPolicies)
}

// ReaderOf describes some tables or views that have been listed already.
func (d *Database) ReaderOf(tables ...*source.Origin) *CatalogReader {
	r := d.NewCatalogReader(IDSet(tables))
	for _, table := range tables {
		r.tables[table.ID] = table
	}
	return r
}

// IDSet returns the SQL set of some objects' ids. No object has the id zero, which keeps the set from being empty.
func IDSet(objects []*source.Origin) string {
	set := []byte("(0")
	for _, object := range objects {
		set = fmt.Appendf(set, ", %d", object.ID)
	}
	return string(set) + ")"
}

// Views lists the user's views by id and name.
func (d *Database) Views(ctx context.Context) (views []*source.Origin, err error) {
	err = d.Each(ctx, "list views", "SELECT v.object_id, s.name, v.name FROM sys.views v JOIN sys.schemas s ON s.schema_id = v.schema_id"+
		" WHERE v.is_ms_shipped = 0", nil,
		func(rows *sql.Rows) error {
			view := &source.Origin{View: true}
			views = append(views, view)
			return rows.Scan(&view.ID, &view.Name.Schema, &view.Name.Name)
		})
	return views, err
}

// Read runs steps in order.
func (r *CatalogReader) Read(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ReadTables lists every user table.
func (r *CatalogReader) ReadTables(ctx context.Context) error { return r.readTablesWhere(ctx, "") }

// ReadDescribedTables lists only those that are described.
func (r *CatalogReader) ReadDescribedTables(ctx context.Context) error {
	return r.readTablesWhere(ctx, " AND t.object_id IN "+r.described)
}

func (r *CatalogReader) readTablesWhere(ctx context.Context, condition string) error {
	err := r.db.Each(ctx, "list tables", "SELECT t.object_id, s.name, t.name, t.is_tracked_by_cdc, t.modify_date FROM sys.tables t"+
		" JOIN sys.schemas s ON s.schema_id = t.schema_id WHERE t.is_ms_shipped = 0 AND s.name <> 'cdc'"+condition, nil,
		func(rows *sql.Rows) error {
			table := new(source.Origin)
			err := rows.Scan(&table.ID, &table.Name.Schema, &table.Name.Name, &table.Tracked, &table.Modified)
			if IsTriggerLog(table.Name.Name) {
				return err
			}
			r.tables[table.ID] = table
			r.Catalog.Tables = append(r.Catalog.Tables, table)
			return err
		})
	slices.SortFunc(r.Catalog.Tables, func(a, b *source.Origin) int { return a.Name.Compare(b.Name) })
	return err
}

// describedColumns is the condition on c for the columns of the described tables and their companions.
func (r *CatalogReader) describedColumns() string {
	wanted := "c.object_id IN " + r.described
	if r.companions != "" {
		wanted += " OR c.object_id IN " + r.companions
	}
	return wanted
}

// ReadColumns must follow the tables.
func (r *CatalogReader) ReadColumns(ctx context.Context) error {
	err := r.db.Each(ctx, "list columns", "SELECT c.object_id, c.column_id, c.name, TYPE_NAME(c.system_type_id),"+
		" TYPE_NAME(c.user_type_id), c.user_type_id, c.max_length, c.precision, c.scale, c.is_nullable, c.is_computed, c.collation_name, "+
		codePageOf("c.collation_name")+" FROM sys.columns c WHERE "+r.describedColumns()+" ORDER BY c.object_id, c.column_id", nil,
		func(rows *sql.Rows) error {
			var (
				objectID, userTypeID, codePage  int64
				c                               source.Column
				systemType, userType, collation sql.NullString
				length, precision, scale        int
			)
			err := rows.Scan(&objectID, &c.ID, &c.Name, &systemType, &userType, &userTypeID, &length, &precision, &scale,
				&c.Nullable, &c.Computed, &collation, (*IntCell)(&codePage))
			if userTypeID > lastSystemTypeID && systemType.Valid {
				userType = systemType // an alias may have any name, such as vector
			}
			c.Type = mssql.ColumnType(systemType.String, userType.String, length, precision, scale)
			if c.Type.Kind() == schema.KindString {
				c.Collation = collation.String
				c.ForeignCodePage = usesCodePage(c.Type) && codePage != r.db.codePage
			}
			c.Column = asPublished(c.Column)
			if table := r.tables[objectID]; table != nil {
				c.ID = columnID(table, c.Ref())
				table.Columns = append(table.Columns, c)
			}
			return err
		})
	// A session keeps these for every table, and append has left up to half of each empty.
	for _, table := range r.tables {
		table.Columns = slices.Clone(table.Columns)
	}
	return err
}

// ReadDefaults must follow ReadColumns.
func (r *CatalogReader) ReadDefaults(ctx context.Context) error {
	return r.db.Each(ctx, "list defaults", "SELECT parent_object_id, parent_column_id, definition"+
		" FROM sys.default_constraints WHERE parent_object_id IN "+r.described, nil,
		func(rows *sql.Rows) error {
			var (
				tableID, columnID int64
				definition        sql.NullString // NULL without VIEW DEFINITION
			)
			err := rows.Scan(&tableID, &columnID, &definition)
			if table := r.tables[tableID]; table != nil {
				if at := slices.IndexFunc(table.Columns, func(c source.Column) bool { return c.ID == columnID }); at >= 0 {
					table.Columns[at].Default = definition.String
				}
			}
			return err
		})
}

// ReadPartitions does without the partitions while an offline index rebuild blocks them.
func (r *CatalogReader) ReadPartitions(ctx context.Context) error {
	err := r.db.Each(ctx, "list partitions", shortLockTimeout+"SELECT object_id, partition_id, rows FROM sys.partitions"+
		" WHERE index_id IN (0, 1) AND object_id IN "+r.described+" ORDER BY object_id, partition_id", nil,
		func(rows *sql.Rows) error {
			var tableID, partitionID, count int64
			err := rows.Scan(&tableID, &partitionID, (*IntCell)(&count))
			if table := r.tables[tableID]; table != nil {
				table.Partitioned = table.Partitions != 0
				table.Rows += max(count, 0)
				table.Partitions = crc32.Update(table.Partitions, crc32.IEEETable, fmt.Appendf(nil, "%d,", partitionID))
			}
			return err
		})
	if errors.Is(err, source.ErrBlocked) {
		for _, table := range r.tables {
			table.Partitions = 0
		}
		return nil
	}
	return err
}

// EachColumn implements source.Database.
func (d *Database) EachColumn(ctx context.Context, catalog *source.Catalog, visit func(*source.Origin, source.ColumnRef)) error {
	tables := catalog.ByID()
	views := slices.DeleteFunc(slices.Clone(catalog.Tables), func(t *source.Origin) bool { return !t.View })
	return d.Each(ctx, "list the columns of all tables",
		"SELECT object_id, column_id, name FROM sys.columns WHERE object_id IN (SELECT object_id FROM sys.tables)"+
			" OR object_id IN "+IDSet(views)+" ORDER BY object_id, column_id", nil,
		func(rows *sql.Rows) error {
			var (
				tableID int64
				column  source.ColumnRef
			)
			err := rows.Scan(&tableID, &column.ID, &column.Name)
			if table := tables[tableID]; table != nil && err == nil {
				column.ID = columnID(table, column)
				visit(table, column)
			}
			return err
		})
}

// columnID takes a column as sys.columns has it.
func columnID(table *source.Origin, column source.ColumnRef) int64 {
	if table.View {
		return source.IDOfName(column.Name)
	}
	return column.ID
}

// codePageOf returns the expression for a collation's code page.
func codePageOf(collation string) string {
	return "CAST(COLLATIONPROPERTY(" + collation + ", 'CodePage') AS int)"
}

func usesCodePage(t schema.Type) bool {
	return slices.Contains([]string{"char", "varchar", "text"}, t.Name)
}
