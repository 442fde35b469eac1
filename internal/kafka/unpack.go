package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// largestBatch holds an event of the highest LSNFLOW_MAX_EVENT_BYTES. A reader does not know the producer's setting.
	largestBatch = 91 << 20
	// mostBatchRecords is ten times what the producer ever has in flight.
	mostBatchRecords = 200_000
	// usualBatch is the most that is unpacked without being measured first.
	usualBatch = 3 << 20
	// largestZstdWindow is what a broker's highest level asks for.
	largestZstdWindow = 128 << 20
	// unpolledBudget is how much a client unpacks ahead of its reader. The batch that passes it is the last.
	unpolledBudget = 8 << 20
	// recordOverhead is about what a record takes in memory, apart from its key and value.
	recordOverhead = 200
)

// errDeferred leaves a batch packed. The client keeps the partition's offset, and fetches the batch again after a poll.
var errDeferred = errors.New("enough is unpacked until the next poll")

// RecordBytes returns about what a fetched record takes in memory.
func RecordBytes(record *kgo.Record) int { return recordOverhead + len(record.Key) + len(record.Value) }

// unpacker bounds what one client holds unpacked. The client's own limits are on a fetch's packed bytes and on a
// single batch, and a small fetch can have thousands of batches.
type unpacker struct {
	// mu is held while a batch is unpacked, so that several brokers' fetches cannot pass the budget at once.
	mu       sync.Mutex
	unpolled int
	deferred bool
	// callers counts the fetches that are unpacking a batch, or waiting to.
	callers atomic.Int32
}

// Decompress implements kgo.Decompressor.
func (u *unpacker) Decompress(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	u.callers.Add(1)
	defer u.callers.Add(-1)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.unpolled >= unpolledBudget {
		u.deferred = true
		return nil, errDeferred
	}
	batch, err := unpack(packed, codec)
	if err != nil {
		return nil, err
	}
	records := countRecords(batch)
	if records > mostBatchRecords {
		return nil, kgo.ErrMaxDecompress
	}
	u.unpolled += len(batch) + records*recordOverhead
	return batch, nil
}

// polled gives back the budget of records that the reader has taken. Aborted records never reach it, so the count
// drifts upwards, and starts again once it has ended the fetches under way.
func (u *unpacker) polled(fetches kgo.Fetches) {
	taken := 0
	for record := range fetches.RecordsAll() {
		if record.Attrs.CompressionType() != 0 {
			taken += RecordBytes(record)
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unpolled = max(0, u.unpolled-taken)
	if u.deferred && u.callers.Load() == 0 {
		u.unpolled = 0
		u.deferred = false
	}
}

// countRecords walks the lengths that precede a batch's records.
func countRecords(batch []byte) (records int) {
	for len(batch) > 0 && records <= mostBatchRecords {
		length, width := binary.Varint(batch)
		if width <= 0 || length < 0 || length > int64(len(batch)-width) {
			break
		}
		batch = batch[width+int(length):]
		records++
	}
	return records
}

var scratchPool = sync.Pool{New: func() any { return new([usualBatch]byte) }}

// unpack returns kgo.ErrMaxDecompress for a batch above largestBatch, without ever holding that much.
func unpack(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecSnappy {
		decompressor, err := snappyDecompressor()
		if err != nil {
			return nil, err
		}
		return decompressor.Decompress(packed, codec)
	}
	scratch := scratchPool.Get().(*[usualBatch]byte)
	defer scratchPool.Put(scratch)
	batch, err := unpackInto(scratch[:], packed, codec)
	if !errors.Is(err, io.ErrShortBuffer) {
		return slices.Clone(batch), err
	}
	size, err := unpackedSize(packed, codec)
	if err != nil {
		return nil, err
	}
	return unpackInto(make([]byte, size+1), packed, codec)
}

// snappyDecompressor is the client's own, which reads a snappy batch's size before it allocates. Only a client can
// make one with a limit; this client never connects.
var snappyDecompressor = sync.OnceValues(func() (kgo.Decompressor, error) {
	client, err := kgo.NewClient(kgo.MaxDecompressBatchBytes(largestBatch), kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), nil
})

// zstdDecoder unpacks in place, so it needs no memory for a window.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
})

// unpackInto returns io.ErrShortBuffer unless the buffer is larger than the batch.
func unpackInto(buffer, packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecZstd {
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		batch, err := decoder.DecodeAll(packed, buffer[:0])
		if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return nil, io.ErrShortBuffer
		}
		return batch, err
	}
	stream, err := openStream(packed, codec)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	// io.ReadFull would not tell a batch that ends from one that is cut short.
	for filled := 0; filled < len(buffer); {
		read, err := stream.Read(buffer[filled:])
		filled += read
		if errors.Is(err, io.EOF) {
			return buffer[:filled], nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, io.ErrShortBuffer
}

// unpackedSize unpacks a batch without keeping it.
func unpackedSize(packed []byte, codec kgo.CompressionCodecType) (int64, error) {
	stream, err := openStream(packed, codec)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	size, err := io.Copy(io.Discard, io.LimitReader(stream, largestBatch+1))
	if size > largestBatch || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return 0, kgo.ErrMaxDecompress
	}
	return size, err
}

func openStream(packed []byte, codec kgo.CompressionCodecType) (io.ReadCloser, error) {
	source := bytes.NewReader(packed)
	switch codec {
	case kgo.CodecGzip:
		return gzip.NewReader(source)
	case kgo.CodecLz4:
		return io.NopCloser(lz4.NewReader(source)), nil
	case kgo.CodecZstd:
		decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(largestZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("unknown compression %d", codec)
}
