package producer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// A read of a table runs beside the stream, which waits for it only briefly. If the stream publishes a key before the
// read is published, the read may be the older of the two, so it gives that key up. For any other key it is as new as the
// stream or newer.

// mostOvertakenBytes bounds the keys that are remembered for a read, each counted with overtakenOverhead.
const mostOvertakenBytes, overtakenOverhead = 16 << 20, 64

var errOvertaken = errors.New("too many of the table's rows changed during the read")

// tableRead is what was read from a table itself: rows, and keys that have none.
type tableRead struct {
	rows, absent []schema.Row
	// respelt holds the keys that a lookup found in place of those that it asked for.
	respelt []schema.Row
	// net is true if only what differs from the topic is to be published, as changes. inserted then holds, by identity,
	// the keys that are known to be new.
	net      bool
	inserted map[string]bool
	// compared is true for a piece of a comparison.
	compared bool
	// isPublished, if it is set, reports whether the topic has a row as it is. It runs in the session's goroutine.
	isPublished func(schema.Row) bool
	// keys and bytes are what the read counts for in a turn's share.
	keys, bytes int
	// queued is how long it waited for an earlier read, which says nothing of the source.
	queued time.Duration
	// advance moves the session past the read.
	advance func()
}

// readJob runs outside the session's goroutine, so only its result's advance may touch the session.
type readJob func(context.Context, *source.Source) (tableRead, error)

// pendingRead is a read that has begun. read, err and took are set once done is closed.
type pendingRead struct {
	table  *table
	began  time.Time
	cancel func()
	done   chan struct{}
	read   tableRead
	err    error
	took   time.Duration
	// isChunk is true for a range of the table. Those of one load share no key.
	isChunk bool

	// overtaken holds the keys that were published since, by identity. A key whose events all lacked a value, which
	// the read was to bring, has the LSN of the first. Any other has zero.
	overtaken      map[string]schema.LSN
	overtakenBytes int
}

func beginRead(ctx context.Context, t *table, reader *tableReader, job readJob) *pendingRead {
	ctx, cancel := context.WithCancel(ctx)
	r := &pendingRead{table: t, began: time.Now(), cancel: cancel, done: make(chan struct{}), overtaken: map[string]schema.LSN{}}
	t.reads = append(t.reads, r)
	go func() {
		defer close(r.done)
		r.read, r.err = reader.run(ctx, job)
		r.took = time.Since(r.began) - r.read.queued
	}()
	return r
}

// endsSoon waits for the read during its first moments, and reports whether it has ended.
func (r *pendingRead) endsSoon(ctx context.Context) bool {
	patience := readTime
	if r.table.polls != nil {
		patience = polledReadTime
	}
	select {
	case <-r.done:
	case <-ctx.Done():
	case <-time.After(patience - time.Since(r.began)):
	}
	return r.hasEnded()
}

func (r *pendingRead) hasEnded() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// rivals returns the table's other reads that may have one of this read's keys. The read must be finished.
func (r *pendingRead) rivals() []*pendingRead {
	return slices.DeleteFunc(slices.Clone(r.table.reads), func(other *pendingRead) bool { return r.isChunk && other.isChunk })
}

// overtake notes an event of the table that is published ahead of the read. A polled table's events come from earlier reads.
func (r *pendingRead) overtake(event *schema.Event) {
	if r.isAbandoned() || r.table.source.Keyless() || r.table.polls != nil {
		return
	}
	id := r.table.keyOf(event.Row()).Identity()
	lacking, seen := r.overtaken[id]
	if !slices.ContainsFunc(event.After, schema.Value.IsUnavailable) {
		lacking = schema.LSN{}
	} else if !seen {
		lacking = event.CommitLSN
	}
	r.overtaken[id] = lacking
	if !seen {
		r.overtakenBytes += overtakenOverhead + len(id)
	}
	if r.isAbandoned() {
		r.overtaken = nil
		r.cancel()
	}
}

func (r *pendingRead) isAbandoned() bool { return r.overtakenBytes > mostOvertakenBytes }

// finish stops noting what overtakes a read that has ended.
func (r *pendingRead) finish() {
	r.cancel()
	r.table.reads = slices.DeleteFunc(r.table.reads, func(other *pendingRead) bool { return other == r })
	if r.isAbandoned() {
		r.err = errOvertaken
	}
}

// dropOvertaken takes the overtaken keys out of the read, and counts the rows among them. Those that lack a value are
// left to the table's recheck.
func (r *pendingRead) dropOvertaken() int {
	if len(r.overtaken) == 0 {
		return 0
	}
	t, rows := r.table, len(r.read.rows)
	isOvertaken := func(key control.Key) bool {
		lacking, found := r.overtaken[key.Identity()]
		if !lacking.IsZero() {
			t.record.Widen(source.Recheck{From: lacking, Values: true})
		}
		return found
	}
	r.read.absent = slices.DeleteFunc(r.read.absent, func(key schema.Row) bool { return isOvertaken(control.NewKey(t.source.Table, key)) })
	r.read.rows = slices.DeleteFunc(r.read.rows, func(row schema.Row) bool { return isOvertaken(t.keyOf(row)) })
	return rows - len(r.read.rows)
}
