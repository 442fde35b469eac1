package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"
	"golang.org/x/sync/semaphore"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

type database struct {
	server *Server
	id     int
	name   string
	family value.Value

	writer, capture *semaphore.Weighted // locks, taken in this order
	lastLSN         atomic.Uint64
	rowVersions     rowVersions

	publishing sync.Mutex
	cleaned    int64 // the version up to which tracked changes are gone; guarded by publishing
	state      atomic.Pointer[state]
	job        captureJob
}

func (s *Server) createDatabase(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.databases[fold(name)] != nil {
		value.Raise(1801, "Database '%s' already exists. Choose a different database name.", name)
	}
	db := &database{server: s, id: s.newID(), name: name, family: newGUID(), writer: semaphore.NewWeighted(1), capture: semaphore.NewWeighted(1)}
	db.rowVersions.active = map[*transaction]uint64{}
	db.job.settings = maps.Clone(defaultJobs)
	db.state.Store(&state{
		tables:   new(btree.Map[int, *table]),
		names:    new(btree.Map[string, int]),
		settings: settings{schemas: []string{"dbo", "guest", "INFORMATION_SCHEMA", "sys"}},
		fork:     db.family,
	})
	s.databases[fold(name)] = db
}

func (s *Server) dropDatabase(db *database) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.databases, fold(db.name))
}

func (s *Server) database(name string) *database {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.databases[fold(name)]
}

func (s *Server) allDatabases() []*database {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.databases), func(a, b *database) int { return a.id - b.id })
}

func (s *Session) databaseCommand(c *syntax.Command) {
	if c.Verb != "USE" {
		s.requireSysadmin(262)
	}
	switch db := s.server.database(c.Name.Object); {
	case s.depth > 0:
		value.Raise(226, "%s statement not allowed within multi-statement transaction.", c.Verb)
	case c.Verb == "CREATE DATABASE":
		s.server.createDatabase(c.Name.Object)
	case db == nil && c.IfExists:
	case db == nil:
		value.Raise(911, "Database '%s' does not exist. Make sure that the name is entered correctly.", c.Name)
	case !s.mayEnter(db):
		value.Raise(916, "The server principal \"%s\" is not able to access the database \"%s\" under the current security context.", s.login.name, db.name)
	case c.Verb == "USE":
		s.use(db)
	case db == s.tx.db || db.name == "master":
		value.Raise(3702, "Cannot drop database \"%s\" because it is currently in use.", db.name)
	default:
		s.server.dropDatabase(db)
	}
}

// alterDatabase works in the database that it names, and then returns to the session's.
func (s *Session) alterDatabase(node *syntax.AlterDatabase) {
	switch db := s.server.database(cmp.Or(node.Database, s.tx.db.name)); {
	case s.depth > 0:
		value.Raise(226, "ALTER DATABASE statement not allowed within multi-statement transaction.")
	case db == nil || !s.login.sysadmin && node.Tracking == nil:
		value.Raise(5011, "User does not have permission to alter database '%s', or the database does not exist.", node.Database)
	case node.Lacking != "":
		value.Refuse("ALTER DATABASE SET %s", node.Lacking)
	case node.Tracking != nil:
		defer s.begin(s.tx.db)
		s.begin(db)
		s.atomically(func() { s.trackDatabase(node.Tracking) })
	}
}

// Backup is a database as it was at one moment.
type Backup struct {
	db         *database
	state      *state
	rowVersion uint64
	cleaned    int64
}

// Backup records a database's committed state.
func (s *Server) Backup(name string) (*Backup, error) {
	db := s.database(name)
	if db == nil {
		return nil, fmt.Errorf("back up database %q: it does not exist", name)
	}
	db.publishing.Lock()
	defer db.publishing.Unlock()
	rowVersion, _ := db.rowVersions.bounds()
	return &Backup{db, db.state.Load(), rowVersion, db.cleaned}, nil
}

// Restore rewinds a database to a backup, once its open transaction has ended. It keeps connections.
// Later commits reuse the LSNs, rowversions and tracking versions that were undone, on a new recovery fork.
func (s *Server) Restore(backup *Backup) error {
	db := backup.db
	if s.database(db.name) != db {
		return fmt.Errorf("restore database %q: it was dropped", db.name)
	}
	for _, lock := range []*semaphore.Weighted{db.writer, db.capture} {
		_ = lock.Acquire(context.Background(), 1) // it fails only when its context ends
		defer lock.Release(1)
	}
	db.publishing.Lock()
	defer db.publishing.Unlock()
	restored := *backup.state
	restored.fork, restored.log = newGUID(), slices.Clone(restored.log)
	db.lastLSN.Store(restored.lsn)
	db.rowVersions.rewind(backup.rowVersion)
	db.cleaned = backup.cleaned
	db.state.Store(&restored)
	return nil
}
