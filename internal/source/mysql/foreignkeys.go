package mysql

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/statement"
	"github.com/lsnflow/lsnflow/schema"
)

// readForeignKeys finds the actions that lead to some tables, from whichever database.
func (d *Database) readForeignKeys(ctx context.Context, view *logView, tables []*source.Origin) error {
	view.foreignKeys = source.ForeignKeys{}
	// known holds the tables that are queued. Each parent is, since MariaDB lists no foreign key to a user with rights by column.
	known := map[schema.TableName]bool{}
	var isForeign bool
	err := d.read(ctx, tables, aspect{
		view: "key_column_usage", columns: "referenced_table_name IS NOT NULL", order: "1", into: []any{&isForeign},
		add: func(table *source.Origin) {
			if isForeign {
				known[table.Name] = true
			}
		},
	})
	versioned := map[schema.TableName]bool{}
	for queue := slices.SortedFunc(maps.Keys(known), schema.TableName.Compare); len(queue) > 0 && err == nil; queue = queue[1:] {
		var keys []*source.ForeignKey
		if keys, versioned[queue[0]], err = d.foreignKeysOf(ctx, view, queue[0]); is(err, deniedOnDatabase, deniedOnTable) {
			view.unreadable, err = append(view.unreadable, queue[0]), nil
		}
		for _, key := range keys {
			view.foreignKeys[key.Parent] = append(view.foreignKeys[key.Parent], key)
			if !known[key.Parent] {
				known[key.Parent], queue = true, append(queue, key.Parent)
			}
		}
	}
	for parent, keys := range view.foreignKeys {
		for _, key := range keys {
			key.VersionedParent = versioned[parent]
		}
	}
	return err
}

// foreignKeysOf reads a table's definition, since MariaDB keeps the actions in information_schema from a user who only reads.
func (d *Database) foreignKeysOf(ctx context.Context, view *logView, table schema.TableName) (keys []*source.ForeignKey, versioned bool, err error) {
	err = d.each(ctx, "read the foreign keys of "+table.String(), "SHOW CREATE TABLE "+QuoteTable(table), nil, func(rows *sql.Rows) error {
		var name, definition string
		err := rows.Scan(&name, &definition)
		keys, versioned = statement.ForeignKeys(table, definition), statement.IsVersioned(definition)
		return err
	})
	for _, key := range keys {
		key.Parent = view.spell(key.Parent)
	}
	if is(err, noSuchTable, noSuchDatabase) {
		return nil, false, nil
	}
	return keys, versioned, err
}

// checkParents refuses a table into which an unknown cascade could lead.
func checkParents(t *source.Table) error {
	view := feedOf(t.Origin).log
	for _, parent := range view.unreadable {
		if slices.ContainsFunc(view.foreignKeys.Below(parent), func(c source.Cascade) bool { return c.Key.Child == t.Origin.Name }) {
			return fault.New(fault.SourceRights, "foreign keys cascade from %s into %s, and the user cannot see what cascades into the first", parent, t.Name).
				Fix("GRANT SELECT ON %s to the source's user", QuoteTable(parent))
		}
	}
	return nil
}

// checkDefinition refuses a user who has a right to each column and none to the table, and so sees none of its foreign keys.
func (d *Database) checkDefinition(ctx context.Context, table schema.TableName) error {
	_, _, err := d.foreignKeysOf(ctx, new(logView), table)
	if is(err, deniedOnTable) {
		return fault.New(fault.SourceRights, "user %s cannot see the foreign keys of %s, so a cascade into it would be missed", d.address.user, table).
			Fix("GRANT SELECT ON %s to it, for the whole table and not by columns", QuoteTable(table))
	}
	return err
}
