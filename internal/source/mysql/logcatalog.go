package mysql

import (
	"context"
	"database/sql"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/statement"
	"github.com/lsnflow/lsnflow/schema"
)

// logView places a catalog in the binlog. The catalog shows the tables as they are, and the log as they were.
type logView struct {
	// purged is the last transaction that the log has lost.
	purged schema.LSN
	// The catalog shows each statement up to shows, and none after mayShow.
	shows, mayShow schema.LSN
	foreignKeys    source.ForeignKeys
	// unreadable holds the parents whose own foreign keys the user may not see.
	unreadable []schema.TableName
	// hasMerge is true if the database has a MERGE table.
	hasMerge bool
	// spellings is nil unless the server ignores the letter case of names. It holds the catalog's by their lower case.
	spellings map[schema.TableName]schema.TableName
}

// spell returns a name as the catalog has it.
func (v *logView) spell(name schema.TableName) schema.TableName {
	if v.spellings == nil {
		return name
	}
	if spelt, known := v.spellings[lowerCase(name)]; known {
		return spelt
	}
	return lowerCase(name)
}

func lowerCase(name schema.TableName) schema.TableName {
	return schema.TableName{Schema: strings.ToLower(name.Schema), Name: strings.ToLower(name.Name)}
}

// Catalog describes all tables, since the binlog has them all.
func (m *method) Catalog(ctx context.Context) (catalog *source.Catalog, err error) {
	view := new(logView)
	err = m.db.withLog(ctx, func(c *logConn) error {
		v, err := c.checkSettings(ctx)
		if err != nil {
			return err
		}
		purged, err := c.purged(ctx)
		if err != nil {
			return err
		}
		first, err := c.shown(ctx)
		if err != nil {
			return err
		}
		if catalog, err = m.describe(ctx, view, v["lower_case_table_names"] != "0"); err != nil {
			return err
		}
		last, err := c.logged(ctx)
		if err == nil {
			view.purged, view.shows, view.mayShow = purged.LSN(), first.LSN(), last.LSN()
		}
		return err
	})
	return catalog, err
}

func (m *method) describe(ctx context.Context, view *logView, ignoresCase bool) (*source.Catalog, error) {
	catalog, err := m.db.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	if ignoresCase {
		view.spellings = map[schema.TableName]schema.TableName{}
		for _, table := range catalog.Tables {
			view.spellings[lowerCase(table.Name)] = table.Name
		}
	}
	tables := slices.DeleteFunc(slices.Clone(catalog.Tables), func(t *source.Origin) bool { return !t.Tracked })
	if err := m.db.describe(ctx, tables); err != nil {
		return nil, err
	}
	for _, table := range tables {
		feedOf(table).log = view
		view.hasMerge = view.hasMerge || feedOf(table).engine == "MRG_MYISAM"
	}
	err = m.db.readForeignKeys(ctx, view, tables)
	catalog.ForeignKeys = view.foreignKeys
	return catalog, err
}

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
	err = d.each(ctx, "read the foreign keys of "+table.String(), "SHOW CREATE TABLE "+quoteTable(table), nil, func(rows *sql.Rows) error {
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
				Fix("GRANT SELECT ON %s to the source's user", quoteTable(parent))
		}
	}
	return nil
}

// copyName matches what gh-ost and pt-online-schema-change call their tables, around the name of the one that they alter.
var copyName = regexp.MustCompile(`^_+(.+?)(?:_\d{14})?_(?:gho|ghc|del|new|old)$`)

// isCopy reports whether an online schema change has made a table for another of some.
func isCopy(name string, exists func(string) bool) bool {
	found := copyName.FindStringSubmatch(name)
	return found != nil && exists(found[1])
}

func notLogged(table schema.TableName) error {
	return fault.New(fault.NotCaptured, "%s is named like the copy that an online schema change makes of a table, so its changes are not read", table).
		Fix("rename it, or give it `capture: column` or `capture: compare`")
}
