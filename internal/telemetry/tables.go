package telemetry

import (
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// TablesApplied holds, for each table, the time up to which the destination has all that was published to it.
type TablesApplied map[schema.TableName]time.Time

// Note takes the time of one of a table's partitions, and keeps the oldest. A zero time is unknown, and left out.
func (t TablesApplied) Note(table schema.TableName, upTo time.Time) {
	if oldest, known := t[table]; !upTo.IsZero() && (!known || upTo.Before(oldest)) {
		t[table] = upTo
	}
}

// SetTablesApplied records how far a consumer has come with each table. The Recorder keeps tables.
func (r *Recorder) SetTablesApplied(tables TablesApplied) {
	r.update(func() { r.tablesApplied = tables })
}

// tableLags has one series for both roles, so that one query shows a table at each stage.
func (to scrape) tableLags(s state) {
	lag := func(table schema.TableName, age time.Duration) {
		to.gauge("table_lag_seconds", "How far this worker is behind with a table.", max(age, 0).Seconds(),
			label{"schema", table.Schema}, label{"table", table.Name})
	}
	for table, upTo := range s.tablesApplied {
		lag(table, time.Since(upTo))
	}
	// The log is published in commit order, so its tables are all as far as the stream.
	if s.backlog != nil {
		for _, table := range s.streaming {
			lag(table, s.backlog.Age)
		}
	}
	for _, p := range s.polls {
		read := p.Poll
		if read.Last.IsZero() {
			read = p.Comparison
		}
		if !read.Last.IsZero() {
			lag(p.Name, time.Since(read.Last)-read.Every)
		}
	}
}
