package mssql

import (
	"bufio"
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	driver "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/lsnflow/lsnflow/internal/loopback"
	"github.com/lsnflow/lsnflow/internal/stall"
)

const (
	connectTimeout  = 8 * time.Second
	readBufferBytes = 64 << 10
)

var errRouted = errors.New("routes the unencrypted connection to another machine")

// watchedDialer opens connections that the context's stall.Watch and login can end.
type watchedDialer struct {
	net.Dialer
	// loopbackOnly is set for a connection that is unencrypted only because it is on loopback. A server can route a
	// login elsewhere, as an availability group does for a reader.
	loopbackOnly bool
}

func (d *watchedDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); d.loopbackOnly && !loopback.Is(host) {
		return nil, errRouted
	}
	conn, err := d.Dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	conn = stall.From(ctx).Wrap(conn)
	if network == "tcp" {
		conn = bufferedConn{conn, bufio.NewReaderSize(conn, readBufferBytes)}
	}
	if l, ok := ctx.Value(loginKey{}).(*login); ok {
		l.add(conn)
	}
	return conn, nil
}

// bufferedConn spares two system calls for each packet of 4 KiB, since the driver reads its header and its body apart.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// login holds the sockets of a login that is under way. The driver ignores the context once one is open.
type login struct {
	mu      sync.Mutex
	sockets []net.Conn
}

type loginKey struct{}

func (l *login) add(socket net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sockets = append(l.sockets, socket)
}

func (l *login) abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
}

// Connect logs in within seconds, or fails.
func (e endpoint) Connect(ctx context.Context) (sqldriver.Conn, error) {
	l := new(login)
	ctx, cancel := context.WithTimeoutCause(context.WithValue(ctx, loginKey{}, l), connectTimeout, fmt.Errorf("no answer in %s", connectTimeout))
	defer cancel()
	keep := context.AfterFunc(ctx, l.abandon)
	conn, err := e.Connector.Connect(ctx)
	if keep() {
		return conn, err
	}
	if err == nil {
		_ = conn.Close()
	}
	return nil, context.Cause(ctx)
}

// endpoint connects to one server.
type endpoint struct {
	*driver.Connector
	config msdsn.Config
}

// failover holds a connection string's server, and then its failover partner if it has one.
type failover []endpoint

// newFailover reaches no server. Its errors complete a sentence that begins with the setting's name.
func newFailover(connection string) (failover, error) {
	given, err := readOptions(connection)
	if err != nil {
		return nil, err
	}
	var servers failover
	for _, server := range given.byServer() {
		connector, config, err := newConnector(server)
		if err != nil {
			return nil, err
		}
		servers = append(servers, endpoint{connector, config})
	}
	return servers, nil
}

func (f failover) Driver() sqldriver.Driver { return f[0].Driver() }

func (f failover) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := f[0].Connect(ctx)
	if err == nil || len(f) == 1 {
		return conn, err
	}
	conn, partnerErr := f[1].Connect(ctx)
	if partnerErr != nil {
		// The first error stays text: a mirror refuses every login, which is no reason to stop trying.
		return nil, fmt.Errorf("%s, and its failover partner %s: %w", err.Error(), f[1].config.Host, partnerErr)
	}
	return conn, nil
}
