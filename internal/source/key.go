package source

import (
	"errors"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// ErrNoKey matches the error for a table that has nothing to key its events by.
var ErrNoKey = errors.New("no primary key, or unique index on captured columns")

// key returns the column ids of a binding key, else of the primary key, else of a unique index on NOT NULL columns,
// else of LSNFLOW_KEY_COLUMNS, else of any unique index. SQL Server's indexes take NULL for one value.
func (s Selection) key(t *Table, published *schema.Table) ([]int64, error) {
	usable := func(col Column) bool { return t.Recording.Records(col) && !col.Computed }
	var candidates, nullable [][]int64
	for _, key := range t.Origin.Keys() {
		columns := slices.DeleteFunc(slices.Clone(t.Origin.Columns), func(col Column) bool { return !slices.Contains(key, col.ID) })
		switch {
		case slices.ContainsFunc(columns, func(col Column) bool { return !usable(col) }):
		case slices.ContainsFunc(columns, func(col Column) bool { return col.Nullable }):
			nullable = append(nullable, key)
		default:
			candidates = append(candidates, key)
		}
	}
	chosen := s.rules.Key(t.Name, t.Origin.Name)
	var named []int64
	for _, pattern := range chosen.Columns {
		at := slices.IndexFunc(t.Origin.Columns, func(col Column) bool { return pattern.ColumnName(col.Name) && usable(col) })
		if at < 0 && (chosen.Binding || len(candidates) == 0) {
			return nil, fault.Settings("%s: %s is not a captured column of %s", pattern.Place(), pattern, t.Name)
		}
		if at >= 0 && !slices.Contains(named, t.Origin.Columns[at].ID) {
			named = append(named, t.Origin.Columns[at].ID)
		}
	}
	if chosen.Binding {
		// An index on just those columns still gives their order, which loads page by.
		candidates = slices.DeleteFunc(candidates, func(key []int64) bool {
			return !slices.Equal(slices.Sorted(slices.Values(key)), slices.Sorted(slices.Values(named)))
		})
	}
	if len(named) > 0 {
		candidates = append(candidates, named)
	}
	if !chosen.Binding {
		candidates = append(candidates, nullable...)
	}
	// An index that comes later changes nothing for a table that is published without a key.
	wasKeyless := published != nil && published.IsKeyless()
	goesToLog := s.rules.Layout(t.Name, t.Origin.Name).Mode == rules.Log
	if wasKeyless && !chosen.Binding || published == nil && len(candidates) == 0 && goesToLog {
		return nil, nil
	}
	if len(candidates) == 0 && published != nil {
		return nil, fault.New(fault.Key, "no unique index, entry of LSNFLOW_KEY_COLUMNS or key in the table file identifies the rows of %s any longer", t.Name).
			Fix("create or rebuild its index, or name the columns there, and run `lsnflow resync %s` if keys may have repeated meanwhile", t.Name).
			Doubting(t.Name, LostKey)
	}
	if len(candidates) == 0 {
		return nil, NoKeyError(t.Name.String())
	}
	at := slices.IndexFunc(candidates, func(key []int64) bool { return published != nil && t.Origin.isKeyOf(published, key) })
	if at < 0 {
		at = max(0, slices.IndexFunc(candidates, func(key []int64) bool { return t.CheckKeyCodePage(key) == nil }))
	}
	return candidates[at], t.CheckKeyCodePage(candidates[at])
}

// LostKey is the doubt about a published table that has no key any more.
const LostKey = "its key may have repeated"

func (o *Origin) isKeyOf(published *schema.Table, key []int64) bool {
	return slices.EqualFunc(key, published.Key, func(id int64, index int) bool {
		return slices.ContainsFunc(o.Columns, func(col Column) bool { return col.ID == id && col.Name == published.Columns[index].Name })
	})
}

// KeyIDs returns the column ids of the key.
func (t *Table) KeyIDs() []int64 {
	ids := make([]int64, len(t.Key))
	for part, column := range t.Key {
		ids[part] = t.IDs[column]
	}
	return ids
}

// HasUniqueKey reports whether an index keeps the key from repeating. Otherwise the key rests on the user's word.
func (t *Table) HasUniqueKey() bool {
	ids := t.KeyIDs()
	return slices.ContainsFunc(t.Origin.Keys(), func(index []int64) bool {
		return !slices.ContainsFunc(index, func(id int64) bool { return !slices.Contains(ids, id) })
	})
}

// KeysMayOverlap reports whether a change can put a row on a key before another change takes the last row off it, as when
// one UPDATE shifts every key onto the next. SQL Server avoids that order only for the primary key, and MySQL for any unique one.
func (t *Table) KeysMayOverlap() bool {
	if t.Keyless() || t.Origin.Engine == schema.MySQL && t.HasUniqueKey() {
		return false
	}
	indexes, ids := t.Origin.Indexes, t.KeyIDs()
	return len(indexes) == 0 || !indexes[0].Primary ||
		slices.ContainsFunc(indexes[0].Columns, func(column IndexColumn) bool { return !slices.Contains(ids, column.ID) })
}

// CheckKeyCodePage refuses a key that capture may garble, since no row could then be found by it.
func (t *Table) CheckKeyCodePage(key []int64) error {
	for _, col := range t.Origin.Columns {
		if col.ForeignCodePage && slices.Contains(key, col.ID) {
			return fault.New(fault.Key, "key column %s.%s has collation %s, whose code page is not the database's, so CDC may garble keys "+
				"and merge rows", t.Name, col.Name, col.Collation).
				Fix("make the column nvarchar, or list the table in LSNFLOW_EXCLUDE_TABLES").Doubting(t.Name, "CDC may garble its key")
		}
	}
	return nil
}

// NoKeyError returns one error, which matches ErrNoKey, for any number of tables.
func NoKeyError(tables ...string) error {
	return fault.New(fault.Key, "%w, on %s", ErrNoKey, strings.Join(tables, ", ")).
		Fix("add one, name columns that identify a row in LSNFLOW_KEY_COLUMNS (schema.table.column), give the table " +
			"`destination: {mode: log}` in the table file, or list it in LSNFLOW_EXCLUDE_TABLES")
}
