package sqlserver

import (
	"context"
	"errors"
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// lookupParameters keeps a lookup far below SQL Server's 2,100 parameters, and its plan simple.
const lookupParameters = 256

// Lookup implements source.Database.
func (d *Database) Lookup(ctx context.Context, t *source.Table, keys []schema.Row, handle func(schema.Row) error) error {
	for batch := range lookupBatches(t, keys) {
		err := d.lookUpBatch(ctx, t, batch, handle)
		if errors.Is(err, source.ErrEnough) {
			break
		}
		if err != nil {
			return err
		}
	}
	return d.ConfirmTable(ctx, t)
}

func (d *Database) lookUpBatch(ctx context.Context, t *source.Table, keys []schema.Row, handle func(schema.Row) error) error {
	condition, args := hasOneOf(t, keys)
	var handled []schema.Row
	q := rowQuery{table: t}
	err := d.eachRow(ctx, q, "SELECT "+q.columnsFromTable()+" WHERE "+condition, args, func(row schema.Row) error {
		handled = append(handled, t.KeyOf(row))
		return handle(row)
	})
	if !errors.Is(err, errReplacement) {
		return err
	}
	q.storedBytes = true
	return d.eachRow(ctx, q, "SELECT "+q.columnsFromTable()+" WHERE "+condition, args, func(row schema.Row) error {
		key := t.KeyOf(row)
		at := slices.IndexFunc(handled, func(earlier schema.Row) bool { return slices.Equal(earlier, key) })
		if at < 0 {
			return handle(row)
		}
		handled = slices.Delete(handled, at, at+1)
		return nil
	})
}

func lookupBatches(t *source.Table, keys []schema.Row) iter.Seq[[]schema.Row] {
	return slices.Chunk(keys, lookupKeys(t))
}

func lookupKeys(t *source.Table) int { return max(1, lookupParameters/len(t.Key)) }

// hasOneOf returns the condition that a row has one of the keys, and its arguments. It repeats the last key up to a
// power of two, so that a table's lookups share a few plans.
func hasOneOf(t *source.Table, keys []schema.Row) (condition string, args []any) {
	branches := make([]string, min(1<<bits.Len(uint(len(keys)-1)), lookupKeys(t)))
	for i := range branches {
		var terms []string
		for part, value := range keys[min(i, len(keys)-1)] {
			terms = append(terms, equals(t, part, value, &args))
		}
		branches[i] = "(" + strings.Join(terms, " AND ") + ")"
	}
	return strings.Join(branches, " OR "), args
}
