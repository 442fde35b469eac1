package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// stallTimeout outlasts a transaction's timeout, which is the longest that a live topic holds a reader back.
const stallTimeout = TransactionTimeout + 20*time.Second

// TransactionTimeout is when the brokers abort the transaction of a producer that has stopped.
const TransactionTimeout = 40 * time.Second

// errStalled is returned when a record that the brokers have does not arrive. A new client may get it.
var errStalled = errors.New("the brokers sent nothing for a minute")

// The bounds on one fetch from a broker, and on one partition's part of it.
const (
	FetchBytes          = 1 << 20
	PartitionFetchBytes = 512 << 10
)

// ReaderOptions returns the options for one client that reads lsnflow's topics. It must be read with Poll.
func ReaderOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// A partition ends in a transaction marker, so only markers show that its end is reached.
		kgo.KeepControlRecords(),
		// By default an offset that retention has passed is reset without a word.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// These two count packed bytes, and the unpacker bounds what they stand for.
		kgo.FetchMaxBytes(FetchBytes),
		kgo.FetchMaxPartitionBytes(PartitionFetchBytes),
		kgo.WithDecompressor(new(unpacker)),
	}
}

// ByPartition holds a value for some partitions, by topic, in the form that the client takes.
type ByPartition[T any] map[string]map[int32]T

// Set gives a partition its value.
func (m ByPartition[T]) Set(topic string, partition int32, value T) {
	if m[topic] == nil {
		m[topic] = map[int32]T{}
	}
	m[topic][partition] = value
}

// At returns the offset to start reading at.
func At(offset int64) kgo.Offset { return kgo.NewOffset().At(offset).WithEpoch(-1) }

// Poll waits for records, though it may return with none. It returns errStalled if some are expected and none comes.
func Poll(ctx context.Context, client *kgo.Client, expected bool) (kgo.Fetches, error) {
	if expected {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, stallTimeout, errStalled)
		defer cancel()
	}
	fetches := pollFetches(ctx, client)
	if ctx.Err() != nil && fetches.NumRecords() == 0 {
		return nil, context.Cause(ctx)
	}
	return fetches, fetchError(fetches)
}

// pollFetches lets the client unpack as much again as it returns.
func pollFetches(ctx context.Context, client *kgo.Client) kgo.Fetches {
	fetches := client.PollFetches(ctx)
	if unpacker, bounded := client.OptValue(kgo.WithDecompressor).(*unpacker); bounded {
		unpacker.polled(fetches)
	}
	return fetches
}

// fetchError returns the first error in fetches, with its place.
func fetchError(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		if batch, tooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](failure.Err); tooLarge {
			return fault.New(fault.Oversize, "the batch at offset %d of topic %s, partition %d, unpacks to more than %d MiB or %d "+
				"records, so lsnflow did not write it", batch.Offset, failure.Topic, failure.Partition, largestBatch>>20, mostBatchRecords).
				Fix("stop what else writes there, delete that topic, start the producer, and do what the workers ask")
		}
		if !errors.Is(failure.Err, errDeferred) {
			return Explain(fmt.Sprintf("read topic %s, partition %d", failure.Topic, failure.Partition), failure.Err)
		}
	}
	return nil
}

// Tail reads the committed records of one partition, in order.
type Tail struct {
	client  *kgo.Client
	fetched []*kgo.Record
	// Next is the offset after all that has been returned or skipped.
	Next int64
}

// Tail starts reading at an offset, or at the partition's start if retention has passed that.
func (c *Cluster) Tail(ctx context.Context, topic string, partition int32, from int64) (*Tail, error) {
	starts, err := c.StartOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	if int(partition) >= len(starts[topic]) {
		return nil, fmt.Errorf("topic %s has no partition %d", topic, partition)
	}
	from = max(from, starts[topic][partition])
	client, err := c.Client(append(ReaderOptions(), kgo.FetchMaxWait(time.Second),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: At(from)}}))...)
	return &Tail{client: client, Next: from}, err
}

// Each calls handle for the committed records of a partition from one offset up to another.
func (c *Cluster) Each(ctx context.Context, topic string, partition int32, from, end int64, handle func(*kgo.Record) error) error {
	if from >= end {
		return nil
	}
	tail, err := c.Tail(ctx, topic, partition, from)
	if err != nil {
		return err
	}
	defer tail.Close()
	for record, err := range tail.Records(ctx, end) {
		if err != nil {
			return err
		}
		if err := handle(record); err != nil {
			return err
		}
	}
	return nil
}

// Last returns the last committed record below end that wanted accepts, or nil.
func (c *Cluster) Last(ctx context.Context, topic string, partition int32, end int64, wanted func(*kgo.Record) bool) (*kgo.Record, error) {
	var last *kgo.Record
	// Markers and aborted records may fill the end of the topic, so look further back each time.
	for span := int64(64); end > 0 && last == nil; span *= 8 {
		from := max(end-span, 0)
		err := c.Each(ctx, topic, partition, from, end, func(record *kgo.Record) error {
			if wanted(record) {
				last = record
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		end = from
	}
	return last, nil
}

// Close ends the Tail's connections.
func (t *Tail) Close() { t.client.Close() }

// Records yields the records below end, waiting for each. It ends after an error. If the loop is left early, Next is
// the offset to go on from.
func (t *Tail) Records(ctx context.Context, end int64) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for {
			record, err := t.Before(ctx, end)
			if record == nil && err == nil || !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// Before returns the next record below end, waiting for it, or nil once there is none.
func (t *Tail) Before(ctx context.Context, end int64) (*kgo.Record, error) {
	for {
		if record := t.pop(end); record != nil || t.Next >= end {
			return record, nil
		}
		fetches, err := Poll(ctx, t.client, true)
		if err != nil {
			return nil, err
		}
		t.fetched = fetches.Records()
	}
}

// Ready returns the next record if it has arrived, and otherwise nil.
func (t *Tail) Ready() (*kgo.Record, error) {
	if len(t.fetched) == 0 {
		fetches := pollFetches(nil, t.client) //nolint:staticcheck // a nil context is how kgo polls without waiting
		if err := fetchError(fetches); err != nil {
			return nil, err
		}
		t.fetched = fetches.Records()
	}
	return t.pop(math.MaxInt64), nil
}

func (t *Tail) pop(end int64) *kgo.Record {
	for len(t.fetched) > 0 {
		record := t.fetched[0]
		if record.Offset >= end {
			t.Next = max(t.Next, end)
			break
		}
		// The array lives on, and must not keep the record's batch in memory.
		t.fetched[0] = nil
		t.fetched = t.fetched[1:]
		t.Next = record.Offset + 1
		if !record.Attrs.IsControl() {
			return record
		}
	}
	return nil
}
