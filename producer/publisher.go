package producer

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// publisher writes events to Kafka, and commits them together with the state and the cut that describe them.
type publisher struct {
	worker *worker
	tx     *transaction
	// partitioner is Java's. Every event has a key, so one serves all topics.
	partitioner kgo.TopicPartitioner
	// checkpoint and tables are the state as the next commit stores it. tables is in name order.
	checkpoint control.Checkpoint
	tables     []*table
	// filters goes into each cut.
	filters []control.FilterPin
	// catchUp is nil in an ordinary session.
	catchUp *catchUp

	// unsaved lists the table records that the next commit writes.
	unsaved []*table
	// mustCommit is set by a change of state that no event or table record accompanies.
	mustCommit bool
	// pending counts the events since the last commit, and overtaken the rows of reads that needed none.
	pending   Summary
	overtaken int64
	records   recordStore
	// lastWork is the time of the last cut that changed a table's record.
	lastCut, lastWork time.Time
}

func (w *worker) newPublisher(ctx context.Context) (*publisher, error) {
	tx, err := w.openTransaction(ctx)
	if err != nil {
		return nil, err
	}
	return &publisher{worker: w, tx: tx, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""), lastWork: time.Now()}, nil
}

func (p *publisher) prepare(t *table) (err error) {
	t.written = make([]int64, t.record.Topic.Partitions)
	t.acknowledged = func(r *kgo.Record, err error) {
		if err == nil {
			err = t.checkOffset(r)
		}
		if err == nil {
			t.record.End[r.Partition] = r.Offset + 1
		}
		p.tx.record(r, err)
	}
	t.encoder, err = schema.NewEncoder(t.layout, t.record.KeySchemaID, t.record.ValueSchemaID)
	return err
}

// publish redacts an event's rows in place, and sends it ahead of some reads of its table.
func (p *publisher) publish(ctx context.Context, t *table, event *schema.Event, overtaken []*pendingRead) error {
	if view := t.source.View; view != nil {
		view.Redact(event.Before)
		view.Redact(event.After)
	}
	for _, read := range overtaken {
		read.overtake(event)
	}
	return p.send(ctx, t, event)
}

// send adds a redacted event to the open transaction, with its tombstone if it is a delete.
func (p *publisher) send(ctx context.Context, t *table, event *schema.Event) error {
	if t.encoder == nil {
		if err := p.prepare(t); err != nil {
			return err
		}
	}
	p.save(t)
	event.PublishTime = time.Now()
	event.Sequence = schema.Sequence{Epoch: p.checkpoint.Epoch, Cut: p.checkpoint.Cut + 1, Index: p.pending.events()}
	if unread := source.UnreadBytes(event.After); unread > 0 {
		return p.park(t, event, unread)
	}
	limit := t.source.RowLimit
	key, value, err := p.records.encode(t.encoder, event)
	if err == nil && event.Before != nil && (len(key)+len(value) > limit || source.UnreadBytes(event.Before) > 0) {
		// The old row gives way, so that a delete, or an update that shrinks the row, always goes through.
		event.Before = t.layout.Table.RowOf(t.layout.Table.KeyOf(event.Before))
		key, value, err = p.records.encode(t.encoder, event)
	}
	if err != nil {
		return fault.New(fault.Value, "cannot publish row %s of %s: %w", t.describe(event), t.record.Name, err)
	}
	if size := len(key) + len(value); size > limit {
		return p.park(t, event, size)
	}
	if len(t.record.Parked) > 0 {
		t.unpark(t.keyOf(event.Row()))
	}
	if err := t.remember(event); err != nil {
		return err
	}

	record := p.records.next()
	*record = kgo.Record{Topic: t.record.Topic.Name, Key: key, Value: value, Timestamp: event.PublishTime}
	// The count is the pinned one: partitions added later must not move any key.
	record.Partition = int32(p.partitioner.Partition(record, int(t.record.Topic.Partitions)))
	if !event.ChangeLSN.IsZero() {
		record.Headers = t.record.ReadsHeaders(record.Partition)
	} else if t.record.ReadsFrom == nil && t.polls == nil {
		t.record.ReadsFrom = slices.Clone(t.committedEnd)
	}
	t.written[record.Partition]++
	p.pending.count(event.Op)
	// Compaction would take a keyless table's delete away with its tombstone.
	if event.Op != schema.OpDelete || t.source.Keyless() {
		return p.tx.produce(ctx, record, t.acknowledged)
	}
	t.written[record.Partition]++
	t.record.Deletes[record.Partition]++
	tombstone := p.records.next()
	*tombstone = kgo.Record{Topic: record.Topic, Partition: record.Partition, Key: key, Timestamp: record.Timestamp}
	if err := p.tx.produce(ctx, record, t.acknowledged); err != nil {
		return err
	}
	return p.tx.produce(ctx, tombstone, t.acknowledged)
}

// publishRead publishes what was read from a table itself, as of the stream's present place and ahead of some other reads.
func (p *publisher) publishRead(ctx context.Context, t *table, read tableRead, at time.Time, overtaken []*pendingRead) error {
	for _, key := range read.absent {
		event := schema.Event{Op: schema.OpDelete, Before: t.source.RowOf(key), CommitLSN: p.checkpoint.LSN, SourceTime: at}
		if err := p.publish(ctx, t, &event, overtaken); err != nil {
			return err
		}
	}
	event := schema.Event{Op: schema.OpRead, CommitLSN: p.checkpoint.LSN, SourceTime: at}
	for _, event.After = range read.rows {
		if !t.source.View.Admits(event.After) {
			continue
		}
		if err := p.publish(ctx, t, &event, overtaken); err != nil {
			return err
		}
	}
	return nil
}

// readAhead marks a table as loading until the stream has passed what was just read from the table itself.
func (p *publisher) readAhead(t *table) {
	if t.record.Phase == control.Streaming {
		t.record.Phase = control.Fencing
	}
	t.barrier = nil
	p.save(t)
}

// holdUnchecked marks each table that awaits a check as loading, so that no whole cut vouches for it.
func (p *publisher) holdUnchecked() {
	for _, t := range p.tables {
		if t.record.Phase == control.Streaming && t.awaitsCheck() {
			p.readAhead(t)
		}
	}
}

// noteChange stores what the capture has learned of a table.
func (p *publisher) noteChange(t *table) {
	if t.stream.Held {
		p.readAhead(t)
	}
	p.save(t)
}
