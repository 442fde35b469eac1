package sqlserver

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// repeatCandidates bounds the keys that one search for repeats returns.
const repeatCandidates = 100

// CheckKey implements source.Database.
func (d *Database) CheckKey(ctx context.Context, t *source.Table) error {
	if t.Keyless() || t.HasUniqueKey() {
		return nil
	}
	key, err := d.confirmedRepeat(ctx, t.Narrowed(), "1 = 1", nil)
	if key == nil {
		return err
	}
	return repeatedKey(t.Table, key).Fix(repeatRemedy+", and run `lsnflow resync %s` if the table was published", t.Name).
		Doubting(t.Name, "rows share a key")
}

// CheckKeys implements source.Database.
func (d *Database) CheckKeys(ctx context.Context, t *source.Table, keys []schema.Row) error {
	for batch := range lookupBatches(t, keys) {
		condition, args := hasOneOf(t, batch)
		key, err := d.confirmedRepeat(ctx, t.Narrowed(), condition, args)
		if key != nil {
			return repeatedKey(t.Table, key).Fix(repeatRemedy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const repeatRemedy = "name columns that identify a row in LSNFLOW_KEY_COLUMNS or the table file's key, or remove the repeats"

func repeatedKey(table *schema.Table, key schema.Row) *fault.Problem {
	return fault.New(fault.Key, "more than one row of %s has the key %s, so they would overwrite each other", table.Name, table.DescribeKey(key))
}

// confirmedRepeat asks twice, since a scan can meet a row again that moves ahead of it.
func (d *Database) confirmedRepeat(ctx context.Context, keys *source.Table, condition string, args []any) (schema.Row, error) {
	candidates, err := d.repeats(ctx, rowQuery{table: keys}, condition, args)
	if err != nil {
		return nil, err
	}
	for batch := range lookupBatches(keys, candidates) {
		condition, args := hasOneOf(keys, batch)
		repeated, err := d.repeats(ctx, rowQuery{table: keys}, condition, args)
		if err != nil {
			return nil, err
		}
		if len(repeated) > 0 {
			return repeated[0], nil
		}
	}
	return nil, nil
}

// repeats leaves equality to the server, whose order a load pages by.
func (d *Database) repeats(ctx context.Context, q rowQuery, condition string, args []any) (repeated []schema.Row, err error) {
	statement := fmt.Sprintf("SELECT TOP (%d) %s WHERE %s GROUP BY %s HAVING COUNT(*) > 1",
		repeatCandidates, q.columnsFromTable(), condition, strings.Join(keyRefs(q.table), ", "))
	err = d.eachRow(ctx, q, statement, args, func(key schema.Row) error {
		repeated = append(repeated, key)
		return nil
	})
	if errors.Is(err, errReplacement) {
		return d.repeats(ctx, rowQuery{table: q.table, storedBytes: true}, condition, args)
	}
	return repeated, err
}
