package e2e

import (
	"testing"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func newCopiedInOnePartition(t *testing.T) *pipeline {
	t.Helper()
	p := newPipeline(t, testenv.SQLite(t))
	p.set("TOPIC_PARTITIONS=1")
	return withCopiedTables(p)
}

var eventsOfChangingT = []string{"d 1|0 > ", "u 2|0 > 2|1", "c  > 4|4"}

func TestATableThatWasLeftOutPublishesWhatItMissed(t *testing.T) {
	t.Parallel()
	for _, narrower := range []string{"TABLES=Other", "EXCLUDE_TABLES=T"} {
		t.Run(narrower, func(t *testing.T) {
			t.Parallel()
			p := newCopiedInOnePartition(t)
			changeT(p)
			p.exec("UPDATE dbo.Other SET v = 7")
			p.with(narrower).publish()
			p.exec("EXEC sp_rename 'dbo.T', 'Renamed', 'OBJECT'", "UPDATE dbo.Renamed SET v = 5 WHERE id = 4")
			p.with(narrower).sync()
			p.exec("UPDATE dbo.Renamed SET v = 4 WHERE id = 4")
			// A repair of another table waits for the catch-up, and is not lost in it.
			p.execAtDestination("Other", "DELETE FROM {table} WHERE id = 1")
			p.run(0, "verify", "Other", "--repair")

			if published, _ := p.with("CUT_EVENTS=1").sync(); published.Loaded != 1 {
				t.Errorf("published %+v, want the repair and no load", published)
			}
			p.expectStreamed(append(eventsOfChangingT, "u 4|4 > 4|5", "u 4|5 > 4|4")...)
			p.expect("T", afterChangingT...)
			p.expect("Other", idRows("%d|7", 1, 3)...)
			p.run(0, "verify", "Other")
			p.expectConsistent(true)
		})
	}
}

func TestRunningConsumersFollowATableOutAndBackIn(t *testing.T) {
	t.Parallel()
	inEachConsistency(t, func(_ *testing.T, p *pipeline) {
		withCopiedTables(p)
		p.startConsumer()
		stop := p.with("EXCLUDE_TABLES=T").startProducer()
		changeT(p)
		p.exec("UPDATE dbo.Other SET v = 7")
		p.await("Other", idRows("%d|7", 1, 3)...)
		p.expect("T", idRows("%d|0", 1, 3)...)
		stop()
		p.startProducer()
		p.await("T", afterChangingT...)
	})
}

func TestTablesLeftOutAtDifferentTimesEachCatchUpAcrossASchemaChange(t *testing.T) {
	t.Parallel()
	p := newCopiedInOnePartition(t)
	p.create("Third", idAndValue)
	changeT(p)
	p.with("TABLES=Other,Third").publish()
	p.exec("ALTER TABLE dbo.T ADD tier int", "UPDATE dbo.Other SET v = 7")
	p.addInstance("T", "second")
	p.exec("UPDATE dbo.T SET tier = 1 WHERE id = 4")
	p.with("TABLES=Third").sync()
	p.sync()
	p.expectStreamed(append(eventsOfChangingT, "u 4|4|NULL > 4|4|1")...)
	p.expect("T", "2|1|NULL", "3|0|NULL", "4|4|1")
	p.expect("Other", idRows("%d|7", 1, 3)...)
	p.expectConsistent(true)
}

func TestATableWhoseMissedChangesAreGoneIsLoadedAgain(t *testing.T) {
	t.Parallel()
	p := newCopied(t)
	changeT(p)
	p.exec("UPDATE dbo.Other SET v = 7")
	p.with("TABLES=Other").sync()
	p.purge("dbo_T")
	p.expectOneWarning("dbo.T", "cleanup")
	p.sync()
	p.expect("T", afterChangingT...)
	p.expectConsistent(true)
}

func TestATableLeftOutDuringItsLoadFinishesIt(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("T", idAndValue, idRows("%d, 0", 1, 30)...)
	p.create("Other", idAndValue)
	stop := p.with("LOAD_ROWS_PER_SECOND=4").startProducer()
	p.awaitRecords("T", 1)
	stop()
	if phase := p.tableState("T").Phase; phase != control.Loading {
		t.Fatalf("the table is %s", phase)
	}
	p.exec("DELETE dbo.T WHERE id = 1")
	p.with("TABLES=Other").sync()
	p.sync()
	p.expect("T", idRows("%d|0", 2, 30)...)
	p.expectConsistent(true)
}

func TestALaggingDestinationIsNotConsistentAtCutsThatLackATable(t *testing.T) {
	t.Parallel()
	p := newCopied(t)
	p.auditTotals()
	p.transfer(1)
	p.with("TABLES=Other").publish()
	p.with("TABLES=Other").publishManyEvents()
	p.sync()
	p.expectConsistent(true)
	p.expectTotalsWereZero()
}

func TestVerifyDoesNotJudgeAPausedTableThatTheLoginCannotSee(t *testing.T) {
	t.Parallel()
	admin, _ := newEmbedded(t, testenv.SQLite(t))
	withCopiedTables(admin)
	admin.with("TABLES=Other").sync()
	reader, login := admin.asNewLogin()
	admin.execScript(admin.run(0, "enable", "Other", "--print", "--user", login).stdout.String())
	reader.run(1, "verify").expectOutput("dbo.Other: equal", "dbo.T: incomplete")
}
