package mysql

import (
	"context"
	"crypto/tls"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/stall"
)

const (
	connectTimeout = 8 * time.Second
	// idleTimeout lets go of a connection before a server or a proxy does.
	idleTimeout = 30 * time.Second
)

// sessionSQL overrides every default of the server's that would change what a read gives. The limits on sorting let the
// longest key be compared whole, and a merge of indexes would have each page sorted.
// Only MySQL runs the comment, without which it keeps a table's row count for a day.
var sessionSQL = []string{
	"SET NAMES utf8mb4",
	"SET SESSION sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', autocommit = 1, sql_auto_is_null = 0, sql_big_selects = 1," +
		" sql_select_limit = 18446744073709551615, max_sort_length = 65536, sort_buffer_size = 4194304, net_write_timeout = 3600," +
		" optimizer_switch = 'index_merge=off'," +
		fmt.Sprintf(" lock_wait_timeout = %[1]d, innodb_lock_wait_timeout = %[1]d", source.ShortLockWait/time.Second) +
		" /*!80003 , information_schema_stats_expiry = 0 */",
	"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
}

// Connect opens the database of a URL. The caller closes it.
func Connect(ctx context.Context, url string) (*Database, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	return connectTo(ctx, a, a.database)
}

// connectTo has its sessions begin in a database, or in none.
func connectTo(ctx context.Context, a address, database string) (*Database, error) {
	d := &Database{address: a}
	config := driver.NewConfig()
	config.User, config.Passwd = a.user, a.password
	config.Net, config.Addr = "tcp", a.server
	config.DBName = database
	config.TLS = a.tls
	config.DialFunc = dial
	config.Logger = &d.stalls
	config.ConnectionAttributes = "program_name:lsnflow"
	plain, err := driver.NewConnector(config)
	if err != nil {
		return nil, fault.Settings("%s cannot be used: %w", setting, err)
	}
	d.db = sql.OpenDB(connector{plain})
	d.db.SetConnMaxIdleTime(idleTimeout)
	if err = d.db.PingContext(ctx); err != nil {
		err = explainConnect(err, a)
	} else {
		err = d.identify(ctx)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func dial(ctx context.Context, network, server string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, server)
	if err != nil {
		return nil, err
	}
	return stall.From(ctx).Wrap(conn), nil
}

// connector logs in and sets up the session within seconds, or fails.
type connector struct{ sqldriver.Connector }

func (c connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	bounded, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := c.open(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("no answer in %s", connectTimeout)
	}
	return conn, err
}

func (c connector) open(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range sessionSQL {
		if _, err := conn.(sqldriver.ExecerContext).ExecContext(ctx, statement, nil); err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("set up the session: %w", err)
		}
	}
	return conn, nil
}

// stallLog keeps the cause of a stall, which the driver logs and does not return.
type stallLog struct{ cause atomic.Pointer[error] }

func (l *stallLog) Print(parts ...any) {
	for _, part := range parts {
		if err, _ := part.(error); errors.Is(err, stall.ErrStalled) {
			l.cause.Store(&err)
		}
	}
}

// behind returns the stall that has broken a connection, or else err.
func (l *stallLog) behind(err error) error {
	if !errors.Is(err, driver.ErrInvalidConn) {
		return err
	}
	if cause := l.cause.Swap(nil); cause != nil {
		return *cause
	}
	return err
}

var errDatabaseClosed = errors.New("cannot open database")

func explainConnect(err error, a address) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case is(err, deniedOnDatabase, noSuchDatabase):
		return fault.Settings("MySQL at %s %w %q for user %q", a.server, errDatabaseClosed, a.database, a.user).
			Fix("check the name in %s, and GRANT SELECT on its tables to the user, or %s", setting, askForScript(a.database))
	case is(err, loginFailed, loginFailedWithoutPassword, hostNotAllowed):
		return fault.Settings("MySQL at %s refused the login of user %q", a.server, a.user).
			Fix("check the user and password in %s, that the account allows this host, and whether it requires TLS", setting)
	case is(err, needsTLS):
		return fault.Settings("MySQL at %s requires encryption", a.server).Fix("set tls=true in %s", setting)
	case untrusted:
		return fault.Settings("cannot trust MySQL at %s: %w", a.server, err).
			Fix("in %s, name its authority's PEM file with %s=FILE, and the name that it was issued to with %s=NAME, "+
				"or check no certificate with tls=skip-verify", setting, caOption, serverNameOption)
	case errors.Is(err, driver.ErrNoTLS):
		return fault.Settings("MySQL at %s does not offer encryption", a.server).
			Fix("give the server a certificate, or set tls=false in %s to send the rows in the clear", setting)
	case errors.Is(err, driver.ErrUnknownPlugin), errors.Is(err, driver.ErrCleartextPassword), errors.Is(err, driver.ErrOldPassword):
		return fault.Settings("MySQL at %s asks user %q for a kind of login that lsnflow lacks", a.server, a.user).
			Fix("use an account with caching_sha2_password, mysql_native_password or ed25519")
	}
	return fault.New(fault.Unavailable, "cannot connect to MySQL at %s: %w", a.server, err).
		Fix("check the host and port in %s, and that the server accepts TCP", setting)
}
