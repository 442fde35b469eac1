package binlog

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/lsnflow/lsnflow/internal/source"
)

const (
	// LargestCompressed bounds a transaction that MySQL has compressed, by its compressed size, since it arrives in one piece.
	LargestCompressed = 32 << 20

	headerSize   = replication.EventHeaderSize
	checksumSize = replication.BinlogChecksumLength
	// typePlace and sizePlace are those of two fields in an event's header.
	typePlace, sizePlace = 4, 9
)

// event is one as the log has it, but without a checksum.
type event struct {
	raw []byte
	// at is where it begins in its file. Those of a compressed transaction all have the place of that.
	at int64
}

func (e event) kind() replication.EventType { return replication.EventType(e.raw[typePlace]) }
func (e event) body() []byte                { return e.raw[headerSize:] }

// events turns a dump into the events of transactions: checked, unpacked, and without those that only describe the files.
type events struct {
	dump *dump
	// offset follows the last event that was taken.
	offset source.BinlogOffset
	// format describes the present file's events, as they are once their checksums are gone.
	format      []byte
	hasChecksum bool
	// packed is nil unless a compressed transaction is being read.
	packed   *bufio.Reader
	packedAt int64
	unpacker *zstd.Decoder
}

// next returns no event if none has arrived, and either the offset has reached an end or there is none.
func (s *events) next(ctx context.Context, end *source.BinlogOffset) (event, error) {
	for {
		if s.packed != nil {
			if e, err := s.nextPacked(); e.raw != nil || err != nil {
				return e, err
			}
		}
		received, err := s.dump.take(ctx, end == nil || s.offset.Before(*end))
		if received == nil {
			return event{}, err
		}
		if e, err := s.receive(received); e.raw != nil || err != nil {
			return e, err
		}
	}
}

// receive returns no event for one that it has dealt with.
func (s *events) receive(received *replication.BinlogEvent) (event, error) {
	header, e := received.Header, event{raw: received.RawData, at: s.offset.Byte}
	if rotate, is := received.Event.(*replication.RotateEvent); is {
		s.offset = source.BinlogOffset{File: string(rotate.NextLogName), Byte: int64(rotate.Position)}
		return event{}, nil
	}
	if header.LogPos >= header.EventSize {
		e.at = int64(header.LogPos - header.EventSize)
	}
	s.offset.Byte = max(s.offset.Byte, int64(header.LogPos))
	if format, is := received.Event.(*replication.FormatDescriptionEvent); is {
		s.hasChecksum = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
		s.format = slices.Clone(e.raw)
		s.format[len(s.format)-checksumSize-1] = byte(replication.BINLOG_CHECKSUM_ALG_OFF)
		return event{}, nil
	}
	if e.kind() == replication.HEARTBEAT_EVENT {
		return event{}, nil
	}
	if s.hasChecksum {
		size := len(e.raw) - checksumSize
		if size < headerSize || crc32.ChecksumIEEE(e.raw[:size]) != binary.LittleEndian.Uint32(e.raw[size:]) {
			return event{}, fmt.Errorf("the event at %d in %s fails its checksum", e.at, s.offset.File)
		}
		e.raw = e.raw[:size]
		binary.LittleEndian.PutUint32(e.raw[sizePlace:], uint32(size))
	}
	if e.kind() == replication.TRANSACTION_PAYLOAD_EVENT && len(e.raw) <= LargestCompressed {
		return event{}, s.unpack(e)
	}
	return e, nil
}

// unpack has a compressed transaction read an event at a time. The library would hold them all.
func (s *events) unpack(payload event) (err error) {
	rest := payload.body()
	for len(rest) > 2 && rest[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		length, _, size := mysql.LengthEncodedInt(rest[1:])
		rest = rest[min(len(rest)-1, 1+size+int(length)):]
	}
	if s.unpacker == nil {
		if s.unpacker, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true)); err != nil {
			return err
		}
	}
	s.packed, s.packedAt = bufio.NewReader(s.unpacker), payload.at
	return s.unpacker.Reset(bytes.NewReader(rest[1:]))
}

// nextPacked returns no event at the end of the transaction.
func (s *events) nextPacked() (event, error) {
	header, err := s.packed.Peek(headerSize)
	if len(header) == 0 && errors.Is(err, io.EOF) {
		s.packed = nil
		return event{}, nil
	}
	e := event{at: s.packedAt}
	if err == nil {
		e.raw = make([]byte, max(headerSize, binary.LittleEndian.Uint32(header[sizePlace:])))
		_, err = io.ReadFull(s.packed, e.raw)
	}
	if err != nil {
		return event{}, fmt.Errorf("unpack the transaction at %d in %s: %w", e.at, s.offset.File, err)
	}
	return e, nil
}
