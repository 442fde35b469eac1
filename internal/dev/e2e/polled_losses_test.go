package e2e

import (
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/sandbox"
)

// These are the known ways in which capture without a log loses rows. No comparison is due unless a test asks for one.

func TestATransactionThatCommitsLateIsPolled(t *testing.T) {
	eachPolling(t, []polling{byTracking, byTrigger, byRowversion, byTime}, func(t *testing.T, method polling) {
		var options []string
		if method == byTime {
			options = []string{"overlap: 10m"}
		}
		p, server := newPolledOnStandIn(t, method, options...)
		late, err := server.BeginLate(sandbox.Database, "INSERT dbo.T (id, v) VALUES (4, 4)")
		p.must(err)
		server.SetClock(time.Now().UTC().Add(time.Minute))
		p.exec("INSERT dbo.T (id, v) VALUES (5, 5)")
		p.sync()
		p.sync()

		p.must(late.Commit())
		p.sync()
		p.expect("T", "1|0", "2|0", "3|0", "4|4", "5|5")
		p.expectChanges("c (id=4)", "c (id=5)")
	})
}

func TestACommitThatIsLaterThanTheOverlapComesWithTheComparison(t *testing.T) {
	t.Parallel()
	p, server := newPolledOnStandIn(t, byTime)
	late, err := server.BeginLate(sandbox.Database, "INSERT dbo.T (id, v) VALUES (4, 4)")
	p.must(err)
	server.SetClock(time.Now().UTC().Add(time.Minute))
	p.exec("INSERT dbo.T (id, v) VALUES (5, 5)")
	p.passOverlap(server, time.Now().UTC().Add(time.Minute))

	p.must(late.Commit())
	p.sync()
	p.expect("T", "1|0", "2|0", "3|0", "5|5")
	p.syncComparing(byTime)
	p.expect("T", "1|0", "2|0", "3|0", "4|4", "5|5")
}

// passOverlap moves the watermark past all that was written up to a time on the server's clock.
func (p *pipeline) passOverlap(server *sandbox.SQLServer, now time.Time) {
	p.t.Helper()
	for range 2 {
		now = now.Add(5 * time.Minute)
		server.SetClock(now)
		p.sync()
	}
}

func TestEqualTimesAcrossARestartAreNeitherLostNorRepeated(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTime, "overlap: 1h")
	p.exec("DECLARE @now datetime2(3) = GETDATE(); INSERT dbo.T VALUES (10, 0, @now), (20, 0, @now), (30, 0, @now), (40, 0, @now), (50, 0, @now)")
	p.set("LOAD_CHUNK_ROWS=2")

	// At a row a second, the producer stops inside the run.
	stop := p.with("LOAD_ROWS_PER_SECOND=1").startProducer()
	p.awaitRecords("T", 4)
	stop()
	// These get the same time, and lie behind and ahead of where it stopped.
	p.exec("INSERT dbo.T SELECT id - 45, 0, mark FROM dbo.T WHERE id = 50", "UPDATE dbo.T SET v = 1 WHERE id = 10")
	p.sync()
	p.sync()
	p.expect("T", "1|0", "2|0", "3|0", "5|0", "10|1", "20|0", "30|0", "40|0", "50|0")
	p.expectChanges("c (id=5)", "c (id=10)", "u (id=10)", "c (id=20)", "c (id=30)", "c (id=40)", "c (id=50)")
}

func TestRowsFromAClockThatWasSetBackArePolled(t *testing.T) {
	t.Parallel()
	summer, winter := time.FixedZone("", -4*3600), time.FixedZone("", -5*3600)
	for name, setBack := range map[string]func(time.Time) time.Time{
		"by hand":   func(now time.Time) time.Time { return now.Add(-time.Hour) },
		"in autumn": func(now time.Time) time.Time { return now.In(winter) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StandIn(t)
			now := time.Now().In(summer)
			server.SetClock(now)
			p := newPipelineFrom(t, server.URL(), testenv.SQLite(t))
			p.loadPolled(byTime)
			p.passOverlap(server, now)

			now = setBack(now.Add(11 * time.Minute))
			server.SetClock(now)
			p.exec("INSERT dbo.T (id, v) VALUES (4, 4)")
			// The times stay below the old ones for as long as the overlap takes to pass several times over.
			p.passOverlap(server, now)
			p.exec("UPDATE dbo.T SET v = 1, mark = GETDATE() WHERE id = 1")
			p.sync()
			p.expectChanges("c (id=4)", "u (id=1)")
		})
	}
}

func TestARowFromTheFutureDoesNotTakeTheWatermarkAlong(t *testing.T) {
	t.Parallel()
	p, server := newPolledOnStandIn(t, byTime)
	p.exec("INSERT dbo.T VALUES (4, 4, DATEADD(hour, 9, GETDATE())), (5, 5, '9999-12-31'), (6, 6, NULL)")
	p.passOverlap(server, time.Now().UTC())
	p.exec("INSERT dbo.T (id, v) VALUES (7, 7)")
	p.sync()
	p.expectChanges("c (id=4)", "c (id=7)")
	p.syncComparing(byTime)
	p.expectChanges("c (id=4)", "c (id=5)", "c (id=6)", "c (id=7)")
}

func TestABulkLoadThatSkipsTheTriggerComesWithTheComparison(t *testing.T) {
	t.Parallel()
	p, _ := newPolledOnStandIn(t, byTrigger)
	tx, err := p.source.BeginTx(t.Context(), nil)
	p.must(err)
	bulk, err := tx.PrepareContext(t.Context(), mssql.CopyIn("dbo.T", mssql.BulkOptions{}, "id", "v"))
	p.must(err)
	defer bulk.Close()
	_, err = bulk.ExecContext(t.Context(), 4, 4)
	p.must(err)
	_, err = bulk.ExecContext(t.Context())
	p.must(err)
	p.must(tx.Commit())

	p.sync()
	p.expectChanges()
	p.syncComparing(byTrigger)
	p.expectChanges("c (id=4)")
	p.expect("T", "1|0", "2|0", "3|0", "4|4")
}

func TestTheComparisonFindsATruncate(t *testing.T) {
	eachPolling(t, []polling{byTrigger, byRowversion, byTime, byComparison}, func(t *testing.T, method polling) {
		p := newPolled(t, method)
		p.exec("TRUNCATE TABLE dbo.T", "INSERT dbo.T (id, v) VALUES (2, 0), (4, 4)")
		p.syncComparing(method)
		p.expect("T", "2|0", "4|4")
		p.expectChanges("d (id=1)", "d (id=3)", "c (id=4)")
	})
}

func TestATruncateIsAGapInChangeTracking(t *testing.T) {
	t.Parallel()
	// TRUNCATE takes no version, so until the first change it leaves the versions as they were.
	for name, before := range map[string]string{"before any change": "SELECT 1", "after a change": "UPDATE dbo.T SET v = 1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPolled(t, byTracking)
			p.exec(before)
			p.sync()
			p.exec("TRUNCATE TABLE dbo.T", "INSERT dbo.T VALUES (4, 4)")
			p.expectGapUntilResync("truncated")
			p.expect("T", "4|4")
		})
	}
}

// expectGapUntilResync leaves the destination synced.
func (p *pipeline) expectGapUntilResync(cause string) {
	p.t.Helper()
	p.producerStops("gap in", cause, "lsnflow resync")
	p.producerStops("gap in", "lsnflow resync")
	p.run(0, "resync", "dbo.T")
	p.sync()
	p.sync()
}

func TestRowsWhoseValuesWouldConcatenateAlikeDiffer(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.T (x varchar(9), y varchar(9), a varchar(9), b varchar(9), f float, PRIMARY KEY (x, y))")
	p.insert("T", "'k', '1', 'ab', 'c', 0", "'k', '2', NULL, 'a', 0", "'k', '3', '', NULL, 0", "'k', '4', 'a', 'b', 0.1", "'k', '5', 'a', 'b', 0",
		"'ab', 'c', '', '', 0")
	p.pollBy(byComparison)
	p.sync()
	p.exec("UPDATE dbo.T SET a = 'a', b = 'bc' WHERE y = '1'", "UPDATE dbo.T SET a = 'a', b = NULL WHERE y = '2'",
		"UPDATE dbo.T SET a = NULL, b = '' WHERE y = '3'", "UPDATE dbo.T SET f = 0.10000000000000002e0 WHERE y = '4'",
		"UPDATE dbo.T SET a = 'A', b = 'b ' WHERE y = '5'", "UPDATE dbo.T SET x = 'a', y = 'bc' WHERE x = 'ab'")
	p.sync()
	p.expectChanges("u (x=k, y=1)", "u (x=k, y=2)", "u (x=k, y=3)", "u (x=k, y=4)", "u (x=k, y=5)", "d (x=ab, y=c)", "c (x=a, y=bc)")
}
