// Package binlog reads the committed transactions of a MySQL or MariaDB server, in bounded memory. It knows no catalog.
package binlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// ErrDiverged means that the server has another transaction under a GTID that was read.
var ErrDiverged = errors.New("the binlog has another transaction under the same GTID")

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

// Resume is Open for a stored position, on the server that gave it or on one that has replicated all of it. It fails with
// ErrDiverged or ErrUnserved if the log does not lead through there.
func (s Server) Resume(ctx context.Context, at source.BinlogPosition, within Horizon) (*Reader, error) {
	r, err := s.resumeAtLast(ctx, at, within)
	if r == nil && err == nil {
		r, err = s.openAfter(ctx, at.GTIDs, within)
	}
	if err != nil {
		return nil, err
	}
	r.resumed, r.prepared = at.Last, nil
	for _, mark := range at.Prepared {
		r.prepared = append(r.prepared, prepared{mark: mark})
	}
	if at.Partial != nil {
		if err = r.peek(ctx, within); err == nil && (r.head == nil || !r.head.mark().Is(*at.Partial)) {
			err = ErrDiverged
		}
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Check fails as Resume would. It mostly reads a single event.
func (s Server) Check(ctx context.Context, at source.BinlogPosition, within Horizon) (err error) {
	var r *Reader
	if at.Last != nil && at.Partial == nil {
		r, err = s.find(ctx, *at.Last, within)
	}
	if r == nil && err == nil {
		r, err = s.Resume(ctx, at, within)
	}
	if r != nil {
		r.Close()
	}
	return err
}

// resumeAtLast reads a position's last transaction again. It returns nil if that leads elsewhere, or the log has lost it.
func (s Server) resumeAtLast(ctx context.Context, at source.BinlogPosition, within Horizon) (*Reader, error) {
	if at.Last == nil {
		return nil, nil
	}
	r, err := s.find(ctx, *at.Last, within)
	if r == nil {
		return nil, err
	}
	if err = r.Read(ctx, Visitor{}); err != nil || r.Position().GTIDs != at.GTIDs {
		r.Close()
		return nil, err
	}
	return r, nil
}

// find returns a Reader whose head is a marked transaction, or nil if the log no longer has that.
func (s Server) find(ctx context.Context, mark source.BinlogMark, within Horizon) (*Reader, error) {
	before, err := s.ParseSet(mark.Before)
	if err != nil {
		return nil, err
	}
	if mark.Offset.Before(within.End) {
		// On another server, anything may lie at the offset.
		if r, err := s.Open(ctx, mark.Offset, before); err == nil {
			if r.peek(ctx, within) == nil && r.head != nil && r.head.Offset == mark.Offset && r.head.mark().Is(mark) {
				return r, nil
			}
			r.Close()
		}
	}
	r, err := s.openAfter(ctx, mark.Before, within)
	switch {
	case errors.Is(err, ErrUnserved):
		return nil, nil
	case err != nil:
		return nil, err
	case r.head != nil && r.head.mark().Is(mark):
		return r, nil
	case r.head != nil && r.head.GTID == mark.GTID:
		err = ErrDiverged
	}
	r.Close()
	return nil, err
}

// openAfter waits until the server has shown that it serves the place.
func (s Server) openAfter(ctx context.Context, gtids string, within Horizon) (*Reader, error) {
	before, err := s.ParseSet(gtids)
	if err != nil {
		return nil, err
	}
	d, err := s.dumpAfter(ctx, before)
	if err != nil {
		return nil, err
	}
	r := s.newReader(d, before)
	if err := r.peek(ctx, within); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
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
