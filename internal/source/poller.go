package source

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Poller finds changes without the database's log, table by table. It gives a key's net change, and no old values.
// Package sourcetest holds it to this contract.
type Poller interface {
	// Describe adds the views that choose polls to a catalog, and gives each polled table its Capture, columns and Feed.
	Describe(ctx context.Context, catalog *Catalog, choose func(*Origin) rules.Capture) error
	// Check returns what speaks against polling a table.
	Check(ctx context.Context, t *Table, acceptRowSecurity bool) error
	// Assess says how a table would go on. A cursor that begins now does so before any load of the table reads a row.
	Assess(ctx context.Context, table Subject) (Standing, error)
	// Poll returns up to limit of the changes that follow a watermark. It never serves rules.Compare. If changes are lost,
	// its error is from LostPolls. It writes nothing, so anyone may poll from the producer's watermark.
	Poll(ctx context.Context, t *Table, from Watermark, limit int) (Poll, error)
	// Prune removes some old entries of a trigger's log, none of them after the watermark, and reports whether more wait.
	// It does nothing for the other methods.
	Prune(ctx context.Context, t *Table, read Watermark) (more bool, err error)
	// Diagnose checks how the server is set up for a pipeline's tables, those of the log included. It writes nothing.
	Diagnose(ctx context.Context, report *fault.Report, tables []*Stream)
}

// TakePolled returns the tables and views that choose polls, each with its Capture, and adds those views to the catalog.
// It forgets what the log's catalog has described of them.
func (c *Catalog) TakePolled(views []*Origin, choose func(*Origin) rules.Capture) (polled []*Origin) {
	for _, o := range slices.Concat(c.Tables, views) {
		capture := choose(o)
		if !capture.Polls() {
			continue
		}
		*o = Origin{ID: o.ID, Engine: o.Engine, Name: o.Name, View: o.View, Tracked: o.Tracked, Modified: o.Modified, Capture: capture}
		polled = append(polled, o)
		if o.View {
			c.Tables = append(c.Tables, o)
		}
	}
	return polled
}

// WithoutCDC ends the remedy for a table that has no CDC.
const WithoutCDC = "do without CDC: give the table `capture: tracking`, `trigger`, `column` or `compare` in the table file (docs/sources/capture.md)"

// Poll is one page of a table's changes. It may name a key more than once, and one whose row has not changed.
type Poll struct {
	// Keys are to be looked up. Rows have been read already.
	Keys []PolledKey
	Rows []schema.Row
	// Bytes is about what they take in memory.
	Bytes int
	// Next follows them. More is true if the poll has further pages.
	Next Watermark
	More bool
	// Awaited is zero unless an open transaction keeps Next back. A Mark that has reached it covers all that is committed now.
	Awaited int64
}

// PolledKey is the key of a row that has come, gone or changed.
type PolledKey struct {
	Key schema.Row
	// Inserted is true if the row is known to be new.
	Inserted bool
}

// PolledFeed is the Feed of a polled table.
type PolledFeed interface {
	Feed
	// Overlaps reports whether polls go by time, and so read rows again.
	Overlaps() bool
}

// ComparisonInterval returns the time between the comparisons of a polled table, or rules.Never.
func (t *Table) ComparisonInterval() time.Duration {
	capture := t.Origin.Capture
	switch {
	case capture.Method == rules.Compare:
		return capture.Interval()
	case !t.PollsCanMiss():
		return cmp.Or(capture.CompareEvery, rules.Never)
	}
	return cmp.Or(capture.CompareEvery, rules.DefaultCompareEvery)
}

// PollsCanMiss reports whether some write to a polled table would be found only by a comparison.
func (t *Table) PollsCanMiss() bool {
	return t.Origin.Capture.Method != rules.Tracking || t.eludesTracking()
}

// eludesTracking reports whether a write can go unnamed: a key that only changes its letter case or trailing spaces is
// named in one spelling, and UPDATETEXT is not tracked.
func (t *Table) eludesTracking() bool {
	return slices.ContainsFunc(t.Key, func(i int) bool { return t.Columns[i].Type.Kind() == schema.KindString }) ||
		slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return slices.Contains([]string{"text", "ntext", "image"}, c.Type.Name) })
}

// KeepsHashes reports whether the producer remembers a hash of each published row: to compare the table, to drop the
// repeats of an overlap, or to tell a row that has left the filter from one that was never in it.
func (t *Table) KeepsHashes() bool {
	feed, polled := t.Origin.Feed.(PolledFeed)
	return polled && t.Origin.Polled() && (t.ComparisonInterval() != rules.Never || feed.Overlaps() || t.View.Filters())
}

// CheckKeyed refuses a polled table without a key.
func (t *Table) CheckKeyed() error {
	if !t.Keyless() {
		return nil
	}
	return fault.New(fault.Key, "%s has no key, and `capture: %s` needs one", t.Name, t.Origin.Capture.Method).
		Fix("name the columns that identify a row as its `key` in the table file")
}

// CheckSize refuses a polled table with more rows than its hashes may be kept for.
func (t *Table) CheckSize(rows int64) error {
	most := t.Origin.Capture.MostRows()
	if rows <= most || !t.KeepsHashes() {
		return nil
	}
	return fault.New(fault.Oversize, "%s has more than %d rows, and `capture: %s` keeps a hash of each in memory", t.Name, most, t.Origin.Capture.Method).
		Fix("raise its max_rows in the table file, and give the producer 48 bytes for each row; or choose a method that keeps none (docs/sources/capture.md)")
}

// lostPollsPrefix begins the doubt about a table whose polls have missed changes.
const lostPollsPrefix = "polls missed changes, as "

// LostPolls returns the gap of a polled table. Its doubt is stored as the table's break, so the gap outlasts its evidence:
// a trigger may be enabled again, and a restored counter catches up.
func LostPolls(table schema.TableName, cause string) *fault.Problem {
	return fault.New(fault.Gap, "gap in %s: %s", table, cause).
		Fix("run `lsnflow resync %s`, then start the producer", table).Doubting(table, lostPollsPrefix+cause)
}

// LostPollsCause returns the cause that LostPolls has put into a doubt. It reports false for any other doubt.
func LostPollsCause(doubt string) (cause string, lost bool) {
	return strings.CutPrefix(doubt, lostPollsPrefix)
}
