package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/internal/version"
)

// level is how well a part of the pipeline is. The page has a colour and a mark for each.
type level string

const (
	good    level = "good"
	busy    level = "busy"
	warning level = "warning"
	bad     level = "bad"
	unknown level = "unknown"
)

// overview is all that the first page shows. It is for the page alone; scripts use /api/status.
type overview struct {
	Pipeline string `json:"pipeline"`
	Version  string `json:"version"`
	Taken    int64  `json:"taken"`
	// StaleAfter is the age by which the next survey should long have come.
	StaleAfter status.Seconds `json:"stale_after"`

	Verdict state `json:"verdict"`
	// Flow holds the source, the producer, Kafka, the consumer and the destination.
	Flow     []stage         `json:"flow"`
	Cleanup  *status.Cleanup `json:"cleanup"`
	Problems []problem       `json:"problems"`
	// Notes tells of the stops that are past.
	Notes   []string `json:"notes"`
	Samples []sample `json:"samples"`
	Tables  []row    `json:"tables"`
	// CleanupNear is true if little of the retention is left.
	CleanupNear bool `json:"cleanup_near"`
	// Unlogged is true if no table is read from the source's log, so that its cleanup does not matter.
	Unlogged bool `json:"unlogged"`
	// TablesKnown is false if no server that knows the tables has answered.
	TablesKnown bool `json:"tables_known"`
}

// state says in a word or two how something is.
type state struct {
	Level level  `json:"level"`
	Label string `json:"label"`
}

// newOverview takes as pageErr what only the page failed to read.
func newOverview(seen *inspect.Survey, report *status.Status, tables []*table, pageErr error) *overview {
	o := &overview{
		Pipeline: report.Pipeline, Version: version.String(), Tables: make([]row, len(tables)),
		Flow: []stage{
			sourceStage(seen, report), producerStage(seen, report), kafkaStage(seen, report), consumerStage(report), destinationStage(seen, report),
		},
		Problems:    listProblems(report, pageErr),
		Notes:       stopNotes(report),
		TablesKnown: seen.State != nil || seen.Captures(),
		Unlogged:    seen.Source != nil && seen.Source.Unlogged,
	}
	if report.Source != nil {
		o.Cleanup = report.Source.Cleanup
		o.CleanupNear = o.Cleanup.IsNear()
	}
	o.Verdict = o.verdict(report, tables)
	for i, t := range tables {
		o.Tables[i] = t.row()
	}
	o.markTables()
	return o
}

// markTables calls no table good that has a problem, or whose changes cannot get through.
func (o *overview) markTables() {
	worst := map[string]level{}
	for _, p := range o.Problems {
		worst[p.Table] = cmp.Or(worst[p.Table], p.Level)
	}
	blocked := slices.ContainsFunc(o.Flow, func(s stage) bool { return s.Level == bad })
	for i, r := range o.Tables {
		if blocked {
			r.Level = unknown
		}
		o.Tables[i].Level = cmp.Or(worst[r.Name], r.Level)
	}
}

// verdict names the servers that are in trouble, or else the workers, since a worker waits for its servers.
func (o *overview) verdict(report *status.Status, tables []*table) state {
	for _, worker := range []bool{false, true} {
		var troubles []string
		for _, s := range o.Flow {
			if s.Level == bad && s.Worker == worker {
				troubles = append(troubles, s.Name+" "+s.Label)
			}
		}
		if len(troubles) > 0 {
			return state{bad, strings.Join(troubles, ", ")}
		}
	}
	var loading int
	for _, t := range tables {
		if t.isLoading() {
			loading++
		}
	}
	switch {
	case len(o.Problems) > 0:
		return state{o.Problems[0].Level, english.Plural(len(o.Problems), "problem", "")}
	case len(tables) == 0:
		return state{unknown, "No tables"}
	case report.NoConsumer():
		return state{warning, "No consumer is running"}
	case loading > 0:
		return state{busy, "Loading " + english.Plural(loading, "table", "")}
	}
	return state{good, "Healthy"}
}
