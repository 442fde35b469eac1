package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
)

const (
	largestEventLimit = 90 << 20
	// defaultBatchBytes fits a topic with the brokers' default limit.
	defaultBatchBytes = 1_000_000
	// bufferedBytes bounds the records that the brokers have not acknowledged, unless one event may be larger.
	bufferedBytes = 8 << 20
	// stopGrace is how long a commit or an abort may go on after a stop.
	stopGrace = 3 * time.Second
)

// transaction is a fenced client and its open Kafka transaction, if any. After any failure it is only closed:
// the outcome may be unknown, and a client that recovers could take the transactional id back from its successor.
type transaction struct {
	client *kgo.Client
	// batchLimits holds a topic's largest batch, by name.
	batchLimits sync.Map
	failure     atomic.Pointer[error]
	// began is zero while no transaction is open.
	began time.Time
	// held has the records that wait for the commit while the source is slow, and sent is true once the brokers'
	// transaction has begun.
	held      []heldRecord
	heldBytes int
	sent      bool
	slowness  *slowness
}

func (w *worker) openTransaction(ctx context.Context) (*transaction, error) {
	tx := &transaction{slowness: &w.slowness}
	id := w.pipeline.ProducerID()
	var err error
	tx.client, err = w.cluster.Client(
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(kafka.TransactionTimeout),
		kgo.RecordDeliveryTimeout(kafka.TransactionTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(20_000),
		kgo.MaxBufferedBytes(max(bufferedBytes, w.config.MaxEventBytes+control.BatchOverhead)),
		kgo.ProducerBatchMaxBytesFn(tx.batchLimit),
	)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kafka.TransactionTimeout)
	defer cancel()
	if _, _, err := tx.client.ProducerID(ctx); err != nil {
		tx.client.Close()
		return nil, kafka.Explain("take over transactional id "+id, err)
	}
	return tx, nil
}

func (tx *transaction) batchLimit(topic string) int32 {
	if limit, set := tx.batchLimits.Load(topic); set {
		return limit.(int32)
	}
	return defaultBatchBytes
}

// allowEvents makes a topic's batches as large as its largest event needs, within the topic's limit.
func (tx *transaction) allowEvents(topic string, eventLimit, topicLimit int) {
	tx.batchLimits.Store(topic, int32(max(eventLimit+control.BatchOverhead, min(topicLimit, defaultBatchBytes))))
}

func (tx *transaction) isOpen() bool { return !tx.began.IsZero() }

// produce adds a record to the transaction, which it opens if need be. acknowledged must call record.
func (tx *transaction) produce(ctx context.Context, r *kgo.Record, acknowledged func(*kgo.Record, error)) error {
	if !tx.isOpen() {
		tx.began = time.Now()
	}
	if !tx.sent && tx.slowness.lasts() && tx.heldBytes < mostHeldBytes {
		tx.held = append(tx.held, heldRecord{r, acknowledged})
		tx.heldBytes += heldOverhead + len(r.Key) + len(r.Value)
		return nil
	}
	if !tx.sent {
		tx.send(ctx)
	}
	if err := tx.err(ctx); err != nil {
		return err
	}
	tx.client.Produce(ctx, r, acknowledged)
	return nil
}

// send begins the brokers' transaction, with the records that were held.
func (tx *transaction) send(ctx context.Context) {
	tx.fail("begin a transaction", tx.client.BeginTransaction())
	tx.sent = true
	if tx.heldBytes >= mostHeldBytes {
		// The rest cannot wait for the source, so the commit is due at once.
		tx.began = time.Now().Add(-longestTransaction)
	}
	for _, held := range tx.held {
		// The client counts its delivery timeout from the timestamp.
		held.record.Timestamp = time.Now()
		if tx.failure.Load() == nil {
			tx.client.Produce(ctx, held.record, held.acknowledged)
		}
	}
	tx.held = nil
	tx.heldBytes = 0
}

// record takes note of a record's result. Kafka commits a transaction even though some of its records failed.
func (tx *transaction) record(r *kgo.Record, err error) {
	if errors.Is(err, kerr.MessageTooLarge) {
		err = fault.New(fault.Oversize, "%w", err).Fix("raise the topic's max.message.bytes")
	}
	if err != nil {
		tx.fail("write to topic "+r.Topic, err)
	}
}

func (tx *transaction) fail(step string, err error) {
	if err != nil {
		explained := kafka.Explain(step, err)
		tx.failure.CompareAndSwap(nil, &explained)
	}
}

// err returns the first failure. If a successor may have caused it, err first leaves time for the group to say so,
// or this worker would fence that successor in turn.
func (tx *transaction) err(ctx context.Context) error {
	failure := tx.failure.Load()
	if failure == nil {
		return nil
	}
	for _, fenced := range []error{kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState} {
		if errors.Is(*failure, fenced) {
			_ = retry.Sleep(ctx, 2*kafka.Heartbeat)
			return fmt.Errorf("this producer was fenced: %w", *failure)
		}
	}
	return *failure
}

// flush waits for the result of every record.
func (tx *transaction) flush(ctx context.Context) error {
	if tx.isOpen() && !tx.sent {
		tx.slowness.note(tx.began)
		tx.send(ctx)
	}
	waiting, cancel := context.WithTimeout(ctx, kafka.TransactionTimeout)
	defer cancel()
	tx.fail("wait for the brokers", tx.client.Flush(waiting))
	return tx.err(ctx)
}

func (tx *transaction) commit(ctx context.Context) error {
	if err := tx.flush(ctx); err != nil {
		return err
	}
	// A stop lets the commit finish, so that the summary is right.
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), kafka.TransactionTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	tx.fail("commit", tx.client.EndTransaction(ending, kgo.TryCommit))
	tx.began = time.Time{}
	tx.sent = false
	return tx.err(ctx)
}

// close aborts what is open if the brokers have not objected to this client, so that readers need not wait for the
// timeout. Otherwise the next fence aborts it.
func (tx *transaction) close() {
	defer tx.client.Close()
	if tx.isOpen() {
		tx.slowness.note(tx.began)
	}
	if failure := tx.failure.Load(); !tx.sent || (failure != nil && !errors.Is(*failure, context.Canceled)) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	if tx.client.AbortBufferedRecords(ctx) == nil {
		_ = tx.client.EndTransaction(ctx, kgo.TryAbort)
	}
}
