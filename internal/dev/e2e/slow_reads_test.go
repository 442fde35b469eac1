package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/producer"
)

const readOfT = "FROM [dbo].[T] t"

// sharedLog collects the log of a worker that is running.
type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *sharedLog) count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), words)
}

func (p *pipeline) startLoggingProducer() *sharedLog {
	log, c := new(sharedLog), p.producerConfig()
	c.Logger = slog.New(slog.NewMultiHandler(c.Logger.Handler(), slog.NewTextHandler(log, nil)))
	background(p.t, producer.Run, c)
	return log
}

// awaitStreaming waits until dbo.T has finished all that was asked of it, and the destination has that.
func (p *pipeline) awaitStreaming() {
	p.t.Helper()
	p.eventually(func() error {
		state := p.producerState()
		for _, table := range state.Tables {
			if table.Phase != control.Streaming {
				return fmt.Errorf("%s is %s", table.Name, table.Phase)
			}
		}
		if p.storedCheckpoint().Cut.Number < state.Cut {
			return errors.New("the destination is behind")
		}
		return nil
	})
}

func TestTheStreamOvertakesASlowPageWhichOverwritesNothing(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.create("T", idAndValue, "1, 0", "2, 0", "3, 0", "4, 0")
	page := servers.SQLServer.HoldNext(readOfT)
	p.startProducer()
	p.startConsumer()
	<-page.Reached
	p.exec("DELETE dbo.T WHERE id = 2; UPDATE dbo.T SET id = 5 WHERE id = 3; UPDATE dbo.T SET v = 1 WHERE id = 1")
	p.await("T", "1|1", "5|0")
	page.Release()
	p.awaitStreaming()
	p.expect("T", "1|1", "4|0", "5|0")
}

func TestASlowPageStillBringsTheValuesThatAChangeLacks(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.create("T", idAndValue+", w int NOT NULL", "1, 0, 7")
	page := servers.SQLServer.HoldNext(readOfT)
	p.startProducer()
	p.startConsumer()
	<-page.Reached
	// CDC can record NULL for a column that was added with a default.
	stream := servers.SQLServer.HoldNext("WHERE EXISTS (SELECT 1 FROM cdc.")
	p.exec("UPDATE dbo.T SET v = 1", "EXEC sys.sp_cdc_scan", "UPDATE cdc.dbo_T_CT SET w = NULL")
	stream.Release()
	p.await("T", "1|1|NULL")
	page.Release()
	p.awaitStreaming()
	p.expect("T", "1|1|7")
}

func TestASlowRepairOrSweepDeletesNoNewerRow(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{{"verify", "--repair"}, {"resync", "T"}} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			p, servers := newEmbedded(t, testenv.SQLite(t))
			p.set("TOPIC_PARTITIONS=1")
			p.create("T", idAndValue, "1, 0", "2, 0", "3, 0")
			p.sync()
			// The topic keeps two rows that the table loses without a change row.
			p.exec("DELETE dbo.T WHERE id > 1", "EXEC sys.sp_cdc_scan", "DELETE cdc.dbo_T_CT")
			p.publish()
			p.run(0, command...)

			lookup := servers.SQLServer.HoldNext(readOfT + " WHERE (")
			p.startProducer()
			p.startConsumer()
			<-lookup.Reached
			p.insert("T", "2, 1")
			p.await("T", "1|0", "2|1", "3|0")
			lookup.Release()
			p.await("T", "1|0", "2|1")
			p.awaitStreaming()
			p.expect("T", "1|0", "2|1")
		})
	}
}

func TestASilentPageIsTriedAgainInTheSameSession(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.set("STALL_TIMEOUT=2s")
	p.create("T", idAndValue, "1, 0")
	servers.SQLServer.HoldNext(readOfT)
	log := p.startLoggingProducer()
	p.startConsumer()
	p.await("T", "1|0")
	if sessions, pauses := log.count("msg=publishing"), log.count("reads of a table are slow"); sessions != 1 || pauses != 1 {
		t.Errorf("got %d sessions and %d lines on backing off, want one of each", sessions, pauses)
	}
}

func TestReadsThatMeetCapturesLocksWait(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.create("T", idAndValue)
	p.sync()
	log := p.startLoggingProducer()
	p.startConsumer()
	var rows []string
	for id, statement := range []string{"no statement", "WHERE start_lsn >=", "WHERE EXISTS (SELECT 1 FROM cdc.", "[__$update_mask]", "FROM cdc.ddl_history"} {
		servers.SQLServer.FailNext(statement, 1222)
		p.insert("T", fmt.Sprint(id, ", 0"))
		rows = append(rows, fmt.Sprint(id, "|0"))
		p.await("T", rows...)
	}
	if sessions, waits := log.count("msg=publishing"), log.count("waiting for capture"); sessions != 1 || waits < 3 {
		t.Errorf("got %d sessions and %d waits, want one session that waits", sessions, waits)
	}
}

func TestAReadOfChangesGoesOnFromWhereItMetCapturesLock(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.create("T", idAndValue)
	p.sync()
	p.exec("INSERT dbo.T VALUES (1, 0), (2, 0); UPDATE dbo.T SET v = 1", "EXEC sys.sp_cdc_scan")
	// The lock comes between the two images of an update.
	servers.SQLServer.FailNextAfter("[__$update_mask]", 1222, 3)
	p.expectOneWarning("waiting for capture")
	expectHistory(t, p.events("T"), map[string][]string{
		"(id=1)": {"c  > 1|0", "u 1|0 > 1|1"},
		"(id=2)": {"c  > 2|0", "u 2|0 > 2|1"},
	})
}

func TestAReadOfSeveralTablesGoesOnInTheOneThatMetCapturesLock(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	rows := map[string]int{"A": 2, "B": 5, "C": 2}
	for table := range rows {
		p.create(table, idAndValue)
	}
	p.sync()
	p.exec("EXEC sys.sp_cdc_stop_job")
	for table, count := range rows {
		p.insert(table, idRows("%d, 0", 1, count)...)
	}
	p.exec("EXEC sys.sp_cdc_scan", "EXEC sys.sp_cdc_start_job")
	servers.SQLServer.FailNextAfter("[__$update_mask]", 1222, 3)
	p.expectOneWarning("waiting for capture")
	for table, count := range rows {
		if got := len(p.events(table)); got != count {
			t.Errorf("%s has %d events, want %d", table, got, count)
		}
	}
}
