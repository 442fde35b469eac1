package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/lsnflow/lsnflow/internal/sandbox"
)

// addresses are those of the stand-in's process.
type addresses struct{ Source, Registry string }

// serve runs the stand-in and a schema registry, which also tells how many statements and rows the stand-in has served.
func serve(ctx context.Context) error {
	server, err := sandbox.StartSQLServer()
	if err != nil {
		return err
	}
	registry := srfake.New()
	routes := http.NewServeMux()
	routes.Handle("/", registry.Handler())
	routes.HandleFunc("GET /statements", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, server.Statements()) })
	routes.HandleFunc("GET /rows", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, server.RowsRead()) })
	serveApicurio(routes, registry)
	if err := json.NewEncoder(os.Stdout).Encode(addresses{server.URL(), httptest.NewServer(routes).URL}); err != nil {
		return err
	}
	awaitOrphaning(ctx)
	return nil
}

// awaitOrphaning returns when standard input closes, as it does when the benchmark ends, however that happens.
func awaitOrphaning(ctx context.Context) {
	ctx, orphaned := context.WithCancel(ctx)
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); orphaned() }()
	<-ctx.Done()
}

// standIn is a running serve.
type standIn struct {
	addresses
	stop func()
}

func startStandIn(ctx context.Context) (s *standIn, err error) {
	s = &standIn{}
	s.stop, err = startServer(self(ctx, serveRole), &s.addresses)
	return s, err
}

// startServer starts a role that prints its addresses as JSON, and then serves until stop.
func startServer(cmd *exec.Cmd, addresses any) (stop func(), err error) {
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() { _ = stdin.Close(); _ = cmd.Wait() }
	if err := json.NewDecoder(stdout).Decode(addresses); err != nil {
		stop()
		return nil, fmt.Errorf("start a server: %w", err)
	}
	return stop, nil
}

func (s *standIn) work(ctx context.Context) (w work, err error) {
	if w.statements, err = s.statements(ctx); err != nil {
		return w, err
	}
	err = call(ctx, http.MethodGet, s.Registry+"/rows", nil, &w.rows)
	return w, err
}

func (s *standIn) statements(ctx context.Context) (count int, err error) {
	err = call(ctx, http.MethodGet, s.Registry+"/statements", nil, &count)
	return count, err
}
