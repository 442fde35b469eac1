package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// LateTransaction is an open transaction that lets later ones commit first, which a client's cannot, as writers take turns.
//
// Its batch runs twice. The first run takes rowversions, identity values and clock readings, and is undone. The commit
// runs it again with those. It holds no lock meanwhile, so other transactions must leave its rows alone.
type LateTransaction struct {
	session *Session
	batch   string
	drawn   []value.Value
	replays bool
	failure *value.Error
}

// BeginLate runs a batch of changes, and leaves its transaction open.
func (s *Server) BeginLate(database, batch string) (*LateTransaction, error) {
	db := s.database(database)
	if db == nil {
		return nil, fmt.Errorf("begin a transaction in database %q: it does not exist", database)
	}
	late := &LateTransaction{batch: batch}
	session := &Session{server: s, out: lateOutput{late}, login: &login{sysadmin: true}, home: db, late: late, tx: db.begin()}
	late.session = session
	session.Reset()
	if err := late.run(); err != nil {
		return nil, err
	}
	first := session.tx
	for id, t := range first.tables {
		kept, _ := first.base.tables.Get(id)
		if t == nil || kept == nil {
			session.rollback()
			return nil, fmt.Errorf("a late transaction cannot create or drop a table: %s", batch)
		}
		first.tables[id] = kept.clone()
		first.tables[id].identities = t.identities
	}
	first.log, first.changed = nil, nil
	session.begin(db)
	db.rowVersions.handOver(first, session.tx)
	first.commit()
	return late, nil
}

// Commit makes the changes visible, with the values that they took at the start.
func (l *LateTransaction) Commit() error {
	l.replays = true
	if err := l.run(); err != nil {
		return err
	}
	l.session.tx.commit()
	return nil
}

func (l *LateTransaction) run() error {
	s := l.session
	s.depth, s.xactAbort = 1, true
	s.request(context.Background(), func() { s.runBatch(syntax.Parse(l.batch)) })
	if l.failure != nil {
		return fmt.Errorf("run a late transaction: %w", l.failure)
	}
	return nil
}

// draw returns a value that depends on when it is taken.
func (s *Session) draw(take func() value.Value) value.Value {
	l := s.late
	switch {
	case l == nil:
		return take()
	case !l.replays:
		l.drawn = append(l.drawn, take())
		return l.drawn[len(l.drawn)-1]
	case len(l.drawn) == 0:
		value.Raise(value.Unsupported, "The late transaction meets more rows than it did at its start.")
	}
	next := l.drawn[0]
	l.drawn = l.drawn[1:]
	return next
}

// lateOutput keeps only the first error.
type lateOutput struct{ late *LateTransaction }

func (o lateOutput) Fail(err *value.Error) { o.late.failure = cmp.Or(o.late.failure, err) }
func (lateOutput) Columns([]Column)        {}
func (lateOutput) Row([]value.Value)       {}
func (lateOutput) Print(string)            {}
func (lateOutput) Done(int64)              {}
func (lateOutput) DatabaseChanged(string)  {}
func (lateOutput) TransactionBegan()       {}
func (lateOutput) TransactionEnded(bool)   {}
