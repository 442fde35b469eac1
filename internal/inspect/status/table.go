package status

import (
	"cmp"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Table is one table at each stage.
type Table struct {
	Name  string `json:"name"`
	Topic string `json:"topic"`
	// Method is the one that the table is published by, or that a new one will be.
	Method rules.Method `json:"method"`
	// Reload says why the producer's next start would load the table again without being asked.
	Reload string `json:"reload,omitempty"`
	// Mode is the one that the destination has recorded, or else the one in the settings.
	Mode string `json:"mode"`
	// Phase is the producer's, or "new" for a table that it has not taken up.
	Phase control.Phase `json:"phase"`
	Load  *Load         `json:"load,omitempty"`
	// Polls is nil unless the table is published as a polled one.
	Polls *Polls `json:"polls,omitempty"`
	// Lag is the longest that the table waits at any stage, an overdue poll included. It is nil if no stage was measured.
	Lag *Seconds `json:"lag_seconds"`
	// PublishLag is this table's part of Kafka.Lag. A polled table has none.
	PublishLag *Seconds `json:"publish_lag_seconds"`
	// EndOffsets holds the offset after the last event of each partition.
	EndOffsets []int64 `json:"end_offsets"`
	// Applied is nil without a destination.
	Applied *Applied `json:"destination"`
	// Parked counts the rows that either worker has set aside.
	Parked int `json:"parked"`
	// MissingColumns names those that the source has and no copy gets, apart from the withheld ones.
	MissingColumns []string `json:"missing_columns,omitempty"`
	// Rule is the one that the table is published under, or nil.
	Rule *rules.Summary `json:"rule,omitempty"`

	known *inspect.Table
}

// Load is the progress of a table's load. Its total is the server's estimate.
type Load struct {
	Rows          int64 `json:"rows"`
	EstimatedRows int64 `json:"estimated_rows"`
	// Left is nil until there is a rate to go by.
	Left *Seconds `json:"left_seconds"`
}

// Applied is how far a table has come at the destination.
type Applied struct {
	LSN     schema.LSN `json:"lsn"`
	Offsets []int64    `json:"offsets"`
	// Behind counts offsets, so tombstones and transaction markers too.
	Behind int64   `json:"offsets_behind"`
	Lag    Seconds `json:"lag_seconds"`
	// Unproven says why the table may differ from the source although its events are applied.
	Unproven string `json:"unproven,omitempty"`

	differed bool
}

func newTable(t *inspect.Table, seen *inspect.Survey) *Table {
	state := seen.State
	table := &Table{
		Name: t.Name.String(), Topic: t.Topic, Method: t.Method, Reload: t.Reload, Mode: t.Mode.String(), Phase: "new",
		MissingColumns: t.MissingColumns(), known: t,
	}
	if state == nil {
		table.Phase = "unknown"
	}
	stored := t.Stored
	if stored == nil {
		return table
	}
	table.Phase = stored.Phase
	table.Method = stored.Method()
	if stored.Polling != nil {
		table.Polls = newPolls(t, seen, age(seen, state.PublishedAt) <= Seconds(stallAfter))
	}
	table.Rule = stored.Rule.Summary()
	table.EndOffsets = stored.End
	table.Parked = len(stored.Parked)
	if stored.Phase == control.Loading {
		table.Load = &Load{Rows: stored.LoadedRows, EstimatedRows: max(stored.EstimatedRows, stored.LoadedRows)}
		if spent := state.PublishedAt.Sub(stored.LoadStarted); stored.LoadedRows > 0 && spent > 0 && !stored.LoadStarted.IsZero() {
			left := float64(table.Load.EstimatedRows-stored.LoadedRows) / float64(stored.LoadedRows)
			table.Load.Left = new(Seconds(float64(spent) * left))
		}
	}
	return table
}

func (t *Table) longestLag() *Seconds {
	if t.PublishLag == nil && t.Polls == nil && t.Applied == nil {
		return nil
	}
	return new(max(t.publishLag(), t.Polls.Overdue(), t.applyLag()))
}

func (t *Table) publishLag() Seconds { return *cmp.Or(t.PublishLag, new(Seconds)) }

func (t *Table) applyLag() Seconds { return cmp.Or(t.Applied, new(Applied)).Lag }
