package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"strings"

	"github.com/lsnflow/lsnflow/internal/destination"
)

// Place folds the schema into the table's name.
func (d *dialect) Place(name destination.Name) destination.Name {
	if name.Schema != "" {
		return destination.Name{Table: name.Schema + "_" + name.Table}
	}
	return name
}

// describeTable returns a table as JSON in the shape of destination.Existing. An INTEGER PRIMARY KEY is the row id:
// it has no index, and fills itself. A table WITHOUT ROWID is the one whose primary index does not end in a row id.
// Any other's row id goes by the first of its three names that no column has taken.
const describeTable = `
WITH columns AS (SELECT * FROM pragma_table_xinfo(?1, 'main')),
	indexes AS (SELECT * FROM pragma_index_list(?1, 'main') WHERE "unique"),
	parts AS (SELECT i.name AS owner, i.origin, p.* FROM indexes i, pragma_index_xinfo(i.name, 'main') p),
	alias AS (SELECT name FROM columns WHERE pk AND NOT EXISTS (SELECT 1 FROM indexes WHERE origin = 'pk')),
	row_id AS (SELECT column1 AS name FROM (VALUES ('_rowid_'), ('rowid'), ('oid'))
		WHERE column1 NOT IN (SELECT lower(name) FROM columns)
			AND (EXISTS (SELECT 1 FROM parts WHERE origin = 'pk' AND cid = -1) OR NOT EXISTS (SELECT 1 FROM indexes WHERE origin = 'pk')) LIMIT 1)
SELECT json_object(
	'Columns', json((
		SELECT json_group_array(json_object(
			'Name', c.name, 'Type', upper(c.type),
			'Required', json(iif(c."notnull" AND c.dflt_value IS NULL AND c.name NOT IN alias, 'true', 'false')),
			'Generated', json(iif(c.hidden, 'true', 'false')),
			'Folds', json(iif(EXISTS (SELECT 1 FROM parts p WHERE p.name = c.name AND p.key AND upper(p.coll) <> 'BINARY'), 'true', 'false'))))
		FROM columns c)),
	'Uniques', json((
		SELECT json_group_array(json(item)) FROM (
			SELECT json_object(
				'Name', i.name,
				'Columns', json((SELECT json_group_array(p.name) FROM parts p WHERE p.owner = i.name AND p.key AND p.cid >= 0)),
				'Plain', json(iif(i.partial OR EXISTS (SELECT 1 FROM parts p WHERE p.owner = i.name AND p.cid = -2), 'false', 'true'))) AS item
			FROM indexes i
			UNION ALL
			SELECT json_object('Name', 'PRIMARY KEY', 'Columns', json_array(name), 'Plain', json('true')) FROM alias))),
	'RowID', json((
		SELECT json_group_array('"' || replace(name, '"', '""') || '"') FROM (
			SELECT name FROM row_id
			UNION ALL
			SELECT name FROM columns WHERE NOT EXISTS (SELECT 1 FROM row_id) AND (pk OR NOT EXISTS (SELECT 1 FROM columns WHERE pk))))))`

func (d *dialect) Describe(ctx context.Context, conn *sql.Conn, names []destination.Name) ([]*destination.Existing, error) {
	tables, err := destination.Texts(ctx, conn, "SELECT name FROM main.sqlite_schema WHERE type = 'table'")
	if err != nil {
		return nil, err
	}
	spellings, folded := map[string]string{}, map[string]string{}
	for _, name := range tables {
		spellings[name], folded[strings.ToLower(name)] = name, name
	}
	describe, err := conn.PrepareContext(ctx, describeTable)
	if err != nil {
		return nil, err
	}
	defer describe.Close()
	found := make([]*destination.Existing, len(names))
	for i, name := range names {
		spelling := cmp.Or(spellings[name.Table], folded[strings.ToLower(name.Table)])
		if spelling == "" {
			continue
		}
		var description []byte
		if err := describe.QueryRowContext(ctx, spelling).Scan(&description); err != nil {
			return nil, err
		}
		found[i] = &destination.Existing{Name: destination.Name{Table: spelling}}
		if err := json.Unmarshal(description, found[i]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (d *dialect) EnsureSchema(context.Context, *sql.Conn, string) error { return nil }

// MayRelaxForeignKeys needs no statement, because the connection never enforces them.
func (d *dialect) MayRelaxForeignKeys(context.Context, *sql.Conn) (bool, error) { return true, nil }

func (d *dialect) RenameColumn(table destination.Name, from, to string) string {
	return "ALTER TABLE " + table.String() + " RENAME COLUMN " + destination.Quote(from) + " TO " + destination.Quote(to)
}

// Retype replaces the column to change its type, which SQLite cannot do in place.
func (d *dialect) Retype(table string, existing destination.ExistingColumn, to, value string) []string {
	column := destination.Quote(existing.Name)
	if existing.Type == to {
		return []string{"UPDATE " + table + " SET " + column + " = " + value}
	}
	return []string{
		"ALTER TABLE " + table + " ADD lsnflow_retyped " + to,
		"UPDATE " + table + " SET lsnflow_retyped = " + value,
		"ALTER TABLE " + table + " DROP COLUMN " + column,
		"ALTER TABLE " + table + " RENAME COLUMN lsnflow_retyped TO " + column,
	}
}
