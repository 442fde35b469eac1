package sqlserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/heap"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// shortLockTimeout precedes a read of the application's own tables, which must not hold the stream up for long.
const shortLockTimeout = "SET LOCK_TIMEOUT 2000; "

// ConfirmTable checks, after reading by name, that the table and its columns still have their names, and that the login
// sees as much of it as before. Neither change leaves another trace.
func (d *Database) ConfirmTable(ctx context.Context, t *source.Table) error {
	origin, ids := t.Origin, make(map[string]int64, len(t.Origin.Columns))
	for _, column := range origin.Columns {
		ids[column.Name] = column.ID
	}
	same, found := true, false
	err := d.Each(ctx, "look up "+origin.Name.String(), "SELECT object_id, column_id, name FROM sys.columns WHERE object_id = OBJECT_ID(@p1)",
		[]any{QuoteTable(origin.Name)}, func(rows *sql.Rows) error {
			var (
				tableID int64
				column  source.ColumnRef
			)
			err := rows.Scan(&tableID, &column.ID, &column.Name)
			was, known := ids[column.Name]
			found, same = true, same && tableID == origin.ID && (!known || was == columnID(origin, column))
			return err
		})
	if err != nil {
		return err
	}
	if !found || !same {
		return fmt.Errorf("%s or one of its columns was renamed or dropped: %w", origin.Name, source.ErrCatalogChanged)
	}
	return d.confirmVisibility(ctx, t)
}

// Scan implements source.Database. It cannot read a row twice, so it brings the stored form of each text at once. It waits
// for locks as the connection does, since giving way would cost the whole scan.
func (d *Database) Scan(ctx context.Context, t *source.Table, handle func(schema.Row) error) error {
	q := rowQuery{table: t, storedBytes: true, waits: true}
	if err := d.eachRow(ctx, q, "SELECT "+q.columnsFromTable(), nil, handle); err != nil && !errors.Is(err, source.ErrEnough) {
		return err
	}
	return d.ConfirmTable(ctx, t)
}

// equals returns the condition that a part of the key has a value, which it adds to args unless it is NULL.
func equals(t *source.Table, part int, value schema.Value, args *[]any) string {
	if value.IsNull() {
		return keyRef(t, part) + " IS NULL"
	}
	return keyRef(t, part) + " = " + operand(t, part, value, args)
}

// operand adds a value of a part of the key to args, and returns the expression that stands for it.
func operand(t *source.Table, part int, value schema.Value, args *[]any) string {
	column := keyColumn(t, part)
	var argument any
	if !value.IsNull() {
		argument = mssql.Argument(column.Type, value)
	} else if column.Type.Kind() == schema.KindBinary {
		argument = []byte(nil) // an untyped NULL goes as text
	}
	*args = append(*args, argument)
	return mssql.Typed(len(*args), column)
}

// rowQuery selects a table's columns from it, as t.
type rowQuery struct {
	table *source.Table
	// storedBytes adds the undecoded form of each text.
	storedBytes bool
	// waits leaves out the short limit on a wait for a lock.
	waits bool
	// blocks, if set, has the memory for the rows.
	blocks *heap.Blocks[schema.Value]
}

func (q rowQuery) newRow() schema.Row {
	if q.blocks != nil {
		return q.blocks.Next(len(q.table.Columns))
	}
	return make(schema.Row, len(q.table.Columns))
}

// eachRow gives handle rows that it may keep.
func (d *Database) eachRow(ctx context.Context, q rowQuery, statement string, args []any, handle func(schema.Row) error) error {
	t := q.table
	scanner := NewRowScanner(t.Table, t.Columns)
	text, guard := newRowTextCheck(q), NewSizeGuard(t, t.Columns, "t.")
	cells := slices.Concat(scanner.Cells, text.cells, guard.Cells())
	step := "read rows of " + t.Name.String()
	if !q.waits {
		statement = shortLockTimeout + statement
	}
	return d.Each(ctx, step, statement, args, func(rows *sql.Rows) error {
		scanner.Row = q.newRow()
		if err := rows.Scan(cells...); err != nil {
			return Explain(step, err)
		}
		guard.Mark(scanner.Row)
		if err := text.check(scanner.Row); err != nil {
			return err
		}
		if err := RequireKey(t.Table, scanner.Row); err != nil {
			return err
		}
		return handle(scanner.Row)
	})
}

func (q rowQuery) columnsFromTable() string { return q.columnsFrom(QuoteTable(q.table.Origin.Name)) }

func (q rowQuery) columnsFrom(from string) string {
	t := q.table
	guard := NewSizeGuard(t, t.Columns, "t.")
	selected := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		selected[i] = guard.Guarded(i, Selected("t."+mssql.Quote(column.Name), column))
	}
	if q.storedBytes {
		for _, i := range TextColumns(t) {
			selected = append(selected, guard.Guarded(i, StoredBytes("t."+mssql.Quote(t.Columns[i].Name), t.Columns[i])))
		}
	}
	return strings.Join(selected, ", ") + guard.From(from+" t")
}

// QuoteTable returns a name as statements have it.
func QuoteTable(name schema.TableName) string {
	return mssql.Quote(name.Schema) + "." + mssql.Quote(name.Name)
}

func keyRefs(t *source.Table) []string {
	refs := make([]string, len(t.Key))
	for part := range refs {
		refs[part] = keyRef(t, part)
	}
	return refs
}

func keyRef(t *source.Table, part int) string { return "t." + mssql.Quote(keyColumn(t, part).Name) }

func keyColumn(t *source.Table, part int) schema.Column { return t.Columns[t.Key[part]] }

// CheckRights reads no row of a table, which fails just as a real read would.
func (d *Database) CheckRights(ctx context.Context, t *source.Table) error {
	statement := "SELECT " + rowQuery{table: t}.columnsFromTable() + " WHERE 1 = 0"
	return d.Each(ctx, "read "+t.Origin.Name.String(), statement, nil, func(*sql.Rows) error { return nil })
}
