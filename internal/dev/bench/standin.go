package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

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
	// Standard input closes when the benchmark ends, however that happens.
	ctx, orphaned := context.WithCancel(ctx)
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); orphaned() }()
	<-ctx.Done()
	return nil
}

// standIn is a running serve.
type standIn struct {
	addresses
	stop func()
}

func startStandIn(ctx context.Context) (*standIn, error) {
	cmd := self(ctx, serveRole)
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
	s := &standIn{stop: func() { _ = stdin.Close(); _ = cmd.Wait() }}
	if err := json.NewDecoder(stdout).Decode(&s.addresses); err != nil {
		s.stop()
		return nil, fmt.Errorf("start the stand-in: %w", err)
	}
	return s, nil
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
