package sqlserver

import (
	"context"
	"database/sql"
	"errors"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Range is some rows of a table, or of what records its changes, in ascending order of some of their columns.
type Range struct {
	// Rows has the columns to read, and those that give the order as its Key.
	Rows *source.Table
	// Clauses returns what the rows are selected from, and a condition on them as t. It adds their arguments to args.
	Clauses func(args *[]any) (from, where string)
}

// ReadRange reads up to limit rows that follow one with the given key, which may be nil.
func (d *Database) ReadRange(ctx context.Context, rows Range, after schema.Row, limit int) (source.Chunk, error) {
	chunk, err := d.readRange(ctx, rowQuery{table: rows.Rows}, rows, after, limit)
	if errors.Is(err, errReplacement) {
		chunk, err = d.readRange(ctx, rowQuery{table: rows.Rows, storedBytes: true}, rows, after, limit)
	}
	return chunk, err
}

func (d *Database) readRange(ctx context.Context, q rowQuery, rows Range, after schema.Row, limit int) (source.Chunk, error) {
	r := &chunkReader{db: d, query: q, order: pageOrder{terms: ascending(rows.Rows)}, clauses: rows.Clauses}
	err := r.read(ctx, source.Bookmark{After: after}, limit, 1)
	return r.chunk, err
}

// Glance reads a statement's only row from the application's tables, and gives way to their locks.
func (d *Database) Glance(ctx context.Context, step, statement string, args []any, into ...any) error {
	return d.One(ctx, step, shortLockTimeout+statement, args, into...)
}

// Delete runs the one kind of statement that writes, which prunes a trigger's log. It gives way to the application's locks.
func (d *Database) Delete(ctx context.Context, step string, log schema.TableName, where string, args []any) error {
	return d.Each(ctx, step, shortLockTimeout+"DELETE FROM "+QuoteTable(log)+" WHERE "+where, args, func(*sql.Rows) error { return nil })
}
