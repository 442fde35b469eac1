package sqlscript

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/lsnflow/lsnflow/internal/loopback"
	"github.com/lsnflow/lsnflow/internal/sandbox/engine"
)

const connectTimeout = 15 * time.Second

// ErrNoSandbox means that a URL does not lead to a running sandbox.
var ErrNoSandbox = errors.New("no sandbox is running there")

// Session is one connection to a sandbox, so that USE and SET last from batch to batch.
type Session struct {
	// Results receives rows and the text of PRINT, and Notes what was left out of a script or done for it.
	Results, Notes io.Writer
	// Counts adds the number of rows that each statement changed to Results.
	Counts bool

	db      *sql.DB
	conn    *sql.Conn
	url     url.URL
	skipped bool // a definition has been left out
}

// Connect refuses any server but a sandbox. It dials only loopback, and asks the server what it is before anything else.
func Connect(ctx context.Context, sourceURL string) (*Session, error) {
	given, err := url.Parse(sourceURL)
	if err != nil || given.Scheme != "sqlserver" || !loopback.Is(given.Hostname()) || given.Port() == "" {
		return nil, fmt.Errorf("%w: a sandbox has a sqlserver URL with a loopback address and a port", ErrNoSandbox)
	}
	// Other options are dropped, since one could name a second server.
	s := &Session{Results: io.Discard, Notes: io.Discard, url: url.URL{Scheme: given.Scheme, User: given.User, Host: given.Host}}
	connector, err := mssql.NewConnector(s.urlOf(given.Query().Get("database")))
	if err != nil {
		return nil, fmt.Errorf("%w: its URL is damaged", ErrNoSandbox)
	}
	connector.Dialer = onlyAddress(given.Host)
	s.db = sql.OpenDB(connector)
	if err := s.open(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("%w: %w", ErrNoSandbox, err)
	}
	return s, nil
}

func (s *Session) open(ctx context.Context) (err error) {
	ctx, stop := context.WithTimeout(ctx, connectTimeout)
	defer stop()
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	var version string
	if err := s.conn.QueryRowContext(ctx, "SELECT @@VERSION").Scan(&version); err != nil {
		return err
	}
	if version != engine.Version {
		return errors.New("another server answers")
	}
	return nil
}

// onlyAddress dials one address, even if the server there redirects its clients.
type onlyAddress string

func (a onlyAddress) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, string(a))
}

func (s *Session) urlOf(database string) string {
	u := s.url
	u.RawQuery = url.Values{"database": {database}, "encrypt": {"disable"}}.Encode()
	return u.String()
}

// Close rolls back what is still open.
func (s *Session) Close() {
	if s.conn != nil {
		s.conn.Close()
	}
	s.db.Close()
}
