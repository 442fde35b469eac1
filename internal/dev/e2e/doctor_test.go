package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect/doctor"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
)

// diagnosis is what doctor found.
type diagnosis struct {
	t *testing.T
	doctor.Report
}

func (p *pipeline) diagnose(exitCode int) diagnosis {
	p.t.Helper()
	d := diagnosis{p.t, outputAs[doctor.Report](p.run(exitCode, "doctor", "--json"))}
	for _, f := range d.Findings {
		if (f.Result == fault.Failure || f.Result == fault.Warning) && f.Fix == "" {
			p.t.Errorf("no fix in %+v", f)
		}
	}
	return d
}

// has checks for a finding that has all the words in its area, check, message and fix.
func (d diagnosis) has(result fault.Result, words ...string) diagnosis {
	d.t.Helper()
	if !slices.ContainsFunc(d.Findings, func(f fault.Finding) bool { return f.Result == result && containsAll(fmt.Sprint(f), words...) }) {
		d.t.Errorf("no %s with %q in %+v", result, words, d.Findings)
	}
	return d
}

func TestDoctorFindsEveryProblemInOneRun(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	p.exec("EXEC sys.sp_cdc_enable_db", "CREATE TABLE dbo.Off_ (id int PRIMARY KEY)")
	p.create("Keyless", "v int")
	p.create("Odd", "id int PRIMARY KEY, v json")
	p.create("Narrow", "id int PRIMARY KEY, body nvarchar(max)")
	p.create("Filled", "id int PRIMARY KEY")
	p.exec("ALTER TABLE dbo.Filled ADD later int", "EXEC sys.sp_cdc_change_job @job_type = N'cleanup', @retention = 90")
	p.execAtDestination("Narrow", "CREATE TABLE {table} (id INTEGER PRIMARY KEY)")
	p.execAtDestination("Filled", "CREATE TABLE {table} (id INTEGER); INSERT INTO {table} VALUES (1)")
	_, err := kadm.NewClient(p.brokerClient()).CreateTopic(t.Context(), 1, -1, map[string]*string{"retention.ms": new("1000")}, p.controlTopics().CutsTopic())
	p.must(err)

	p.with("TABLES=Keyless,Odd,Narrow,Filled,Off_,Missing", "VERSION=x").diagnose(3).
		has(fault.Warning, "LSNFLOW_VERSION").
		has(fault.Failure, "dbo.Keyless", "LSNFLOW_KEY_COLUMNS").
		has(fault.Failure, "dbo.Odd.v", "LSNFLOW_EXCLUDE_COLUMNS").
		has(fault.Failure, "lsnflow enable dbo.Off_").
		has(fault.Failure, "Missing", "no such table").
		has(fault.Warning, "dbo.Filled.later", "lsnflow enable").
		has(fault.Warning, "1h30m", "sp_cdc_change_job").
		has(fault.Warning, "dbo.Narrow.body", "max text repl size").
		has(fault.OK, "Agent").
		has(fault.Failure, "lsnflow.cuts", "retention.ms").
		has(fault.Failure, "destination", "no column for body").
		has(fault.Failure, "destination", "--adopt").
		has(fault.Warning, "destination", "dbo_Filled", "no unique index")
}

func TestDoctorGoesOnAfterAWrongPasswordAndNeverPrintsIt(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	address, err := url.Parse(p.settings().SourceURL)
	p.must(err)
	const password = "wr0ng-s3cret"
	address.User = url.UserPassword("nobody", password)
	p.set("SOURCE_URL=" + address.String())
	p.diagnose(3).has(fault.Failure, "source", "LSNFLOW_SOURCE_URL").has(fault.OK, "kafka").has(fault.OK, "destination")
	for exitCode, command := range map[int]string{3: "doctor", 2: "status"} {
		if c := p.run(exitCode, command); strings.Contains(c.stdout.String()+c.stderr.String(), password) {
			t.Errorf("%s printed the password", command)
		}
	}
}

func TestDoctorAsksTheRegistryBeforeTheProducerDoes(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("t", "id int PRIMARY KEY")
	p.sync()
	p.diagnose(0).has(fault.OK, "registry", "compatible")

	registry, err := url.Parse(p.settings().RegistryURL)
	p.must(err)
	routes := http.NewServeMux()
	routes.Handle("/", httputil.NewSingleHostReverseProxy(registry))
	routes.HandleFunc("POST /compatibility/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"is_compatible":false}`) })
	strict := httptest.NewServer(routes)
	defer strict.Close()
	p.with("REGISTRY_URL="+strict.URL).diagnose(3).has(fault.Failure, "registry", "dbo.t-value", "compatibility")
}

func TestDoctorRefusesADestinationThatTheConsumerWould(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLServer(t))
	p.create("t", "code varchar(9) NOT NULL PRIMARY KEY")
	p.diagnose(3).has(fault.Failure, "string key", "LSNFLOW_TOPIC_PARTITIONS=1")
	p.allowStringKeys()
	p.diagnose(0)
	p.with("DEST_URL="+p.settings().SourceURL).diagnose(3).has(fault.Failure, "itself a source")
}

// A stall takes real time to show, so one wait serves every stage.
func TestAStoppedCaptureJobOrWorkerShowsWithinAMinute(t *testing.T) {
	t.Parallel()
	newPublished := func() *pipeline {
		p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
		p.exec("EXEC sys.sp_cdc_enable_db")
		p.create("t", "id int PRIMARY KEY", "1")
		p.publish()
		return p
	}
	idle, p := newPublished(), newPublished()
	idle.with("POLL_INTERVAL=1s").startProducer()
	p.sync()
	p.exec("EXEC sys.sp_cdc_stop_job")
	stoppedAt := time.Now()
	p.insert("t", "2")
	reader, login := p.asNewLogin()
	p.run(0, "enable", "t", "--user", login)
	p.exec("REVOKE VIEW DATABASE STATE FROM [" + login + "]")

	// The bound is on when a look begins, so a slow machine cannot break it.
	watched, err := drivers.Connect(t.Context(), p.settings().SourceURL, drivers.Options{})
	p.must(err)
	defer watched.Database.Close()
	for ticks := time.Tick(time.Second); ; <-ticks {
		waited := time.Since(stoppedAt)
		health, err := watched.Monitor.Health(t.Context())
		if p.must(err); health.State == source.CaptureStopped {
			break
		} else if waited > 50*time.Second {
			t.Fatalf("after %s: %+v", waited, health)
		}
	}
	p.diagnose(3).has(fault.Failure, "capture job is stopped", "sp_cdc_start_job")
	p.expectStalled("capture", "producer")
	p.run(3, "status", "--max-lag", "1h").expectMessage("capture stage")
	reader.diagnose(0).has(fault.Skipped, "cannot tell", "VIEW DATABASE STATE")
	reader.run(0, "status").expectOutput("cannot tell")

	// Where nothing has changed for as long, capture and the producer are well. This one never had a consumer.
	idle.diagnose(0).has(fault.OK, "capture job")
	idle.expectStalled("consumer")

	p.exec("EXEC sys.sp_cdc_start_job")
	p.awaitCaptured()
	p.diagnose(0).has(fault.OK, "capture job")
}

func TestCaptureThatFailsOrCannotBeSeen(t *testing.T) {
	t.Parallel()
	server := testenv.StandIn(t)
	p := newPipelineFrom(t, server.URL(), "")
	p.exec("EXEC sys.sp_cdc_enable_db")
	p.create("t", "id int PRIMARY KEY, v varchar(20)")
	p.insert("t", "1, 's3cret'")
	p.awaitCaptured()

	server.SetReadOnly(true)
	p.diagnose(0).has(fault.Skipped, "read-only replica")
	server.SetReadOnly(false)

	// The change table still holds the text, which capture cannot convert.
	p.exec("DELETE dbo.t", "ALTER TABLE dbo.t ALTER COLUMN v int")
	watched, err := drivers.Connect(t.Context(), server.URL(), drivers.Options{})
	p.must(err)
	defer watched.Database.Close()
	p.eventually(func() error {
		health, err := watched.Monitor.Health(t.Context())
		if p.must(err); health.State != source.CaptureStopped || !strings.Contains(health.Reason, "error 245") || strings.Contains(health.Reason, "s3cret") {
			return fmt.Errorf("got %+v", health)
		}
		return nil
	})
}
