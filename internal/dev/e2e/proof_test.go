package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/schema"
)

var tableT = schema.TableName{Schema: "dbo", Name: "T"}

func (p *pipeline) expectConsistent(want bool) {
	p.t.Helper()
	if got := p.storedCheckpoint().Consistent; got != want {
		p.t.Fatalf("consistent is %v, want %v", got, want)
	}
}

// lastCut returns the cut at which a Reader of dbo.<table> ends.
func (p *pipeline) lastCut(table string) (last *consumer.Cut) {
	p.t.Helper()
	p.eachMessage(table, func(message consumer.Message) { last = message.Cut })
	return last
}

func TestAnAcceptedLossIsNotConsistentUntilItIsMadeGood(t *testing.T) {
	t.Parallel()
	for name, remedy := range map[string]func(*pipeline){
		"resync": func(p *pipeline) {
			p.run(0, "resync", "dbo.T")
			p.sync()
		},
		"verify": func(p *pipeline) {
			p.run(0, "verify", "--repair")
			p.sync()
			p.expectConsistent(false)
			p.run(0, "verify").expectOutput("proved")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newCopied(t)
			p.exec("UPDATE dbo.Other SET v = 7")
			changeT(p)
			p.purge("dbo_T")
			p.run(0, "resync", "*.*", "--accept-loss")
			p.sync()
			p.expectConsistent(false)
			p.run(0, "status").expectOutput("dbo.T is unproven", "lsnflow verify dbo.T")
			p.run(3, "verify")
			p.rebuildTables("dbo.T")
			p.expectConsistent(false)
			if cut := p.lastCut("T"); !slices.Contains(cut.Incomplete, tableT) {
				t.Errorf("a reader is told %+v", cut)
			}

			remedy(p)
			p.expect("T", afterChangingT...)
			p.expectConsistent(true)
			p.exec("UPDATE dbo.Other SET v = 8")
			p.sync()
			p.expectConsistent(true)
		})
	}
}

func TestASkippedLoadIsNotConsistent(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("T", idAndValue, "1, 0")
	p.set("SKIP_LOAD=dbo.T")
	p.sync()
	p.expectConsistent(false)
	p.exec("UPDATE dbo.T SET v = 1")
	p.sync()
	p.run(0, "verify")
	p.expectConsistent(true)

	// Each destination needs its own proof.
	late := p.with("DEST_URL=" + testenv.SQLite(t))
	late.sync()
	late.expectConsistent(false)
}

func TestANewColumnThatIsNotLoadedIsNotConsistent(t *testing.T) {
	t.Parallel()
	p := newCopied(t)
	p.set("ON_NEW_COLUMN=stream")
	p.exec("ALTER TABLE dbo.T ADD tier int", "UPDATE dbo.T SET tier = 7")
	p.addInstance("T", "second")
	p.exec("UPDATE dbo.T SET v = 1 WHERE id = 1")
	p.sync()
	p.expect("T", "1|1|7", "2|0|NULL", "3|0|NULL")
	p.expectConsistent(false)
}

func TestAResyncDeletesTheRowsThatTheTopicNeverHeld(t *testing.T) {
	t.Parallel()
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			onEachDestination(t, func(_ *testing.T, p *pipeline) {
				p.set("CONSISTENCY="+consistency, "SKIP_LOAD=dbo.T", "MAX_EVENT_BYTES=1000", "ON_OVERSIZE=park")
				p.create("T", "id int PRIMARY KEY, v varchar(2000)", "1, 'a'", "2, 'b'", "3, REPLICATE('c', 2000)")
				p.sync()
				p.execAtDestination("T", "INSERT INTO {table} VALUES (1, 'a'), (2, 'b'), (3, 'c'), (9, 'z')")
				p.exec("DELETE dbo.T WHERE id = 1", "UPDATE dbo.T SET v = 'x' WHERE id = 2", "UPDATE dbo.T SET v = 'y' WHERE id = 2")
				p.purge("dbo_T")
				p.run(0, "resync", "dbo.T")
				p.sync()
				// Row 3 is too large to publish, which is no sign that it has gone.
				p.expect("T", "2|y", "3|c")
			})
		})
	}
}

func TestRunningConsumersSweepAfterAResync(t *testing.T) {
	t.Parallel()
	inEachConsistency(t, func(_ *testing.T, p *pipeline) {
		withCopiedTables(p)
		p.startProducer()
		p.startConsumer()
		p.execAtDestination("T", "INSERT INTO {table} VALUES (9, 9)")
		p.run(0, "resync", "dbo.T")
		changeT(p)
		p.await("T", afterChangingT...)
	})
}

func TestAdoptedRowsAreKeptAndUnprovenUntilVerified(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("T", idAndValue, "1, 0")
	p.execAtDestination("T", "CREATE TABLE {table} (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO {table} VALUES (1, 0), (9, 9)")
	p.publish()
	p.run(0, "resync", "dbo.T")
	p.publish()
	p.run(0, "consume", "--once", "--adopt")
	p.sync()
	p.expect("T", "1|0", "9|9")
	p.expectConsistent(false)
	p.execAtDestination("T", "DELETE FROM {table} WHERE id = 9")
	p.run(0, "verify")
	p.expectConsistent(true)
}

func TestAReplacedColumnIsLoadedAgain(t *testing.T) {
	t.Parallel()
	p := newCopied(t)
	p.skipOnBabelfish("does not follow DDL in its capture")
	p.exec("BEGIN TRANSACTION; ALTER TABLE dbo.T DROP COLUMN v; ALTER TABLE dbo.T ADD v int NOT NULL DEFAULT 5;" +
		" EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'T', @role_name = NULL, @capture_instance = N'second'; COMMIT")
	p.insert("T", "4, 4")
	p.sync()
	p.expect("T", "1|5", "2|5", "3|5", "4|4")
	p.expectConsistent(true)
}

func TestAConversionThatWasUndoneIsLoadedAgainAndAWideningIsNot(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.skipOnBabelfish("keeps no DDL history")
	p.create("T", "id int PRIMARY KEY, v decimal(10,4)", "1, 1.2345")
	p.sync()
	p.exec("ALTER TABLE dbo.T ALTER COLUMN v decimal(12,4)", "ALTER TABLE dbo.T ALTER COLUMN v decimal(14,4)")
	p.awaitCaptured()
	if published, _ := p.sync(); published.Loaded != 0 {
		t.Errorf("a widening was loaded again: %+v", published)
	}
	p.exec("ALTER TABLE dbo.T ALTER COLUMN v decimal(14,2)", "ALTER TABLE dbo.T ALTER COLUMN v decimal(14,4)")
	p.sync()
	p.expect("T", "1|1.2300")
	if published, _ := p.sync(); published.Loaded != 0 {
		t.Errorf("the conversion was loaded twice: %+v", published)
	}
}

func TestARepairFillsAnEmptiedTableAndLeavesItUnproven(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		p.create("T", idAndValue, "1, 0", "2, 0")
		p.sync()
		p.execAtDestination("T", "DELETE FROM {table} WHERE id = 1")
		p.expectDifferences(p.verifyTable(0, "--repair"), "missing 1")
		p.sync()
		p.expectConsistent(false)
		p.expectDifferences(p.verifyTable(0))
		p.expectConsistent(true)

		p.execAtDestination("T", "DELETE FROM {table}")
		p.expectDifferences(p.verifyTable(0, "--repair"), "missing 1", "missing 2")
		p.expectConsistent(false)
		p.sync()
		p.expectConsistent(false)
		p.expectDifferences(p.verifyTable(0))
		p.expectConsistent(true)

		p.execAtDestination("T", "DELETE FROM {table}")
		p.run(3, "consume", "--once").expectMessage("emptied")
		if report := p.verifyTable(3, "--repair"); !strings.Contains(report.Problem, "--rebuild "+report.Table) {
			t.Errorf("want the remedy, got %s", report.Text())
		}
	})
}
