// Package status says how far each stage of a pipeline has come, and which one has stalled. It changes nothing.
package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// stallAfter is three times the pause between an idle producer's cuts.
const stallAfter = 30 * time.Second

// Seconds is a duration that JSON holds as a number of seconds.
type Seconds time.Duration

// MarshalJSON keeps milliseconds.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return json.Marshal(time.Duration(s).Round(time.Millisecond).Seconds())
}

func (s Seconds) String() string { return fault.Span(time.Duration(s)) }

// Stage is a step on a change's way.
type Stage string

// The stages, in order.
const (
	Capture  Stage = "capture"
	Producer Stage = "producer"
	Consumer Stage = "consumer"
)

// Status is a pipeline at one moment. A part is nil if its server is not configured or did not answer.
type Status struct {
	Pipeline    string       `json:"pipeline"`
	Source      *Source      `json:"source"`
	Kafka       *Kafka       `json:"kafka"`
	Destination *Destination `json:"destination"`
	Tables      []*Table     `json:"tables"`
	// Stalled is in the stages' order, so the first is the one to look at.
	Stalled []Stall `json:"stalled"`
	// Stops holds each worker's last one. StopsUnknown says why they could not be read.
	Stops        []Stop `json:"stops"`
	StopsUnknown string `json:"stops_unknown,omitempty"`
	// Problems holds gaps, and why a part is missing.
	Problems []string `json:"problems"`

	err error
	// somePolled is true if the pipeline has a polled table, even one that Only has left out.
	somePolled bool
}

// Stall is a stage that does not move.
type Stall struct {
	Stage  Stage  `json:"stage"`
	Reason string `json:"reason"`
	Fix    string `json:"fix"`
}

// Source is how far capture has come.
type Source struct {
	Database string        `json:"database"`
	LSN      schema.LSN    `json:"lsn"`
	Capture  source.Health `json:"capture"`
	// Cleanup is nil before the first cut.
	Cleanup *Cleanup `json:"cleanup"`
}

// Cleanup is the time until the source's cleanup may remove changes that are not published. A Retention of zero means never.
type Cleanup struct {
	Headroom  Seconds `json:"headroom_seconds"`
	Retention Seconds `json:"retention_seconds"`
	// Assumed is true if the login cannot read the retention, so that it is taken to be the default.
	Assumed bool `json:"retention_assumed"`
}

// IsNear reports whether little of the retention is left. c may be nil.
func (c *Cleanup) IsNear() bool {
	return c != nil && inspect.Cleanup{Headroom: time.Duration(c.Headroom), Retention: time.Duration(c.Retention)}.IsNear()
}

// Kafka is how far the producer has come.
type Kafka struct {
	Cut int64      `json:"cut"`
	LSN schema.LSN `json:"lsn"`
	// SinceCut is the age of the last cut, which a live producer keeps below about ten seconds.
	SinceCut Seconds `json:"since_cut_seconds"`
	// Lag is the age of the oldest captured change that is not published. It is nil without the source.
	Lag *Seconds `json:"lag_seconds"`
}

// Destination is how far the consumer has come. Cut, LSN and Consistent stay zero in key consistency.
type Destination struct {
	Cut        int64      `json:"cut"`
	LSN        schema.LSN `json:"lsn"`
	Consistent bool       `json:"consistent"`
	// AllPolled is true if Consistent stays false because every table is polled, and it covers none of those.
	AllPolled bool `json:"all_polled,omitempty"`
	// Damaged names the tables that were dropped, emptied or altered at the destination. One turns Consistent false.
	Damaged []string `json:"damaged,omitempty"`
	// TablesUnchecked says why Damaged is not known.
	TablesUnchecked string `json:"tables_unchecked,omitempty"`
	// NotApplied names the chosen tables that the last consumer left out, which Consistent does not cover.
	NotApplied []string `json:"not_applied,omitempty"`
	// ConsumerRunning says whether the destination's group has a member. It is nil if that is not known.
	ConsumerRunning *bool `json:"consumer_running"`
	// Lag is the age of the oldest published event that is not applied. It is nil without Kafka.
	Lag *Seconds `json:"lag_seconds"`
}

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

// Read gathers what the servers that answered can tell.
func Read(ctx context.Context, s *inspect.Survey) *Status {
	status := &Status{Pipeline: string(s.Pipeline), Tables: []*Table{}, Stalled: []Stall{}, Stops: []Stop{}, Problems: []string{}}
	for _, t := range s.Tables {
		status.Tables = append(status.Tables, newTable(t, s))
	}
	status.fail(errors.Join(s.SourceErr, s.KafkaErr, s.DestErr, s.ExclusionsErr))
	if s.State != nil {
		status.Kafka = &Kafka{Cut: s.State.Cut, LSN: s.State.LSN}
	}
	if s.Source != nil && s.SourceErr == nil {
		status.fail(status.readSource(ctx, s))
	}
	status.checkProducer(s)
	if s.Dest != nil {
		status.fail(status.readDestination(ctx, s))
	}
	if s.Cluster != nil {
		status.readStops(ctx, s)
	}
	for _, t := range status.Tables {
		t.Lag = t.longestLag()
		status.somePolled = status.somePolled || t.Polls != nil
	}
	return status
}

func (t *Table) longestLag() *Seconds {
	if t.PublishLag == nil && t.Polls == nil && t.Applied == nil {
		return nil
	}
	return new(max(t.publishLag(), t.Polls.Overdue(), t.applyLag()))
}

func (t *Table) publishLag() Seconds { return *cmp.Or(t.PublishLag, new(Seconds)) }
func (t *Table) applyLag() Seconds   { return cmp.Or(t.Applied, new(Applied)).Lag }

// longest returns the highest of one lag among the tables.
func (s *Status) longest(lag func(*Table) Seconds) (longest Seconds) {
	for _, t := range s.Tables {
		longest = max(longest, lag(t))
	}
	return longest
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

func (s *Status) fail(err error) {
	if err != nil {
		s.err, s.Problems = errors.Join(s.err, err), append(s.Problems, err.Error())
	}
}

func (s *Status) checkProducer(seen *inspect.Survey) {
	const fix = "start `lsnflow produce`, or read its log"
	switch {
	case seen.State == nil:
	case !seen.HasPublished():
		s.Stalled = append(s.Stalled, Stall{Producer, "pipeline " + s.Pipeline + " has published nothing", "start `lsnflow produce`, or check LSNFLOW_PIPELINE"})
	default:
		s.Kafka.SinceCut = age(seen, seen.State.PublishedAt)
		if s.Kafka.SinceCut > Seconds(stallAfter) {
			s.Stalled = append(s.Stalled, Stall{Producer, fmt.Sprintf("it has made no cut for %s", s.Kafka.SinceCut), fix})
		} else if overdue := s.overdueTables(Seconds(stallAfter)); overdue != "" {
			s.Stalled = append(s.Stalled, Stall{Producer, overdue,
				"read the producer's log, and run `lsnflow doctor`; locks, an open transaction and LSNFLOW_LOAD_ROWS_PER_SECOND all hold reads back"})
		}
	}
}

// age counts up to when the state was read, so that a slow survey is no lag. It is never negative, whatever the clocks
// of two machines say.
func age(seen *inspect.Survey, moment time.Time) Seconds {
	return Seconds(max(cmp.Or(seen.StateRead, time.Now()).Sub(moment), 0))
}

// Err returns the problems and, unless maxLag is zero, the first stage that is further behind for one of Tables, or cannot be measured.
func (s *Status) Err(maxLag time.Duration) error {
	if s.err != nil || maxLag == 0 {
		return s.err
	}
	limit := Seconds(maxLag)
	over := func(stage Stage, reason string, args ...any) error {
		return fault.New(fault.CheckFailed, "the %s stage is over --max-lag %s: %s", stage, limit, fmt.Sprintf(reason, args...))
	}
	publishLag, applyLag := s.longest((*Table).publishLag), s.longest((*Table).applyLag)
	switch k := s.Kafka; {
	case s.Source != nil && s.Source.Capture.State == source.CaptureStopped:
		return over(Capture, "%s; %s", s.Source.Capture.Reason, s.Source.Capture.Fix)
	case k.Cut == 0:
		return over(Producer, "it has published nothing")
	case publishLag > limit:
		return over(Producer, "a change has waited %s", publishLag)
	case k.Lag == nil && k.SinceCut > max(limit, Seconds(stallAfter)):
		return over(Producer, "it has made no cut for %s", k.SinceCut)
	case s.overdueTables(limit) != "":
		return over(Producer, "%s", s.overdueTables(limit))
	case applyLag > limit:
		return over(Consumer, "an event has waited %s", applyLag)
	}
	return nil
}
