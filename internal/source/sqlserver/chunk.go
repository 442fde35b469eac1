package sqlserver

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lsnflow/lsnflow/internal/heap"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// pageRows keeps one statement below the 5,000 row locks at which SQL Server takes a table lock instead.
const pageRows = 2000

var errChunkFull = errors.New("chunk is full")

// Chunk implements source.Database.
func (d *Database) Chunk(ctx context.Context, t *source.Table, from source.Bookmark, limit int) (source.Chunk, error) {
	if err := d.CheckIndex(t); err != nil {
		return source.Chunk{}, err
	}
	return d.readChunk(ctx, rowQuery{table: t}, from, limit)
}

func (d *Database) readChunk(ctx context.Context, q rowQuery, from source.Bookmark, limit int) (source.Chunk, error) {
	q.blocks = new(heap.Blocks[schema.Value])
	r := &chunkReader{db: d, query: q, order: pageOrderOf(q.table)}
	before, err := d.layout(ctx, r.order)
	if err != nil {
		return source.Chunk{}, err
	}
	err = r.read(ctx, from, limit, before.partitions)
	if errors.Is(err, errReplacement) {
		return d.readChunk(ctx, rowQuery{table: q.table, storedBytes: true}, from, limit)
	}
	if err != nil {
		return source.Chunk{}, err
	}
	after, err := d.layout(ctx, r.order)
	if err != nil {
		return source.Chunk{}, err
	}
	if !after.equal(before) {
		return d.readChunk(ctx, q, from, limit)
	}
	return r.chunk, d.ConfirmTable(ctx, q.table)
}

// Skip implements source.Database. A table that is read partition by partition has no ranges.
func (d *Database) Skip(ctx context.Context, t *source.Table, from source.Bookmark, rows int) (to source.Bookmark, err error) {
	keys := t.Narrowed()
	r := &chunkReader{db: d, query: rowQuery{table: keys}, order: pageOrderOf(keys), after: from.After}
	to.Order = orderName(keys, r.order)
	if !r.order.indexed || r.order.function.ID != 0 || from.After != nil && from.Order != to.Order {
		return source.Bookmark{}, nil
	}
	longest, shortest := r.prefixes()
	for terms := longest; terms >= shortest && to.After == nil && err == nil; terms-- {
		statement, args := r.statement("", terms, rows-1)
		err = d.eachRow(ctx, r.query, statement+" OFFSET @p1 ROWS FETCH NEXT 1 ROWS ONLY", args, func(key schema.Row) error {
			to.After = key
			return nil
		})
	}
	if to.After == nil && (err == nil || errors.Is(err, errReplacement)) {
		return source.Bookmark{}, nil
	}
	return to, err
}

// chunkReader reads one source.Chunk, page by page.
type chunkReader struct {
	db    *Database
	query rowQuery
	order pageOrder
	// clauses is a Range's, or nil for the whole table.
	clauses func(args *[]any) (from, where string)
	chunk   source.Chunk
	// after is the last key read in the partition, or nil.
	partition int64
	after     schema.Row
}

func (r *chunkReader) read(ctx context.Context, from source.Bookmark, limit int, partitions int64) error {
	if err := r.seek(ctx, from); err != nil {
		return err
	}
	for len(r.chunk.Rows) < limit && r.partition <= partitions {
		err := r.readPage(ctx, min(limit-len(r.chunk.Rows), pageRows))
		if errors.Is(err, errChunkFull) {
			break
		}
		if err != nil {
			return err
		}
	}
	r.chunk.Last = r.partition > partitions
	if r.chunk.Last {
		return nil
	}
	var err error
	_, r.chunk.Next, err = r.db.locate(ctx, r.query.table, r.order, r.lastKey())
	return err
}

func (r *chunkReader) seek(ctx context.Context, from source.Bookmark) error {
	r.partition = 1
	if from.After == nil {
		return nil
	}
	partition, now, err := r.db.locate(ctx, r.query.table, r.order, from.After)
	r.chunk.Restarted = now.Order != from.Order
	if !r.chunk.Restarted {
		r.partition, r.after = partition, from.After
	}
	return err
}

func (r *chunkReader) lastKey() schema.Row {
	return r.query.table.KeyOf(r.chunk.Rows[len(r.chunk.Rows)-1])
}

// readPage adds count rows to the chunk, or else the partition's last ones, and moves past them.
func (r *chunkReader) readPage(ctx context.Context, count int) error {
	end := len(r.chunk.Rows) + count
	longest, shortest := r.prefixes()
	for terms := longest; terms >= shortest; terms-- {
		statement, args := r.statement("TOP (@p1) ", terms, end-len(r.chunk.Rows))
		if err := r.db.eachRow(ctx, r.query, statement, args, r.add); err != nil {
			return err
		}
		if len(r.chunk.Rows) == end {
			r.after = r.lastKey()
			return nil
		}
	}
	r.partition++
	r.after = nil
	return nil
}

// prefixes bounds the terms of the statements that lead on from r.after. T-SQL has no row comparison. One statement for each
// prefix of the order, the longest first, is sure to seek.
func (r *chunkReader) prefixes() (longest, shortest int) {
	if r.after == nil {
		return 0, 0
	}
	return len(r.order.terms), 1
}

func (r *chunkReader) add(row schema.Row) error {
	if r.chunk.Bytes >= source.ChunkBytes {
		return errChunkFull
	}
	r.chunk.Bytes += source.RowBytes(row)
	r.chunk.Rows = append(r.chunk.Rows, row)
	return nil
}

// statement selects the rows that follow r.after in the last of so many terms of the order, and equal it in the others.
// count is its first argument.
func (r *chunkReader) statement(top string, terms, count int) (string, []any) {
	t := r.query.table
	args := []any{count}
	var conditions, orderBy []string
	if r.order.function.ID != 0 {
		args = append(args, r.partition)
		conditions = append(conditions, partitionOf(r.order.function, keyRef(t, r.order.partitionedBy))+" = CAST(@p2 AS int)")
	}
	for i, term := range r.order.terms {
		orderBy = append(orderBy, keyRef(t, term.part)+term.direction())
		if i < terms-1 {
			conditions = append(conditions, equals(t, term.part, r.after[term.part], &args))
		} else if i == terms-1 {
			conditions = append(conditions, follows(t, term, r.after[term.part], &args))
		}
	}
	from := QuoteTable(t.Origin.Name)
	if r.clauses != nil {
		var where string
		from, where = r.clauses(&args)
		conditions = append(conditions, where)
	}
	statement := "SELECT " + top + r.query.columnsFrom(from)
	if len(conditions) > 0 {
		statement += " WHERE " + strings.Join(conditions, " AND ")
	}
	return statement + " ORDER BY " + strings.Join(orderBy, ", "), args
}

// follows returns the condition that a term's column comes after a value. NULL is below every other value.
func follows(t *source.Table, term orderTerm, value schema.Value, args *[]any) string {
	ref := keyRef(t, term.part)
	switch {
	case value.IsNull() && term.descending:
		return "1 = 0"
	case value.IsNull():
		return ref + " IS NOT NULL"
	case !term.descending:
		return ref + " > " + operand(t, term.part, value, args)
	case keyColumn(t, term.part).Nullable:
		return fmt.Sprintf("(%[1]s < %[2]s OR %[1]s IS NULL)", ref, operand(t, term.part, value, args))
	}
	return ref + " < " + operand(t, term.part, value, args)
}
