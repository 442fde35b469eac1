package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// tableID stands in for an id. InnoDB's own needs the PROCESS right, differs on each replica, and changes when ALTER TABLE
// copies a table.
func tableID(name string) int64 { return source.IDOfName(name) }

// columnID ignores letter case, as the server does.
func columnID(name string) int64 { return source.IDOfName(strings.ToLower(name)) }

// Catalog implements source.Database. The binlog is for all tables, so each counts as Tracked, but for the copies
// that online schema changes make.
func (d *Database) Catalog(ctx context.Context) (*source.Catalog, error) {
	tables, err := d.list(ctx, "'BASE TABLE', 'SYSTEM VERSIONED'", source.Origin{})
	names := map[string]bool{}
	for _, table := range tables {
		names[table.Name.Name] = true
	}
	for _, table := range tables {
		table.Tracked = !isCopy(table.Name.Name, func(name string) bool { return names[name] })
	}
	return &source.Catalog{Engine: schema.MySQL, Database: d.name, Tables: tables}, err
}

// list returns the objects of some types in name order, each a copy of a model.
func (d *Database) list(ctx context.Context, types string, model source.Origin) (found []*source.Origin, err error) {
	err = d.readCatalog(ctx, "list the tables",
		"SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type IN ("+types+")", nil,
		func(rows *sql.Rows) error {
			origin := model
			origin.Engine = schema.MySQL
			origin.Name.Schema = d.name
			err := rows.Scan(&origin.Name.Name)
			origin.ID = tableID(origin.Name.Name)
			found = append(found, &origin)
			return err
		})
	sortByName(found)
	return found, err
}

func sortByName(tables []*source.Origin) {
	slices.SortFunc(tables, func(a, b *source.Origin) int { return a.Name.Compare(b.Name) })
}

// readCatalog is each for information_schema, which leaves out a table that is locked with no more than a warning.
func (d *Database) readCatalog(ctx context.Context, step, statement string, args []any, scan func(*sql.Rows) error) error {
	return d.withConn(ctx, step, func(conn *sql.Conn) error {
		if err := d.query(ctx, conn, step, statement, args, scan); err != nil {
			return err
		}
		return d.explain(step, findLockWarning(ctx, conn))
	})
}

func findLockWarning(ctx context.Context, conn *sql.Conn) error {
	warnings, err := conn.QueryContext(ctx, "SHOW WARNINGS")
	if err != nil {
		return err
	}
	defer warnings.Close()
	for warnings.Next() {
		var level string
		warning := new(driver.MySQLError)
		if err := warnings.Scan(&level, &warning.Number, &warning.Message); err != nil {
			return err
		}
		if isBlocked(warning) {
			return warning
		}
	}
	return warnings.Err()
}

// aspect is one of information_schema's views.
type aspect struct {
	view, columns, order string
	// into takes a row's columns, and then add is called with its table.
	into []any
	add  func(*source.Origin)
}

// read asks for some tables alone, so that a lock on another does not hold it up.
func (d *Database) read(ctx context.Context, tables []*source.Origin, a aspect) error {
	const namesPerStatement = 1000
	for batch := range slices.Chunk(tables, namesPerStatement) {
		byName := map[string]*source.Origin{}
		var names []any
		for _, table := range batch {
			byName[table.Name.Name] = table
			names = append(names, table.Name.Name)
		}
		statement := fmt.Sprintf("SELECT table_name, %s FROM information_schema.%s WHERE table_schema = DATABASE() AND table_name IN (%s) ORDER BY %s",
			a.columns, a.view, strings.Repeat(", ?", len(names))[2:], a.order)
		err := d.readCatalog(ctx, "read information_schema."+a.view, statement, names, func(rows *sql.Rows) error {
			var name string
			err := rows.Scan(append([]any{&name}, a.into...)...)
			// The server may have taken names that differ in letter case as equal.
			if table := byName[name]; err == nil && table != nil {
				a.add(table)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// EachColumn implements source.Database.
func (d *Database) EachColumn(ctx context.Context, catalog *source.Catalog, visit func(*source.Origin, source.ColumnRef)) error {
	var name string
	return d.read(ctx, catalog.Tables, aspect{
		view: "columns", columns: "column_name", order: "ordinal_position", into: []any{&name},
		add: func(table *source.Origin) { visit(table, source.ColumnRef{ID: columnID(name), Name: name}) },
	})
}

// confirmColumns checks, after reading by name, that the table has just the columns that it had. A withheld one may
// otherwise have taken a published one's name.
func (d *Database) confirmColumns(ctx context.Context, t *source.Table) error {
	var now []source.ColumnRef
	err := d.EachColumn(ctx, &source.Catalog{Tables: []*source.Origin{t.Origin}}, func(_ *source.Origin, c source.ColumnRef) { now = append(now, c) })
	if err == nil && !slices.EqualFunc(now, t.Origin.Columns, func(is source.ColumnRef, was source.Column) bool { return is == was.Ref() }) {
		return columnsChanged(t.Origin)
	}
	return err
}

func columnsChanged(table *source.Origin) error {
	return fmt.Errorf("the columns of %s changed: %w", table.Name, source.ErrCatalogChanged)
}

// describe gives tables their columns, indexes and sizes, and a feed.
func (d *Database) describe(ctx context.Context, tables []*source.Origin) error {
	if len(tables) == 0 {
		return nil
	}
	var server string
	if err := d.one(ctx, "read the server's id", d.identitySQL(), nil, &server); err != nil {
		return err
	}
	for _, table := range tables {
		table.Feed = &feed{origin: table, server: server, declared: map[int64]declaration{}}
	}
	for _, a := range []aspect{d.columnsAspect(), indexesAspect(), sizesAspect()} {
		if err := d.read(ctx, tables, a); err != nil {
			return err
		}
	}
	for _, table := range tables {
		for _, x := range feedOf(table).indexes {
			table.Indexes = append(table.Indexes, x.Index)
		}
	}
	return nil
}

func (d *Database) columnsAspect() aspect {
	var c declaration
	return aspect{
		view: "columns", order: "ordinal_position",
		columns: "column_name, data_type, column_type, is_nullable = 'YES', COALESCE(character_maximum_length, 0), COALESCE(numeric_precision, 0)," +
			" COALESCE(numeric_scale, datetime_precision, 0), COALESCE(character_set_name, ''), COALESCE(collation_name, ''), column_default," +
			" COALESCE(extra, '')",
		into: []any{&c.name, &c.dataType, &c.columnType, &c.nullable, &c.length, &c.precision, &c.scale, &c.charset, &c.collation, &c.byDefault, &c.extra},
		add: func(table *source.Origin) {
			c.asText = c.hasDate() && d.address.textDates.Column(table.Name, c.name)
			column := source.Column{Column: c.published(d.mariaDB), ID: columnID(c.name), Computed: c.isGenerated() && !table.View}
			table.Columns = append(table.Columns, column)
			feedOf(table).declared[column.ID] = c
		},
	}
}

// sizesAspect gives InnoDB's estimate, which can be off by half.
func sizesAspect() aspect {
	var (
		rows      int64
		versioned bool
		engine    string
	)
	return aspect{
		view: "tables", columns: "COALESCE(table_rows, 0), table_type = 'SYSTEM VERSIONED', UPPER(COALESCE(engine, ''))", order: "1",
		into: []any{&rows, &versioned, &engine},
		add: func(table *source.Origin) {
			table.Rows = rows
			feedOf(table).versioned, feedOf(table).engine = versioned, engine
		},
	}
}

// index is one as the server has it.
type index struct {
	source.Index
	name string
	// ordering counts the leading columns that the index is sorted by: a hash is by none, and a prefix of a text does not count.
	ordering int
}

func indexesAspect() aspect {
	var (
		name, column              string
		unique, descending, sorts bool
	)
	return aspect{
		view: "statistics", order: "index_name <> 'PRIMARY', index_name, seq_in_index",
		columns: "index_name, non_unique = 0, COALESCE(column_name, ''), collation <=> 'D'," +
			" index_type IN ('BTREE', 'LSMTREE') AND sub_part IS NULL /*!80000 AND is_visible = 'YES' */ /*M!100600 AND `ignored` = 'NO' */",
		into: []any{&name, &unique, &column, &descending, &sorts},
		add: func(table *source.Origin) {
			f := feedOf(table)
			if len(f.indexes) == 0 || f.indexes[len(f.indexes)-1].name != name {
				f.indexes = append(f.indexes, index{name: name, Index: source.Index{Unique: unique, Primary: name == "PRIMARY"}})
			}
			x := &f.indexes[len(f.indexes)-1]
			declared, isColumn := f.declared[columnID(column)]
			// NULLs may repeat in a unique index, and one on an expression makes no key of columns.
			x.Unique = x.Unique && isColumn && !declared.nullable
			if sorts && isColumn && x.ordering == len(x.Columns) {
				x.ordering++
			}
			x.Columns = append(x.Columns, source.IndexColumn{ID: columnID(column), Descending: descending})
		},
	}
}
