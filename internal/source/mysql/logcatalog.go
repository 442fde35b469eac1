package mysql

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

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

// names reports whether a statement's name may stand for a table. A client may have spelt it in any character set.
func (v *logView) names(written, table schema.TableName) bool {
	same := func(written, name string) bool {
		isASCII := utf8.RuneCountInString(name) == len(name)
		return written == name || v.spellings != nil && strings.EqualFold(written, name) || !utf8.ValidString(written) && !isASCII
	}
	return same(written.Schema, table.Schema) && (written.Name == "" || same(written.Name, table.Name))
}

// below returns the tables into which foreign keys cascade from those of a name.
func (v *logView) below(written schema.TableName) (children []schema.TableName) {
	for parent := range v.foreignKeys {
		if v.names(written, parent) {
			for _, cascade := range v.foreignKeys.Below(parent) {
				children = append(children, cascade.Key.Child)
			}
		}
	}
	return children
}

// isReferenced reports whether a foreign key refers to the column that an effect names.
func (v *logView) isReferenced(effect statement.Effect) bool {
	refers := func(key *source.ForeignKey) bool { return source.HasName(key.Referenced, effect.Column) }
	for parent, keys := range v.foreignKeys {
		if v.names(effect.Table, parent) && slices.ContainsFunc(keys, refers) {
			return true
		}
	}
	return false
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
