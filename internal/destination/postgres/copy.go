package postgres

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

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

// Load writes COPY's binary format itself, which spares the driver's boxing of every value.
func (d *dialect) Load(ctx context.Context, conn *sql.Conn, into string, columns []destination.Column, count int, row func(int) schema.Row) error {
	stream := &copyStream{count: count, row: row, buffer: append(d.buffer[:0], copyHeader...)}
	for _, column := range columns {
		stream.encoders = append(stream.encoders, encoderFor(column))
	}
	return conn.Raw(func(driverConn any) error {
		session := driverConn.(*stdlib.Conn).Conn().PgConn()
		defer endReads(ctx, session)
		copied, err := session.CopyFrom(ctx, stream, "COPY "+into+" FROM STDIN (FORMAT binary)")
		d.buffer = stream.close()
		if err == nil && copied.RowsAffected() != int64(count) {
			return fmt.Errorf("COPY stored %d of %d rows", copied.RowsAffected(), count)
		}
		return err
	})
}

// copyStream encodes rows as they are read, so the server works on the first while the rest are encoded.
type copyStream struct {
	encoders    []encoder
	row         func(int) schema.Row
	count, next int
	buffer      []byte
	sent        int // how much of buffer has been read

	mu     sync.Mutex
	closed bool
}

// close gives the buffer back. After a failure the driver's goroutine may go on reading, and must touch neither it nor the rows.
func (s *copyStream) close() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.buffer
}

func (s *copyStream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, io.ErrClosedPipe
	}
	if s.sent == len(s.buffer) {
		if s.next > s.count {
			return 0, io.EOF
		}
		s.buffer, s.sent = s.buffer[:0], 0
	}
	for ; s.sent == 0 && len(s.buffer) < len(p)/2+1 && s.next <= s.count; s.next++ {
		if s.next == s.count {
			s.buffer = append(s.buffer, copyTrailer...)
		} else {
			s.buffer = s.appendRow(s.buffer, s.row(s.next))
		}
	}
	n := copy(p, s.buffer[s.sent:])
	s.sent += n
	return n, nil
}

func (s *copyStream) appendRow(dst []byte, row schema.Row) []byte {
	dst = be.AppendUint16(dst, uint16(len(row)))
	for i, v := range row {
		dst = append(dst, nullField...)
		if v.IsPresent() {
			start := len(dst)
			dst = s.encoders[i](dst, v)
			be.PutUint32(dst[start-4:], uint32(len(dst)-start))
		}
	}
	return dst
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
