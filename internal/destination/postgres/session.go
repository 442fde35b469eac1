package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// probeTimeout ends the wait for a second session from a pool that has none to spare.
const probeTimeout = 2 * time.Second

var errSharedSession = fault.Settings("LSNFLOW_DEST_URL leads to a pooler that shares sessions between clients, such as PgBouncer in " +
	"transaction mode, and lsnflow's temporary tables need their own").Fix("connect directly, or through pool_mode=session")

// sessionSettings are set on every connection, unless the URL sets them.
var sessionSettings = map[string]string{
	"application_name": "lsnflow",
	// A frozen worker holds the version row for no longer than this, unless it is in a COPY; see Evict.
	"idle_in_transaction_session_timeout": "10s",
	// The server finds out in minutes, and not in hours, that a worker's host has gone.
	"tcp_keepalives_idle":     "60",
	"tcp_keepalives_interval": "10",
	// Staging tables are analysed often, and need only rough statistics.
	"default_statistics_target": "1",
	"jit":                       "off",
	// With the default, made for spinning disks, a few thousand deletes read the whole table.
	"random_page_cost": "1.1",
	// Room to reduce and join a large batch in memory.
	"work_mem":     "64MB",
	"temp_buffers": "64MB",
}

// applySettings sets sessionSettings. A pooler may hand the session to another client, so behind one they last for a
// transaction each. A pooler shows by giving its client a process id that is not the server's.
func (d *dialect) applySettings(ctx context.Context, conn *sql.Conn) error {
	err := conn.Raw(func(driverConn any) error {
		session := driverConn.(*stdlib.Conn).Conn().PgConn()
		d.pooled = int64(session.PID()) != d.backend.Load()
		d.closed = session.CleanupDone()
		return nil
	})
	if err != nil {
		return err
	}
	settings := maps.Clone(sessionSettings)
	settings["lock_timeout"] = fmt.Sprintf("%dms", min(d.watch.LockTimeout().Milliseconds(), math.MaxInt32))
	var session strings.Builder
	var local []string
	for name, value := range settings {
		if _, chosen := d.config.RuntimeParams[name]; chosen {
			continue
		}
		fmt.Fprintf(&session, "SET %s = '%s';", name, value)
		if name != "temp_buffers" { // which is fixed once a session has used a temporary table
			local = append(local, fmt.Sprintf("set_config('%s', '%s', true)", name, value))
		}
	}
	if d.pooled {
		d.localSettings = "SELECT " + strings.Join(local, ", ")
		return nil
	}
	if _, err := conn.ExecContext(ctx, session.String()); err != nil {
		return err
	}
	return d.endStatementsWithClient(ctx, conn)
}

// endStatementsWithClient has the server drop the statement of a worker that was killed. A server before version 14, or
// on Windows, refuses the setting, and lets the statement run to its end.
func (d *dialect) endStatementsWithClient(ctx context.Context, conn *sql.Conn) error {
	const setting = "client_connection_check_interval"
	if _, chosen := d.config.RuntimeParams[setting]; chosen {
		return nil
	}
	_, err := conn.ExecContext(ctx, "SET "+setting+" = '1s'")
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		return nil
	}
	return err
}

// CheckSession holds a session open on a second connection. A pooler that shares sessions gives it this connection's,
// or gives this connection another. One that gets past this makes a later statement fail; see lostSession.
func (d *dialect) CheckSession(ctx context.Context, conn *sql.Conn) error {
	if !d.pooled {
		return nil
	}
	probing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	const ask = "SELECT pg_backend_pid()"
	var backend int64
	// A pool that refuses a second connection shows nothing either way.
	if other, err := d.db.BeginTx(probing, nil); err == nil {
		defer func() { _ = other.Rollback() }()
		if other.QueryRowContext(probing, ask, pgx.QueryExecModeSimpleProtocol).Scan(&backend) == nil && backend == d.backend.Load() {
			return errSharedSession
		}
	}
	if err := conn.QueryRowContext(ctx, ask, pgx.QueryExecModeSimpleProtocol).Scan(&backend); err != nil {
		return err
	}
	if backend != d.backend.Load() {
		return errSharedSession
	}
	return nil
}

// lostSession reports whether a statement has missed a prepared statement or a temporary table, or met another client's.
func lostSession(failure *pgconn.PgError) bool {
	return hasClass(failure, "26000", "42P05") || hasClass(failure, "3F000", "42P01") && strings.Contains(failure.Message, "pg_temp")
}
