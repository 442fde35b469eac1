// Package postgres is the PostgreSQL dialect.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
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

func (d *dialect) explainConnect(err error) error {
	address := net.JoinHostPort(d.config.Host, strconv.Itoa(int(d.config.Port)))
	// 28 is a failed login, 3D an unknown database, and 42 and 22 a missing right or a wrong option.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && hasClass(refusal, "28", "3D", "42", "22") {
		return fault.Settings("PostgreSQL at %s refused the connection: %s", address, refusal.Message).
			Fix("check the user, password, database and options in LSNFLOW_DEST_URL")
	}
	if d.verifies && lacksTLS(err) {
		return fault.Settings("PostgreSQL at %s offers no TLS with a certificate that can be verified: %v", address, err).
			Fix("name its CA with sslrootcert=FILE in LSNFLOW_DEST_URL, or add sslmode=require to skip the check, or sslmode=disable to " +
				"send rows in the clear")
	}
	return fault.New(fault.Unavailable, "cannot reach PostgreSQL at %s: %w", address, err).
		Fix("check that it is running, and the host, port and sslmode in LSNFLOW_DEST_URL")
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

func (d *dialect) Explain(err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case d.pooled && lostSession(failure):
		return errSharedSession
	case hasClass(failure, "55P03"):
		return fault.New(fault.Unavailable, "%w: %w", destination.ErrLocked, err).Fix("end its transaction")
	// Bad data, a broken constraint, a trigger's exception, or an index entry that is too large. Messages of these
	// classes can quote values.
	case hasClass(failure, "22", "23", "P0", "54000"):
		return &destination.Refusal{Reason: refusalReason(failure), Conflict: hasClass(failure, "23503", "23505")}
	case hasClass(failure, "42501"):
		return fault.New(fault.DestinationRights, "%s", failure.Message).Fix("grant that right to the user in LSNFLOW_DEST_URL")
	// Other sessions share the lock table, so this may pass by itself.
	case strings.Contains(failure.Hint, "max_locks_per_transaction"):
		return fault.New(fault.Unavailable, "%w", err).Fix("a commit locks every table that it changes, so raise max_locks_per_transaction")
	case hasClass(failure, "54011"):
		return fault.New(fault.DestinationTable, "%s", failure.Message).
			Fix("leave columns out with LSNFLOW_EXCLUDE_COLUMNS, or set LSNFLOW_DEST_TIMES=microseconds, with which times need no companions")
	// A view or another object is in the way of a definition, or a column cannot be written.
	case hasClass(failure, "2B", "0A", "42809", "42P07", "42710", "428C9"):
		return fault.New(fault.DestinationRule, "%s", obstacle(failure)).Fix("change or drop that object in the destination")
	}
	return err
}

// obstacle adds the detail that names a view and its column. That of an error in a function could hold values.
func obstacle(failure *pgconn.PgError) string {
	if failure.Detail == "" || failure.Where != "" {
		return failure.Message
	}
	return failure.Message + ": " + strings.ReplaceAll(failure.Detail, "\n", "; ")
}

func refusalReason(failure *pgconn.PgError) string {
	// Messages are in the server's language, so only the routine tells one limit from another.
	switch tooLarge := hasClass(failure, "54000"); {
	case tooLarge && failure.Routine == "RelationGetBufferForTuple":
		return "it is too wide for a PostgreSQL page, even with its long values stored apart"
	case tooLarge && failure.ConstraintName != "":
		return `its entry is too long for index "` + failure.ConstraintName + `"`
	case tooLarge && strings.HasPrefix(failure.Routine, "index_form_tuple"):
		return "its entry is too long for an index"
	case failure.ConstraintName != "":
		return `it breaks constraint "` + failure.ConstraintName + `"`
	case failure.Code == "23502" && failure.ColumnName != "":
		return `column "` + failure.ColumnName + `" does not allow NULL`
	case hasClass(failure, "P0"):
		return "a trigger raised an exception, which is in PostgreSQL's log"
	}
	return "PostgreSQL gave SQLSTATE " + failure.Code + ", with details in its log"
}

// hasClass reports whether err is the server's, with a SQLSTATE that has one of the prefixes.
func hasClass(err error, prefixes ...string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(failure.Code, prefix) })
}
