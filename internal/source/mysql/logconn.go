package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
)

// logConn asks one server about its binlog, and opens readers of it. An offset means nothing on any other.
type logConn struct {
	db       *Database
	conn     *sql.Conn
	identity string
	server   binlog.Server
}

// connectLog returns a connection that the caller closes.
func (d *Database) connectLog(ctx context.Context) (_ *logConn, err error) {
	c := &logConn{db: d}
	if c.conn, err = d.db.Conn(ctx); err != nil {
		return nil, d.explain("connect", err)
	}
	if c.identity, err = d.identityOf(ctx, c.conn); err != nil {
		c.close()
		return nil, err
	}
	a := d.address
	c.server = binlog.Server{
		MariaDB: d.mariaDB, Address: a.server, User: a.user, Password: a.password, TLS: a.tls, Dial: dial, IdentitySQL: d.identitySQL(),
		Admit: func(identity string) error { return d.confirmServer(c.conn, identity, c.identity) },
	}
	return c, nil
}

func (c *logConn) close() { _ = c.conn.Close() }

// withLog lends a connection.
func (d *Database) withLog(ctx context.Context, use func(*logConn) error) error {
	c, err := d.connectLog(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	return d.explainLog(use(c))
}

// show returns the rows of a statement as text, in one round trip.
func (c *logConn) show(ctx context.Context, statement string) (table [][]string, err error) {
	rows, err := c.conn.QueryContext(ctx, statement)
	if err != nil {
		return nil, c.db.explain(statement, err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		cells, into := make([]sql.RawBytes, len(columns)), make([]any, len(columns))
		for i := range cells {
			into[i] = &cells[i]
		}
		err = rows.Scan(into...)
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = string(cell)
		}
		table = append(table, row)
	}
	return table, c.db.explain(statement, cmp.Or(err, rows.Err()))
}

// set reads an expression whose value is a set of GTIDs.
func (c *logConn) set(ctx context.Context, expression string) (binlog.Set, error) {
	rows, err := c.show(ctx, "SELECT "+expression)
	if err != nil {
		return binlog.Set{}, err
	}
	return c.server.ParseSet(ownerNumber.ReplaceAllString(rows[0][0], ""))
}

// ownerNumber is what gtid_owned adds to each GTID.
var ownerNumber = regexp.MustCompile(`#\d+`)

// logStatus is where the log ends, and whether it leaves databases out.
type logStatus struct {
	end      source.BinlogOffset
	executed string
	filtered bool
}

var errNoBinlog = errors.New("the server writes no binlog")

func (c *logConn) status(ctx context.Context) (status logStatus, err error) {
	statement := "SHOW MASTER STATUS"
	if !c.db.mariaDB && c.db.version.atLeast(8, 2) {
		statement = "SHOW BINARY LOG STATUS"
	}
	rows, err := c.show(ctx, statement)
	if len(rows) == 0 {
		return status, cmp.Or(err, errNoBinlog)
	}
	row := append(rows[0], "")
	status = logStatus{end: source.BinlogOffset{File: row[0]}, filtered: row[2] != "" || row[3] != "", executed: row[4]}
	status.end.Byte, err = strconv.ParseInt(row[1], 10, 64)
	return status, err
}

// horizon takes one statement. MySQL counts a transaction as executed once the tables show it. MariaDB counts it sooner,
// but knows the offset that a snapshot would have.
func (c *logConn) horizon(ctx context.Context) (h binlog.Horizon, err error) {
	if !c.db.mariaDB {
		status, err := c.status(ctx)
		if err != nil {
			return h, err
		}
		shown, err := c.server.ParseSet(status.executed)
		return binlog.Horizon{End: status.end, Shown: &shown}, err
	}
	rows, err := c.show(ctx, `SHOW SESSION STATUS LIKE 'Binlog\_snapshot\_%'`)
	if len(rows) != 2 {
		return h, cmp.Or(err, errNoBinlog)
	}
	h.End.File = rows[0][1]
	h.End.Byte, err = strconv.ParseInt(rows[1][1], 10, 64)
	return h, err
}

// logged returns all that the server has logged, or has purged.
func (c *logConn) logged(ctx context.Context) (binlog.Set, error) {
	if c.db.mariaDB {
		return c.set(ctx, "@@GLOBAL.gtid_binlog_pos")
	}
	return c.set(ctx, "@@GLOBAL.gtid_executed")
}

const visibilityPause = 5 * time.Millisecond

// shown is logged, but returns only once the tables show all of it.
func (c *logConn) shown(ctx context.Context) (binlog.Set, error) {
	logged, err := c.logged(ctx)
	if err != nil || !c.db.mariaDB {
		return logged, err
	}
	status, err := c.status(ctx)
	for err == nil {
		var h binlog.Horizon
		if h, err = c.horizon(ctx); err == nil && !h.End.Before(status.end) {
			break
		}
		err = cmp.Or(err, retry.Sleep(ctx, visibilityPause))
	}
	return logged, err
}

// files names those of the binlog, the oldest first.
func (c *logConn) files(ctx context.Context) (names []string, err error) {
	rows, err := c.show(ctx, "SHOW BINARY LOGS")
	for _, row := range rows {
		names = append(names, row[0])
	}
	if len(names) == 0 {
		return nil, cmp.Or(err, errNoBinlog)
	}
	return names, err
}

// firstEvent is the offset in each file that follows its magic number.
const firstEvent = 4

// before returns the transactions that precede a file.
func (c *logConn) before(ctx context.Context, file string) (binlog.Set, error) {
	literal := "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(file) + "'"
	if c.db.mariaDB {
		return c.set(ctx, fmt.Sprintf("BINLOG_GTID_POS(%s, %d)", literal, firstEvent))
	}
	events, err := c.show(ctx, "SHOW BINLOG EVENTS IN "+literal+" LIMIT 1, 1")
	if err != nil {
		return binlog.Set{}, err
	}
	// The file does not list those that came with a dump.
	purged, err := c.set(ctx, "@@GLOBAL.gtid_purged")
	if err != nil || len(events) == 0 || events[0][2] != "Previous_gtids" {
		return purged, err
	}
	return c.server.ParseSet(strings.Trim(events[0][5]+","+purged.String(), ","))
}

// purged returns the transactions that the log no longer has.
func (c *logConn) purged(ctx context.Context) (binlog.Set, error) {
	if !c.db.mariaDB {
		return c.set(ctx, "@@GLOBAL.gtid_purged")
	}
	files, err := c.files(ctx)
	if err != nil {
		return binlog.Set{}, err
	}
	return c.before(ctx, files[0])
}
