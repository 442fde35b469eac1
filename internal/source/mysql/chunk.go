package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// term is a part of the key in the order in which a table is read.
type term struct {
	part       int
	descending bool
}

// path is the way through a table. index is empty if none is known to lead that way.
type path struct {
	terms []term
	index string
}

func ascending(t *source.Table) []term {
	terms := make([]term, len(t.Key))
	for part := range terms {
		terms[part].part = part
	}
	return terms
}

// keyPath follows the first index that sorts the key, since any other order makes each chunk sort the rest of the table. An
// index reads backwards as well, so the first term is always ascending.
func keyPath(t *source.Table) path {
	for _, x := range feedOf(t.Origin).indexes {
		var terms []term
		for _, column := range x.Columns[:x.ordering] {
			part := slices.Index(t.KeyIDs(), column.ID)
			if part < 0 {
				break
			}
			terms = append(terms, term{part, column.Descending != x.Columns[0].Descending})
		}
		if len(terms) == len(t.Key) || x.Unique && len(terms) == len(x.Columns) {
			return path{terms, x.name}
		}
	}
	return path{terms: ascending(t)}
}

// orderName tells an order from any other, such as that of another collation or of an ENUM's members in other places.
func orderName(t *source.Table, order []term) string {
	var text strings.Builder
	for _, term := range order {
		declared := declarationOf(t, t.Key[term.part])
		fmt.Fprintln(&text, term, declared.collation)
		if declared.hasMembers() {
			fmt.Fprintln(&text, declared.columnType)
		}
	}
	return fmt.Sprintf("%x", source.IDOfName(text.String()))
}

// Chunk implements source.Database. InnoDB's reads take no row locks.
func (d *Database) Chunk(ctx context.Context, t *source.Table, from source.Bookmark, limit int) (source.Chunk, error) {
	if err := d.CheckIndex(t); err != nil {
		return source.Chunk{}, err
	}
	along := keyPath(t)
	name := orderName(t, along.terms)
	restarted := from.After != nil && from.Order != name
	if restarted {
		from.After = nil
	}
	chunk, err := d.readRange(ctx, t, along, always, from.After, limit)
	chunk.Restarted = restarted
	if !chunk.Last {
		chunk.Next.Order = name
	}
	return chunk, err
}

// Skip implements source.Database.
func (d *Database) Skip(ctx context.Context, t *source.Table, from source.Bookmark, rows int) (to source.Bookmark, err error) {
	keys := t.Narrowed()
	along := keyPath(keys)
	name := orderName(keys, along.terms)
	if along.index == "" || from.After != nil && from.Order != name {
		return to, nil
	}
	for _, s := range stretchesAfter(keys, along.terms, from.After) {
		err = d.eachRow(ctx, keys, d.page(keys, along, s, always, rows-1, 1), func(key schema.Row) error {
			to = source.Bookmark{Order: name, After: key}
			return nil
		})
		if to.After != nil || err != nil {
			break
		}
	}
	return to, err
}

// page selects up to limit of a stretch's rows that meet a condition, after skipping some.
func (d *Database) page(t *source.Table, along path, s stretch, within condition, skipped, limit int) selection {
	q := selection{where: join("AND", append(s.conditions, within)), tail: fmt.Sprintf("ORDER BY %s LIMIT %d, %d", orderBy(t, s.order), skipped, limit)}
	if d.mariaDB && along.index != "" {
		// It would seek only by the equal terms, and read all of their rows for each page. MySQL would sort under this hint.
		q.hint = "FORCE INDEX (" + Quote(along.index) + ")"
	}
	return q
}

// readRange reads up to limit rows that meet a condition, and follow a key unless that is nil.
func (d *Database) readRange(ctx context.Context, t *source.Table, along path, within condition, after schema.Row, limit int) (source.Chunk, error) {
	var chunk source.Chunk
	add := func(row schema.Row) error {
		if chunk.Bytes >= source.ChunkBytes {
			return source.ErrEnough
		}
		chunk.Bytes += source.RowBytes(row)
		chunk.Rows = append(chunk.Rows, row)
		return nil
	}
	for _, s := range stretchesAfter(t, along.terms, after) {
		err := d.eachRow(ctx, t, d.page(t, along, s, within, 0, limit-len(chunk.Rows)), add)
		if err != nil && !errors.Is(err, source.ErrEnough) {
			return source.Chunk{}, err
		}
		if err != nil || len(chunk.Rows) == limit {
			chunk.Next.After = t.KeyOf(chunk.Rows[len(chunk.Rows)-1])
			return chunk, d.confirmColumns(ctx, t)
		}
	}
	chunk.Last = true
	if len(chunk.Rows) == 0 {
		return chunk, nil
	}
	return chunk, d.confirmColumns(ctx, t)
}

// stretch is a run of an index, which the server can seek to. It cannot do that for a comparison of whole keys.
type stretch struct {
	conditions []condition
	order      []term
}

// stretchesAfter returns those that follow a key, in order. Each equals the key in some terms, and follows it in the next.
func stretchesAfter(t *source.Table, order []term, key schema.Row) (stretches []stretch) {
	if key == nil {
		return []stretch{{order: order}}
	}
	for next := len(order) - 1; next >= 0; next-- {
		var conditions []condition
		for _, equal := range order[:next] {
			conditions = append(conditions, equals(t, equal.part, key[equal.part]))
		}
		stretches = append(stretches, stretch{append(conditions, follows(t, order[next], key[order[next].part])), order[next:]})
	}
	return stretches
}

// follows returns the condition that a term's column comes after a value. NULL is below every other value.
func follows(t *source.Table, by term, value schema.Value) condition {
	switch {
	case value.IsNull() && by.descending:
		return condition{sql: "FALSE"}
	case value.IsNull():
		return condition{sql: keyRef(t, by.part) + " IS NOT NULL"}
	case !by.descending:
		return compared(t, by.part, ">", value)
	case t.Columns[t.Key[by.part]].Nullable:
		return join("OR", []condition{compared(t, by.part, "<", value), equals(t, by.part, schema.Value{})})
	}
	return compared(t, by.part, "<", value)
}

func orderBy(t *source.Table, order []term) string {
	texts := make([]string, len(order))
	for i, term := range order {
		texts[i] = keyRef(t, term.part)
		if term.descending {
			texts[i] += " DESC"
		}
	}
	return strings.Join(texts, ", ")
}
