package destination

import (
	"hash/maphash"
	"slices"

	"github.com/lsnflow/lsnflow/schema"
)

// maxKeyHashes bounds the memory that all tables together spend on stagedKeys.
const maxKeyHashes = 1 << 18

// stagedKeys can prove that no key is staged twice, which saves the database a pass.
type stagedKeys struct {
	// last is the latest first key column. Until unordered is set, those are integers that rise strictly.
	last      int64
	unordered bool
	// hashes is proof only while it has one for each staged row.
	hashes []uint64
}

// noteKey comes before the row is counted as pending.
func (t *Table) noteKey(row schema.Row) {
	keys, first := &t.pending.keys, &t.key[0]
	value := row[first.source].Int()
	keys.unordered = keys.unordered || first.Storage.Form != FormInteger || (t.pending.rows > 0 && value <= keys.last)
	keys.last = value
	if t.applier.keyHashes == maxKeyHashes {
		return
	}
	keys.hashes = append(keys.hashes, t.keyHash(row))
	t.applier.keyHashes++
}

func (t *Table) keyHash(row schema.Row) (hash uint64) {
	for i := range t.key {
		hash = hash*31 + t.key[i].hash(t.applier.seed, row[t.key[i].source])
	}
	return hash
}

// shareKey reports whether two rows have exactly the same key.
func (t *Table) shareKey(a, b schema.Row) bool {
	return !slices.ContainsFunc(t.source.Key, func(column int) bool { return a[column] != b[column] })
}

// hash is equal for values that the destination takes as equal.
func (c *Column) hash(seed maphash.Seed, v schema.Value) uint64 {
	if c.Storage.Form == FormReal || c.Storage.Form == FormDouble {
		return maphash.Comparable(seed, v.Float()) // -0 equals 0
	}
	return maphash.Comparable(seed, v)
}

// mayRepeat reports whether a key may be staged more than once.
func (p *pending) mayRepeat() bool {
	if !p.keys.unordered {
		return false
	}
	slices.Sort(p.keys.hashes)
	p.keys.hashes = slices.Compact(p.keys.hashes)
	return int64(len(p.keys.hashes)) < p.rows
}
