package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// createWithoutCDC is create for a table that is to be polled.
func (p *pipeline) createWithoutCDC(table, columns string, rows ...string) {
	p.t.Helper()
	p.exec(fmt.Sprintf("CREATE TABLE dbo.[%s] (%s)", table, columns))
	p.insert(table, rows...)
}

// comparing returns the pipeline with these tables captured by comparison, which each run of the producer makes.
func (p *pipeline) comparing(tables ...string) *pipeline {
	var entries []string
	for _, table := range tables {
		entries = append(entries, "{match: dbo."+table+", capture: compare}")
	}
	return p.with(p.tableFile(entries...))
}

func TestConsistentCoversOnlyTheTablesOfTheLog(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		p = p.comparing("T")
		p.createWithoutCDC("T", idAndValue, "1, 0")
		p.sync()
		p.exec("UPDATE dbo.T SET v = 1")
		p.sync()
		p.expect("T", "1|1")
		p.expectPhases(map[string]destination.Phase{"T": destination.Polled})
		p.expectConsistent(false)
		if cut := p.lastCut("T"); !slices.Equal(cut.Polled, []schema.TableName{{Schema: "dbo", Name: "T"}}) || !cut.LSN.IsZero() {
			t.Errorf("the reader's cut is %+v", cut)
		}

		p.create("Logged", idAndValue, "1, 0")
		p.sync()
		p.expectPhases(map[string]destination.Phase{"T": destination.Polled, "Logged": destination.Streaming})
		p.expectConsistent(true)

		p.rebuildTables("dbo.T")
		p.expect("T", "1|1")
		p.expectPhases(map[string]destination.Phase{"T": destination.Polled})
		p.expectConsistent(true)

		p.execAtDestination("T", "CREATE UNIQUE INDEX one_v ON {table} (v)")
		p.insert("T", "2, 1")
		p.with("ON_REJECT=park").sync()
		p.expectQuery("SELECT source_table FROM lsnflow_parked", "T")
		p.expectConsistent(true)
	})
}

func TestThePhaseFollowsAMoveBetweenMethods(t *testing.T) {
	t.Parallel()
	for consistency, logged := range map[string]destination.Phase{"transaction": destination.Streaming, "key": destination.Behind} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, testenv.SQLite(t)).with("CONSISTENCY=" + consistency)
			p.create("T", idAndValue, "1, 0", "2, 0")
			p.sync()
			p.exec("DELETE dbo.T WHERE id = 2")
			p.comparing("T").sync()
			p.expect("T", "1|0")
			p.expectPhases(map[string]destination.Phase{"T": destination.Polled})
			p.expectConsistent(false)

			p.exec("UPDATE dbo.T SET v = 1")
			p.sync()
			p.expect("T", "1|1")
			p.expectPhases(map[string]destination.Phase{"T": logged})
			p.expectConsistent(consistency == "transaction")
		})
	}
}

func TestAPolledTableGoesFromOneConsistencyToTheOther(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(_ *testing.T, p *pipeline) {
		p = p.with(p.tableFile("{match: dbo.T, capture: compare, destination: {mode: log}}"))
		p.createWithoutCDC("T", idAndValue, "1, 0")
		p.sync()
		want := []string{"1|0|r"}
		for i, consistency := range []string{"key", "key", "transaction", "key", "transaction"} {
			p.exec("UPDATE dbo.T SET v = v + 1")
			p.with("CONSISTENCY=" + consistency).sync()
			want = append(want, fmt.Sprintf("1|%d|u", i+1))
			p.expectQuery(pastQueries["log"], want...)
			p.expectPhases(map[string]destination.Phase{"T": destination.Polled})
		}
	})
}

func TestEachModeKeepsThePolledStates(t *testing.T) {
	t.Parallel()
	want := map[string][]string{
		"soft_delete": {"1|2|live", "2|8|gone", "3|1|live"},
		"history":     {"1|0|gone", "1|1|gone", "1|2|live", "2|0|gone", "2|8|gone", "3|0|gone", "3|1|live"},
		"log":         {"1|0|r", "1|1|u", "1|2|u", "2|0|r", "2|8|u", "2|8|d", "3|0|c", "3|0|d", "3|1|c"},
	}
	for schemas, inOneBatch := range map[string]bool{"lossless": false, "debezium": true} {
		t.Run(fmt.Sprintf("%s/inOneBatch=%v", schemas, inOneBatch), func(t *testing.T) {
			t.Parallel()
			inEachMode(t, func(p *pipeline, mode string) {
				p = p.with("SCHEMA_MODE="+schemas, p.tableFile("{match: dbo.T, capture: compare, destination: {mode: "+mode+"}}"))
				p.createWithoutCDC("T", idAndValue, "1, 0", "2, 0")
				p.sync()
				for _, change := range []string{
					"UPDATE dbo.T SET v = 1 WHERE id = 1; UPDATE dbo.T SET v = 8 WHERE id = 2; INSERT dbo.T VALUES (3, 0)",
					"UPDATE dbo.T SET v = 2 WHERE id = 1; DELETE dbo.T WHERE id > 1",
					"INSERT dbo.T VALUES (3, 1)",
				} {
					p.exec(change)
					if p.publish(); !inOneBatch {
						p.sync()
					}
				}
				p.sync()
				p.expectQuery(pastQueries[mode], want[mode]...)
				p.rebuildTables("dbo.T")
				p.expectQuery(pastQueries[mode], want[mode]...)
			})
		})
	}
}

// A trigger's poll gives the delete of the old spelling first, and a comparison gives it last.
func TestAPolledKeyChangesItsLetterCase(t *testing.T) {
	eachPolling(t, []polling{byTrigger, byComparison}, func(t *testing.T, method polling) {
		for _, mode := range []string{"mirror", "soft_delete", "history", "log"} {
			t.Run(mode, func(t *testing.T) {
				t.Parallel()
				p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLServer(t))
				p.allowStringKeys()
				p.pollBy(method, "destination: {mode: "+mode+"}")
				p.createWithoutCDC("T", "id varchar(9) PRIMARY KEY, v int", "'ab', 0")
				p.run(0, "enable", "dbo.T")
				p.sync()
				for _, spellings := range [][]string{{"Ab"}, {"AB", "aB"}, {"ab", "aB"}} {
					for _, spelling := range spellings {
						p.exec("UPDATE dbo.T SET id = '" + spelling + "'")
						p.publish()
					}
					p.sync()
					p.expectInFlight(0)
				}
			})
		}
	})
}

func TestEachModeTakesRepeatsAndStrayDeletes(t *testing.T) {
	t.Parallel()
	want := map[string][]string{
		"soft_delete": {"1|0|live", "2|0|live", "3|0|live"},
		"history":     {"1|0|live", "2|0|live", "3|0|live"},
		"log":         {"1|0|r", "1|0|u", "2|0|r", "3|0|r"},
	}
	inEachMode(t, func(p *pipeline, mode string) {
		// Without comparisons the producer keeps no hashes.
		p.loadPolled(byTrigger, "compare_every: never", "destination: {mode: "+mode+"}")
		p.exec("UPDATE dbo.T SET v = 0 WHERE id = 1", "INSERT dbo.T VALUES (9, 9)", "DELETE dbo.T WHERE id = 9")
		p.sync()
		p.expectChanges("u (id=1)", "d (id=9)")
		p.expectQuery(pastQueries[mode], want[mode]...)
	})
}

func TestAPolledChildWaitsForItsParent(t *testing.T) {
	t.Parallel()
	const refer = `ALTER TABLE {table} ADD FOREIGN KEY (v) REFERENCES dbo."Parent" (id)`
	for name, c := range map[string]struct {
		destination func(*testing.T) string
		foreignKey  string
	}{
		"sqlserver": {func(t *testing.T) string { return testenv.SQLServer(t) }, refer},
		"postgres":  {postgresWithoutSuperuser, refer + " DEFERRABLE"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, c.destination(t)).comparing("Parent")
			p.createWithoutCDC("Parent", idAndValue, "1, 0")
			p.create("Child", idAndValue, "1, 1")
			p.create("Free", idAndValue)
			p.sync()
			p.execAtDestination("Child", c.foreignKey)
			p.startConsumer()
			for id := 2; id <= 3; id++ {
				p.insert("Child", fmt.Sprintf("%d, %[1]d", id))
				p.insert("Free", fmt.Sprintf("%d, 0", id))
				p.publish()
				p.await("Free", idRows("%d|0", 2, id)...)
				p.expect("Child", "1|1")
				p.expectConsistent(false)
			}
			p.insert("Parent", "2, 0", "3, 0")
			p.publish()
			p.await("Child", "1|1", "2|2", "3|3")
			p.expectPhases(map[string]destination.Phase{"Parent": destination.Polled, "Child": destination.Streaming})
			p.expectConsistent(true)
		})
	}
}

func TestPolledRowsTradeAUniqueValueInTwoCuts(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		p = p.comparing("T", "Free")
		p.createWithoutCDC("T", idAndValue, "1, 1", "2, 2")
		p.createWithoutCDC("Free", idAndValue)
		p.sync()
		p.indexUniquely("T")
		p.exec("UPDATE dbo.T SET v = 2 WHERE id = 1", "INSERT dbo.Free VALUES (1, 0)")
		p.publish()
		for range 2 {
			if _, err := p.tryConsume(); err == nil || errors.Is(err, fault.ErrNeedsPerson) || !strings.Contains(err.Error(), "wait for later polls") {
				t.Fatalf("got %v, want a failure that a later run may not meet", err)
			}
			p.expect("T", "1|1", "2|2")
			p.expect("Free", "1|0")
		}
		p.exec("UPDATE dbo.T SET v = 1 WHERE id = 2")
		p.sync()
		p.expect("T", "1|2", "2|1")
	})
}

func TestAPolledRowThatBreaksACheckStillStopsTheConsumer(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.Postgres(t)).comparing("T")
	p.createWithoutCDC("T", idAndValue, "1, 1")
	p.sync()
	p.indexUniquely("T")
	p.execAtDestination("T", "ALTER TABLE {table} ADD CONSTRAINT small CHECK (v < 9)")
	p.insert("T", "2, 9")
	p.publish()
	p.consumerStops("small")
}
