package web

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/internal/source"
)

// noticeableLag is more than a worker that keeps up has.
const noticeableLag = status.Seconds(5 * time.Second)

// stage is a server, or the worker between two.
type stage struct {
	Name string `json:"name"`
	state
	Worker bool `json:"worker"`
	// Lag is a worker's, or nil if that is not known.
	Lag   *status.Seconds `json:"lag"`
	Facts []string        `json:"facts"`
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
