// Package binlog reads the committed transactions of a MySQL or MariaDB server, in bounded memory. It knows no catalog.
package binlog

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Horizon is how far a server's tables show its log. The log is written first, so it runs ahead of them.
type Horizon struct {
	// End follows all that the tables show.
	End source.BinlogOffset
	// Shown holds the transactions that they do. If it is nil, they show all before End.
	Shown *Set
}

func (h Horizon) shows(t *Transaction) bool {
	return t.Offset.Before(h.End) && (h.Shown == nil || h.Shown.gain(t.id) == 0)
}

// Reader reads from one place on, in one goroutine. After an error it is only closed.
type Reader struct {
	server  Server
	events  events
	decoder decoder
	// before holds all that has been read but last, which may be nil. count includes that one.
	before Set
	last   *Transaction
	count  uint64
	// resumed is the transaction before the first, or nil.
	resumed *source.BinlogMark
	// head has begun, and has not been read.
	head *Transaction
	// incident is true if the server has logged one since the last transaction.
	incident bool
	prepared []prepared
}

func (s Server) newReader(d *dump, before Set) *Reader {
	return &Reader{server: s, events: events{dump: d}, decoder: decoder{flavor: s.flavor()}, before: before, count: before.count()}
}

// Open begins at an offset that follows a set of transactions. The Reader lasts until it is closed, or ctx ends.
func (s Server) Open(ctx context.Context, at source.BinlogOffset, before Set) (*Reader, error) {
	d, err := s.dumpAt(ctx, at)
	return s.newReader(d, before), err
}

// Close ends the connection.
func (r *Reader) Close() { r.events.dump.close() }

// LSN is that of the last transaction read.
func (r *Reader) LSN() schema.LSN { return Number(r.count) }

// Passed reports whether each transaction that begins before an offset has been read.
func (r *Reader) Passed(end source.BinlogOffset) bool {
	if r.head != nil {
		return !r.head.Offset.Before(end)
	}
	return !r.events.offset.Before(end)
}

// Position follows the last transaction read.
func (r *Reader) Position() source.BinlogPosition {
	at := source.BinlogPosition{GTIDs: r.before.String(), Last: r.resumed}
	if r.last != nil {
		at.Last = new(r.last.mark())
		at.Last.Before, at.GTIDs = at.GTIDs, r.before.with(r.last.id).String()
	}
	for _, p := range r.prepared {
		at.Prepared = append(at.Prepared, p.mark)
	}
	return at
}

// PositionWithin is Position for a reader that is in the middle of a transaction.
func (r *Reader) PositionWithin() source.BinlogPosition {
	at := r.Position()
	at.Partial = new(r.headMark())
	return at
}

func (t *Transaction) mark() source.BinlogMark {
	return source.BinlogMark{GTID: t.GTID, Time: t.Time, Began: t.began, Offset: t.Offset}
}

func (r *Reader) headMark() source.BinlogMark {
	mark := r.head.mark()
	mark.Before, mark.XID = r.read().String(), r.head.xid
	return mark
}

func (r *Reader) read() Set {
	if r.last == nil {
		return r.before
	}
	return r.before.with(r.last.id)
}

// Next returns the transaction that Read would read, or nil if it lies beyond a horizon.
func (r *Reader) Next(ctx context.Context, within Horizon) (*Transaction, error) {
	if err := r.peek(ctx, within); err != nil || r.head == nil || !within.shows(r.head) {
		return nil, err
	}
	return r.head, nil
}

// Transactions yields what Next returns, until that is nothing or an error. The caller reads each, or stops.
func (r *Reader) Transactions(ctx context.Context, within Horizon) iter.Seq2[*Transaction, error] {
	return func(yield func(*Transaction, error) bool) {
		for {
			t, err := r.Next(ctx, within)
			if t == nil && err == nil || !yield(t, err) || err != nil {
				return
			}
		}
	}
}

// HasNews reports whether the server is known to have logged more. It does not wait.
func (r *Reader) HasNews(ctx context.Context) (bool, error) {
	err := r.peek(ctx, Horizon{})
	return r.head != nil, err
}

// peek finds the head, and waits for it only up to the horizon.
func (r *Reader) peek(ctx context.Context, within Horizon) error {
	for r.head == nil {
		e, err := r.events.next(ctx, &within.End)
		if e.raw == nil {
			return err
		}
		t, err := begin(e, r.events.offset.File)
		if err != nil {
			return fmt.Errorf("read the GTID at %d in %s: %w", e.at, r.events.offset.File, err)
		}
		if t == nil {
			r.incident = r.incident || e.kind() == replication.INCIDENT_EVENT
			continue
		}
		gain := r.gain(t.id)
		t.GTID, t.LSN, t.Disordered = t.id.String(), Number(r.count+gain), gain == 0
		if r.incident {
			t.lost, r.incident = Incident, false
		}
		r.head = t
	}
	if err := r.decoder.prepare(r.events.format); err != nil || !r.server.MariaDB || !r.head.began.IsZero() {
		return err
	}
	first, err := r.holdOne(ctx, r.head)
	if err == nil {
		r.head.began = first.time()
	}
	return err
}

// gain is Set.gain for all that has been read.
func (r *Reader) gain(g gtid) uint64 {
	if last := r.last; last != nil && r.server.MariaDB && last.id.domain == g.domain {
		return g.number - min(g.number, last.id.number)
	}
	return r.before.gain(g)
}

// pass moves the position past the head.
func (r *Reader) pass() {
	if r.last != nil {
		r.before.add(r.last.id)
	}
	t := r.head
	r.count += r.gain(t.id)
	r.last, r.head = t, nil
	if t.Disordered {
		r.count = r.read().count()
	}
	r.prepared = slices.DeleteFunc(r.prepared, func(p prepared) bool { return (t.xa == xaCommit || t.xa == xaRollback) && p.mark.XID == t.xid })
}
