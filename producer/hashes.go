package producer

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
)

// hashes remembers each row that a topic leaves alive, in 18 bytes and the map's own room. It holds no key, and is never
// stored. Its seeds are random, so no two rows can be made to collide. It is safe for concurrent use.
type hashes struct {
	mu   sync.Mutex
	rows map[keyHash]entry
	// round flips with each comparison. unseen counts the entries that are still of the one before.
	round  uint64
	unseen int
}

// keyHash has 80 bits: among ten million keys, two collide once in 20 billion runs.
type keyHash [10]byte

// rowHash has its lowest bit clear.
type rowHash uint64

// unknownRow equals no row's hash.
const unknownRow rowHash = 0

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
func hashRow(image []byte) rowHash { return max(rowHash(maphash.Bytes(rowSeed, image))&^1, 2) }

func (e entry) row() rowHash  { return rowHash(binary.LittleEndian.Uint64(e[:]) &^ 1) }
func (e entry) round() uint64 { return uint64(e[0] & 1) }

func newHashes() *hashes { return &hashes{rows: map[keyHash]entry{}} }

func (h *hashes) count() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return int64(len(h.rows))
}

// see notes that the table has a key, and returns the hash of the row that was last published for it.
func (h *hashes) see(key keyHash) (row rowHash, published bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	was, published := h.rows[key]
	if published && was.round() != h.round {
		h.unseen--
		h.store(key, was.row())
	}
	return was.row(), published
}

func (h *hashes) store(key keyHash, row rowHash) {
	var e entry
	binary.LittleEndian.PutUint64(e[:], uint64(row)|h.round)
	h.rows[key] = e
}

func (h *hashes) put(key keyHash, row rowHash) {
	h.see(key)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.store(key, row)
}

func (h *hashes) remove(key keyHash) {
	h.see(key)
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.rows, key)
}

// beginRound makes every key unseen.
func (h *hashes) beginRound() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unseen > 0 {
		for key, e := range h.rows {
			h.store(key, e.row())
		}
	}
	h.round ^= 1
	h.unseen = len(h.rows)
}

func (h *hashes) isUnseen(key keyHash) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	e, published := h.rows[key]
	return published && e.round() != h.round
}

func (h *hashes) allSeen() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.unseen == 0
}
