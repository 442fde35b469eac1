package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// TableName names a table in the source database.
type TableName struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

// String returns schema.table, with brackets around a part that could otherwise be misread.
func (n TableName) String() string { return bracketIfOdd(n.Schema) + "." + bracketIfOdd(n.Name) }

func bracketIfOdd(part string) string {
	if !strings.ContainsAny(part, ".[],*= ") {
		return part
	}
	return "[" + strings.ReplaceAll(part, "]", "]]") + "]"
}

// Compare orders names by schema, and then by table.
func (n TableName) Compare(other TableName) int {
	return cmp.Or(cmp.Compare(n.Schema, other.Schema), cmp.Compare(n.Name, other.Name))
}

// Column is a source column.
type Column struct {
	Name     string `json:"name"`
	Type     Type   `json:"type"`
	Nullable bool   `json:"nullable,omitempty"`
	// Collation is set for character types. One of MySQL's begins with "mysql:".
	Collation string `json:"collation,omitempty"`
	// Default is the T-SQL definition of the column's default, such as ((0)) or (N'x'), or empty.
	// It shapes the schemas of Debezium mode, and never replaces a value.
	Default string `json:"default,omitempty"`
	// SourceType is sql_variant or vector for a column of that type, which is published as JSON text.
	// For MySQL it is the declaration, such as time(3) or enum('a','b'), wherever Type says too little. Otherwise it is empty.
	SourceType string `json:"source_type,omitempty"`
	// Redaction is the rule that the published values have passed through, such as hash or last:4, or empty.
	Redaction string `json:"redaction,omitempty"`
}

// Engine is a family of source databases. It chooses the envelope of a table's events.
type Engine string

// The engines. MySQL includes MariaDB, and has the database as a table's Schema.
const (
	SQLServer Engine = ""
	MySQL     Engine = "mysql"
)

// Table is a source table as lsnflow publishes it.
type Table struct {
	Engine   Engine    `json:"engine,omitempty"`
	Database string    `json:"database"`
	Name     TableName `json:"name"`
	Columns  []Column  `json:"columns"`
	// Key holds indexes into Columns, in key order.
	Key []int `json:"key"`
}

// EventColumn is the key of a table that has none at its source. Each event has a value of its own in it.
const EventColumn = "__lsnflow_event"

// IsKeyless reports whether the table's key is the EventColumn, so that no event replaces another.
func (t *Table) IsKeyless() bool { return len(t.Key) == 1 && t.Columns[t.Key[0]].Name == EventColumn }

// KeyOf returns row's key values, in key order.
func (t *Table) KeyOf(row Row) Row {
	key := make(Row, len(t.Key))
	for i, column := range t.Key {
		key[i] = row[column]
	}
	return key
}

// RowOf returns the row that has the given key, with every other column unavailable.
func (t *Table) RowOf(key Row) Row {
	row := make(Row, len(t.Columns))
	for i := range row {
		row[i] = Unavailable()
	}
	for i, column := range t.Key {
		row[column] = key[i]
	}
	return row
}

// DescribeKey returns key for a message, such as (id=7, code=A).
func (t *Table) DescribeKey(key Row) string {
	parts := make([]string, len(t.Key))
	for i, index := range t.Key {
		column := t.Columns[index]
		parts[i] = column.Name + "=" + column.Type.Format(key[i])
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// validate refuses a table that a schema could not describe exactly.
func (t *Table) validate() error {
	if t.Engine != SQLServer && t.Engine != MySQL {
		return fmt.Errorf("the engine %q is unknown", t.Engine)
	}
	seen := make(map[string]bool, len(t.Columns))
	for _, column := range t.Columns {
		if column.Name == "" || !utf8.ValidString(column.Name) || seen[column.Name] {
			return fmt.Errorf("the column name %q is empty, repeated or not UTF-8", column.Name)
		}
		seen[column.Name] = true
		if !column.Type.valid() || t.Engine == SQLServer && column.Type.Precision > maxPrecision {
			return fmt.Errorf("column %q has the type %s, which lsnflow cannot carry", column.Name, column.Type)
		}
	}
	if len(t.Key) == 0 {
		return errors.New("the table has no key")
	}
	for i, index := range t.Key {
		if index < 0 || index >= len(t.Columns) || slices.Contains(t.Key[:i], index) {
			return errors.New("the key has a column that is repeated or not in the table")
		}
	}
	return nil
}
