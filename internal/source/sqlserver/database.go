// Package sqlserver reads a SQL Server database's catalog and rows. All of its statements but Delete only read.
package sqlserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
)

// sessionSQL makes lsnflow the one that gives way to the application, and keeps its reads committed.
const sessionSQL = "SET LOCK_TIMEOUT 20000; SET DEADLOCK_PRIORITY LOW; SET TRANSACTION ISOLATION LEVEL READ COMMITTED"

// Database implements source.Database.
type Database struct {
	db *sql.DB
	// brief has the connections for the statements that begin with shortLockTimeout, and patient those for the others.
	brief, patient kept
	name           string
	// codePage is the database's, or zero.
	codePage int64
	// HasCDC is as it was at the time of connecting.
	HasCDC bool
}

// Connect opens a database. If impatient, every statement gives way after source.ShortLockWait, for a caller that bounds
// its own waits.
func Connect(ctx context.Context, connection string, impatient bool) (*Database, error) {
	session := sessionSQL
	if impatient {
		session += "; " + shortLockTimeout
	}
	db, err := mssql.Open(ctx, "LSNFLOW_SOURCE_URL", connection, session)
	if err != nil {
		return nil, err
	}
	d := &Database{db: db, brief: make(kept, mostKept), patient: make(kept, mostKept)}
	err = d.One(ctx, "read sys.databases", "SELECT name, "+codePageOf("collation_name")+", is_cdc_enabled FROM sys.databases"+
		" WHERE database_id = DB_ID()", nil, &d.name, (*IntCell)(&d.codePage), &d.HasCDC)
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Name implements source.Database.
func (d *Database) Name() string { return d.name }

// Close ends the connections.
func (d *Database) Close() {
	d.brief.close()
	d.patient.close()
	_ = d.db.Close()
}

// Server reads the server's clock and role.
func (d *Database) Server(ctx context.Context) (source.Server, error) {
	var (
		server        source.Server
		zoned         time.Time
		updateability sql.NullString
	)
	err := d.One(ctx, "read the server's clock", "SELECT GETDATE(), SYSDATETIMEOFFSET(),"+
		" CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128))", nil, &server.Clock, &zoned, &updateability)
	server.UTCOffset = server.Clock.Sub(zoned).Round(time.Minute)
	server.ReadOnly = updateability.String == "READ_ONLY"
	return server, err
}

// Lineage returns a text that changes when the database is restored or replaced, or "" if the server does not tell.
func (d *Database) Lineage(ctx context.Context) (string, error) {
	var lineage string
	err := d.Each(ctx, "read the recovery fork",
		"SELECT family_guid, recovery_fork_guid FROM sys.database_recovery_status WHERE database_id = DB_ID()", nil,
		func(rows *sql.Rows) error {
			var family, fork []byte
			err := rows.Scan(&family, &fork)
			if len(family) > 0 && len(fork) > 0 {
				lineage = fmt.Sprintf("%x/%x", family, fork)
			}
			return err
		})
	if IsWithheld(err) {
		return "", nil
	}
	return lineage, err
}

// Each runs one SELECT and calls scan for each row. step says what for, in errors from the server.
func (d *Database) Each(ctx context.Context, step, statement string, args []any, scan func(*sql.Rows) error) error {
	connections := d.patient
	if strings.HasPrefix(statement, shortLockTimeout) {
		connections = d.brief
	}
	return connections.run(ctx, d.db, request{step, statement, args, func(rows *sql.Rows) error { return scanAll(rows, step, scan) }})
}

// scanAll reads one result to its end.
func scanAll(rows *sql.Rows, step string, scan func(*sql.Rows) error) error {
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return Explain(step, rows.Err())
}

// One reads a statement's only row. Its error matches sql.ErrNoRows if there is none.
func (d *Database) One(ctx context.Context, step, statement string, args []any, into ...any) error {
	result := sql.ErrNoRows
	if err := d.Each(ctx, step, statement, args, func(rows *sql.Rows) error {
		result = rows.Scan(into...)
		return nil
	}); err != nil {
		return err
	}
	return Explain(step, result)
}

// Optional reads one row that a server may lack, or keep from the login.
func (d *Database) Optional(ctx context.Context, step, statement string, args []any, into ...any) (known bool, err error) {
	err = d.One(ctx, step, statement, args, into...)
	if IsWithheld(err) || errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}
