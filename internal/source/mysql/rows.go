package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// lookupArguments keeps a lookup's ranges far below the memory past which the server scans the table instead.
const lookupArguments = 256

func lookupKeys(t *source.Table) int { return max(1, lookupArguments/len(t.Key)) }

// Scan implements source.Database.
func (d *Database) Scan(ctx context.Context, t *source.Table, each func(schema.Row) error) error {
	if err := d.eachRow(ctx, t, selection{where: always}, each); !errors.Is(err, source.ErrEnough) {
		return err
	}
	return nil
}

// Lookup implements source.Database.
func (d *Database) Lookup(ctx context.Context, t *source.Table, keys []schema.Row, each func(schema.Row) error) error {
	for batch := range slices.Chunk(keys, lookupKeys(t)) {
		err := d.eachRow(ctx, t, selection{where: hasOneOf(t, batch)}, each)
		if errors.Is(err, source.ErrEnough) {
			break
		}
		if err != nil {
			return err
		}
	}
	return d.confirmColumns(ctx, t)
}

// selection is some rows of a table. hint follows the table's name, and tail the WHERE clause.
type selection struct {
	where      condition
	hint, tail string
}

// eachRow gives handle rows that it may keep.
func (d *Database) eachRow(ctx context.Context, t *source.Table, q selection, handle func(schema.Row) error) error {
	s := newScanner(t)
	step := "read rows of " + t.Name.String()
	statement := fmt.Sprintf("SELECT %s FROM %s t %s WHERE %s %s", s.selected, QuoteTable(t.Origin.Name), q.hint, q.where.sql, q.tail)
	return d.eachOn(ctx, feedOf(t.Origin).server, step, statement, q.where.args, func(rows *sql.Rows) error {
		s.row, s.hasMisfit = make(schema.Row, len(t.Columns)), false
		if err := rows.Scan(s.cells...); err != nil {
			return d.explain(step, err)
		}
		if err := s.finish(); err != nil {
			return err
		}
		return handle(s.row)
	})
}
