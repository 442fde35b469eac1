package binlog

import (
	"context"
	"fmt"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// A transaction's end can take back its rows. A small one is held until then. A large one is visited as it arrives, and
// read twice if it has a savepoint, or is an XA transaction.
const (
	mostHeldBytes = 2 << 20
	// mostPreparedBytes bounds the XA transactions that are held until their commits.
	mostPreparedBytes = 16 << 20
)

// Visitor is told what a transaction has committed, in order. The zero value passes over it.
type Visitor struct {
	Wants     func(*Table, schema.Op) bool
	Rows      func(Rows) error
	Statement func(Statement) error
	Lost      func(Loss) error
}

// prepared is an XA transaction that awaits its outcome. rows is nil if it must be read again.
type prepared struct {
	mark source.BinlogMark
	rows *Transaction
}

// Read visits the transaction that Next has returned, and moves past it.
func (r *Reader) Read(ctx context.Context, v Visitor) (err error) {
	t := r.head
	if err := r.hold(ctx, t); err != nil {
		return err
	}
	switch {
	case t.xa != notXA:
		err = r.readXA(ctx, t, v)
	case v.Rows != nil:
		err = r.visit(ctx, t, v)
	default:
		err = r.drain(ctx, t)
	}
	if err == nil && t.lost != 0 && v.Lost != nil {
		err = v.Lost(t.lost)
	}
	if err == nil {
		r.pass()
	}
	return err
}

// hold receives a transaction's next events, up to its end or the bound.
func (r *Reader) hold(ctx context.Context, t *Transaction) error {
	for !t.ended && t.heldBytes < mostHeldBytes {
		if _, err := r.holdOne(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// holdOne receives a transaction's next event, and holds it unless it only steers.
func (r *Reader) holdOne(ctx context.Context, t *Transaction) (event, error) {
	e, err := r.events.next(ctx, nil)
	if err != nil {
		return e, err
	}
	if other, _ := begin(e, ""); other != nil {
		return e, fmt.Errorf("transaction %s has no end in the binlog", t.GTID)
	}
	if isStatement(e.kind()) {
		s, err := r.decoder.statement(e)
		if err != nil {
			return e, err
		}
		t.Thread = s.thread
		if t.noteStatement(s.Text) {
			return e, nil
		}
	}
	t.note(e)
	t.held = append(t.held, e)
	t.heldBytes += len(e.raw)
	return e, nil
}

// holdNext lets go of a transaction's events so far, and receives more.
func (r *Reader) holdNext(ctx context.Context, t *Transaction) error {
	t.held, t.heldBytes, t.kept = nil, 0, false
	return r.hold(ctx, t)
}

func (r *Reader) drain(ctx context.Context, t *Transaction) (err error) {
	for !t.ended && err == nil {
		err = r.holdNext(ctx, t)
	}
	return err
}

// visit takes a transaction whose first events are held.
func (r *Reader) visit(ctx context.Context, t *Transaction, v Visitor) (err error) {
	fate, visited := &t.outcome, 0
	for {
		if !fate.ended && fate.savepoints != nil {
			if fate, err = r.foresee(ctx); err != nil {
				return err
			}
		}
		if visited > 0 && fate == &t.outcome && fate.undoes(visited-1) {
			t.lost = LateRollback
		}
		for _, e := range t.held {
			if opOf(e.kind()) != 0 {
				if visited++; fate.undoes(visited - 1) {
					continue
				}
			}
			if err := r.visitEvent(e, v); err != nil {
				return err
			}
		}
		if t.ended {
			return nil
		}
		if err := r.holdNext(ctx, t); err != nil {
			return err
		}
	}
}

func (r *Reader) visitEvent(e event, v Visitor) error {
	switch kind := e.kind(); {
	case kind == replication.TABLE_MAP_EVENT:
		r.decoder.noteTable(e)
	case opOf(kind) != 0:
		rows, err := r.decoder.rows(e, v.Wants)
		if rows.Table == nil {
			return err
		}
		return v.Rows(rows)
	case isStatement(kind):
		s, err := r.decoder.statement(e)
		if err != nil {
			return err
		}
		return v.Statement(s)
	}
	return nil
}

// foresee reads the head to its end on another connection.
func (r *Reader) foresee(ctx context.Context) (*outcome, error) {
	ahead, err := r.server.find(ctx, r.headMark(), r.horizon())
	if err != nil {
		return nil, err
	}
	if ahead == nil {
		return nil, fmt.Errorf("transaction %s has gone from the binlog", r.head.GTID)
	}
	defer ahead.Close()
	return &ahead.head.outcome, ahead.drain(ctx, ahead.head)
}

// horizon includes the head.
func (r *Reader) horizon() Horizon { return Horizon{End: r.events.offset} }

func (r *Reader) readXA(ctx context.Context, t *Transaction, v Visitor) error {
	if err := r.drain(ctx, t); err != nil {
		return err
	}
	own := prepared{mark: r.headMark()}
	if t.kept {
		own.rows = t
	}
	switch {
	case t.xa == xaPrepare:
		r.keepPrepared(own)
	case v.Rows == nil:
	case t.xa == xaCommitAtOnce:
		return r.visitPrepared(ctx, own, v)
	case t.xa == xaCommit:
		for _, p := range r.prepared {
			if p.mark.XID == t.xid {
				return r.visitPrepared(ctx, p, v)
			}
		}
		t.lost = UnseenRows
	}
	return nil
}

func (r *Reader) keepPrepared(p prepared) {
	held := 0
	for _, other := range r.prepared {
		if other.rows != nil {
			held += other.rows.heldBytes
		}
	}
	if held > mostPreparedBytes {
		p.rows = nil
	}
	r.prepared = append(r.prepared, p)
}

// visitPrepared visits an XA transaction's rows as those of the head.
func (r *Reader) visitPrepared(ctx context.Context, p prepared, v Visitor) error {
	if p.rows != nil {
		return r.visit(ctx, p.rows, v)
	}
	again, err := r.server.find(ctx, p.mark, r.horizon())
	if again == nil {
		r.head.lost = UnseenRows
		return err
	}
	defer again.Close()
	if err := again.hold(ctx, again.head); err != nil {
		return err
	}
	return again.visit(ctx, again.head, v)
}
