// Package engine evaluates T-SQL over in-memory tables, and models SQL Server's
// change data capture.
//
// A database is an immutable state that each commit replaces. A statement reads
// the state that was current when it began, so readers block nobody. Writers
// take turns, and capture has a lock of its own.
package engine

import (
	"encoding/binary"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// ServerName is the name that errors carry.
const ServerName = "sandbox"

// Version is @@VERSION, which no real server shares.
const Version = "lsnflow stand-in"

// Server is a set of databases.
type Server struct {
	utcOffset atomic.Int64
	skew      atomic.Int64 // how far the clock is ahead of the machine's
	readOnly  atomic.Bool
	edition   atomic.Pointer[Edition]
	faults    faults
	rowsRead  atomic.Int64
	lastID    atomic.Int64 // of databases and of objects
	logins    sync.Map     // of *login, by folded name

	textReplSize, textReplSizeInUse atomic.Int64 // reported, not enforced

	mu        sync.Mutex
	databases map[string]*database // by folded name
}

// NewServer returns a server that holds master, one other empty database and a sysadmin.
func NewServer(name, admin, password string) *Server {
	s := &Server{databases: map[string]*database{}}
	s.logins.Store(fold(admin), &login{name: admin, password: password, sysadmin: true})
	s.edition.Store(Developer)
	s.textReplSize.Store(65536)
	s.textReplSizeInUse.Store(65536)
	s.createDatabase("master")
	s.createDatabase(name)
	return s
}

// SetUTCOffset sets the zone of the server's clock, which starts as UTC.
func (s *Server) SetUTCOffset(offset time.Duration) { s.utcOffset.Store(int64(offset / time.Second)) }

// SetClock sets the server's clock and zone to those of a time, from which it runs on.
func (s *Server) SetClock(now time.Time) {
	_, offset := now.Zone()
	s.utcOffset.Store(int64(offset))
	s.skew.Store(int64(time.Until(now)))
}

// RowsRead returns how many rows of users' tables the statements so far have read, whether or not they returned them.
func (s *Server) RowsRead() int64 { return s.rowsRead.Load() }

// SetReadOnly makes the server a readable secondary: it refuses writes, and reports neither the log's end nor capture's scans.
func (s *Server) SetReadOnly(readOnly bool) { s.readOnly.Store(readOnly) }

func (s *Server) clock() time.Time { return time.Now().Add(time.Duration(s.skew.Load())) }

// now returns the server's clock as a value of the given kind.
func (s *Server) now(kind value.Kind) value.Value {
	return timeAs(kind, s.clock().In(time.FixedZone("", int(s.utcOffset.Load()))))
}

func timeAs(kind value.Kind, moment time.Time) value.Value {
	return value.Converter(value.Of(value.DateTimeOffset), value.Of(kind), true)(value.OfTime(moment))
}

func (s *Server) newID() int { return int(s.lastID.Add(1)) }

// fold gives equal text for names that the default collation holds equal.
func fold(name string) string { return strings.ToLower(strings.TrimRight(name, " ")) }

func newGUID() value.Value {
	id := uuid.New()
	return value.OfString(string(id[:]))
}

// nextGUID returns one that sorts after those before it: the last bytes count most.
func (s *Server) nextGUID() value.Value {
	return value.OfString(newGUID().S[:8] + string(binary.BigEndian.AppendUint64(nil, uint64(s.newID()))))
}
