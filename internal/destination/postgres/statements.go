package postgres

import (
	"fmt"
	"strconv"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

func (d *dialect) Parameter(number int) string { return "$" + strconv.Itoa(number) }

// Staging gives names that no other worker has, so a statement that a pooler sends to the wrong session fails.
func (d *dialect) Staging(name, columns string) destination.Staging {
	name = "pg_temp." + name + "_" + d.suffix
	return destination.Staging{
		Name:    name,
		Create:  "CREATE TEMPORARY TABLE " + name + " (" + columns + ")",
		Clear:   "TRUNCATE " + name, // nothing vacuums a temporary table
		Delete:  "DELETE FROM " + name,
		Analyze: "ANALYZE " + name,
		Index:   "CREATE INDEX ON " + name + " (seq)",
	}
}

// Same avoids IS NOT DISTINCT FROM, which cannot use an index.
func (d *dialect) Same(left, right string) string {
	return fmt.Sprintf("(%[1]s = %[2]s OR %[1]s IS NULL AND %[2]s IS NULL)", left, right)
}

func (d *dialect) Delete(join destination.Join) string {
	return "DELETE FROM " + join.Table + " t USING " + join.Other + " s WHERE " + join.On
}

func (d *dialect) Update(join destination.Join, assignments string) string {
	return "UPDATE " + join.Table + " t SET " + assignments + " FROM " + join.Other + " s WHERE " + join.On
}

func (d *dialect) Insert(table *destination.Existing, columns, query string) string {
	return "INSERT INTO " + table.Name.String() + " (" + columns + ") OVERRIDING SYSTEM VALUE " + query
}

func (d *dialect) Retype(table string, column destination.ExistingColumn, to, value string) []string {
	return []string{"ALTER TABLE " + table + " ALTER COLUMN " + destination.Quote(column.Name) + " TYPE " + to + " USING " + value}
}

func (d *dialect) RenameColumn(table destination.Name, from, to string) string {
	return "ALTER TABLE " + table.String() + " RENAME COLUMN " + destination.Quote(from) + " TO " + destination.Quote(to)
}

func (d *dialect) Selected(_ destination.Column, ref string) string { return ref }

func (d *dialect) Operand(destination.Column) string { return "?" }

// Argument gives text wherever it can, which the server reads in the column's type.
func (d *dialect) Argument(c destination.Column, v schema.Value) any {
	switch c.Storage.Form {
	case destination.FormBinary, destination.FormReal, destination.FormDouble:
		return c.Binder()(v)
	}
	return c.Text()(v)
}

func (d *dialect) Resume(_ destination.Column, scanned any) any { return scanned }

func (d *dialect) First(rows int, query string) string {
	return fmt.Sprintf("SELECT %s LIMIT %d", query, rows)
}

func (d *dialect) LimitLockWait(wait time.Duration) destination.LockLimit {
	setting := fmt.Sprintf("lock_timeout = %d", wait.Milliseconds())
	if d.pooled {
		return destination.LockLimit{Begin: "BEGIN; SET LOCAL " + setting}
	}
	return destination.LockLimit{Session: "SET " + setting}
}
