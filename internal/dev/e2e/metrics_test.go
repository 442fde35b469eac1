package e2e

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/telemetry"
	"github.com/lsnflow/lsnflow/producer"
)

// endpoint is a worker's HTTP server.
type endpoint struct {
	pipeline *pipeline
	address  string
	stop     func()
}

func serveWorker[Config, Summary any](p *pipeline, role telemetry.Role, run func(context.Context, Config) (Summary, error), c Config) endpoint {
	recorder := telemetry.NewRecorder(role, p.settings().Pipeline)
	server, err := telemetry.Start("127.0.0.1:0", recorder, p.logger(string(role)))
	p.must(err)
	p.t.Cleanup(server.Close)
	stop := background(p.t, func(ctx context.Context, c Config) (Summary, error) { return run(telemetry.With(ctx, recorder), c) }, c)
	return endpoint{p, server.Addr(), func() { stop() }}
}

func (p *pipeline) serveProducer() endpoint {
	return serveWorker(p, telemetry.Producer, producer.Run, p.producerConfig())
}

func (p *pipeline) serveConsumer() endpoint {
	return serveWorker(p, telemetry.Consumer, consumer.Run, p.consumerConfig())
}

// get returns the status code and the body, or the error.
func (e endpoint) get(path string) string {
	response, err := http.Get("http://" + e.address + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // a body that is cut short fails the check that follows
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func (e endpoint) awaitAnswer(path, prefix string) {
	e.pipeline.t.Helper()
	e.pipeline.eventually(func() error {
		if got := e.get(path); !strings.HasPrefix(got, prefix) {
			return fmt.Errorf("%s answers %q, want %q", path, got, prefix)
		}
		return nil
	})
}

// awaitBetween waits for a series, given without lsnflow_ and with at most one label, to have a value in a range.
func (e endpoint) awaitBetween(series string, least, most float64) {
	e.pipeline.t.Helper()
	name, label, _ := strings.Cut(series, " ")
	line := regexp.MustCompile(`(?m)^lsnflow_` + name + `\{.*` + label + `.*\} (.+)$`)
	e.pipeline.eventually(func() error {
		found := line.FindStringSubmatch(e.get("/metrics"))
		if found == nil {
			return fmt.Errorf("there is no series %s", series)
		}
		if value, _ := strconv.ParseFloat(found[1], 64); value < least || value > most {
			time.Sleep(200 * time.Millisecond) // a scrape costs more than most checks
			return fmt.Errorf("%s, want %v to %v", found[0], least, most)
		}
		return nil
	})
}

func (e endpoint) awaitValue(series string, want float64) {
	e.pipeline.t.Helper()
	e.awaitBetween(series, want, want)
}

func TestTheRulesTheDashboardAndTheDocsNameMetricsThatExist(t *testing.T) {
	t.Parallel()
	p, _ := newEmbedded(t, testenv.SQLite(t))
	p.create("Slow", "id int PRIMARY KEY", idRows("%d", 1, 400)...)
	p.createPolled(byTime, idAndValue)
	p.pollBy(byTime)
	p.set("LOAD_ROWS_PER_SECOND=4")
	publisher, applier := p.serveProducer(), p.serveConsumer()
	publisher.awaitValue("poll_interval_seconds", 1)
	publisher.awaitBetween(`load_rows table="Slow"`, 1, 399)
	publisher.awaitValue(`load_estimated_rows table="Slow"`, 400)
	publisher.awaitValue("loading_tables", 1)
	publisher.awaitValue("capture_running", 1)
	publisher.awaitBetween("retention_headroom_seconds", 71*3600, 72*3600)
	applier.awaitBetween("consumer_lag_seconds", 0, patience.Seconds())
	applier.awaitBetween("commits_total", 1, 1000)
	served := publisher.get("/metrics") + applier.get("/metrics")

	var text string
	for _, path := range []string{"deploy/prometheus/alerts.yml", "deploy/grafana/dashboard.json", "docs/operate/monitoring.md"} {
		data, err := os.ReadFile(filepath.Join("../../..", path))
		p.must(err)
		text = string(data)
		names := regexp.MustCompile(`\b(lsnflow|go|process)_[a-z_]+`).FindAllString(text, -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(served) {
				t.Errorf("%s names %s, which no worker serves", path, name)
			}
		}
	}
	for _, found := range regexp.MustCompile(`# TYPE (lsnflow_\w+)`).FindAllStringSubmatch(served, -1) {
		if !strings.Contains(text, "`"+found[1]+"`") {
			t.Errorf("docs/operate/monitoring.md lacks %s", found[1])
		}
	}
}

func TestMetricsCountEventsAndParkedRows(t *testing.T) {
	t.Parallel()
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			p, _ := newEmbedded(t, testenv.SQLite(t))
			p.create("T", "id int PRIMARY KEY, note varchar(max)", "1, 'a'", "2, 'b'", "3, 'c'", "4, 'd'")
			p.set("CONSISTENCY="+consistency, "MAX_EVENT_BYTES=2kB", "ON_OVERSIZE=park", "ON_REJECT=park")
			publisher, applier := p.serveProducer(), p.serveConsumer()
			applier.awaitValue("applied_events_total", 4)
			publisher.awaitValue("loading_tables", 0)
			p.exec("INSERT dbo.T VALUES (5, 'e'), (6, 'f'), (7, 'g')", "UPDATE dbo.T SET note = 'x' WHERE id < 3", "DELETE dbo.T WHERE id = 3",
				"INSERT dbo.T VALUES (8, '"+strings.Repeat("x", 3000)+"')")
			for op, want := range map[string]float64{"r": 4, "c": 3, "u": 2, "d": 1} {
				publisher.awaitValue(`published_events_total op="`+op+`"`, want)
			}
			publisher.awaitValue("parked_rows", 1)
			applier.awaitValue("applied_events_total", 10)
			applier.awaitValue("active", 1)
			applier.awaitBetween("consumer_lag_seconds", 0, 60)
			applier.awaitBetween(`table_lag_seconds table="T"`, 0, 60)
			if consistency == "transaction" {
				applier.awaitBetween("latency_seconds_count", 1, 4)
			}

			applier.stop()
			p.execAtDestination("T", "CREATE TRIGGER refuse BEFORE INSERT ON {table} WHEN new.id = 9 BEGIN SELECT RAISE(ABORT, 'no'); END")
			p.exec("INSERT dbo.T VALUES (9, 'i')")
			publisher.awaitValue(`published_events_total op="c"`, 4)
			_, err := p.tryConsume()
			p.must(err)
			p.serveConsumer().awaitValue("parked_rows", 1)
		})
	}
}

func TestASpareIsReadyAndTakesOver(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY", "1")
	for _, serve := range []func() endpoint{p.serveProducer, p.serveConsumer} {
		first := serve()
		first.awaitBetween("commits_total", 1, 1000)
		first.awaitAnswer("/readyz", "200 active")
		second := serve()
		second.awaitAnswer("/readyz", "200 spare")
		second.awaitAnswer("/healthz", "200")
		second.awaitValue("active", 0)
		first.stop()
		second.awaitAnswer("/readyz", "200 active")
	}
}

func TestAWorkerThatKeepsFailingIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY", "1")
	publisher := p.serveProducer()
	publisher.awaitValue("capture_running", 1)
	publisher.awaitValue("loading_tables", 0)
	servers.SQLServer.Close()
	publisher.awaitAnswer("/readyz", "503 failing")
	publisher.awaitBetween("errors_total", 2, 1000)
	publisher.awaitAnswer("/healthz", "200")
}

func TestTheLagOfAStuckProducerGrows(t *testing.T) {
	t.Parallel()
	p, _ := newEmbedded(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY")
	p.publish()
	publisher := p.with("POLL_INTERVAL=1h").serveProducer()
	publisher.awaitValue("producer_lag_seconds", 0)
	p.insert("T", "1")
	publisher.awaitBetween("producer_lag_seconds", 1, patience.Seconds())
	publisher.awaitBetween(`table_lag_seconds table="T"`, 1, patience.Seconds())
	publisher.awaitBetween("retention_headroom_seconds", 71*3600, 72*3600-1)
}

func TestAStoppedCaptureJobShowsInTheMetricsWithinAMinute(t *testing.T) {
	t.Parallel()
	p, _ := newEmbedded(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY", "1")
	publisher := p.serveProducer()
	publisher.awaitValue("capture_running", 1)

	// A producer that serves no metrics still tells its log.
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	p.must(err)
	defer func() { _ = log.Close() }()
	plain := p.with("PIPELINE=" + testenv.Name(t)).producerConfig()
	plain.Logger = slog.New(slog.NewTextHandler(log, nil))
	defer background(t, producer.Run, plain)()
	logged := func(words string) func() error {
		return func() error {
			if text, _ := os.ReadFile(log.Name()); strings.Count(string(text), words) != 1 {
				return fmt.Errorf("want %q once in:\n%s", words, text)
			}
			return nil
		}
	}

	p.exec("EXEC sys.sp_cdc_stop_job @job_type = N'capture'")
	stopped := time.Now()
	publisher.awaitValue("capture_running", 0)
	if took := time.Since(stopped); took > time.Minute {
		t.Errorf("it took %s", took)
	}
	publisher.awaitAnswer("/readyz", "200 active")
	p.eventually(logged("sp_cdc_start_job"))
	p.exec("EXEC sys.sp_cdc_start_job @job_type = N'capture'")
	publisher.awaitValue("capture_running", 1)
	p.eventually(logged("runs again"))
	p.must(logged("sp_cdc_start_job")())
}
