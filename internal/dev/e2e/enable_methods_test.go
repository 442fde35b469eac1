package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/sandbox/engine"
)

// capturedAs returns the pipeline with a table file that gives dbo.T a capture, and any further options.
func (p *pipeline) capturedAs(capture string) *pipeline {
	p.t.Helper()
	return p.with(p.tableFile("{match: T, capture: " + capture + "}"))
}

// askSource returns a query's rows as one text.
func (p *pipeline) askSource(query string) string {
	p.t.Helper()
	rows, err := p.source.QueryContext(p.t.Context(), query)
	p.must(err)
	defer rows.Close()
	got, err := canonicalRows(rows)
	p.must(err)
	return strings.Join(got, "; ")
}

func (p *pipeline) expectAtSource(query, want string) {
	p.t.Helper()
	if got := p.askSource(query); got != want {
		p.t.Errorf("%s gives %q, want %q", query, got, want)
	}
}

const (
	ownTriggers   = "SELECT name FROM sys.triggers WHERE name LIKE 'lsnflow%'"
	ownTriggerIDs = "SELECT object_id FROM sys.triggers WHERE name LIKE 'lsnflow%'"
	ownLogs       = "SELECT name FROM sys.tables WHERE name LIKE 'lsnflow%'"
	hasCDCOn      = "SELECT COUNT(*) FROM sys.databases WHERE database_id = DB_ID() AND is_cdc_enabled = 1"
	trackedCount  = "SELECT COUNT(*) FROM sys.change_tracking_tables"
)

// withTrigger returns a pipeline without CDC whose dbo.T has been enabled, and a replacer for TRIG_ and LOG_.
func withTrigger(t *testing.T, columns string) (*pipeline, *strings.Replacer) {
	t.Helper()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t)).capturedAs("trigger")
	p.exec("CREATE TABLE dbo.T (" + columns + ")")
	p.run(0, "enable", "T")
	return p, strings.NewReplacer("TRIG_", p.askSource(ownTriggers), "LOG_", p.askSource(ownLogs))
}

func (c *process) expectNoOutput(words ...string) *process {
	c.pipeline.t.Helper()
	for _, word := range words {
		if strings.Contains(c.stdout.String()+c.stderr.String(), word) {
			c.pipeline.t.Errorf("the output has %q:\n%s%s", word, &c.stdout, &c.stderr)
		}
	}
	return c
}

func (c *process) expectWarning(words ...string) *process {
	c.pipeline.t.Helper()
	for _, word := range words {
		if !strings.Contains(c.stderr.String(), word) {
			c.pipeline.t.Errorf("standard error lacks %q:\n%s", word, &c.stderr)
		}
	}
	return c
}

func TestEachMethodsScriptGrantsWhatThePipelineNeedsAndLeavesCDCOff(t *testing.T) {
	t.Parallel()
	for capture, grants := range map[string]int{"tracking": 2, "trigger": 3, "column, column: rv": 1, "compare": 1} {
		t.Run(capture, func(t *testing.T) {
			t.Parallel()
			admin := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t)).capturedAs(capture)
			admin.exec("CREATE TABLE dbo.T (id int PRIMARY KEY, rv rowversion); INSERT dbo.T (id) VALUES (1)")
			reader, login := admin.asNewLogin()
			script := admin.run(0, "enable", "T", "--print", "--user", login).expectNoOutput("cdc", "DATABASE STATE").stdout.String()
			if got := strings.Count(script, "\nGRANT "); got != grants {
				t.Errorf("got %d grants, want %d:\n%s", got, grants, script)
			}
			admin.execScript(script)
			first := admin.askSource(ownTriggerIDs)
			admin.execScript(script)
			admin.run(0, "enable", "T").expectNoOutput("done:")
			admin.expectAtSource(ownTriggerIDs, first)
			admin.expectAtSource(hasCDCOn, "0")

			reader.sync()
			admin.exec("INSERT dbo.T (id) VALUES (2)")
			if published, _ := reader.sync(); published.Creates+published.Updates != 1 {
				t.Errorf("got %+v", published)
			}
		})
	}
}

func TestEnableTurnsCDCOnOnlyForTheTablesThatUseIt(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), "")
	p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY); CREATE TABLE dbo.U (id int PRIMARY KEY); CREATE TABLE dbo.Spare (v int)",
		"CREATE VIEW dbo.V AS SELECT id FROM dbo.T", "CREATE VIEW dbo.W AS SELECT id FROM dbo.T")
	p.set("EXCLUDE_TABLES=Spare", p.tableFile("{match: T, capture: tracking}", "{match: 'dbo.S*', capture: trigger}", "{match: V, key: id, capture: compare}"))
	p.run(0, "enable", "dbo.*").expectOutput("dbo.V needs nothing", "dbo.Spare is left alone").expectNoOutput("dbo.W")
	p.expectInstances("dbo_U")
	p.expectAtSource("SELECT retention_period, retention_period_units_desc, is_auto_cleanup_on FROM sys.change_tracking_databases", "3|DAYS|1")
	p.expectAtSource(trackedCount, "1")
	p.run(2, "enable", "W").expectMessage("is a view", "capture: compare")
}

func TestEnableRefusesAPolledTableThatWouldStopTheProducer(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), "")
	p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY, code int NOT NULL UNIQUE, rv rowversion); INSERT dbo.T (id, code) VALUES (1, 1), (2, 2)",
		"CREATE TABLE dbo.Heap (v int); CREATE TABLE dbo.Fine (id int PRIMARY KEY)", "CREATE VIEW dbo.V AS SELECT id FROM dbo.T")
	for _, c := range []struct {
		table, options, word string
		code                 int
	}{
		{"Heap", "capture: trigger", "no primary key", 3},
		{"Heap", "capture: compare, destination: {mode: log}", "needs one", 3},
		{"Heap", "capture: trigger, destination: {mode: log}", "needs one", 3},
		{"T", "capture: column, column: code", "cannot be polled by", 2},
		{"T", "capture: column, column: nothing", "cannot be polled by", 2},
		{"T", "capture: tracking, key: code", "primary key", 3},
		{"T", "capture: trigger, key: rv", "cannot log", 3},
		{"T", "capture: trigger, max_rows: 1", "max_rows", 3},
		{"V", "capture: trigger, key: id", "is a view", 2},
		{"V", "capture: tracking, key: id", "is a view", 2},
	} {
		file := p.tableFile("{match: Fine, capture: trigger}", fmt.Sprintf("{match: %s, %s}", c.table, c.options))
		p.with(file).run(c.code, "enable", "Fine", c.table).expectMessage(c.word)
	}
	p.expectAtSource(ownLogs, "")
	p.expectAtSource("SELECT COUNT(*) FROM sys.change_tracking_databases", "0")
}

func TestAScriptWithoutSightOfTheTableHasAllButATrigger(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), "")
	p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY)")
	blind, login := p.asNewLogin()
	blind.capturedAs("trigger").run(3, "enable", "T", "--print").expectMessage("SELECT on the table")
	p.execScript(blind.capturedAs("tracking").run(0, "enable", "T", "--print", "--user", login).expectOutput("could not be read").stdout.String())
	p.expectAtSource(trackedCount, "1")

	// The login now sees the table, and never the log of a trigger that is made without a grant.
	blind.capturedAs("trigger").run(0, "enable", "T", "--print").expectOutput("-- - A statement with OUTPUT", "CREATE TRIGGER")
	p.capturedAs("trigger").run(0, "enable", "T").expectWarning("error 334", "HasTrigger", "TRUNCATE").expectOutput("--capture tracking")
	sound := p.askSource(ownTriggerIDs)
	p.execScript(blind.capturedAs("trigger").run(0, "enable", "T", "--print").stdout.String())
	p.expectAtSource(ownTriggerIDs, sound)
}

func TestWithoutCDCEnableNamesTheOtherMethods(t *testing.T) {
	t.Parallel()
	for _, edition := range []*engine.Edition{engine.Express, engine.Web} {
		server := testenv.StandIn(t)
		server.SetEdition(edition)
		p := newPipelineFrom(t, server.URL(), "")
		p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY)")
		p.run(3, "enable", "T").expectMessage("no CDC", "tracking", "trigger", "column", "compare")
		p.run(3, "enable", "T", "--print").expectMessage("no CDC")
		p.capturedAs("tracking").run(0, "enable", "T")
		p.expectAtSource(trackedCount, "1")
	}
}

func TestATriggerLogsBothSpellingsOfAKeyWithAnOddName(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), "").capturedAs("trigger")
	p.skipOnBabelfish("takes no ] in a column's name")
	p.exec("CREATE TABLE dbo.T (n decimal(9,2), v int, [it's]] k] varchar(9) COLLATE Latin1_General_CI_AS, PRIMARY KEY ([it's]] k], n))")
	p.run(0, "enable", "T")
	names := strings.NewReplacer("LOG_", p.askSource(ownLogs))
	p.exec("INSERT dbo.T VALUES (1, 0, 'a')", "UPDATE dbo.T SET [it's]] k] = 'A'", "DELETE dbo.T")
	p.expectAtSource(names.Replace("SELECT CAST([it's]] k] AS nvarchar(9)) COLLATE Latin1_General_CS_AS AS k FROM dbo.LOG_ WHERE n = 1 ORDER BY k"), "a; a; A; A")
	p.expectAtSource(names.Replace("SELECT COUNT(*) FROM dbo.LOG_ WHERE n IS NULL"), "1")
	p.run(0, "enable", "T").expectOutput("has its trigger already").expectNoOutput("done:", "334", "resync")
}

func TestEnableMendsATriggerSoThatTheGapShows(t *testing.T) {
	t.Parallel()
	const unlogged = "INSERT dbo.T VALUES (2, 2)"
	for cause, damage := range map[string][]string{
		"it was disabled":     {"ALTER TABLE dbo.T DISABLE TRIGGER TRIG_", unlogged},
		"it was dropped":      {"DROP TRIGGER dbo.TRIG_", unlogged},
		"it was altered":      {"DROP TRIGGER dbo.TRIG_", "CREATE TRIGGER dbo.TRIG_ ON dbo.T AFTER DELETE AS SET NOCOUNT ON", unlogged},
		"its log is missing":  {unlogged, "DROP TABLE dbo.LOG_"},
		"its log was emptied": {unlogged, "DELETE dbo.LOG_"},
		"no longer fits":      {unlogged, "ALTER TABLE dbo.LOG_ ALTER COLUMN id smallint"},
		"or was altered":      {unlogged, "DROP TABLE dbo.LOG_", "CREATE TABLE dbo.LOG_ (id int)"},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			p, names := withTrigger(t, idAndValue)
			p.insert("T", "1, 1")
			p.sync()
			for _, batch := range damage {
				p.exec(names.Replace(batch))
			}
			p.run(0, "enable", "T").expectOutput(cause, "lsnflow resync dbo.")
			p.run(0, "enable", "T").expectNoOutput("done:")
			p.insert("T", "70000, 3")
			p.producerStops("gap in dbo.")
			p.run(0, "resync", "T")
			p.sync()
			p.expect("T", "1|1", "2|2", "70000|3")
		})
	}
}

func TestALogFollowsANewKeyAndKeepsItsGrants(t *testing.T) {
	t.Parallel()
	p, names := withTrigger(t, "id int NOT NULL UNIQUE, code int NOT NULL")
	reader, login := p.asNewLogin()
	p.run(0, "enable", "T", "--user", login)
	p.exec("ALTER TABLE dbo.T ADD PRIMARY KEY (code)")
	p.run(0, "enable", "T").expectNoOutput("done:")

	p.capturedAs("trigger, key: code").run(0, "enable", "T").expectOutput("no longer fits the key")
	p.insert("T", "1, 7")
	reader.source = openDatabase(t, "sqlserver", reader.settings().SourceURL)
	reader.expectAtSource(names.Replace("SELECT code FROM dbo.LOG_ WHERE code IS NOT NULL"), "7")
	p.must(reader.source.Close())
}

func TestAFailedInstallLeavesWritesWorking(t *testing.T) {
	t.Parallel()
	server := testenv.StandIn(t)
	p := newPipelineFrom(t, server.URL(), "").capturedAs("trigger")
	p.exec("CREATE TABLE dbo.T (" + idAndValue + ")")
	p.run(0, "enable", "T")
	trigger, log := p.askSource(ownTriggerIDs), p.askSource(ownLogs)
	script := p.capturedAs("trigger, key: v").run(0, "enable", "T", "--print").stdout.String()

	// This breaks the last statement, after the old trigger has gone and the log has been altered.
	_, err := p.source.ExecContext(t.Context(), strings.NewReplacer("\nGO\n", "\n", "ON [dbo].[T]\n", "ON [dbo].[Gone]\n").Replace(script))
	if err == nil || !strings.Contains(err.Error(), "Gone") {
		t.Fatalf("got %v", err)
	}
	p.insert("T", "1, 1")
	p.expectAtSource(ownTriggerIDs, trigger)
	p.expectAtSource("SELECT id FROM "+log+" WHERE id IS NOT NULL", "1")
}

func TestANewTriggerLeavesTheLogOfANamesakeAlone(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), "").capturedAs("trigger")
	p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY)", "CREATE TABLE dbo.U (u int PRIMARY KEY)")
	number := p.askSource("SELECT OBJECT_ID('dbo.T')")
	p.exec("CREATE TABLE dbo.lsnflow_log_"+number+" (u int)",
		"CREATE TRIGGER dbo.lsnflow_trigger_"+number+" ON dbo.U AFTER INSERT AS INSERT dbo.lsnflow_log_"+number+" (u) SELECT u FROM inserted")
	p.run(0, "enable", "T")
	p.insert("T", "1")
	p.run(0, "disable", "T")
	p.insert("U", "2")
	p.expectAtSource("SELECT u FROM dbo.lsnflow_log_"+number, "2")
}

func TestAWriterNeedsNoGrantOnTheLogAndTheReaderSeesTheTrigger(t *testing.T) {
	t.Parallel()
	if testenv.UsesStandIn(t) {
		t.Skip("only a sysadmin writes to the stand-in")
	}
	p, names := withTrigger(t, idAndValue)
	user, login := p.asNewLogin()
	p.exec(fmt.Sprintf("CREATE USER [%[1]s] FOR LOGIN [%[1]s]; GRANT INSERT ON dbo.T TO [%[1]s]", login))
	user.source = openDatabase(t, "sqlserver", user.settings().SourceURL)
	user.insert("T", "1, 1")
	if _, err := user.source.ExecContext(t.Context(), names.Replace("SELECT id FROM dbo.LOG_")); err == nil {
		t.Error("a writer may read the log")
	}
	p.run(0, "enable", "T", "--user", login)
	user.expectAtSource(ownTriggers, names.Replace("TRIG_"))
	user.expectAtSource(names.Replace("SELECT id FROM dbo.LOG_ WHERE id IS NOT NULL"), "1")
	user.exec(names.Replace("DELETE dbo.LOG_ WHERE id = 1"))
	p.must(user.source.Close())
}
