package browser

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/web"
	"github.com/lsnflow/lsnflow/producer"
)

// pipeline is one test's source, topics and SQLite destination. Its methods fail the test on any error.
type pipeline struct {
	t *testing.T

	mu sync.Mutex
	// environment holds the settings, as NAME=value. The last entry for a name wins.
	environment []string
	// alter changes each survey before the page reads it, unless it is nil.
	alter func(*inspect.Survey)
}

func newPipeline(t *testing.T) *pipeline {
	t.Helper()
	p := newPipelineFrom(t, testenv.SQLServer(t))
	p.exec("EXEC sys.sp_cdc_enable_db")
	return p
}

func newPipelineFrom(t *testing.T, sourceURL string) *pipeline {
	t.Helper()
	testenv.Chromium(t)
	p := &pipeline{t: t}
	p.set("SOURCE_URL="+sourceURL, "DEST_URL="+testenv.SQLite(t), "PIPELINE="+testenv.Name(t),
		"KAFKA_BROKERS="+strings.Join(testenv.Kafka(t), ","), "REGISTRY_URL="+testenv.Registry(t))
	return p
}

func (p *pipeline) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// set changes settings, given without LSNFLOW_, for the next survey and for the workers that start from now on.
func (p *pipeline) set(entries ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, entry := range entries {
		p.environment = append(p.environment, "LSNFLOW_"+entry)
	}
}

func (p *pipeline) useTableFile(text string) {
	p.t.Helper()
	path := filepath.Join(p.t.TempDir(), "tables.yaml")
	p.must(os.WriteFile(path, []byte(text), 0o600))
	p.set("CONFIG=" + path)
}

func (p *pipeline) load() (*config.Settings, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	settings, err := config.Load(p.environment, "")
	if err != nil {
		return nil, err
	}
	return settings, settings.UseTableFile("")
}

func (p *pipeline) settings() *config.Settings {
	p.t.Helper()
	settings, err := p.load()
	p.must(err)
	return settings
}

func (p *pipeline) logger() *slog.Logger { return p.settings().Logger(p.t.Output()) }

func (p *pipeline) execIn(driver, address string, statements []string) {
	p.t.Helper()
	db, err := sql.Open(driver, address)
	p.must(err)
	defer db.Close()
	for _, statement := range statements {
		_, err := db.ExecContext(p.t.Context(), statement)
		p.must(err)
	}
}

func (p *pipeline) exec(statements ...string) {
	p.t.Helper()
	p.execIn("sqlserver", p.settings().SourceURL, statements)
}

func (p *pipeline) execAtDestination(statements ...string) {
	p.t.Helper()
	p.execIn("sqlite", strings.TrimPrefix(p.settings().DestURL, "sqlite:"), statements)
}

// create makes a table in dbo, inserts rows and then captures it.
func (p *pipeline) create(table, columns string, rows ...string) {
	p.t.Helper()
	p.exec(fmt.Sprintf("CREATE TABLE dbo.[%s] (%s)", table, columns),
		fmt.Sprintf("INSERT dbo.[%s] VALUES (%s)", table, strings.Join(rows, "), (")),
		fmt.Sprintf("EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'%s', @capture_instance = N'%s', @role_name = NULL",
			strings.ReplaceAll(table, "'", "''"), testenv.Name(p.t)))
}

// inBackground runs work until the test ends.
func (p *pipeline) inBackground(work func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := work(p.t.Context()); err != nil && p.t.Context().Err() == nil {
			p.t.Error(err)
		}
	})
	p.t.Cleanup(running.Wait)
}

func (p *pipeline) producer(once bool) func(context.Context) error {
	p.t.Helper()
	c, err := p.settings().Producer()
	p.must(err)
	c.Once, c.Logger = once, p.logger()
	return func(ctx context.Context) error {
		_, err := producer.Run(ctx, c)
		return err
	}
}

func (p *pipeline) consumer(once bool) func(context.Context) error {
	p.t.Helper()
	c, err := p.settings().Consumer()
	p.must(err)
	c.Once, c.Logger = once, p.logger()
	return func(ctx context.Context) error {
		_, err := consumer.Run(ctx, c)
		return err
	}
}

// startWorkers lets the producer catch up first, so that the consumer finds a pipeline.
func (p *pipeline) startWorkers() {
	p.t.Helper()
	p.must(p.producer(true)(p.t.Context()))
	p.inBackground(p.producer(false))
	p.inBackground(p.consumer(false))
}

func (p *pipeline) survey(ctx context.Context) (*inspect.Survey, error) {
	s, err := p.load()
	if err != nil {
		return nil, err
	}
	c := inspect.Config{Pipeline: control.Pipeline(s.Pipeline), SourceURL: s.SourceURL, DestURL: s.DestURL, Kafka: s.Kafka}
	var rulesErr, namerErr error
	c.Rules, rulesErr = s.Rules()
	c.Namer, namerErr = c.Pipeline.TopicNamer(s.Topic, c.Mode)
	if err := errors.Join(rulesErr, namerErr); err != nil {
		return nil, err
	}
	c.Destination = s.Destination(c.Rules)
	seen := inspect.Take(ctx, c)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.alter != nil {
		p.alter(seen)
	}
	return seen, nil
}

func (p *pipeline) alterSurveys(alter func(*inspect.Survey)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alter = alter
}

// serve starts the status page, and returns its address.
func (p *pipeline) serve() string {
	p.t.Helper()
	server, err := web.Listen(web.Config{Addr: "127.0.0.1:0", Every: 500 * time.Millisecond, Survey: p.survey, Logger: p.logger()})
	p.must(err)
	p.inBackground(server.Serve)
	return server.URL()
}

// expectNowhere checks all that the page can fetch about some tables.
func (p *pipeline) expectNowhere(page string, tables []string, secrets ...string) {
	p.t.Helper()
	paths := []string{"api/status", "api/overview"}
	for _, table := range tables {
		paths = append(paths, "api/table?name="+table)
	}
	for _, path := range paths {
		response, err := http.Get(page + path)
		p.must(err)
		body, err := io.ReadAll(response.Body)
		p.must(errors.Join(err, response.Body.Close()))
		for _, secret := range secrets {
			if response.StatusCode != http.StatusOK || strings.Contains(string(body), secret) {
				p.t.Errorf("%s: want 200 without %q, got %s: %s", path, secret, response.Status, body)
			}
		}
	}
}
