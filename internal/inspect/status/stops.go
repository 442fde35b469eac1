package status

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
)

// pastStopsShown is how long the text tells of a stop that is past.
const pastStopsShown = 7 * 24 * time.Hour

// Stop is the last time that a worker ended with an error.
type Stop struct {
	control.Stop
	Age Seconds `json:"age_seconds"`
	// Past is true once such a worker has run well again, and has not left out the table of the stop.
	Past bool `json:"past"`
}

// readStops leaves out the consumers of other destinations than the configured one. A failure is no problem of the pipeline's.
func (s *Status) readStops(ctx context.Context, seen *inspect.Survey) {
	consumer := control.Worker{Role: control.Consumer}
	stops, err := seen.Pipeline.ReadStops(ctx, seen.Cluster)
	if err == nil && len(stops) > 0 && seen.Dest != nil {
		consumer.Destination, err = seen.Dest.ID(ctx)
	}
	if err != nil {
		s.StopsUnknown = err.Error()
		return
	}
	for _, stop := range stops {
		if stop.Role == control.Producer || seen.Dest == nil || consumer.Covers(stop.Worker) {
			s.Stops = append(s.Stops, Stop{Stop: stop.Stop, Age: age(seen, stop.At), Past: stop.Past && !s.leavesOut(stop.Stop)})
		}
	}
}

func (s Stop) writeText(w io.Writer) {
	worker := "the " + string(s.Role)
	if s.Destination != "" {
		worker += " of destination " + printable(s.Destination)
	}
	if s.Host != "" {
		worker += " on " + printable(s.Host)
	}
	if s.Past {
		if first := s.Reasons[0]; s.Age < Seconds(pastStopsShown) {
			fmt.Fprintf(w, "Past: %s stopped %s ago, and has run well since: [%s] %s\n", worker, s.Age, printable(string(first.Code)), printable(first.Cause))
		}
		return
	}
	fmt.Fprintf(w, "STOPPED: %s, %s ago\n", worker, s.Age)
	for _, reason := range s.Reasons {
		fmt.Fprintf(w, "  [%s] %s\n", printable(string(reason.Code)), printable(reason.Cause))
		if reason.Fix != "" {
			fmt.Fprintf(w, "  fix: %s\n", printable(reason.Fix))
		}
	}
}

// printable keeps a stored text on one line, and from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
