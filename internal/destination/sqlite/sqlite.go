// Package sqlite is the SQLite dialect.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
)

// busyTimeout is how long SQLite waits for another writer. Nothing can interrupt that, so it is short, and the applier
// sends the statement again.
const busyTimeout = 100 * time.Millisecond

type dialect struct {
	path string
	db   *sql.DB
	// lastBusy is when a statement last found the file locked.
	lastBusy atomic.Pointer[time.Time]
}

// New returns the dialect for a database file, which need not exist yet.
func New(path string) (destination.Dialect, error) {
	if path == "" || path == ":memory:" {
		return nil, fault.Settings("LSNFLOW_DEST_URL names no file").Fix("write sqlite:PATH")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Foreign keys stay off for this connection, so rows may arrive in any order. Staged rows spill to a file.
	options := url.Values{"_pragma": {fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()), "foreign_keys(0)", "temp_store(file)"}}
	file := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options.Encode()}
	db, err := sql.Open("sqlite", file.String())
	if err != nil {
		return nil, err
	}
	return &dialect{path: path, db: db}, nil
}

func (d *dialect) Connect(ctx context.Context, create bool) (*sql.Conn, error) {
	if info, err := os.Stat(filepath.Dir(d.path)); err != nil || !info.IsDir() {
		return nil, fault.Settings("LSNFLOW_DEST_URL names a file in %s, which is not a directory that lsnflow can open",
			filepath.Dir(d.path)).Fix("create it")
	}
	if _, err := os.Stat(d.path); errors.Is(err, fs.ErrNotExist) && !create {
		return nil, nil
	}
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, d.Explain(err)
	}
	if _, err := conn.ExecContext(ctx, "PRAGMA schema_version"); err != nil {
		return nil, errors.Join(d.Explain(err), conn.Close())
	}
	return conn, nil
}

// Activate turns on the write-ahead log, with which readers and the writer never wait for each other.
func (d *dialect) Activate(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, "PRAGMA main.journal_mode = WAL")
	return err
}

func (d *dialect) Close() error { return d.db.Close() }

// Traits has no locks, because BEGIN IMMEDIATE already excludes every other writer.
func (d *dialect) Traits() destination.Traits {
	return destination.Traits{
		FoldsNames: true,
		Upserts:    true,
		Now:        "strftime('%Y-%m-%dT%H:%M:%f', 'now')",
		Begin:      "BEGIN IMMEDIATE",
		Savepoint:  "SAVEPOINT {}",
		Keep:       "RELEASE {}",
		Undo:       "ROLLBACK TO {}; RELEASE {}",
	}
}

func (d *dialect) Explain(err error) error {
	switch code(err) & 0xff { // the primary result code
	case codes.SQLITE_CONSTRAINT:
		if code(err) == codes.SQLITE_CONSTRAINT_TRIGGER {
			return &destination.Refusal{Reason: "a trigger raised an error"} // whose text may hold values
		}
		return &destination.Refusal{
			Reason:   strings.TrimSuffix(strings.TrimPrefix(err.Error(), "constraint failed: "), fmt.Sprintf(" (%d)", code(err))),
			Conflict: code(err) == codes.SQLITE_CONSTRAINT_UNIQUE || code(err) == codes.SQLITE_CONSTRAINT_PRIMARYKEY,
		}
	case codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG:
		return &destination.Refusal{Reason: err.Error()}
	case codes.SQLITE_CANTOPEN, codes.SQLITE_NOTADB, codes.SQLITE_READONLY:
		return fault.Settings("%s, in LSNFLOW_DEST_URL, gave: %v", d.path, err).
			Fix("name a SQLite file that lsnflow may write, in a directory that it may write")
	case codes.SQLITE_ERROR:
		// An index, a view or a constraint is in the way of a definition. SQLite has no code of its own for that.
		if text := err.Error(); strings.Contains(text, "cannot drop") || strings.Contains(text, "after drop column") || strings.Contains(text, "already") {
			return fault.New(fault.DestinationRule, "%v", err).Fix("change or drop that object in the destination")
		}
	case codes.SQLITE_BUSY:
		d.lastBusy.Store(new(time.Now()))
		return fmt.Errorf("%s: %w", d.path, destination.ErrBusy)
	}
	return err
}

// code returns SQLite's extended result code, or zero for an error from elsewhere.
func code(err error) int {
	if failure, ok := errors.AsType[*driver.Error](err); ok {
		return failure.Code()
	}
	return 0
}
