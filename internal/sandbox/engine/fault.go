package engine

import (
	"strings"
	"sync/atomic"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// faults are what a test has asked to go wrong.
type faults struct {
	statement    atomic.Pointer[statementFault]
	hold         atomic.Pointer[Hold]
	brokenEnable atomic.Bool
	// holdup is why capture may not read the log, or nil.
	holdup atomic.Pointer[string]
}

type statementFault struct {
	text   string
	number int
	// afterRows is how many rows the statement returns first.
	afterRows int64
}

// FailNext has the next statement that holds a text fail with an error number.
func (s *Server) FailNext(text string, number int) { s.FailNextAfter(text, number, 0) }

// FailNextAfter is FailNext for a query that first returns so many rows, as one does that meets a lock on its way.
func (s *Server) FailNextAfter(text string, number int, rows int64) {
	s.faults.statement.Store(&statementFault{text, number, rows})
}

func (f *statementFault) raiseAt(rows int64) {
	if f != nil && rows == f.afterRows {
		value.Raise(f.number, "The statement failed with error %d.", f.number)
	}
}

// Hold is a slow query: it sees the database as it was when it began, and returns no row until Release.
type Hold struct {
	text string
	// Reached is closed once the query has begun.
	Reached  chan struct{}
	released chan struct{}
}

// HoldNext makes the next query that holds a text slow.
func (s *Server) HoldNext(text string) *Hold {
	hold := &Hold{text, make(chan struct{}), make(chan struct{})}
	s.faults.hold.Store(hold)
	return hold
}

// Release lets the query go on.
func (h *Hold) Release() { close(h.released) }

func (s *Session) awaitRelease() {
	hold := s.held
	if hold == nil {
		return
	}
	s.held = nil
	close(hold.Reached)
	select {
	case <-hold.released:
	case <-s.ctx.Done():
		s.checkCancelled()
	}
}

func (s *Session) meetFaults(sql string) {
	f := &s.server.faults
	if hold := f.hold.Load(); hold != nil && strings.Contains(sql, hold.text) && f.hold.CompareAndSwap(hold, nil) {
		s.held = hold
	}
	if fault := f.statement.Load(); fault != nil && strings.Contains(sql, fault.text) && f.statement.CompareAndSwap(fault, nil) {
		s.failing = fault
		fault.raiseAt(0)
	}
}

// BreakNextEnable has the next sp_cdc_enable_table deadlock halfway: the instance is made, but its table is not tracked.
func (s *Server) BreakNextEnable() { s.faults.brokenEnable.Store(true) }

// HoldCapture keeps capture from the log, as a secondary that is down does. reason is the log's holdup, or "" to end it.
func (s *Server) HoldCapture(reason string) {
	if reason == "" {
		s.faults.holdup.Store(nil)
	} else {
		s.faults.holdup.Store(&reason)
	}
}
