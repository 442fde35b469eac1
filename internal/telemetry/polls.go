package telemetry

import (
	"maps"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// PolledTable names a table that is captured without the log.
type PolledTable struct {
	Name   schema.TableName
	Method string
}

// Polls is how a polled table stands after a commit.
type Polls struct {
	PolledTable
	Poll, Comparison Recurring
	Comparing        bool
	// Rows counts the hashes that are kept, and MostRows is their limit. It is zero if none are kept.
	Rows, MostRows int64
	// Found counts the commit's events that a comparison has found.
	Found Events
}

// Recurring is a read that is due at an interval. It is zero if the table has none, or is loading.
type Recurring struct {
	// Last is when the last one that has ended began.
	Last  time.Time
	Every time.Duration
}

// countFound returns a new map, as a scrape may be reading the old one.
func countFound(found map[PolledTable]Events, polls []Polls) map[PolledTable]Events {
	sums := make(map[PolledTable]Events, len(found))
	maps.Copy(sums, found)
	for _, p := range polls {
		sums[p.PolledTable] = sums[p.PolledTable].plus(p.Found)
	}
	return sums
}

func (t PolledTable) labels(more ...label) []label {
	return append(more, label{"schema", t.Name.Schema}, label{"table", t.Name.Name}, label{"method", t.Method})
}

func (to scrape) polls(s state) {
	for table, found := range s.found {
		for op, count := range map[string]int64{"c": found.Creates, "u": found.Updates, "d": found.Deletes} {
			to.counter("comparison_events_total", "Committed events that a comparison found, and no poll had.", count, table.labels(label{"op", op})...)
		}
	}
	for _, p := range s.polls {
		table := p.labels()
		if !p.Poll.Last.IsZero() {
			to.gauge("last_poll_timestamp_seconds", "When the table's last complete poll began.", unixSeconds(p.Poll.Last), table...)
			to.gauge("poll_interval_seconds", "Time between the table's polls.", p.Poll.Every.Seconds(), table...)
		}
		if !p.Comparison.Last.IsZero() {
			to.gauge("last_comparison_timestamp_seconds", "When the table's last complete comparison or load began.", unixSeconds(p.Comparison.Last), table...)
			to.gauge("comparison_interval_seconds", "Time between the table's comparisons.", p.Comparison.Every.Seconds(), table...)
			to.gauge("comparing", "1 while a comparison of the table is under way.", oneIf(p.Comparing), table...)
		}
		if p.MostRows > 0 {
			to.gauge("hashed_rows", "Rows whose hashes the producer keeps in memory.", float64(p.Rows), table...)
			to.gauge("hashed_rows_limit", "The table's max_rows, above which the producer stops.", float64(p.MostRows), table...)
		}
	}
}
