package producer

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// lookUp reads the rows that pass the filter and whose keys come back byte for byte, and takes the other keys as absent.
// Each key counts once. It stops at a chunk's worth of rows, and then returns the keys that are left in place of any absent ones.
func lookUp(ctx context.Context, db source.Database, table *source.Table, keys []schema.Row) (read tableRead, rest []schema.Row, err error) {
	wanted := make(map[string]bool, len(keys))
	keys = slices.DeleteFunc(slices.Clone(keys), func(key schema.Row) bool {
		id := identityOf(table, key)
		repeated := wanted[id]
		wanted[id] = true
		return repeated
	})
	err = db.Lookup(ctx, table, keys, func(row schema.Row) error {
		key := table.KeyOf(row)
		id := identityOf(table, key)
		if missing, asked := wanted[id]; !asked {
			read.respelt = append(read.respelt, key)
		} else if missing && table.View.Admits(row) {
			wanted[id] = false
			read.rows = append(read.rows, row)
			read.bytes += source.RowBytes(row)
		}
		if read.bytes >= source.ChunkBytes {
			return source.ErrEnough
		}
		return nil
	})
	rest = slices.DeleteFunc(keys, func(key schema.Row) bool { return !wanted[identityOf(table, key)] })
	if read.bytes < source.ChunkBytes {
		read.absent, rest = rest, nil
	}
	read.keys = len(read.rows) + len(read.absent)
	return read, rest, err
}

// findAbsent returns those of some keys that the table or its filter does not have.
func findAbsent(ctx context.Context, db source.Database, table *source.Table, keys []schema.Row) (absent []schema.Row, err error) {
	for len(keys) > 0 {
		var piece tableRead
		if piece, keys, err = lookUp(ctx, db, table.KeysAndFilter(), keys); err != nil {
			return nil, err
		}
		absent = piece.absent
	}
	return absent, nil
}

// lookUpPolled is lookUp for keys that may have changed their spelling. Where a lookup of a finds A, a is absent, and A is
// left to look up.
func lookUpPolled(ctx context.Context, db source.Database, table *source.Table, keys []schema.Row) (tableRead, []schema.Row, error) {
	read, rest, err := lookUp(ctx, db, table, keys)
	return read, append(rest, read.respelt...), err
}
