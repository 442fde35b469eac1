package sqlserver

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// probe reads no row. The catalog does not show a table on which the login has no grant, but a read of it is refused in
// other words than one of a table that is not there.
func (d *Database) probe(ctx context.Context, table schema.TableName) error {
	return d.Each(ctx, "look up "+table.String(), "SELECT 1 FROM "+QuoteTable(table)+" WHERE 1 = 0", nil, func(*sql.Rows) error { return nil })
}

// Denies implements source.Database.
func (d *Database) Denies(ctx context.Context, table schema.TableName) (bool, error) {
	err := d.probe(ctx, table)
	if denied := mssql.Is(err, deniedOnObject, deniedOnColumn); denied || IsMissing(err) {
		return denied, nil
	}
	return false, err
}

// CheckView refuses a view that names a table or a column which is gone.
func (d *Database) CheckView(ctx context.Context, t *source.Table) error {
	const noSuchColumn, bindingFailed, tooManyNames = 207, 4413, 4502
	err := d.CheckRights(ctx, t)
	if !IsMissing(err) && !mssql.Is(err, noSuchColumn, bindingFailed, tooManyNames) {
		return err
	}
	return fault.New(fault.NotCaptured, "view %s no longer fits its tables: %w", t.Origin.Name, err).
		Fix("alter the view, or list it in LSNFLOW_EXCLUDE_TABLES")
}

// CheckName refuses to follow a renamed table once another has its published name, which is then the one that the
// application writes to. A view or a synonym that stands in for the old name is no such table.
func (d *Database) CheckName(ctx context.Context, t *source.Table) error {
	if t.Origin.Name == t.Name {
		return nil
	}
	name := QuoteTable(t.Name)
	err := d.probe(ctx, t.Name)
	remedy := "to publish that one in its place, run `lsnflow enable %[1]s` and then `lsnflow resync %[1]s`; or give it another name"
	switch {
	case IsMissing(err):
		return nil
	case mssql.Is(err, deniedOnObject, deniedOnColumn):
		remedy = "GRANT SELECT on it to the source login, which is enough for a view; " + remedy
	case err != nil:
		return err
	default:
		var id int64
		err := d.One(ctx, "look up "+t.Name.String(), "SELECT OBJECT_ID(@p1, 'U')", []any{name}, (*IntCell)(&id))
		if err != nil || id == 0 || id == t.Origin.ID {
			return err
		}
	}
	return fault.New(fault.NotCaptured, "table %s was renamed to %s, and another table now has its name", t.Name, t.Origin.Name).
		Fix(remedy, t.Name).Doubting(t.Name, "another table has its name")
}

// Respell gives tables the letter case that they were created with. Babelfish has that only in INFORMATION_SCHEMA, and
// lower case in its sys views, so a name with a capital needs no statement.
func (d *Database) Respell(ctx context.Context, tables []*source.Origin) error {
	lowered := func(name schema.TableName) schema.TableName {
		return schema.TableName{Schema: strings.ToLower(name.Schema), Name: strings.ToLower(name.Name)}
	}
	if !slices.ContainsFunc(tables, func(t *source.Origin) bool { return t.Name == lowered(t.Name) }) {
		return nil
	}
	created := map[schema.TableName]schema.TableName{}
	err := d.Each(ctx, "list the tables' names", "SELECT TABLE_SCHEMA, TABLE_NAME FROM INFORMATION_SCHEMA.TABLES", nil, func(rows *sql.Rows) error {
		var name schema.TableName
		err := rows.Scan(&name.Schema, &name.Name)
		// Under a collation that tells cases apart, t stays t beside T.
		if lower := lowered(name); created[lower] != lower {
			created[lower] = name
		}
		return err
	})
	for _, t := range tables {
		t.Name = cmp.Or(created[t.Name], t.Name)
	}
	return err
}
