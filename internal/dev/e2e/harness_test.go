package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/producer"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 90 * time.Second

// pipeline is one test's source database, topics and destination. Its methods fail the test on any error,
// so call them from the test's goroutine.
type pipeline struct {
	// sourceSchema is empty for dbo.
	sourceSchema string
	t            *testing.T
	source       *sql.DB
	// server is the source's address.
	server string
	// environment holds the settings, as NAME=value. The last entry for a name wins.
	environment []string
}

// newPipeline returns a pipeline from an empty database, with CDC enabled, to the destination at destURL.
func newPipeline(t *testing.T, destURL string) *pipeline {
	t.Helper()
	p := newPipelineFrom(t, testenv.SQLServer(t), destURL)
	p.exec("EXEC sys.sp_cdc_enable_db")
	return p
}

// newPipelineFrom takes the source as it is, such as a stand-in whose controls the test needs.
func newPipelineFrom(t *testing.T, sourceURL, destURL string) *pipeline {
	t.Helper()
	p := &pipeline{t: t, source: openDatabase(t, "sqlserver", sourceURL)}
	address, err := url.Parse(sourceURL)
	p.must(err)
	p.server = address.Host
	p.set("SOURCE_URL="+sourceURL, "DEST_URL="+destURL, "PIPELINE="+testenv.Name(t),
		"KAFKA_BROKERS="+strings.Join(testenv.Kafka(t), ","), "REGISTRY_URL="+testenv.SharedRegistry(t),
		"TOPIC_PARTITIONS=3", "POLL_INTERVAL=20ms")
	return p
}

// onEachDestination runs test in parallel on a new pipeline for each kind of destination. A test with a string key
// calls allowStringKeys.
func onEachDestination(t *testing.T, test func(*testing.T, *pipeline)) {
	t.Helper()
	destinations := map[string]func(testing.TB) string{"sqlite": testenv.SQLite, "postgres": testenv.Postgres, "sqlserver": testenv.SQLServer}
	for name, destination := range destinations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPipeline(t, destination(t)))
		})
	}
}

// intoSQLServer reports whether the destination is SQL Server.
func (p *pipeline) intoSQLServer() bool {
	return strings.HasPrefix(p.settings().DestURL, "sqlserver:")
}

// allowStringKeys gives new topics one partition if the destination takes string keys from no others.
func (p *pipeline) allowStringKeys() {
	if p.intoSQLServer() {
		p.set("TOPIC_PARTITIONS=1")
	}
}

func openDatabase(t *testing.T, driver, address string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (p *pipeline) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// set changes settings, given as NAME=value without LSNFLOW_, for the workers and commands that start from now on.
func (p *pipeline) set(entries ...string) {
	for _, entry := range entries {
		p.environment = append(p.environment, "LSNFLOW_"+entry)
	}
}

// with returns the same pipeline under other settings, and leaves p as it is.
func (p *pipeline) with(entries ...string) *pipeline {
	other := &pipeline{t: p.t, source: p.source, sourceSchema: p.sourceSchema, server: p.server, environment: slices.Clone(p.environment)}
	other.set(entries...)
	return other
}

func (p *pipeline) settings() *config.Settings {
	p.t.Helper()
	settings, err := config.Load(p.environment, "")
	p.must(err)
	return settings
}

// exec runs batches of T-SQL at the source. A transaction must begin and end in one batch.
func (p *pipeline) exec(batches ...string) {
	p.t.Helper()
	for _, batch := range batches {
		if err := p.execBatch(batch); err != nil {
			p.t.Fatalf("%.300s: %v", batch, err)
		}
	}
}

// insert adds rows, each a list of T-SQL literals, to a table in dbo.
func (p *pipeline) insert(table string, rows ...string) {
	p.t.Helper()
	for batch := range slices.Chunk(rows, 500) {
		p.exec(fmt.Sprintf("INSERT dbo.[%s] VALUES (%s)", table, strings.Join(batch, "), (")))
	}
}

// create makes a table in dbo, inserts rows and then captures it, so the rows arrive by a load.
func (p *pipeline) create(table, columns string, rows ...string) {
	p.t.Helper()
	p.exec(fmt.Sprintf("CREATE TABLE dbo.[%s] (%s)", table, columns))
	p.insert(table, rows...)
	p.exec(fmt.Sprintf("EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'%s', @role_name = NULL", table))
}

func (p *pipeline) logger(worker string) *slog.Logger {
	return p.settings().Logger(p.t.Output()).With("worker", worker)
}

func (p *pipeline) producerConfig() producer.Config {
	p.t.Helper()
	c, err := p.settings().Producer()
	p.must(err)
	c.Logger = p.logger("producer")
	return c
}

func (p *pipeline) consumerConfig() consumer.Config {
	p.t.Helper()
	c, err := p.settings().Consumer()
	p.must(err)
	c.Logger = p.logger("consumer")
	return c
}

// tryProduce is produce --once, in this process.
func (p *pipeline) tryProduce() (producer.Summary, error) {
	p.t.Helper()
	c := p.producerConfig()
	c.Once = true
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	return producer.Run(ctx, c)
}

// tryConsume is consume --once, in this process.
func (p *pipeline) tryConsume() (consumer.Summary, error) {
	p.t.Helper()
	c := p.consumerConfig()
	c.Once = true
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	return consumer.Run(ctx, c)
}

// sync brings the destination up to all that the source has committed.
func (p *pipeline) sync() (producer.Summary, consumer.Summary) {
	p.t.Helper()
	published, err := p.tryProduce()
	p.must(err)
	applied, err := p.tryConsume()
	p.must(err)
	return published, applied
}

// startProducer runs a producer in the background until stop is called, or the test ends. An error from the
// worker fails the test.
func (p *pipeline) startProducer() (stop func() producer.Summary) {
	p.t.Helper()
	return background(p.t, producer.Run, p.producerConfig())
}

// startConsumer is like startProducer.
func (p *pipeline) startConsumer() (stop func() consumer.Summary) {
	p.t.Helper()
	return background(p.t, consumer.Run, p.consumerConfig())
}

func background[Config, Summary any](t *testing.T, run func(context.Context, Config) (Summary, error), c Config) func() Summary {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan Summary, 1)
	go func() {
		summary, err := run(ctx, c)
		if err != nil {
			t.Errorf("%T ended with: %v", c, err)
		}
		done <- summary
	}()
	stop := sync.OnceValue(func() Summary {
		cancel()
		return <-done
	})
	t.Cleanup(func() { stop() })
	return stop
}

// eventually waits until check returns nil. It gives up at once if a background worker has failed the test.
func (p *pipeline) eventually(check func() error) {
	p.t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if p.t.Failed() || time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(25 * time.Millisecond)
	}
}
