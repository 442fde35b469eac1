package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/sandbox"
)

// lacks checks that no finding has any of the words.
func (d diagnosis) lacks(words ...string) {
	d.t.Helper()
	for _, f := range d.Findings {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(fmt.Sprint(f), word) }) {
			d.t.Errorf("unwanted: %+v", f)
		}
	}
}

// methodsOutput is what the JSON of status and of plan says of capture, as a script reads it.
type methodsOutput struct {
	Destination struct {
		Consistent bool
		AllPolled  bool `json:"all_polled"`
	}
	Tables []struct {
		Name, Method, Mode, Reload string
		PublishLag                 *float64 `json:"publish_lag_seconds"`
		Polls                      *struct {
			Poll, Comparison *struct {
				Age *float64 `json:"age_seconds"`
			}
		}
	}
}

// asReader returns the pipeline under a login with some grants and no others.
func (p *pipeline) asReader(grants ...string) (reader *pipeline, name string) {
	p.t.Helper()
	reader, name = p.asNewLogin()
	p.exec(fmt.Sprintf("CREATE USER [%s] FOR LOGIN [%[1]s]", name))
	for _, grant := range grants {
		p.exec(fmt.Sprintf("GRANT %s TO [%s]", grant, name))
	}
	return reader, name
}

func TestTheCommandsKnowEachMethodInADatabaseWithoutCDC(t *testing.T) {
	eachPolling(t, pollings, func(t *testing.T, method polling) {
		p := newPolled(t, method, "destination: {mode: soft_delete}")
		name := string(p.tableState("T").Method())
		p.diagnose(0).has(fault.OK, "capture: "+name, "dbo.T").has(fault.OK, "can poll dbo.T").has(fault.OK, "no gap").
			lacks("CDC", "cdc", "Agent", "capture job", "could not check")
		p.run(0, "plan").expectOutput("dbo.T: capture " + name + ", mode soft_delete\n")
		p.run(0, "status", "--max-lag", "1h").expectOutput("never marked consistent, as every table is polled", "compared")
		// The state and the destination say it all.
		for _, seen := range []*pipeline{p, p.with("SOURCE_URL=", "CONFIG=")} {
			got := outputAs[methodsOutput](seen.run(0, "status", "--json"))
			table := got.Tables[0]
			if table.Method != name || table.Mode != "soft_delete" || table.PublishLag != nil || got.Destination.Consistent || !got.Destination.AllPolled {
				t.Errorf("got %+v", got)
			}
			poll, comparison := table.Polls.Poll, table.Polls.Comparison
			if (poll != nil && poll.Age != nil) != (method != byComparison) || (comparison != nil && comparison.Age != nil) != (method != byTracking) {
				t.Errorf("got the poll %+v and the comparison %+v", poll, comparison)
			}
		}
		for _, seen := range []*pipeline{p, p.with("CONFIG="), p.with("KAFKA_BROKERS=")} {
			seen.run(3, "changes", "dbo.T").expectMessage("capture: "+name, "only CDC keeps past changes")
		}
	})
}

func TestSelectAloneSufficesBesideAnotherPipelinesCDC(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	p.exec("EXEC sys.sp_cdc_enable_db", "CREATE TABLE dbo.T (id int PRIMARY KEY)")
	p.create("Others", "id int PRIMARY KEY")
	p.exec("EXEC sys.sp_cdc_stop_job @job_type = N'capture'")
	p.pollBy(byComparison)
	reader, _ := p.asReader("SELECT ON dbo.T")
	reader.diagnose(0).lacks("CDC", "cdc", "Agent", "capture job")
	reader.sync()
	reader.diagnose(0).lacks("CDC", "cdc", "Agent", "capture job")
	reader.run(0, "status", "--max-lag", "1h").expectOutput("not used, as every table is polled")
	reader.run(3, "changes", "dbo.T").expectMessage("only CDC keeps past changes")
}

func TestTheCommandsTellPolledTablesFromThoseOfTheLog(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("Logged", idAndValue, "1, 1")
	p.exec("CREATE VIEW dbo.V AS SELECT id, v FROM dbo.Logged")
	const view = "{match: dbo.V, capture: compare, key: id}"
	p.set(p.tableFile(view))
	p.sync()
	p.diagnose(0).has(fault.OK, "the database has CDC").has(fault.OK, "capture: compare", "dbo.V").has(fault.OK, "cleanup is")
	p.run(0, "status").expectOutput("apart from the polled tables", "dbo.V is compared every 1h")
	got := outputAs[methodsOutput](p.run(0, "status", "--json")).Tables
	if got[0].Method != "cdc" || got[0].Mode != "mirror" || got[0].PublishLag == nil || got[0].Polls != nil || got[1].PublishLag != nil {
		t.Errorf("got %+v", got)
	}
	p.exec("INSERT dbo.Logged VALUES (2, 77)")
	p.run(0, "changes", "dbo.Logged").expectOutput("77")
	p.run(3, "changes", "dbo.V").expectMessage("only CDC keeps past changes")

	moved := p.with(p.tableFile(view, "{match: dbo.Logged, capture: compare}"))
	const why = "its capture changes from cdc to compare"
	moved.run(0, "plan").expectOutput("dbo.Logged: capture compare, mode mirror; it will be loaded again: " + why)
	moved.run(0, "status").expectOutput(why)
	moved.diagnose(0).has(fault.Warning, "dbo.Logged", why)
	if got := outputAs[methodsOutput](moved.run(0, "plan", "--json")).Tables; got[0].Reload != why || got[1].Reload != "" {
		t.Errorf("got %+v", got)
	}

	small := p.with(p.tableFile("{match: dbo.V, capture: compare, key: id, max_rows: 1}"))
	small.diagnose(3).has(fault.Failure, "dbo.V", "more than 1 rows", "max_rows")
}

func TestTheStalePlaceOfAnUnloggedPipelineIsNoGap(t *testing.T) {
	t.Parallel()
	server := testenv.StandIn(t)
	p := newPipelineFrom(t, server.URL(), testenv.SQLite(t))
	p.exec("EXEC sys.sp_cdc_enable_db")
	p.create("T", idAndValue, "1, 0")
	p.exec("INSERT dbo.T VALUES (2, 0)")
	p.sync()
	p.pollBy(byComparison)
	p.sync()

	server.SetClock(time.Now().UTC().AddDate(0, 0, 10))
	p.create("Logged", "id int PRIMARY KEY", "1")
	p.exec("INSERT dbo.Logged VALUES (2)")
	p.purge("dbo_T")
	p.purge("dbo_Logged")
	p.diagnose(0).has(fault.OK, "no gap").lacks("cleanup may")
	p.run(0, "status", "--max-lag", "1h")
	p.sync()
	p.expect("Logged", "1", "2")
}

func TestAGapAndATableThatIsTooLargeShowBeforeTheProducerMeetsThem(t *testing.T) {
	t.Parallel()
	p, _ := newPolledOnStandIn(t, byTracking)
	p.exec("INSERT dbo.T VALUES (4, 4)")
	p.sync()
	p.exec("TRUNCATE TABLE dbo.T", "INSERT dbo.T (id, v) VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (7, 7), (8, 8), (9, 9)")
	p.diagnose(3).has(fault.Failure, "gap in dbo.T", "truncated", "lsnflow resync dbo.T")
	p.run(3, "status").expectMessage("gap in dbo.T")
	p.run(0, "plan").expectOutput("gap in dbo.T")
	p.run(0, "resync", "dbo.T")
	p.sync()
	p.diagnose(0)

	p.pollBy(byTracking, "compare_every: 1h", "max_rows: 10")
	p.diagnose(0).has(fault.Warning, "dbo.T has 9 rows", "max_rows")
	p.pollBy(byTracking, "compare_every: 1h", "max_rows: 8")
	p.diagnose(3).has(fault.Failure, "more than 8 rows", "max_rows")
	p.run(3, "status").expectMessage("more than 8 rows")
	p.run(0, "plan").expectOutput("more than 8 rows")
}

func TestDoctorChecksChangeTracking(t *testing.T) {
	t.Parallel()
	p, _ := newPolledOnStandIn(t, byTracking, "compare_every: never")
	p.diagnose(0).has(fault.OK, "keeps changes for 3").lacks("never arrive")
	reader, name := p.asReader("SELECT ON dbo.T")
	reader.diagnose(3).has(fault.Failure, "GRANT VIEW CHANGE TRACKING ON [dbo].[T]").lacks("cdc")
	p.exec("GRANT VIEW CHANGE TRACKING ON dbo.T TO ["+name+"]", "ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = 90 MINUTES)")
	reader.diagnose(0).has(fault.Warning, "1h30m", "CHANGE_RETENTION = 3 DAYS")
	p.exec("ALTER DATABASE CURRENT SET CHANGE_TRACKING (AUTO_CLEANUP = OFF)")
	reader.diagnose(0).has(fault.Warning, "AUTO_CLEANUP = ON")
}

func TestDoctorChecksATriggerAndItsLog(t *testing.T) {
	t.Parallel()
	p, server := newPolledOnStandIn(t, byTrigger)
	log := fmt.Sprintf("[dbo].[lsnflow_log_%d]", p.tableState("T").SourceID)
	reader, name := p.asReader("SELECT ON SCHEMA::dbo")
	reader.diagnose(0).has(fault.Warning, "may not prune", "GRANT DELETE ON "+log)
	p.exec("GRANT DELETE ON "+log+" TO ["+name+"]", "INSERT dbo.T VALUES (4, 4), (5, 5)")
	reader.diagnose(0).lacks("prune", "still has")

	server.SetClock(time.Now().UTC().AddDate(0, 0, 6))
	reader.diagnose(0).has(fault.Warning, "no producer prunes", "lsnflow_log_")
	p.sync()
	p.sync()
	reader.diagnose(0).lacks("prune")

	p.pollBy(byComparison)
	p.diagnose(0).has(fault.Warning, "still has the trigger", "lsnflow disable dbo.T --capture trigger")
}

func TestDoctorChecksAColumn(t *testing.T) {
	t.Parallel()
	p, server := newPolledOnStandIn(t, byRowversion, "compare_every: never")
	const index = "CREATE INDEX [lsnflow_poll] ON [dbo].[T] ([mark])"
	late, err := server.BeginLate(sandbox.Database, "INSERT dbo.T (id, v) VALUES (4, 4)")
	p.must(err)
	p.diagnose(0).has(fault.Warning, index).has(fault.Warning, "never arrive", "deletes").has(fault.Warning, "MIN_ACTIVE_ROWVERSION", "dbo.T")
	p.must(late.Commit())
	p.exec(index)
	p.diagnose(0).has(fault.OK, "no open transaction").lacks("CREATE INDEX")
}

func TestAParkedRowOfAPolledTableIsListedAndRetried(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byComparison)
	p.set("ON_REJECT=park")
	p.execAtDestination("T", "CREATE TRIGGER refuse BEFORE INSERT ON {table} WHEN new.id = 9 BEGIN SELECT RAISE(ABORT, 'no'); END")
	p.exec("INSERT dbo.T VALUES (9, 9)")
	p.sync()
	p.execAtDestination("T", "DROP TRIGGER refuse")
	p.run(0, "parked", "--retry").expectOutput("dbo.T", "destination")
	p.sync()
	p.expect("T", "1|0", "2|0", "3|0", "9|9")
}

func TestMetricsCountWhatOnlyAComparisonFound(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTime)
	// Neither the delete nor the update, which leaves the column at NULL, shows in a poll.
	p.exec("DELETE dbo.T WHERE id = 1", "UPDATE dbo.T SET v = 1, mark = NULL WHERE id = 2", "INSERT dbo.T (id, v) VALUES (4, 4)")
	began := float64(time.Now().Unix())
	publisher := p.serveProducer()
	publisher.awaitValue(`published_events_total op="c"`, 1)
	publisher.awaitValue(`comparison_interval_seconds method="column"`, 3600)
	publisher.awaitBetween(`last_poll_timestamp_seconds table="T"`, began, began+patience.Seconds())
	publisher.awaitBetween("last_comparison_timestamp_seconds", began-patience.Seconds(), began+1)
	publisher.awaitValue(`comparison_events_total op="c"`, 0)
	publisher.awaitValue("hashed_rows", 4)
	publisher.stop()

	p.pollBy(byTime, "compare_every: 1s")
	publisher = p.serveProducer()
	publisher.awaitValue("hashed_rows", 3)
	for op, want := range map[string]float64{"c": 0, "u": 1, "d": 1} {
		publisher.awaitValue(`comparison_events_total op="`+op+`"`, want)
	}
	publisher.awaitBetween("last_comparison_timestamp_seconds", began, began+2*patience.Seconds())
}
