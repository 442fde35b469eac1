package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"

	"github.com/lsnflow/lsnflow/internal/retry"
)

// After a switchover, old connections lead to one server and new ones to another. A row from a server that lags would
// overwrite a newer change, so all that belongs together is read from the server that gave the catalog.

// idleConnections is package sql's default.
const idleConnections = 2

var errOtherServer = fmt.Errorf("connections to the source lead to different servers, as after a failover: %w", retry.ErrStartOver)

func (d *Database) identitySQL() string {
	if d.mariaDB {
		return "SELECT CONCAT_WS('/', @@server_id, @@hostname, @@port)"
	}
	return "SELECT @@server_uuid"
}

func (d *Database) identityOf(ctx context.Context, conn *sql.Conn) (identity string, err error) {
	err = conn.QueryRowContext(ctx, d.identitySQL()).Scan(&identity)
	return identity, d.explain("read the server's id", err)
}

// confirmServer ends a connection, and all that are idle, unless two servers are the same.
func (d *Database) confirmServer(conn *sql.Conn, is, expected string) error {
	if is == expected {
		return nil
	}
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	d.db.SetMaxIdleConns(0)
	d.db.SetMaxIdleConns(idleConnections)
	return errOtherServer
}

// eachOn is each on one server alone.
func (d *Database) eachOn(ctx context.Context, server, step, statement string, args []any, scan func(*sql.Rows) error) error {
	return d.withConn(ctx, step, func(conn *sql.Conn) error {
		identity, err := d.identityOf(ctx, conn)
		if err == nil {
			err = d.confirmServer(conn, identity, server)
		}
		if err != nil {
			return err
		}
		return d.query(ctx, conn, step, statement, args, scan)
	})
}

// Lineage tells one server from another, and nothing of a restore. MariaDB has no id that lasts but the configured one.
func (d *Database) Lineage(ctx context.Context) (lineage string, err error) {
	statement := "SELECT CONCAT('mysql/', @@server_uuid)"
	if d.mariaDB {
		statement = "SELECT CONCAT('mariadb/', @@server_id)"
	}
	err = d.one(ctx, "read the server's id", statement, nil, &lineage)
	return lineage, err
}
