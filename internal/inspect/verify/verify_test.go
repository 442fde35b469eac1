package verify

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

func TestVerdictsAndExitCodes(t *testing.T) {
	exitCode := func(err error) int {
		switch {
		case err == nil:
			return 0
		case errors.Is(err, fault.ErrNeedsPerson):
			return 3
		}
		return 1
	}
	for name, test := range map[string]struct {
		table            TableReport
		verdict          Verdict
		code, repairCode int
	}{
		"rows in flight":            {TableReport{InFlight: 2}, Equal, 0, 0},
		"a difference":              {TableReport{Missing: 1}, Different, 3, 0},
		"one that no repair heals":  {TableReport{Duplicated: 1, Manual: 1}, Different, 3, 3},
		"that, beside a late row":   {TableReport{Extra: 1, Manual: 1, Unjudged: 1}, Different, 3, 3},
		"an unjudged row":           {TableReport{Unjudged: 1}, Incomplete, 1, 1},
		"that, and a difference":    {TableReport{Unjudged: 1, Extra: 1}, Different, 3, 1},
		"a load":                    {TableReport{Unfinished: "loading"}, Incomplete, 1, 1},
		"a gap":                     {TableReport{Problem: "gap"}, Incomplete, 3, 3},
		"a table that does not fit": {TableReport{Problem: "column", unfit: true}, Different, 3, 3},
	} {
		var report Report
		for _, table := range []*TableReport{{}, &test.table, {}} {
			table.conclude()
			report.add(table)
		}
		logger := slog.New(slog.DiscardHandler)
		code, repairCode := exitCode(report.Outcome(false, logger)), exitCode(report.Outcome(true, logger))
		if report.Verdict != test.verdict || code != test.code || repairCode != test.repairCode {
			t.Errorf("%s: got %s, and codes %d and %d", name, report.Verdict, code, repairCode)
		}
	}
}

func TestWhatStopsATableAndWhatEndsTheRun(t *testing.T) {
	for _, test := range []struct {
		cause                       error
		unfinished, problem, endRun bool
	}{
		{cause: nil},
		{cause: loading, unfinished: true},
		{cause: destination.ErrLocked, unfinished: true},
		{cause: source.ErrCatalogChanged, unfinished: true},
		{cause: fault.New(fault.Topic, "gone"), problem: true},
		{cause: errors.New("connection reset"), endRun: true},
	} {
		var report TableReport
		err := report.stop(test.cause)
		if (report.Unfinished != "") != test.unfinished || (report.Problem != "") != test.problem || (err != nil) != test.endRun {
			t.Errorf("%v: got %+v, %v", test.cause, report, err)
		}
	}
}

func TestWatermarks(t *testing.T) {
	lsn := func(n byte) schema.LSN { return schema.LSN{9: n} }
	atCut := func(n byte) position { return position{atCut: true, cut: lsn(n)} }
	offCut := func(next int64, n byte) position {
		return position{partitions: []destination.PartitionPosition{{Next: next, LSN: lsn(n)}}}
	}
	// The producer is at LSN 20, and its one partition ends at offset 100.
	c := &comparison{state: new(control.State), table: new(control.Table)}
	c.state.LSN = lsn(20)
	c.table.End = []int64{100}
	for name, test := range map[string]struct {
		before, after position
		want          watermarks
		err           error
	}{
		"standing at a cut":  {atCut(5), atCut(5), watermarks{lsn(6), lsn(5), true}, nil},
		"from cut to cut":    {atCut(5), atCut(9), watermarks{lsn(6), lsn(9), true}, nil},
		"with loaded rows":   {atCut(5), position{atCut: true, cut: lsn(9), readAhead: true}, watermarks{lsn(6), lsn(9), false}, nil},
		"with unread events": {offCut(50, 7), offCut(60, 8), watermarks{low: lsn(7)}, nil},
		"with none unread":   {offCut(100, 7), offCut(100, 7), watermarks{low: lsn(21)}, nil},
		"gone back":          {offCut(50, 7), offCut(10, 2), watermarks{}, rebuilding},
	} {
		if got, err := c.watermarksBetween(test.before, test.after); got != test.want || !errors.Is(err, test.err) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestProgressLines(t *testing.T) {
	name := schema.TableName{Schema: "dbo", Name: "T"}
	long := schema.TableName{Schema: "dbo", Name: "ATableWhoseNameIsFarTooLongToShow"}
	for want, p := range map[string]progress{
		"dbo.T [--------------------]   0%":                      {table: name},
		"dbo.T [#####---------------]  25%  30s left  3 wrong":   {table: name, done: 1, total: 4, wrong: 3},
		"dbo.T [####################] 100%  waiting for capture": {table: name, done: 9, total: 4, awaitsCapture: true},
		"…eNameIsFarTooLongToShow [--------------------]   0%":   {table: long},
	} {
		if got := p.line(10 * time.Second); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheTotalSumsTablesAndRows(t *testing.T) {
	var report Report
	for _, table := range []*TableReport{{Rows: 1000}, {Rows: 20, Missing: 1, Extra: 2, Queued: 3}, {Rows: 4, Unjudged: 1}, {keyless: true}, {}} {
		table.conclude()
		report.add(table)
	}
	const want = "Total: 5 tables (2 equal, 1 different, 1 incomplete, 1 skipped), 1,024 rows (3 wrong, 1 not judged, 3 queued for repair)\n"
	if got := report.Total.Text(); got != want {
		t.Errorf("got %q", got)
	}
}
