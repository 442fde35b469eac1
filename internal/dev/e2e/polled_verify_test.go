package e2e

import (
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/inspect/verify"
	"github.com/lsnflow/lsnflow/internal/sandbox"
)

// expectInFlight checks that verify finds dbo.T equal, with so many rows on their way.
func (p *pipeline) expectInFlight(rows int64) {
	p.t.Helper()
	if report := p.verifyTable(0); report.Verdict != verify.Equal || report.InFlight != rows {
		p.t.Fatalf("want %d rows in flight, got:\n%s", rows, report.Text())
	}
}

// expectUncompared checks that verify finds only rows that wait for a comparison, which is due an interval after the last.
func (p *pipeline) expectUncompared(rows int64, interval time.Duration) {
	p.t.Helper()
	report, due := p.verifyTable(1), p.tableState("T").Polling.ComparedAt.Add(interval).Truncate(time.Second)
	if report.Verdict != verify.Incomplete || report.Uncompared != rows || report.Unjudged > 0 || !report.ComparisonDue.Equal(due) {
		p.t.Fatalf("want %d rows that wait until %s, got:\n%s", rows, due, report.Text())
	}
}

func TestVerifyFindsAndRepairsDamageToAPolledCopy(t *testing.T) {
	eachPolling(t, pollings, func(t *testing.T, method polling) {
		p := newPolled(t, method)
		withoutFile := p.with("CONFIG=")
		p.expectInFlight(0)
		p.execAtDestination("T", "UPDATE {table} SET v = 9 WHERE id = 1; DELETE FROM {table} WHERE id = 2; INSERT INTO {table} VALUES (7, 7)")
		// A poll may name a row that has not changed, and an overlap names all of these. That mends nothing.
		p.exec("UPDATE dbo.T SET v = v" + method.touch + " WHERE id = 1")
		p.expectDifferences(withoutFile.verifyTable(3), "differing 1 in v", "missing 2", "extra 7")

		p.run(0, "verify", "--repair")
		p.expectUnjudged(p.verifyTable(1), 3, "waiting for the producer")
		p.publish()
		p.expectUnjudged(p.verifyTable(1), 3, "waiting for the consumer")
		p.sync()
		withoutFile.expectInFlight(0)
	})
}

func TestVerifyTakesNoLagOfAPolledTableForADifference(t *testing.T) {
	eachPolling(t, []polling{byTracking, byTrigger, byRowversion, byTime}, func(t *testing.T, method polling) {
		p := newPolled(t, method)
		p.exec("UPDATE dbo.T SET v = 1"+method.touch+" WHERE id = 1", "INSERT dbo.T (id, v) VALUES (4, 0)")
		p.expectInFlight(2)
		p.publish()
		p.expectInFlight(2)
		p.exec("UPDATE dbo.T SET v = 2" + method.touch + " WHERE id = 1")
		p.expectInFlight(2)

		// Lag excuses no value that was never published.
		p.execAtDestination("T", "UPDATE {table} SET v = 9 WHERE id = 1")
		p.expectUnjudged(p.verifyTable(1), 1, "waiting for the consumer")
	})
}

func TestVerifyTellsWhatOnlyAComparisonWouldBring(t *testing.T) {
	eachPolling(t, []polling{byComparison, byRowversion, byTime}, func(t *testing.T, method polling) {
		option := "compare_every: 2h"
		if method == byComparison {
			option = "every: 2h"
		}
		p := newPolled(t, method, option)
		p.exec("DELETE dbo.T WHERE id = 1")
		p.expectUncompared(1, 2*time.Hour)
		p.run(1, "verify").expectOutput("1 awaiting comparison", "the next is due at")
		if report := p.verifyTable(0, "--repair"); report.Queued != 1 {
			t.Fatalf("got:\n%s", report.Text())
		}
		p.sync()
		p.expect("T", "2|0", "3|0")
		p.expectInFlight(0)
	})
}

func TestVerifyCallsItADifferenceIfNoComparisonWillCome(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byRowversion, "compare_every: never")
	p.exec("DELETE dbo.T WHERE id = 1")
	p.expectDifferences(p.verifyTable(3), "extra 1")
}

func TestVerifyWaitsForATransactionThatHoldsThePollsBack(t *testing.T) {
	t.Parallel()
	p, server := newPolledOnStandIn(t, byRowversion, "compare_every: never")
	p.exec("CREATE TABLE dbo.Other (id int PRIMARY KEY, mark rowversion)")
	open, err := server.BeginLate(sandbox.Database, "INSERT dbo.Other (id) VALUES (1)")
	p.must(err)
	p.exec("UPDATE dbo.T SET v = 1 WHERE id = 1")
	p.expectUnjudged(p.verifyTable(1, "--wait", "0s"), 1, "open transaction")
	p.must(open.Commit())
	p.expectInFlight(1)
}

func TestVerifyShowsAGapInThePollsAndProvesTheTableAfterIt(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTrigger)
	p.exec("DISABLE TRIGGER ALL ON dbo.T", "DELETE dbo.T WHERE id = 1")
	p.run(3, "verify").expectOutput("gap in dbo.T")
	p.producerStops("gap in dbo.T")
	p.run(0, "enable", "dbo.T")
	p.run(3, "verify").expectOutput("gap in dbo.T")

	p.run(0, "resync", "dbo.T", "--accept-loss")
	p.sync()
	p.execAtDestination("T", "UPDATE {table} SET v = 9")
	p.run(0, "verify", "--repair")
	if !p.storedCheckpoint().Proofs[tableT].Unproven {
		t.Fatal("a table that differs is proved")
	}
	p.sync()
	p.run(0, "verify").expectOutput("proved")
	if p.storedCheckpoint().Proofs[tableT].Unproven {
		t.Error("the table is still unproven")
	}
}

func TestVerifyComparesAFilteredAndRedactedViewWithOnlySelect(t *testing.T) {
	t.Parallel()
	admin, _ := newEmbedded(t, testenv.SQLite(t))
	admin.create("Base", "id int PRIMARY KEY, v int, card varchar(9)", "1, 0, 'secret1'", "2, 0, 'secret2'", "3, 5, 'secret3'")
	p, login := admin.asNewLogin()
	admin.exec("CREATE VIEW dbo.T AS SELECT id, v, card FROM dbo.Base", "CREATE USER "+login+" FOR LOGIN "+login, "GRANT SELECT ON dbo.T TO "+login)
	p.pollBy(byComparison, "key: id", "every: 1h", "where: {v: 0}", "redact: {card: 'last:1'}")
	p.sync()
	p.expectInFlight(0)
	withoutFile := p.with("CONFIG=")
	admin.exec("UPDATE dbo.Base SET v = 5 WHERE id = 1", "UPDATE dbo.Base SET card = 'secret9' WHERE id > 1")
	withoutFile.expectUncompared(2, time.Hour)
	p.publish()
	withoutFile.expectInFlight(2)
	p.sync()
	p.execAtDestination("T", "UPDATE {table} SET card = 'x'")
	p.expectDifferences(withoutFile.verifyTable(3), "differing 2 in card")
}

func TestVerifyJudgesEachTableOfAMixedPipelineByItsMethod(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(_ *testing.T, p *pipeline) {
		p.create("Logged", idAndValue, "1, 0")
		p.loadPolled(byTrigger)
		// The rows' last events then have an earlier schema.
		p.exec("ALTER TABLE dbo.T ADD w int")
		p.with("ON_NEW_COLUMN=stream").sync()
		p.exec("UPDATE dbo.Logged SET v = 1", "UPDATE dbo.T SET v = 1 WHERE id = 1")
		p.run(0, "verify").expectOutput("dbo.Logged: equal (1 row, 1 in flight)", "dbo.T: equal (3 rows, 1 in flight)")
		p.execAtDestination("T", "UPDATE {table} SET v = 9 WHERE id = 2")
		p.expectDifferences(p.verifyTable(3, "dbo.T"), "differing 2 in v")
	})
}

func TestVerifyFindsABusyPolledTableEqual(t *testing.T) {
	eachPolling(t, []polling{byTracking, byTrigger}, func(t *testing.T, method polling) {
		const rows = 300
		p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
		p.createPolled(method, "id int PRIMARY KEY, v int, note nvarchar(100)")
		p.insert("T", idRows("%d, 0, N''", 1, rows)...)
		p.pollBy(method, "every: 50ms")
		p.run(0, "enable", "dbo.T")
		p.sync()
		p.startProducer()
		p.startConsumer()
		p.writeSteadily(rows)
		for range 5 {
			p.run(0, "verify")
		}
		p.execAtDestination("T", "UPDATE {table} SET v = -1 WHERE id = 2")
		p.expectDifferences(p.verifyTable(3), "differing 2 in v")
	})
}
