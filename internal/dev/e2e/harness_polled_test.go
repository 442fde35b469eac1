package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/sandbox"
	"github.com/lsnflow/lsnflow/schema"
)

// polling is one way to capture dbo.T without CDC.
type polling struct {
	name, options string
	// column is what the table needs besides its own, and touch what each UPDATE must also set. The column is withheld, so
	// the destination has the same rows by every method.
	column, touch string
}

var (
	byTracking   = polling{name: "tracking", options: "capture: tracking"}
	byTrigger    = polling{name: "trigger", options: "capture: trigger"}
	byComparison = polling{name: "compare", options: "capture: compare"}
	byRowversion = polling{name: "rowversion", options: "capture: column, column: mark, redact: {mark: drop}", column: ", mark rowversion"}
	byTime       = polling{name: "time", options: byRowversion.options, column: ", mark datetime2(3) DEFAULT GETDATE()", touch: ", mark = GETDATE()"}

	pollings = []polling{byTracking, byTrigger, byRowversion, byTime, byComparison}
)

// eachPolling runs a test in parallel for each of some methods.
func eachPolling(t *testing.T, methods []polling, test func(*testing.T, polling)) {
	t.Helper()
	t.Parallel()
	for _, method := range methods {
		t.Run(method.name, func(t *testing.T) {
			t.Parallel()
			test(t, method)
		})
	}
}

// newPolled returns a pipeline into SQLite from a database without CDC, whose dbo.T has the ids 1 to 3 with v = 0. It has synced once.
func newPolled(t *testing.T, method polling, options ...string) *pipeline {
	t.Helper()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.loadPolled(method, options...)
	return p
}

// newPolledOnStandIn is newPolled for a test that needs the stand-in's controls.
func newPolledOnStandIn(t *testing.T, method polling, options ...string) (*pipeline, *sandbox.SQLServer) {
	t.Helper()
	server := testenv.StandIn(t)
	p := newPipelineFrom(t, server.URL(), testenv.SQLite(t))
	p.loadPolled(method, options...)
	return p, server
}

func (p *pipeline) loadPolled(method polling, options ...string) {
	p.t.Helper()
	p.createPolled(method, idAndValue)
	p.exec("INSERT dbo.T (id, v) VALUES (1, 0), (2, 0), (3, 0)")
	p.pollBy(method, options...)
	p.run(0, "enable", "dbo.T")
	p.sync()
}

func (p *pipeline) createPolled(method polling, columns string) {
	p.t.Helper()
	if method == byTracking || method == byRowversion {
		p.skipOnBabelfish("it has neither Change Tracking nor MIN_ACTIVE_ROWVERSION")
	}
	p.exec("CREATE TABLE dbo.T (" + columns + method.column + ")")
}

// pollBy gives dbo.T an entry in the table file.
func (p *pipeline) pollBy(method polling, options ...string) {
	p.t.Helper()
	p.set(p.tableFile("{" + strings.Join(slices.Concat([]string{"match: dbo.T", method.options}, options), ", ") + "}"))
}

func (p *pipeline) polls(table string) bool {
	p.t.Helper()
	set, err := rules.Compile(rules.Settings{File: p.settings().TableFile})
	p.must(err)
	return set.Capture(schema.TableName{Schema: "dbo", Name: table}).Polls()
}

// syncComparing is a sync in which the table's comparison is due.
func (p *pipeline) syncComparing(method polling, options ...string) {
	p.t.Helper()
	due := p.with()
	if method != byComparison {
		options = append(options, "compare_every: 1ms")
	}
	due.pollBy(method, options...)
	due.sync()
}

// expectChanges checks the events of dbo.T other than its loads, in any order, each as "op key".
func (p *pipeline) expectChanges(want ...string) {
	p.t.Helper()
	var got []string
	for _, e := range p.events("T") {
		if e.op != schema.OpRead {
			got = append(got, fmt.Sprintf("%s %s", e.op, e.key))
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		p.t.Errorf("the changes are %q, want %q", got, want)
	}
}
