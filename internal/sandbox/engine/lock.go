package engine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

const noTimeout = -time.Millisecond

// hold takes a lock until the transaction ends. Only a sysadmin changes a database.
func (s *Session) hold(lock *semaphore.Weighted) {
	if !s.login.sysadmin {
		value.Raise(229, "The permission to change database '%s' was denied.", s.tx.db.name)
	}
	if s.server.readOnly.Load() {
		value.Raise(3906, "Failed to update database \"%s\" because the database is read-only.", s.tx.db.name)
	}
	if slices.Contains(s.tx.held, lock) {
		return
	}
	waiting := s.ctx
	if s.lockTimeout >= 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(waiting, s.lockTimeout)
		defer cancel()
	}
	// A free lock is given even if there is no time to wait.
	if !lock.TryAcquire(1) && lock.Acquire(waiting, 1) != nil {
		s.checkCancelled()
		value.Raise(1222, "Lock request time out period exceeded.")
	}
	s.tx.held = append(s.tx.held, lock)
	s.tx.refresh()
}

// holdCapture takes the right to change the cdc schema. A lone statement that
// changes nothing else need not wait for the writer.
func (s *Session) holdCapture() {
	if s.depth > 0 {
		s.hold(s.tx.db.writer)
	}
	s.hold(s.tx.db.capture)
}

// holdFor takes the writer lock, unless the table is the session's own.
func (s *Session) holdFor(name syntax.Name) {
	if !isTemporary(name) {
		s.hold(s.tx.db.writer)
	}
}

// writable takes the locks for changing a table, and returns the table.
func (s *Session) writable(name syntax.Name) *table {
	s.holdFor(name)
	if t := s.tx.mustFind(name); t.view != nil {
		value.Raise(value.Unsupported, "The stand-in cannot change the view '%s', or change rows through it.", name)
	} else if t.system {
		s.holdCapture()
	}
	return s.tx.mustFind(name)
}

// userTable is writable for the statements that would leave capture without its tables.
func (s *Session) userTable(name syntax.Name) *table {
	t := s.writable(name)
	if t.system {
		value.Raise(value.Unsupported, "The stand-in cannot drop or rename the system table '%s'.", name)
	}
	return t
}
