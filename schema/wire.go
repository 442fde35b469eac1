package schema

import (
	"encoding/binary"
	"errors"
)

// This file holds Avro's binary encoding for the workers, which goavro's maps would slow: see BenchmarkDecode and
// BenchmarkEncode. The tests hold it to goavro's bytes.

// wire is an Avro primitive, as far as its bytes go.
type wire uint8

const (
	wireLong wire = iota // also int
	wireBoolean
	wireFloat
	wireDouble
	wireBytes // also string
)

var wires = map[string]wire{
	"int": wireLong, "long": wireLong, "boolean": wireBoolean, "float": wireFloat, "double": wireDouble,
	"bytes": wireBytes, "string": wireBytes,
}

// The indexes of a union's two branches, encoded.
const (
	firstBranch  = 0
	secondBranch = 2
)

func appendBranch(dst []byte, second bool) []byte {
	if second {
		return append(dst, secondBranch)
	}
	return append(dst, firstBranch)
}

// appendLong relies on Avro's long being encoding/binary's signed varint.
func appendLong(dst []byte, n int64) []byte { return binary.AppendVarint(dst, n) }

func appendBytes[T string | []byte](dst []byte, content T) []byte {
	return append(appendLong(dst, int64(len(content))), content...)
}

// appendOptionalLong appends a union of null and long.
func appendOptionalLong(dst []byte, n int64, present bool) []byte {
	if !present {
		return append(dst, firstBranch)
	}
	return appendLong(append(dst, secondBranch), n)
}

var errMalformed = errors.New("the record is cut short or malformed")

// reader takes values from the front of a record. After a failure it gives zero values, so callers check once.
type reader struct {
	record []byte
	// at moves, and record stays: each write of a pointer would cost a barrier while the collector runs.
	at     int
	failed bool
}

func (r *reader) fail() { r.at, r.failed = len(r.record), true }

func (r *reader) left() int { return len(r.record) - r.at }

func (r *reader) long() int64 {
	var zigzag uint64
	rest := r.record[r.at:]
	for i := range min(len(rest), binary.MaxVarintLen64) {
		b := rest[i]
		zigzag |= uint64(b&0x7f) << (7 * uint(i) & 63)
		if b < 0x80 && (i < binary.MaxVarintLen64-1 || b < 2) {
			r.at += i + 1
			return int64(zigzag>>1) ^ -int64(zigzag&1)
		}
	}
	r.fail()
	return 0
}

func (r *reader) take(size int64) []byte {
	if size < 0 || size > int64(r.left()) {
		r.fail()
		return nil
	}
	r.at += int(size)
	return r.record[r.at-int(size) : r.at]
}

func (r *reader) bytes() []byte { return r.take(r.long()) }

func (r *reader) littleEndian(size int64) (bits int64) {
	raw := r.take(size)
	for i, b := range raw {
		bits |= int64(b) << (8 * i)
	}
	return bits
}

// second reads a union's index, and reports whether it names the second of two branches.
func (r *reader) second() bool {
	if r.at < len(r.record) && r.record[r.at]&^secondBranch == 0 {
		r.at++
		return r.record[r.at-1] == secondBranch
	}
	index := r.long()
	if index != 0 && index != 1 {
		r.fail()
	}
	return index == 1
}

func (r *reader) skipOptionalLongs(count int) {
	for range count {
		if r.second() {
			r.long()
		}
	}
}

// array calls item, which must take at least a byte, for each item of an array.
func (r *reader) array(item func()) {
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // a negative count is followed by the block's size
		}
		if count < 0 {
			r.fail()
		}
		for ; count > 0 && !r.failed; count-- {
			item()
		}
	}
}

// optionalBytes returns no bytes for null.
func (r *reader) optionalBytes() []byte {
	if !r.second() {
		return nil
	}
	return r.bytes()
}

// primitive returns a number, a float's bits, or the content of bytes.
func (r *reader) primitive(w wire) (number int64, content []byte) {
	switch w {
	case wireBoolean:
		return r.littleEndian(1), nil
	case wireFloat:
		return r.littleEndian(4), nil
	case wireDouble:
		return r.littleEndian(8), nil
	case wireBytes:
		return 0, r.bytes()
	}
	return r.long(), nil
}
