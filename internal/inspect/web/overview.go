package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/version"
)

// noticeableLag is more than a worker that keeps up has.
const noticeableLag = status.Seconds(5 * time.Second)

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

// stage is a server, or the worker between two.
type stage struct {
	Name string `json:"name"`
	state
	Worker bool `json:"worker"`
	// Lag is a worker's, or nil if that is not known.
	Lag   *status.Seconds `json:"lag"`
	Facts []string        `json:"facts"`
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

// serverState describes a server that gave an error, or nothing because it is not configured.
func serverState(err error) state {
	switch {
	case err == nil:
		return state{unknown, "not configured"}
	case fault.Permanent(err):
		return state{bad, "needs attention"}
	}
	return state{bad, "down"}
}

func sourceStage(seen *inspect.Survey, report *status.Status) stage {
	s, from := stage{Name: "Source"}, report.Source
	if from == nil {
		s.state = serverState(seen.SourceErr)
		if seen.Source != nil && seen.SourceErr == nil {
			s.state = state{bad, "needs attention"}
		}
		return s
	}
	s.Facts = []string{"database " + from.Database, from.Capture.Reason}
	if seen.Source.Unlogged {
		s.Facts[1] = "every table is polled"
	}
	switch {
	case seen.GapErr != nil && fault.Permanent(seen.GapErr):
		s.state = state{bad, "has a gap"}
	case from.Capture.State == source.CaptureStopped:
		s.state = state{bad, "capture stalled"}
	case from.Capture.State == source.CaptureRunning:
		s.state = state{good, "capturing"}
	default:
		s.state = state{good, "up"}
	}
	return s
}

func kafkaStage(seen *inspect.Survey, report *status.Status) stage {
	s := stage{Name: "Kafka", state: state{good, "up"}}
	if seen.KafkaErr != nil || report.Kafka == nil {
		s.state = serverState(seen.KafkaErr)
		s.Facts = []string{"the brokers or their registry"}
		return s
	}
	var published int
	for _, t := range seen.Tables {
		if t.Stored != nil {
			published++
		}
	}
	s.Facts = []string{english.Plural(published, "table", ""), "no cut yet"}
	if k := report.Kafka; k.Cut > 0 {
		s.Facts[1] = fmt.Sprintf("cut %d, %s ago", k.Cut, k.SinceCut)
	}
	return s
}

func destinationStage(seen *inspect.Survey, report *status.Status) stage {
	s, to := stage{Name: "Destination", state: state{good, "up"}}, report.Destination
	switch {
	case to == nil:
		s.state = serverState(seen.DestErr)
	case to.Cut == 0:
		s.Facts = []string{"at no cut"}
	case to.LSN.IsZero():
		s.Facts = []string{fmt.Sprintf("cut %d", to.Cut), report.ConsistencyText()}
	default:
		s.Facts = []string{"LSN " + to.LSN.String(), report.ConsistencyText()}
	}
	if to != nil && len(to.Damaged) > 0 {
		s.state = state{bad, "needs attention"}
	}
	return s
}

func producerStage(seen *inspect.Survey, report *status.Status) stage {
	s := stage{Name: "Producer", Worker: true, Lag: publishLag(report), state: state{good, "publishing"}}
	switch {
	case report.Kafka == nil:
		s.state = state{unknown, "not known"}
	case hasStopped(report, status.Producer):
		s.state = state{bad, "stopped"}
	case report.Kafka.Cut == 0:
		s.state = state{bad, "not started"}
	case hasStalled(report, status.Producer):
		s.state = state{bad, "stalled"}
	case seen.SourceErr != nil:
		s.state = state{unknown, "not known"}
	case s.Lag != nil && *s.Lag > noticeableLag:
		s.state = state{busy, "behind"}
	}
	return s
}

func consumerStage(report *status.Status) stage {
	s := stage{Name: "Consumer", Worker: true, Lag: applyLag(report)}
	switch {
	case hasStopped(report, status.Consumer):
		s.state = state{bad, "stopped"}
	case hasStalled(report, status.Consumer):
		s.state = state{bad, "stalled"}
	case report.NoConsumer():
		s.state = state{warning, "not running"}
	case s.Lag == nil:
		s.state = state{unknown, "not known"}
	case !slices.ContainsFunc(report.Tables, func(t *status.Table) bool { return t.Applied != nil }):
		s.state = state{unknown, "idle"}
	case *s.Lag > noticeableLag:
		s.state = state{busy, "behind"}
	case *s.Lag > 0:
		s.state = state{good, "applying"}
	default:
		s.state = state{good, "up to date"}
	}
	return s
}

func hasStalled(report *status.Status, at status.Stage) bool {
	return slices.ContainsFunc(report.Stalled, func(stall status.Stall) bool { return stall.Stage == at })
}

func hasStopped(report *status.Status, at status.Stage) bool {
	return slices.ContainsFunc(report.Stops, func(stop status.Stop) bool { return !stop.Past && status.Stage(stop.Role) == at })
}

// publishLag is the longest of any table, or nil if it is not known.
func publishLag(report *status.Status) *status.Seconds {
	longest := cmp.Or(report.Kafka, new(status.Kafka)).Lag
	for _, t := range report.Tables {
		if lag := tablePublishLag(t); lag != nil && (longest == nil || *lag > *longest) {
			longest = lag
		}
	}
	return longest
}

// tablePublishLag is, for a polled table, how long a poll or a comparison is overdue.
func tablePublishLag(t *status.Table) *status.Seconds {
	if t.Polls != nil {
		return new(t.Polls.Overdue())
	}
	return t.PublishLag
}

func applyLag(report *status.Status) *status.Seconds {
	return cmp.Or(report.Destination, new(status.Destination)).Lag
}
