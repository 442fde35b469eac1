package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// mostUnindexedRows is the largest table that is read by a key without an index, where each statement scans it all.
	mostUnindexedRows = 10_000
	// mostSetMembers leaves out the 64th, whose bit the servers compare as a sign.
	mostSetMembers = 63
	repeatRemedy   = "name columns that identify a row as the table's `key` in the table file, or remove the repeats"
)

// CheckIndex implements source.Database.
func (*Database) CheckIndex(t *source.Table) error {
	if t.Keyless() || t.Origin.Rows <= mostUnindexedRows || keyPath(t).index != "" {
		return nil
	}
	var columns []string
	for _, i := range t.Key {
		columns = append(columns, Quote(t.Columns[i].Name))
	}
	return fault.New(fault.Key, "no index orders the rows of %s, about %d, by their whole key, so each page of a load or of verify would "+
		"scan them all", t.Name, t.Origin.Rows).
		Fix("run CREATE INDEX lsnflow_key ON %s (%s)", QuoteTable(t.Origin.Name), strings.Join(columns, ", "))
}

// checkKeyTypes refuses a key that a load could not page by without missing rows.
func checkKeyTypes(t *source.Table) error {
	for _, i := range t.Key {
		if flaw := keyFlaw(t.Columns[i], declarationOf(t, i)); flaw != "" {
			return fault.New(fault.Key, "key column %s.%s %s", t.Name, t.Columns[i].Name, flaw).
				Fix("name other columns as the table's `key` in the table file, or list the table in LSNFLOW_EXCLUDE_TABLES")
		}
	}
	return nil
}

func keyFlaw(column schema.Column, declared declaration) string {
	members := column.Members()
	unclear := func(label string) bool { return label == "" || strings.Contains(label, "?") }
	switch {
	case column.Type.Length == schema.Unbounded:
		return "is a " + declared.dataType + " too long for the server to sort whole"
	case slices.ContainsFunc(members, unclear), len(slices.Compact(slices.Sorted(slices.Values(members)))) < len(members):
		return "has a member that is empty, repeated, or shown by the server with a question mark, so its order is unknown"
	case declared.is("set") && len(members) > mostSetMembers:
		return "is a set of 64 members, which the server compares in another order than it sorts"
	}
	return ""
}

// CheckKey implements source.Database.
func (d *Database) CheckKey(ctx context.Context, t *source.Table) error {
	if t.Keyless() || t.HasUniqueKey() {
		return nil
	}
	repeat, err := d.findRepeat(ctx, t, always)
	if repeat == nil {
		return err
	}
	return repeat.Fix(repeatRemedy+", and run `lsnflow resync %s` if the table was published", t.Name).Doubting(t.Name, "rows share a key")
}

// CheckKeys implements source.Database.
func (d *Database) CheckKeys(ctx context.Context, t *source.Table, keys []schema.Row) error {
	for batch := range slices.Chunk(keys, lookupKeys(t)) {
		repeat, err := d.findRepeat(ctx, t, hasOneOf(t, batch))
		if repeat != nil {
			return repeat.Fix(repeatRemedy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findRepeat leaves equality to the server, whose order a load pages by. One statement sees one state of the table.
func (d *Database) findRepeat(ctx context.Context, t *source.Table, among condition) (repeat *fault.Problem, err error) {
	keys := t.Narrowed()
	repeats := selection{where: among, tail: "GROUP BY " + orderBy(keys, ascending(keys)) + " HAVING COUNT(*) > 1 LIMIT 1"}
	err = d.eachRow(ctx, keys, repeats, func(key schema.Row) error {
		repeat = fault.New(fault.Key, "more than one row of %s has the key %s, so they would overwrite each other", t.Name, t.DescribeKey(key))
		return nil
	})
	return repeat, err
}

// CheckHiddenRows implements source.Database. The servers have no row security.
func (*Database) CheckHiddenRows(context.Context, *source.Table, int64) error { return nil }
