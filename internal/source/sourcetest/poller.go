package sourcetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// PolledDriver is a new database with an empty table A (id int PRIMARY KEY, v int), which is set up for a Capture. A may
// have one more column, which is the Capture's. Expire is nil for a method whose changes are kept for good.
type PolledDriver struct {
	Driver
	Capture rules.Capture
	// Touch is what an UPDATE must add to its assignments, such as ", at = CURRENT_TIMESTAMP".
	Touch string
}

// RunPoller tests one way of polling. open is called once for each part.
func RunPoller(t *testing.T, open func(*testing.T) PolledDriver) {
	for name, test := range map[string]func(*polls){
		"it gives what it promises":             testNetChanges,
		"it restarts after every page":          testPolledRestarts,
		"it gives nothing from before it began": testBeginning,
		"changes that are gone are a gap":       testPolledGap,
		"chunks and lookups give the same rows": func(p *polls) { checkReads(p.t, p.driver.Driver, p.table.Narrowed(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := &polls{t: t, driver: open(t), rows: map[int64]int64{}}
			p.restart()
			test(p)
		})
	}
}

// polls reads table A as a producer does. Only the cursor's JSON and the rows outlive a restart.
type polls struct {
	t      *testing.T
	driver PolledDriver
	table  *source.Table
	cursor source.Cursor
	rows   map[int64]int64
}

func (p *polls) assess() (*source.Origin, source.Standing) {
	p.t.Helper()
	ctx, from := p.t.Context(), p.driver.Source
	catalog, err := from.Database.Catalog(ctx)
	must(p.t, err)
	var origin *source.Origin
	must(p.t, from.Poller.Describe(ctx, catalog, func(table *source.Origin) rules.Capture {
		if !strings.EqualFold(table.Name.Name, "A") {
			return rules.Capture{}
		}
		origin = table
		return p.driver.Capture
	}))
	var stored source.Cursor
	data, err := json.Marshal(p.cursor)
	must(p.t, errors.Join(err, json.Unmarshal(data, &stored)))
	standing, err := from.Poller.Assess(ctx, source.Subject{Name: origin.Name, Origin: origin, Cursor: stored, Fresh: stored.Polling == nil})
	must(p.t, err)
	return origin, standing
}

func (p *polls) restart() {
	p.t.Helper()
	origin, standing := p.assess()
	if standing.Problem != nil || standing.Gap != "" || standing.Reload != "" {
		p.t.Fatalf("A cannot go on: %+v", standing)
	}
	var err error
	p.table, err = source.NewSelection(new(rules.Set)).Choose(p.driver.Source.Database.Name(), origin, standing.Recording, nil)
	must(p.t, err)
	must(p.t, p.driver.Source.Poller.Check(p.t.Context(), p.table, false))
	p.cursor = standing.Cursor
}

// page applies one, and reports whether more follow. The compare method has only whole readings of the table.
func (p *polls) page(limit int) (more bool) {
	p.t.Helper()
	if p.driver.Capture.Method == rules.Compare {
		p.compare(limit)
		return false
	}
	ctx, from := p.t.Context(), p.driver.Source
	poll, err := from.Poller.Poll(ctx, p.table, p.cursor.Polling.Watermark, limit)
	must(p.t, err)
	if count := len(poll.Keys) + len(poll.Rows); count > limit {
		p.t.Errorf("a page has %d changes, and the limit is %d", count, limit)
	}
	for _, named := range poll.Keys {
		delete(p.rows, named.Key[0].Int())
		must(p.t, from.Database.Lookup(ctx, p.table, []schema.Row{named.Key}, func(row schema.Row) error {
			p.keep(row)
			return nil
		}))
	}
	p.keep(poll.Rows...)
	p.cursor.Polling.Watermark = poll.Next
	return poll.More
}

func (p *polls) keep(rows ...schema.Row) {
	for _, row := range rows {
		if len(row) != len(p.table.Columns) {
			p.t.Fatalf("a row has %d values for %d columns", len(row), len(p.table.Columns))
		}
		p.rows[row[0].Int()] = row[1].Int()
	}
}

func (p *polls) compare(limit int) {
	clear(p.rows)
	for chunk := (source.Chunk{}); !chunk.Last; {
		var err error
		chunk, err = p.driver.Source.Database.Chunk(p.t.Context(), p.table, chunk.Next, limit)
		must(p.t, err)
		p.keep(chunk.Rows...)
	}
}

func (p *polls) drain(limit int) {
	p.t.Helper()
	const mostPages = 100
	for pages := 0; p.page(limit); pages++ {
		if pages == mostPages {
			p.t.Fatal("the poll does not end")
		}
	}
}

func (p *polls) expect(want map[int64]int64) {
	p.t.Helper()
	if !maps.Equal(p.rows, want) {
		p.t.Errorf("the changes add up to %v, want %v", p.rows, want)
	}
}

func (p *polls) update(assignment, where string) string {
	return fmt.Sprintf("UPDATE A SET %s%s WHERE %s", assignment, p.driver.Touch, where)
}

func testNetChanges(p *polls) {
	p.driver.Commit("INSERT INTO A (id, v) VALUES (1, 1), (2, 2), (3, 3)")
	p.drain(windowChanges)
	p.expect(map[int64]int64{1: 1, 2: 2, 3: 3})

	p.driver.Commit(p.update("v = 5", "id = 1"), "DELETE FROM A WHERE id = 2")
	p.driver.Commit(p.update("id = 4", "id = 3"), p.update("v = 6", "id = 1"))
	p.drain(windowChanges)
	want := map[int64]int64{1: 6, 4: 3}
	if p.driver.Capture.Method == rules.Column {
		want[2], want[3] = 2, 3 // only a comparison finds that they are gone
	}
	p.expect(want)
}

// One statement's rows share a version or a time, so most of these pages end among equal marks.
func testPolledRestarts(p *polls) {
	const rows, limit = 5, 2
	p.driver.Commit("INSERT INTO A (id, v) VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0)")
	for pages := int64(1); pages <= 2*rows/limit; pages++ {
		p.driver.Commit(p.update(fmt.Sprint("v = ", pages), "id > 0"))
		for range pages {
			p.page(limit)
		}
		p.restart()
		p.drain(limit)
		p.expect(map[int64]int64{1: pages, 2: pages, 3: pages, 4: pages, 5: pages})
	}
}

func testBeginning(p *polls) {
	if p.table.Origin.Feed.(source.PolledFeed).Overlaps() || p.driver.Capture.Method == rules.Compare {
		p.t.Skip("the method reads rows again, and the producer drops the repeats")
	}
	p.driver.Commit("INSERT INTO A (id, v) VALUES (1, 1)")
	p.cursor = source.Cursor{}
	p.restart()
	p.driver.Commit("INSERT INTO A (id, v) VALUES (2, 2)")
	p.drain(windowChanges)
	p.expect(map[int64]int64{2: 2})

	clear(p.rows)
	p.restart()
	p.drain(windowChanges)
	p.expect(map[int64]int64{})
}

func testPolledGap(p *polls) {
	if p.driver.Expire == nil {
		p.t.Skip("the method keeps no changes that could expire")
	}
	p.driver.Commit("INSERT INTO A (id, v) VALUES (1, 1)")
	p.driver.Commit("INSERT INTO A (id, v) VALUES (2, 2)")
	p.driver.Expire("A")
	if _, standing := p.assess(); standing.Gap == "" || standing.Doubt == "" {
		p.t.Errorf("got %+v, want a gap with its doubt", standing)
	}
	_, err := p.driver.Source.Poller.Poll(p.t.Context(), p.table, p.cursor.Polling.Watermark, windowChanges)
	if problem, ok := errors.AsType[*fault.Problem](err); !ok || problem.Code != fault.Gap {
		p.t.Errorf("a poll gave %v, want a gap", err)
	}
}
