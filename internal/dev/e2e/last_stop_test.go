package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

// lastStops returns the stops in status, each as its worker, its first code, and whether it is past.
func (p *pipeline) lastStops() (all []string) {
	p.t.Helper()
	type output struct {
		Stops []struct {
			Worker  string
			Past    bool
			Reasons []struct{ Code string }
		}
	}
	for _, stop := range outputAs[output](p.run(0, "status", "--json")).Stops {
		all = append(all, fmt.Sprintf("%s %s past=%t", stop.Worker, stop.Reasons[0].Code, stop.Past))
	}
	return all
}

func (p *pipeline) expectLastStops(want ...string) {
	p.t.Helper()
	if got := p.lastStops(); !slices.Equal(got, want) {
		p.t.Errorf("stops: got %q, want %q", got, want)
	}
}

func TestStatusSaysWhyAConsumerStoppedUntilItsDestinationRunsWell(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	other := p.with("DEST_URL=" + testenv.SQLite(t))
	p.create("t", "id int PRIMARY KEY, v varchar(20)", "1, 'private'")
	p.execAtDestination("t", "CREATE TABLE {table} (id INTEGER PRIMARY KEY, v TEXT CONSTRAINT short_only CHECK (length(v) < 5))")
	p.publish()
	p.consumerStops("short_only")
	shown := p.run(0, "status")
	shown.expectOutput("STOPPED: the consumer", "[row_refused]", "short_only", "fix: change the destination table")
	shown.expectNoOutput("private", "No stall")

	other.sync()
	other.expectLastStops()
	p.with("DEST_URL=").expectLastStops("consumer row_refused past=false")

	p.set("ON_REJECT=park")
	p.sync()
	p.run(0, "status").expectOutput("has run well since", "short_only", "No stall")
}

func TestStatusSaysWhyAWorkerDidNotStart(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("t", "id int PRIMARY KEY", "1")
	address, err := url.Parse(p.settings().SourceURL)
	p.must(err)
	address.User = url.UserPassword("nobody", wrongPassword)
	noSource, noDestination := p.with("SOURCE_URL="+address.String()), p.with("DEST_URL="+address.String())

	noSource.producerRefuses()
	p.expectLastStops() // a pipeline that does not exist gets no topic
	p.sync()
	noDestination.consumerRefuses()
	noSource.producerRefuses()
	p.expectLastStops("producer settings past=false", "consumer settings past=false")
	p.run(0, "status", "--json").expectNoOutput(wrongPassword)

	stop := p.startConsumer()
	p.eventually(func() error {
		if got := p.lastStops(); !slices.Equal(got, []string{"producer settings past=false", "consumer settings past=true"}) {
			return fmt.Errorf("got %q beside an idle consumer", got)
		}
		return nil
	})
	stop()
	p.publish()
	p.expectLastStops("producer settings past=true", "consumer settings past=true")
	noSource.producerRefuses()
	p.expectLastStops("producer settings past=false", "consumer settings past=true")
}

func TestStatusOfSomeTablesListsAndJudgesOnlyThose(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("busy", "id int PRIMARY KEY", "1")
	p.create("quiet", "id int PRIMARY KEY", "1")
	p.sync()
	p.insert("busy", "2")
	p.publish()
	shown := p.run(0, "status", "Q*", "--max-lag", "1ms")
	shown.expectOutput("dbo.quiet")
	shown.expectNoOutput("dbo.busy")
	p.run(3, "status", "dbo.busy", "--max-lag", "1ms").expectMessage("consumer stage")
	p.run(2, "status", "dbo.busy", "dbo.absent").expectMessage("dbo.absent matches no table")

	type output struct {
		Tables []struct {
			Lag float64 `json:"lag_seconds"`
		}
	}
	if got := outputAs[output](p.run(0, "status", "--json")).Tables; got[0].Lag <= 0 || got[1].Lag != 0 {
		t.Errorf("got the lags %v", got)
	}
}
