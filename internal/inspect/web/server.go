// Package web serves the status page. It changes nothing, and shows no value of a row but its key.
package web

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"golang.org/x/sync/errgroup"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
)

// The defaults of Config.
const (
	DefaultAddr  = "127.0.0.1:8484"
	DefaultEvery = 5 * time.Second
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = time.Minute
)

// contentPolicy lets the page load only its own files, and makes the browser refuse any text as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed page
var embedded embed.FS

// Config configures Listen.
type Config struct {
	// Addr is the host and port to listen on.
	Addr string
	// Hosts holds further names by which browsers reach the page, as through a proxy.
	Hosts []string
	// Password may be empty only if nothing but this machine can reach the page.
	Password string
	// Every is the least pause between two surveys.
	Every time.Duration
	// Survey looks at the servers. An error ends Serve, so it is for wrong settings only.
	Survey func(context.Context) (*inspect.Survey, error)
	Logger *slog.Logger
}

// Server is the page of one pipeline.
type Server struct {
	listener net.Listener
	guard    *guard
	watcher  *watcher
	recent   *recentEvents
	logger   *slog.Logger
}

// Listen takes the address, unless the page would be open to others without a password. Call Serve next.
func Listen(config Config) (*Server, error) {
	config.Addr = cmp.Or(config.Addr, DefaultAddr)
	// The address that is judged is the one that is bound, whatever a name resolves to the next time.
	address, err := net.ResolveTCPAddr("tcp", config.Addr)
	if err != nil {
		return nil, fault.Settings("--addr: %w", err).Fix("give a host and a port, such as %s", DefaultAddr)
	}
	guard, err := newGuard(config, address.IP)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fault.Settings("--addr: %w", err).Fix("give a free port on an address of this machine")
	}
	if !address.IP.IsLoopback() {
		config.Logger.Warn("the page and its password cross the network unencrypted, unless a proxy with TLS is in front")
	}
	watcher := newWatcher(config.Survey, cmp.Or(config.Every, DefaultEvery))
	return &Server{listener: listener, guard: guard, watcher: watcher, recent: newRecentEvents(), logger: config.Logger}, nil
}

// URL returns where a browser on this machine finds the page.
func (s *Server) URL() string {
	address := s.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		return "http://localhost:" + strconv.Itoa(address.Port) + "/"
	}
	return "http://" + address.String() + "/"
}

// Serve surveys and answers until ctx ends, and then frees the port.
func (s *Server) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler: s.handler(ctx), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
	group.Go(func() error { return s.watcher.run(ctx) })
	group.Go(func() error {
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	_ = server.Close() // it only reads, so no request is worth waiting for
	return group.Wait()
}

// handler reads a table's events under serving, since one viewer's request fetches them for all.
func (s *Server) handler(serving context.Context) http.Handler {
	files, _ := fs.Sub(embedded, "page") // the name is valid
	routes := http.NewServeMux()
	routes.Handle("GET /", withOwnTypes(http.FileServerFS(files)))
	routes.HandleFunc("GET /api/status", s.serveStatus)
	routes.HandleFunc("GET /api/overview", s.serveOverview)
	routes.HandleFunc("GET /api/table", func(w http.ResponseWriter, r *http.Request) { s.serveTable(serving, w, r) })
	guarded := s.guard.wrap(gzhttp.GzipHandler(routes))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}
