// Package postgres is the PostgreSQL dialect.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/stall"
)

const (
	defaultConnectTimeout = 5 * time.Second
	// cancelTimeout is how long Close waits for the server to hear that a statement was given up.
	cancelTimeout = time.Second
	// observerIdleTime is how long the connection that Observe opens outlives its last use.
	observerIdleTime = 10 * time.Second
)

type dialect struct {
	config *pgx.ConnConfig
	db     *sql.DB
	// home is the schema of the bookkeeping tables, and of tables named without one.
	home   string
	buffer []byte // for the rows of a COPY
	// backend is the server's process for the connection.
	backend atomic.Int64
	watch   *stall.Watch
	// closed is the driver's signal that it has finished with the connection.
	closed <-chan struct{}
	// pooled is set if a pooler stands between. localSettings then starts each transaction, in place of session settings.
	pooled        bool
	localSettings string
	// suffix ends the names of temporary tables.
	suffix string
	// verifies is set if the URL left the choice of encryption to lsnflow, and a host is not local.
	verifies bool
}

// New returns the dialect for a postgres:// URL.
func New(url string) (destination.Dialect, error) {
	// The driver's message is left out, because it can quote a part of the password.
	config, verifies, err := parseURL(url)
	if err != nil || !strings.HasPrefix(url, "postgres://") || splitsPassword(url) {
		return nil, fault.Settings("LSNFLOW_DEST_URL is not a valid postgres://user:password@host:port/database URL").
			Fix("check its options, and write @ # / ? %% in the password as %%40 %%23 %%2F %%3F %%25")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = defaultConnectTimeout
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	d := &dialect{config: config, suffix: destination.NewID(), verifies: verifies}
	config.DialFunc = d.watched(config.DialFunc)
	config.Tracer = readEnder{}
	d.db = stdlib.OpenDB(*config)
	d.db.SetConnMaxIdleTime(observerIdleTime)
	return d, nil
}

// splitsPassword reports whether an unescaped character seems to cut the password short, which would put its parts in
// the host, the database or an option's name, and so in messages.
func splitsPassword(url string) bool {
	rest := strings.TrimPrefix(url, "postgres://")
	end := strings.IndexAny(rest, "/?#")
	if end < 0 {
		return false
	}
	beforeValues, _, _ := strings.Cut(rest[end:], "=")
	return strings.Contains(beforeValues, "@")
}

func (d *dialect) Connect(ctx context.Context, _ bool) (*sql.Conn, error) {
	d.watch = stall.From(ctx)
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, d.explainConnect(err)
	}
	if err := d.startSession(ctx, conn); err != nil {
		return nil, errors.Join(d.Explain(err), conn.Close())
	}
	return conn, nil
}

func (d *dialect) startSession(ctx context.Context, conn *sql.Conn) error {
	// The current schema can change when a schema is created, so an existing checkpoint's comes first.
	var encoding string
	var backend int64
	err := conn.QueryRowContext(ctx, `SELECT current_setting('server_encoding'), COALESCE(
		(SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass('lsnflow_checkpoint')),
		current_schema(), ''), pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&encoding, &d.home, &backend)
	d.backend.Store(backend)
	switch {
	case err != nil:
		return err
	case encoding != "UTF8":
		return fault.Settings("the database in LSNFLOW_DEST_URL has encoding %s, which cannot hold all text", encoding).
			Fix("use one created with ENCODING 'UTF8'")
	case d.home == "":
		return fault.Settings("the user in LSNFLOW_DEST_URL has no usable schema on its search_path").
			Fix("create one, or add search_path=SCHEMA to the URL")
	}
	return d.applySettings(ctx, conn)
}

func (d *dialect) Activate(context.Context, *sql.Conn) error { return nil }

// Close waits for the request with which the driver cancels a statement, as the process may be about to exit.
func (d *dialect) Close() error {
	err := d.db.Close()
	if d.closed != nil {
		select {
		case <-d.closed:
		case <-time.After(cancelTimeout):
		}
	}
	return err
}

func (d *dialect) Traits() destination.Traits {
	return destination.Traits{
		MaxNameBytes:  63,
		SystemColumns: []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"},
		Upserts:       true,
		Instant:       "timestamp(3) with time zone",
		Now:           "statement_timestamp()",
		RelaxRemedy:   "run GRANT SET ON PARAMETER session_replication_role TO " + pgx.Identifier{d.config.User}.Sanitize(),
		Begin:         "BEGIN ISOLATION LEVEL READ COMMITTED;" + d.localSettings,
		Exclude:       "SELECT pg_advisory_xact_lock(x'6c736e666c6f77'::bigint)", // "lsnflow"
		LockShared:    "FOR KEY SHARE",
		LockAlone:     "FOR UPDATE",
		Relax:         "SET LOCAL session_replication_role = replica",
		Settle:        "SET CONSTRAINTS ALL IMMEDIATE",
		Defer:         "SET CONSTRAINTS ALL DEFERRED",
		Savepoint:     "SAVEPOINT {}",
		Keep:          "RELEASE {}",
		Undo:          "ROLLBACK TO {}; RELEASE {}",
	}
}
