package e2e

import (
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

// setUpCount counts what enable can give a table.
const setUpCount = "SELECT (SELECT COUNT(*) FROM sys.tables WHERE is_tracked_by_cdc = 1 OR name LIKE 'lsnflow%')" +
	" + (SELECT COUNT(*) FROM sys.triggers) + (" + trackedCount + ")"

func TestDisableUndoesEnableAndTheProducerSeesTheGap(t *testing.T) {
	t.Parallel()
	for capture, stays := range map[string]string{"cdc": "CDC stays on", "tracking": "Change Tracking stays on", "trigger": "grants stay"} {
		t.Run(capture, func(t *testing.T) {
			t.Parallel()
			p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t)).capturedAs(capture)
			p.exec("CREATE TABLE dbo.T (" + idAndValue + ")")
			p.run(0, "enable", "T")
			p.insert("T", "0, 0")
			p.sync()
			before := p.askSource(setUpCount)
			script := p.run(0, "disable", "T", "--print").expectOutput("-- The settings still have the pipeline read dbo.T").stdout.String()
			p.expectAtSource(setUpCount, before)

			p.run(0, "disable", "T").expectOutput(stays).expectWarning("still have the pipeline read dbo.T", "resync")
			p.expectAtSource(setUpCount, "0")
			p.run(0, "disable", "T").expectOutput("nothing to remove").expectNoOutput("done:", "lost")
			p.insert("T", "1, 1")

			p.run(0, "enable", "T")
			p.insert("T", "2, 2")
			p.producerStops("gap in dbo.T")
			p.execScript(script)
			p.execScript(script)
			p.expectAtSource(setUpCount, "0")
		})
	}
}

func TestDisableRemovesOnlyTheOldMethodAfterAMove(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.T (" + idAndValue + ")")
	p.capturedAs("trigger").run(0, "enable", "T")
	p.capturedAs("trigger").sync()
	p = p.capturedAs("tracking")
	p.run(0, "enable", "T").expectOutput("`lsnflow disable dbo.T --capture trigger`")
	p.sync()

	p.run(2, "disable", "T").expectMessage("several methods", "--capture trigger")
	p.run(2, "disable", "T", "--capture", "compare").expectMessage("cdc, tracking or trigger")
	p.expectAtSource(setUpCount, "3")
	p.run(0, "disable", "T", "--capture", "trigger").expectNoOutput("still have the pipeline read")
	p.expectAtSource(setUpCount, "1")
	p.insert("T", "1, 1")
	p.sync()
	p.expect("T", "1|1")
}

func TestDisableLeavesWhatEnableWouldNotHaveMadeUntilItIsNamed(t *testing.T) {
	t.Parallel()
	p, _ := newEmbedded(t, "")
	p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY); CREATE TABLE dbo.U (id int PRIMARY KEY)", enableT+", @capture_instance = N'ssis'",
		"ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON", "ALTER TABLE dbo.U ENABLE CHANGE_TRACKING",
		"CREATE TRIGGER audit ON dbo.U AFTER INSERT AS RETURN")
	p.create("Polled", idAndValue)
	p.create("Excluded", idAndValue)
	p.set("EXCLUDE_TABLES=Excluded", p.tableFile("{match: Polled, capture: compare}"))
	p.run(0, "disable", "dbo.*").expectOutput("--capture cdc", "--capture tracking").expectNoOutput("done:")
	p.run(0, "disable", "dbo.*", "--capture", "cdc,tracking,trigger").expectWarning("ssis", "other programs")
	p.expectInstances()
	p.expectAtSource(trackedCount, "0")
	p.expectAtSource("SELECT name FROM sys.triggers", "audit")
}

func TestDisableFindsWhatARenameOrADropHasLeft(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ change, table string }{
		"a renamed table":   {"EXEC sp_rename 'dbo.T', 'U', 'OBJECT'", "U"},
		"a dropped trigger": {"DROP TRIGGER dbo.TRIG_", "T"},
		"a dropped log":     {"DROP TABLE dbo.LOG_", "T"},
		"a dropped table":   {"DROP TABLE dbo.T", "LOG_"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, names := withTrigger(t, idAndValue)
			p.run(0, "disable", names.Replace("LOG_")).expectOutput("a trigger writes to it").expectNoOutput("done:")
			p.exec(names.Replace(c.change))
			if c.table != "T" {
				p.run(2, "disable", "T").expectMessage("new name", "name its log")
			}
			p.run(0, "disable", names.Replace(c.table)).expectOutput("done:")
			p.run(0, "disable", names.Replace(c.table)).expectNoOutput("done:")
			p.expectAtSource(ownTriggers, "")
			p.expectAtSource(ownLogs, "")
		})
	}
}

func TestAScriptKeepsTheLogWhileItsTriggerIsThere(t *testing.T) {
	t.Parallel()
	p, names := withTrigger(t, idAndValue)
	p.exec(names.Replace("DROP TRIGGER dbo.TRIG_"))
	script := p.run(0, "disable", "T", "--print").expectOutput("DROP TABLE").stdout.String()
	p.run(0, "enable", "T")
	p.execScript(script)
	p.insert("T", "1, 1")
	p.expectAtSource(names.Replace("SELECT id FROM dbo.LOG_ WHERE id IS NOT NULL"), "1")
}

func TestAWriteBetweenDisableAndEnableArrivesThoughNoVersionShowsIt(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t)).capturedAs("tracking")
	p.exec("CREATE TABLE dbo.T (" + idAndValue + ")")
	p.run(0, "enable", "T")
	p.sync()
	p.run(0, "disable", "T")
	p.insert("T", "1, 1")
	p.run(0, "enable", "T")
	p.insert("T", "2, 2")
	p.sync()
	p.expect("T", "1|1", "2|2")
}
