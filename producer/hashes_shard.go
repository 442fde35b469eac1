package producer

import "encoding/binary"

// shard is a hash table with linear probing. Go's map can be more than half empty, and the collector lets the heap grow by
// half again, which would pass the 48 bytes that a row is promised. A shard is 64% to 85% full, so a row takes 21 to 28.
type shard struct {
	slots []slot
	used  int
}

// slot has the zero entry while it is free.
type slot struct {
	key   keyHash
	entry entry
}

func (s slot) isFree() bool { return s.entry == entry{} }

// home scales the key's first four bytes to the slots.
func (s *shard) home(key keyHash) int {
	return int(uint64(binary.LittleEndian.Uint32(key[:])) * uint64(len(s.slots)) >> 32)
}

func (s *shard) after(at int) int {
	if at++; at == len(s.slots) {
		return 0
	}
	return at
}

// probe returns the key's place, or the free one where it would go. The shard must have slots.
func (s *shard) probe(key keyHash) int {
	at := s.home(key)
	for s.slots[at].key != key && !s.slots[at].isFree() {
		at = s.after(at)
	}
	return at
}

func (s *shard) get(key keyHash) (e entry, found bool) {
	if s.used == 0 {
		return entry{}, false
	}
	there := s.slots[s.probe(key)]
	return there.entry, !there.isFree()
}

func (s *shard) set(key keyHash, e entry) {
	if (s.used+1)*100 > len(s.slots)*85 {
		s.grow()
	}
	there := &s.slots[s.probe(key)]
	if there.isFree() {
		s.used++
	}
	*there = slot{key, e}
}

func (s *shard) grow() {
	old := s.slots
	s.slots = make([]slot, len(old)*4/3+4)
	for _, moved := range old {
		if !moved.isFree() {
			s.slots[s.probe(moved.key)] = moved
		}
	}
}

// delete moves each later slot of the run into the hole if its probe passes there, so that no probe ends early.
func (s *shard) delete(key keyHash) {
	if _, found := s.get(key); !found {
		return
	}
	distance := func(from, to int) int { return (to - from + len(s.slots)) % len(s.slots) }
	hole := s.probe(key)
	for at := s.after(hole); !s.slots[at].isFree(); at = s.after(at) {
		if distance(s.home(s.slots[at].key), at) >= distance(hole, at) {
			s.slots[hole] = s.slots[at]
			hole = at
		}
	}
	s.slots[hole] = slot{}
	s.used--
}
