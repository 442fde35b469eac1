// Package status says how far each stage of a pipeline has come, and which one has stalled. It changes nothing.
package status

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// stallAfter is three times the pause between an idle producer's cuts.
const stallAfter = 30 * time.Second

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
