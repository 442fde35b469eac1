// Package source holds the contracts that every source database and capture method meets, and the choice of a table's
// key and columns. It has no SQL and no driver; package drivers finds the implementations.
package source

import (
	"context"
	"errors"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Source is a database with the ways to capture its changes. Its parts are safe for concurrent use, and only Poller.Prune
// writes. Method, History and Monitor read the log; Choosing makes Method serve the polled tables too.
type Source struct {
	Database Database
	// Log names the Method.
	Log     rules.Method
	Method  Method
	History History
	Monitor Monitor
	Poller  Poller
	// Unready says why the method cannot work in this database yet, or is nil.
	Unready error
	// Unlogged is true if no table is read from the log. History and Monitor are then nil.
	Unlogged bool
}

// CatalogOrNames is the method's Catalog. If the method is Unready, or the login may not read that, it gives the tables'
// names alone, so the result is never nil.
func (s *Source) CatalogOrNames(ctx context.Context) (catalog *Catalog, err error) {
	if s.Unready == nil {
		if catalog, err = s.Method.Catalog(ctx); err == nil {
			return catalog, nil
		}
	}
	catalog, namesErr := s.Database.Catalog(ctx)
	return catalog, errors.Join(err, namesErr)
}

// Lineage is the Database's, unless the log is read by GTIDs. Those prove by themselves that another server goes on from
// the same past, and Assess checks them.
func (s *Source) Lineage(ctx context.Context) (string, error) {
	if s.Log == rules.Binlog && !s.Unlogged {
		return "", nil
	}
	return s.Database.Lineage(ctx)
}

// Database reads committed rows. There is one for each engine.
type Database interface {
	// Name is spelt as the server spells it.
	Name() string
	Server(ctx context.Context) (Server, error)
	// Lineage returns a text that changes when the database is restored or replaced, or "" if the server does not tell.
	Lineage(ctx context.Context) (string, error)
	// Catalog lists the tables by id and name. Method.Catalog also describes them.
	Catalog(ctx context.Context) (*Catalog, error)
	// Denies reports whether a table that no catalog lists is there, and only kept from the login.
	Denies(ctx context.Context, table schema.TableName) (bool, error)
	// EachColumn visits the ids and names of the columns of all the catalog's tables, captured or not.
	EachColumn(ctx context.Context, catalog *Catalog, visit func(*Origin, ColumnRef)) error

	// Chunk reads up to limit rows that follow a Bookmark, or fewer if they are large. Only the server compares keys.
	Chunk(ctx context.Context, t *Table, from Bookmark, limit int) (Chunk, error)
	// Skip returns a Bookmark about so many rows after another, for which the server reads only their keys. It returns the
	// zero one if the table ends before that, or cannot be read in ranges.
	Skip(ctx context.Context, t *Table, from Bookmark, rows int) (Bookmark, error)
	// Scan calls each for every row that one statement reads, in no order. each may keep the row, and may return ErrEnough.
	Scan(ctx context.Context, t *Table, each func(schema.Row) error) error
	// Lookup calls each for every row that the server takes to have one of the keys. A row's key may differ from the
	// one asked for in letter case or trailing spaces. each may keep the row, and may return ErrEnough.
	Lookup(ctx context.Context, t *Table, keys []schema.Row, each func(schema.Row) error) error

	// CheckIndex refuses a large table that no index orders by its key, since the time to read it would grow with the
	// square of its size.
	CheckIndex(t *Table) error
	// CheckKey refuses a table in which two rows share a key. It scans one whose key no index keeps unique.
	CheckKey(ctx context.Context, t *Table) error
	// CheckKeys is CheckKey for some keys alone.
	CheckKeys(ctx context.Context, t *Table, keys []schema.Row) error
	// CheckHiddenRows refuses a table with rows that the login cannot see. seen is how many a read of the whole table
	// has found. Unless that explains the server's count, the table is scanned.
	CheckHiddenRows(ctx context.Context, t *Table, seen int64) error
	Close()
}

// Server is what the server says of itself at one moment.
type Server struct {
	// Clock is the server's wall clock, labelled UTC.
	Clock time.Time
	// UTCOffset is how far Clock is ahead of UTC.
	UTCOffset time.Duration
	// ReadOnly is true on a readable replica, which may lag behind what was read elsewhere.
	ReadOnly bool
}

// ShortLockWait is how long a read of the application's tables waits for a lock.
const ShortLockWait = 2 * time.Second
