// Package mysql reads the catalog and the rows of a MySQL or MariaDB database, and captures its changes from the binlog or by polls.
// Its sessions are read-only.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// The servers' error numbers.
const (
	deniedOnDatabase           = 1044
	loginFailed                = 1045
	noSuchDatabase             = 1049
	noSuchColumn               = 1054
	hostNotAllowed             = 1130
	deniedOnTable              = 1142
	deniedOnColumn             = 1143
	noSuchTable                = 1146
	noSuchIndex                = 1176
	lockTimeout                = 1205
	deadlockVictim             = 1213
	lacksPrivilege             = 1227
	definitionChanged          = 1412
	skippedForDDL              = 1684
	loginFailedWithoutPassword = 1698
	needsTLS                   = 3159
)

// Database implements source.Database.
type Database struct {
	db      *sql.DB
	name    string
	address address
	mariaDB bool
	version version
	stalls  stallLog
}

// Name implements source.Database.
func (d *Database) Name() string { return d.name }

// Close ends the connections.
func (d *Database) Close() { _ = d.db.Close() }

// Server gives the clock of the zone that the application's sessions begin in.
func (d *Database) Server(ctx context.Context) (server source.Server, err error) {
	var micros, offset int64
	err = d.one(ctx, "read the server's clock", "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)),"+
		" TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@GLOBAL.time_zone)),"+
		" CAST(@@GLOBAL.read_only AS CHAR) NOT IN ('0', 'OFF')", nil, &micros, &offset, &server.ReadOnly)
	server.UTCOffset = time.Duration(offset) * time.Second
	server.Clock = time.UnixMicro(micros).UTC().Add(server.UTCOffset)
	return server, err
}

// Denies implements source.Database.
func (d *Database) Denies(ctx context.Context, table schema.TableName) (bool, error) {
	err := d.each(ctx, "look up "+table.String(), "SELECT 1 FROM "+QuoteTable(table)+" LIMIT 0", nil, func(*sql.Rows) error { return nil })
	if denied := is(err, deniedOnTable); denied || is(err, noSuchTable) {
		return denied, nil
	}
	return false, err
}

// checkRights asks for every column, since the catalog hides one that the user may not read.
func (d *Database) checkRights(ctx context.Context, origin *source.Origin) error {
	return d.each(ctx, "read "+origin.Name.String(), "SELECT * FROM "+QuoteTable(origin.Name)+" LIMIT 0", nil, func(*sql.Rows) error { return nil })
}

// each runs one SELECT and calls scan for each row. step says what for, in errors from the server.
func (d *Database) each(ctx context.Context, step, statement string, args []any, scan func(*sql.Rows) error) error {
	return d.withConn(ctx, step, func(conn *sql.Conn) error { return d.query(ctx, conn, step, statement, args, scan) })
}

// withConn lends a connection.
func (d *Database) withConn(ctx context.Context, step string, use func(*sql.Conn) error) error {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return d.explain(step, err)
	}
	defer conn.Close()
	return use(conn)
}

// query prepares even a statement without arguments, since only then does a FLOAT come with all of its digits.
func (d *Database) query(ctx context.Context, conn *sql.Conn, step, statement string, args []any, scan func(*sql.Rows) error) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	prepared, err := conn.PrepareContext(ctx, statement)
	if err != nil {
		return d.explain(step, err)
	}
	defer prepared.Close()
	rows, err := prepared.QueryContext(ctx, args...)
	if err != nil {
		return d.explain(step, err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			abandon() // or Close would read all the rows that are left
			return err
		}
	}
	return d.explain(step, cmp.Or(rows.Err(), rows.Close()))
}

// one reads a statement's only row.
func (d *Database) one(ctx context.Context, step, statement string, args []any, into ...any) error {
	result := sql.ErrNoRows
	err := d.each(ctx, step, statement, args, func(rows *sql.Rows) error {
		result = rows.Scan(into...)
		return nil
	})
	return cmp.Or(err, d.explain(step, result))
}

// explain adds the step to an error of the driver, and the remedy if it is a lack of rights.
func (d *Database) explain(step string, err error) error {
	_, refused := errors.AsType[*driver.MySQLError](err)
	switch {
	case err == nil:
		return nil
	case is(err, deniedOnDatabase, deniedOnTable, deniedOnColumn):
		return fault.New(fault.SourceRights, "%s: %w", step, refusal{err}).
			Fix("GRANT SELECT on the whole table to the source's user, or publish a view of the columns that it may read")
	case refused:
		err = refusal{err}
	}
	return fmt.Errorf("%s: %w", step, d.stalls.behind(err))
}

// refusal is an error that the server gave, in the terms of package source.
type refusal struct{ error }

func (r refusal) Unwrap() []error {
	switch {
	case isBlocked(r.error):
		return []error{r.error, source.ErrRefused, source.ErrBlocked}
	case is(r.error, noSuchTable, noSuchColumn, noSuchIndex, definitionChanged):
		return []error{r.error, source.ErrRefused, source.ErrCatalogChanged}
	}
	return []error{r.error, source.ErrRefused}
}

// is reports whether the server answered with one of the error numbers.
func is(err error, numbers ...uint16) bool {
	answer, answered := errors.AsType[*driver.MySQLError](err)
	return answered && slices.Contains(numbers, answer.Number)
}

func isBlocked(err error) bool { return is(err, lockTimeout, deadlockVictim, skippedForDDL) }

// Quote returns name as an identifier, whatever it holds.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// QuoteTable returns a name as statements have it.
func QuoteTable(name schema.TableName) string { return Quote(name.Schema) + "." + Quote(name.Name) }
