package source

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/schema"
)

const (
	// ChunkBytes bounds the rows that one read holds in memory.
	ChunkBytes = 8 << 20
	// valueBytes is what a Value takes, apart from its text.
	valueBytes = 32
)

// Bookmark is a place in a table. The zero value precedes all rows.
type Bookmark struct {
	// Order names the order in which the rows up to After were read. It is empty for ascending key order.
	Order string
	After schema.Row
}

// Chunk is a run of a table's committed rows, in the order of the key's index.
type Chunk struct {
	Rows []schema.Row
	// Bytes is about what the rows take in memory.
	Bytes int
	// Last is true if no row follows. Otherwise Next follows the rows.
	Last bool
	Next Bookmark
	// Restarted is true if the rows are the table's first, because the Bookmark belongs to another order.
	Restarted bool
}

// NextLimit returns how many rows to ask for next, given how many this chunk was asked for.
func (c Chunk) NextLimit(limit int) int {
	switch {
	case c.Bytes < ChunkBytes/2:
		return 2 * limit
	case c.Bytes >= ChunkBytes:
		return max(1, limit/2)
	}
	return limit
}

// ChunkUpTo reads the rows between two Bookmarks, which Skip has found to be so many. It knows the end by its very key, so
// it compares none. If that row is gone, or lies too far off by now, it returns an ordinary chunk and reports false.
func ChunkUpTo(ctx context.Context, db Database, t *Table, from, to Bookmark, rows int) (chunk Chunk, reached bool, err error) {
	chunk.Next = from
	for limit := rows; !chunk.Last && len(chunk.Rows) < 2*rows && chunk.Bytes < ChunkBytes; limit = (rows + 3) / 4 {
		piece, err := db.Chunk(ctx, t, chunk.Next, limit)
		if err != nil {
			return Chunk{}, false, err
		}
		chunk.Bytes += piece.Bytes
		for i, row := range slices.Backward(piece.Rows) {
			if slices.Equal(t.KeyOf(row), to.After) {
				chunk.Rows, chunk.Next = append(chunk.Rows, piece.Rows[:i+1]...), to
				return chunk, true, nil
			}
		}
		chunk.Rows, chunk.Next, chunk.Last = append(chunk.Rows, piece.Rows...), piece.Next, piece.Last
	}
	return chunk, false, nil
}

// RowBytes returns about what a row takes in memory.
func RowBytes(row schema.Row) (bytes int) {
	for _, value := range row {
		bytes += valueBytes + len(value.Text())
	}
	return bytes
}

// UnreadBytes returns the size of the large values that a row was read without, or zero.
func UnreadBytes(row schema.Row) int {
	for _, value := range row {
		if value.IsUnavailable() && value.Int() > 0 {
			return int(value.Int())
		}
	}
	return 0
}
