package producer

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
)

// hashes remembers each row that a topic leaves alive, in 18 bytes. It holds no key, and is never stored. Its seeds are
// random, so no two rows can be made to collide. It is safe for concurrent use.
type hashes struct {
	mu sync.Mutex
	// shards grow one at a time, so no growth holds much twice or holds up the stream.
	shards [64]shard
	// round flips with each comparison. unseen counts the rows whose entries are still of the one before.
	round        uint64
	rows, unseen int64
}

// keyHash has 80 bits: among ten million keys, two collide once in 20 billion runs.
type keyHash [10]byte

// rowHash has its lowest bit clear.
type rowHash uint64

// unknownRow equals no row's hash. Neither is zero, which a shard takes for no entry.
const unknownRow, lowestRow rowHash = 2, 4

// entry is a rowHash with the round in its lowest bit. As an array it needs no padding.
type entry [8]byte

var keySeeds, rowSeed = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, maphash.MakeSeed()

// hashKey takes a record's key.
func hashKey(key []byte) (hash keyHash) {
	binary.LittleEndian.PutUint64(hash[:], maphash.Bytes(keySeeds[0], key))
	binary.LittleEndian.PutUint16(hash[8:], uint16(maphash.Bytes(keySeeds[1], key)))
	return hash
}

// hashRow takes a row's Avro image, in which every value has its length and NULL its own branch.
func hashRow(image []byte) rowHash { return max(rowHash(maphash.Bytes(rowSeed, image))&^1, lowestRow) }

func (e entry) row() rowHash  { return rowHash(binary.LittleEndian.Uint64(e[:]) &^ 1) }
func (e entry) round() uint64 { return uint64(e[0] & 1) }

func (h *hashes) shardOf(key keyHash) *shard { return &h.shards[int(key[len(key)-1])%len(h.shards)] }

// entryOf returns the entry of a row that has been seen.
func (h *hashes) entryOf(row rowHash) (e entry) {
	binary.LittleEndian.PutUint64(e[:], uint64(row)|h.round)
	return e
}

func (h *hashes) count() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rows
}

func (h *hashes) countSeen() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rows - h.unseen
}

// see notes that the table has a key, and returns the hash of the row that was last published for it.
func (h *hashes) see(key keyHash) (row rowHash, published bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.mark(key)
}

// mark is see under the lock.
func (h *hashes) mark(key keyHash) (row rowHash, published bool) {
	was, published := h.shardOf(key).get(key)
	if published && was.round() != h.round {
		h.unseen--
		h.shardOf(key).set(key, h.entryOf(was.row()))
	}
	return was.row(), published
}

func (h *hashes) isUnseen(key keyHash) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	e, published := h.shardOf(key).get(key)
	return published && e.round() != h.round
}

func (h *hashes) put(key keyHash, row rowHash) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, published := h.mark(key); !published {
		h.rows++
	}
	h.shardOf(key).set(key, h.entryOf(row))
}

func (h *hashes) remove(key keyHash) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, published := h.mark(key); published {
		h.rows--
		h.shardOf(key).delete(key)
	}
}

// beginRound makes every key unseen, also those that the last round has left so.
func (h *hashes) beginRound() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := 0; h.unseen > 0 && i < len(h.shards); i++ {
		for at, there := range h.shards[i].slots {
			if !there.isFree() {
				h.shards[i].slots[at].entry = h.entryOf(there.entry.row())
			}
		}
	}
	h.round ^= 1
	h.unseen = h.rows
}
