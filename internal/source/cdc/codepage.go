package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// Capture passes char, varchar and text values through the database's code page. A character that it lacks arrives as
// a question mark or as a similar letter, so no captured text of a column in another code page can be taken on trust.

// textBatch is how many changes share one lookup.
const textBatch = 1024

// foreignColumns lists the published columns that capture may garble.
func (c *changeTable) foreignColumns() []int {
	var foreign []int
	for i, published := range c.Columns {
		if slices.ContainsFunc(c.Origin.Columns, func(col source.Column) bool { return col.ForeignCodePage && col.Name == published.Name }) {
			foreign = append(foreign, i)
		}
	}
	return foreign
}

// textRestorer compares the text that changes have in foreign code pages with the table's.
type textRestorer struct {
	db      *sqlserver.Database
	table   *changeTable
	columns []int
	// blocked is set once a lookup has given way, so that one lock costs one wait.
	blocked bool
}

func (r *textRestorer) isNeeded() bool { return len(r.columns) > 0 }

func (r *textRestorer) restore(ctx context.Context, changes []change) error {
	stored, err := r.lookUp(ctx, changes)
	if err != nil {
		return err
	}
	for i := range changes {
		change := &changes[i]
		if change.After != nil {
			r.restoreAfter(change, stored[r.identity(r.table.KeyOf(change.After))])
		}
		if change.Before != nil {
			r.restoreBefore(change)
		}
	}
	return nil
}

// lookUp returns the table's values of the foreign columns, by the identity of their key.
func (r *textRestorer) lookUp(ctx context.Context, changes []change) (map[string]schema.Row, error) {
	var keys []schema.Row
	for _, change := range changes {
		if change.After != nil && slices.ContainsFunc(r.columns, func(column int) bool { return change.After[column].Text() != "" }) {
			keys = append(keys, r.table.KeyOf(change.After))
		}
	}
	if len(keys) == 0 || r.blocked {
		return nil, nil
	}
	stored, width := map[string]schema.Row{}, len(r.table.Key)
	bytes := 0
	narrow := r.table.KeysAndFilter(r.columns...)
	err := r.db.Lookup(ctx, narrow, keys, func(row schema.Row) error {
		// A row that has left the filter since lends none of its values.
		if narrow.View.Admits(row) {
			stored[r.identity(row[:width])] = row[width:]
		}
		bytes += source.RowBytes(row)
		if bytes >= 2*source.ChunkBytes {
			return source.ErrEnough // the rows have grown since their changes, and the rest stay unconfirmed
		}
		return nil
	})
	if errors.Is(err, source.ErrBlocked) {
		r.blocked = true
		return nil, nil
	}
	return stored, err
}

func (r *textRestorer) identity(key schema.Row) string { return fmt.Sprintf("%#v", key) }

// restoreAfter takes a value from the table if the change may hold its garbled form. If the row has changed again or
// gone, the value cannot be known.
func (r *textRestorer) restoreAfter(change *change, stored schema.Row) {
	for i, column := range r.columns {
		captured := change.After[column]
		if captured.Text() == "" || (stored != nil && stored[i] == captured) {
			continue
		}
		if stored != nil && mayGarbleInto(stored[i].Text(), captured.Text()) {
			change.After[column] = stored[i]
			change.ReadAhead = true
		} else {
			change.After[column] = schema.Unavailable()
			change.Unconfirmed = true
		}
	}
}

// restoreBefore knows an old value only if the update left it alone.
func (r *textRestorer) restoreBefore(change *change) {
	for _, column := range r.columns {
		if change.After != nil && !change.mask.changed(r.table.ordinals[column]) {
			change.Before[column] = change.After[column]
		} else if change.Before[column].Text() != "" {
			change.Before[column] = schema.Unavailable()
		}
	}
}

// mayGarbleInto reports whether two texts differ only between the first and the last non-ASCII character of stored.
func mayGarbleInto(stored, captured string) bool {
	isASCII := func(r rune) bool { return r < utf8.RuneSelf }
	stored, captured = strings.TrimRight(stored, " "), strings.TrimRight(captured, " ")
	rest := strings.TrimLeftFunc(stored, isASCII)
	prefix := stored[:len(stored)-len(rest)]
	suffix := rest[len(strings.TrimRightFunc(rest, isASCII)):]
	return rest != "" && strings.HasPrefix(captured, prefix) && strings.HasSuffix(captured, suffix)
}
