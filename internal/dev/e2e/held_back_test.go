package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
)

func (p *pipeline) openSource() *source.Source {
	p.t.Helper()
	opened, err := drivers.Connect(p.t.Context(), p.settings().SourceURL, drivers.Options{})
	p.must(err)
	p.t.Cleanup(opened.Database.Close)
	return opened
}

// awaitEmptyScans waits until the capture job has made several more scans that found nothing.
func (p *pipeline) awaitEmptyScans() {
	p.t.Helper()
	count := func() (scans int) {
		p.must(p.source.QueryRowContext(p.t.Context(), "SELECT empty_scan_count FROM sys.dm_cdc_log_scan_sessions WHERE session_id = 0").Scan(&scans))
		return scans
	}
	goal := count() + 20
	p.eventually(func() error {
		if scans := count(); scans < goal {
			return fmt.Errorf("%d empty scans", scans)
		}
		return nil
	})
}

func TestCaptureThatIsHeldBackIsReportedAndWaitedFor(t *testing.T) {
	t.Parallel()
	for reason, silence := range map[string]time.Duration{"AVAILABILITY_REPLICA": 0, "REPLICATION": 7 * time.Minute} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			p, servers := newEmbedded(t, testenv.SQLite(t))
			p.create("T", idAndValue, "1, 1")
			p.sync()
			p.diagnose(0).has(fault.OK, "capture job")
			servers.SQLServer.HoldCapture(reason)
			servers.SQLServer.SetClock(time.Now().UTC().Add(silence))
			p.awaitEmptyScans()
			p.insert("T", "2, 2")
			p.diagnose(3).has(fault.Failure, "held back", "secondary")
			p.run(3, "status", "--max-lag", "1h").expectMessage("capture stage")

			cut := p.producerState().Cut
			p.run(0, "resync", "T")
			once := p.start("produce", "--once")
			p.eventually(func() error {
				if state := p.producerState(); state.Cut == cut || state.Tables[0].Phase != "fencing" {
					return fmt.Errorf("the table is %s", state.Tables[0].Phase)
				}
				return nil
			})
			p.awaitEmptyScans()
			if !p.tableState("T").IsLoading() {
				t.Error("the load ended while capture was held back")
			}
			servers.SQLServer.HoldCapture("")
			if log := once.wait(0).stderr.String(); !strings.Contains(log, "held back") {
				t.Errorf("the log does not say why it waited:\n%s", log)
			}
			p.expectStreamed("c  > 2|2")
		})
	}
}

func TestAClockThatIsSetBackPassesNoBarrier(t *testing.T) {
	t.Parallel()
	admin, servers := newEmbedded(t, "")
	servers.SQLServer.SetUTCOffset(time.Hour)
	admin.create("T", idAndValue)
	reader, login := admin.withLeastGrants()
	admin.exec("REVOKE VIEW DATABASE STATE FROM "+login, "EXEC sys.sp_cdc_stop_job", "INSERT dbo.T VALUES (1, 1)")
	servers.SQLServer.SetUTCOffset(0)
	ctx, method := t.Context(), reader.openSource().Method
	catalog, err := method.Catalog(ctx)
	admin.must(err)
	start, err := method.Begin(ctx, nil)
	admin.must(err)
	capture, err := method.Open(ctx, catalog, start, nil, source.Options{})
	admin.must(err)
	barrier, err := capture.Barrier(ctx)
	admin.must(err)
	passed := func() bool {
		admin.exec("EXEC sys.sp_cdc_scan")
		_, err := capture.Next(ctx, 1000)
		admin.must(err)
		admin.must(capture.Read(ctx, nil))
		_, err = capture.Confirm(ctx)
		admin.must(err)
		passed, err := barrier.Passed(ctx)
		admin.must(err)
		return passed
	}
	if passed() {
		t.Fatal("a commit from before the barrier passed it")
	}
	admin.eventually(func() error {
		admin.exec("UPDATE dbo.T SET v = v + 1")
		if !passed() {
			return fmt.Errorf("a later commit does not pass the barrier")
		}
		return nil
	})
}
