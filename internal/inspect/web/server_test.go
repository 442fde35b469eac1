package web

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
)

const password = "correct horse"

var paths = []string{"", "app.js", "api/status", "api/overview", "api/table?name=dbo.T"}

// serve starts the page of a pipeline with one table and no servers, and counts its surveys.
func serve(t *testing.T, config Config) (url string, surveys *atomic.Int64) {
	t.Helper()
	surveys = new(atomic.Int64)
	config.Addr, config.Every, config.Logger = "127.0.0.1:0", time.Hour, slog.New(slog.DiscardHandler)
	config.Survey = func(context.Context) (*inspect.Survey, error) {
		surveys.Add(1)
		table := new(inspect.Table)
		table.Name.Schema, table.Name.Name = "dbo", "T"
		return &inspect.Survey{Tables: []*inspect.Table{table}}, nil
	}
	server, err := Listen(config)
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(serving.Wait)
	<-server.watcher.ready
	return server.URL(), surveys
}

// request sends host as the Host header, and given as the password, unless they are empty.
func request(t *testing.T, method, url, host, given string) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	r.Host = host
	if given != "" {
		r.SetBasicAuth("anyone", given)
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response
}

func TestEveryPathChecksTheHostAndThePassword(t *testing.T) {
	open, _ := serve(t, Config{})
	locked, _ := serve(t, Config{Password: password, Hosts: []string{"Status.Example"}})
	for _, c := range []struct {
		url, host, password string
		want                int
	}{
		{open, "", "", http.StatusOK},
		{open, "LOCALHOST.:9000", "", http.StatusOK},
		{open, "[::1]:9000", "", http.StatusOK},
		{open, "other.example", "", http.StatusForbidden},
		{open, "localhost.other.example", "", http.StatusForbidden},
		{open, "127.0.0.1.other.example:8484", "", http.StatusForbidden},
		{open, "0.0.0.0:8484", "", http.StatusForbidden},
		{open, "192.0.2.1", "", http.StatusForbidden},
		{open, ":8484", "", http.StatusForbidden},
		{locked, "", "", http.StatusUnauthorized},
		{locked, "status.example", password + "!", http.StatusUnauthorized},
		{locked, "status.example:443", password, http.StatusOK},
		{locked, "192.0.2.1:8484", password, http.StatusOK},
		{locked, "other.example", password, http.StatusForbidden},
	} {
		for _, path := range paths {
			response := request(t, http.MethodGet, c.url+path, c.host, c.password)
			if response.StatusCode != c.want {
				t.Errorf("/%s as %q with password %q: got %s, want %d", path, c.host, c.password, response.Status, c.want)
			}
			if policy := response.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
				t.Errorf("/%s has the policy %q", path, policy)
			}
		}
	}
}

func TestOtherMachinesNeedAPassword(t *testing.T) {
	loopback, public := net.IPv4(127, 0, 0, 1), net.IPv4(192, 0, 2, 1)
	for name, c := range map[string]struct {
		config    Config
		listensOn net.IP
		want      string
	}{
		"only a port":      {Config{}, nil, "LSNFLOW_UI_PASSWORD"},
		"every address":    {Config{}, net.IPv6unspecified, "LSNFLOW_UI_PASSWORD"},
		"another address":  {Config{Addr: "localhost:80"}, public, "LSNFLOW_UI_PASSWORD"},
		"a proxy":          {Config{Hosts: []string{"status.example"}}, loopback, "LSNFLOW_UI_PASSWORD"},
		"a short password": {Config{Password: "hunter2"}, public, "too short"},
		"a wildcard":       {Config{Password: password, Hosts: []string{"*"}}, public, "--host"},
		"a URL":            {Config{Password: password, Hosts: []string{"https://status.example"}}, public, "--host"},
	} {
		if _, err := newGuard(c.config, c.listensOn); !errors.Is(err, fault.ErrSettings) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want a refusal with %q", name, err, c.want)
		}
	}
	if _, err := newGuard(Config{Password: password}, public); err != nil {
		t.Error(err)
	}
}

func TestViewersShareOneSurveyAndChangeNothing(t *testing.T) {
	url, surveys := serve(t, Config{})
	for range 10 {
		for _, path := range paths {
			request(t, http.MethodGet, url+path, "", "")
			if response := request(t, http.MethodPost, url+path, "", ""); response.StatusCode != http.StatusMethodNotAllowed {
				t.Fatalf("POST /%s: %s", path, response.Status)
			}
		}
	}
	if surveys.Load() != 1 {
		t.Errorf("%d surveys, want 1", surveys.Load())
	}
}
