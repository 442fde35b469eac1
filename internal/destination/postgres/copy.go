package postgres

import (
	"encoding/binary"
	"math"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
	nullField   = "\xff\xff\xff\xff"

	secondsPerDay = 24 * 60 * 60
	// epoch is 2000-01-01, from which PostgreSQL counts, in Unix seconds.
	epoch = 946_684_800
)

var be = binary.BigEndian

// encoder appends a present value in the binary format of its staging column.
type encoder func(dst []byte, v schema.Value) []byte

func appendRow(dst []byte, row schema.Row, encoders []encoder) []byte {
	dst = be.AppendUint16(dst, uint16(len(row)))
	for i, v := range row {
		dst = append(dst, nullField...)
		if v.IsPresent() {
			start := len(dst)
			dst = encoders[i](dst, v)
			be.PutUint32(dst[start-4:], uint32(len(dst)-start))
		}
	}
	return dst
}

func encodersFor(columns []destination.Column) []encoder {
	encoders := make([]encoder, len(columns))
	for i, column := range columns {
		encoders[i] = encoderFor(column)
	}
	return encoders
}

func encoderFor(column destination.Column) encoder {
	text := column.Text()
	switch column.Storage.Form {
	case destination.FormBoolean:
		return func(dst []byte, v schema.Value) []byte { return append(dst, byte(v.Int())) }
	case destination.FormInteger:
		switch column.Storage.Size {
		case 16:
			return func(dst []byte, v schema.Value) []byte { return be.AppendUint16(dst, uint16(v.Int())) }
		case 32:
			return func(dst []byte, v schema.Value) []byte { return be.AppendUint32(dst, uint32(v.Int())) }
		}
		return func(dst []byte, v schema.Value) []byte { return be.AppendUint64(dst, uint64(v.Int())) }
	case destination.FormReal:
		return func(dst []byte, v schema.Value) []byte {
			return be.AppendUint32(dst, math.Float32bits(float32(v.Float())))
		}
	case destination.FormDouble:
		return func(dst []byte, v schema.Value) []byte { return be.AppendUint64(dst, math.Float64bits(v.Float())) }
	case destination.FormDecimal:
		return func(dst []byte, v schema.Value) []byte { return appendNumeric(dst, text(v)) }
	case destination.FormBinary:
		text = schema.Value.Text
	case destination.FormUUID:
		return appendUUID
	case destination.FormDate:
		return func(dst []byte, v schema.Value) []byte {
			return be.AppendUint32(dst, uint32((v.Time().Unix()-epoch)/secondsPerDay))
		}
	case destination.FormTime:
		return microsecondsSince(time.Time{}.Unix())
	case destination.FormTimestamp, destination.FormInstant:
		return microsecondsSince(epoch)
	}
	return func(dst []byte, v schema.Value) []byte { return append(dst, text(v)...) }
}

func microsecondsSince(unixSeconds int64) encoder {
	return func(dst []byte, v schema.Value) []byte {
		return be.AppendUint64(dst, uint64(v.Time().UnixMicro()-unixSeconds*1e6))
	}
}

func appendUUID(dst []byte, v schema.Value) []byte {
	nibble := func(digit byte) byte { return digit&0xf + 9*(digit>>6) }
	for text := v.Text(); len(text) >= 2; text = strings.TrimPrefix(text[2:], "-") {
		dst = append(dst, nibble(text[0])<<4|nibble(text[1]))
	}
	return dst
}

// appendNumeric appends decimal text as base-10000 digits aligned on the point, after their count, the first one's
// weight, the sign and the scale. The server strips zeros at either end.
func appendNumeric(dst []byte, text string) []byte {
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	before, after := (len(whole)+3)/4, (len(fraction)+3)/4
	sign := 0
	if negative {
		sign = 0x4000
	}
	for _, field := range [...]int{before + after, before - 1, sign, len(fraction)} {
		dst = be.AppendUint16(dst, uint16(field))
	}
	return appendGroups(appendGroups(dst, whole, len(whole)-4*before, before), fraction, 0, after)
}

// appendGroups appends count groups of four digits from start, reading zeros outside digits.
func appendGroups(dst []byte, digits string, start, count int) []byte {
	for ; count > 0; count-- {
		var group uint16
		for end := start + 4; start < end; start++ {
			group *= 10
			if start >= 0 && start < len(digits) {
				group += uint16(digits[start] - '0')
			}
		}
		dst = be.AppendUint16(dst, group)
	}
	return dst
}
