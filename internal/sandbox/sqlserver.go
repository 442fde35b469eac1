package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"sync"

	"github.com/lsnflow/lsnflow/internal/sandbox/engine"
	"github.com/lsnflow/lsnflow/internal/sandbox/tds"
)

// Database is the name of the stand-in's first database.
const Database = "sandbox"

const admin = "sa"

// SQLServer is the stand-in: a test server that speaks SQL Server's protocol,
// evaluates a subset of T-SQL and models change data capture.
type SQLServer struct {
	// Server has the controls, such as the clock, faults and backups.
	*engine.Server
	wire     tds.Server
	password string
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
	clients  sync.Map // whose keys are their connections
}

// StartSQLServer starts the stand-in alone, on a free loopback port.
func StartSQLServer() (*SQLServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the SQL Server stand-in: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	password := rand.Text()
	server := engine.NewServer(Database, admin, password)
	s := &SQLServer{
		Server:   server,
		wire:     tds.Server{Engine: server},
		password: password,
		listener: listener,
		stop:     stop,
	}
	s.running.Go(s.accept)
	s.running.Go(func() { s.RunCapture(ctx) })
	return s, nil
}

// accept serves clients until the listener closes, and then drops them.
func (s *SQLServer) accept() {
	defer s.DropConnections()
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.clients.Store(conn, nil)
		s.running.Go(func() {
			defer s.clients.Delete(conn)
			s.wire.Serve(conn)
		})
	}
}

// URL returns a connection URL for the first database, password included.
func (s *SQLServer) URL() string {
	u := url.URL{
		Scheme:   "sqlserver",
		User:     url.UserPassword(admin, s.password),
		Host:     s.listener.Addr().String(),
		RawQuery: "database=" + Database + "&encrypt=disable",
	}
	return u.String()
}

// Close stops the server and waits for its work to end.
func (s *SQLServer) Close() {
	s.stop()
	s.listener.Close()
	s.running.Wait()
}

// DropConnections closes every client's connection. Open transactions roll back.
func (s *SQLServer) DropConnections() {
	for conn := range s.clients.Range {
		conn.(net.Conn).Close()
	}
}

// Statements returns the number of requests served so far.
func (s *SQLServer) Statements() int64 { return s.wire.Requests.Load() }
