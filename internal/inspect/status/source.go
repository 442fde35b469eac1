package status

import (
	"context"
	"time"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/source"
)

// captureUnused is the state of capture in a pipeline that reads no log.
const captureUnused source.CaptureState = "unused"

func (s *Status) readSource(ctx context.Context, seen *inspect.Survey) error {
	from := seen.Source
	if from.Unready != nil {
		return from.Unready
	}
	if from.Unlogged {
		s.Source = &Source{Database: from.Database.Name(), Capture: source.Health{State: captureUnused, Reason: "not used, as every table is polled"}}
	} else if err := s.readCapture(ctx, from); err != nil {
		return err
	}
	for _, t := range seen.Tables {
		s.fail(t.Problem)
		if t.Source != nil {
			accepted := seen.AcceptsRowSecurity(t) || (t.Stored != nil && t.Stored.RowSecurityAccepted)
			s.fail(from.Method.Check(ctx, t.Source, accepted))
		}
	}
	if !seen.FollowsLog() {
		return seen.GapErr
	}
	cleanup, err := seen.Cleanup(ctx)
	if err != nil {
		return err
	}
	s.Source.Cleanup = &Cleanup{Seconds(cleanup.Headroom), Seconds(cleanup.Retention), !cleanup.Known}
	return s.measurePublishing(ctx, seen)
}

func (s *Status) readCapture(ctx context.Context, from *source.Source) error {
	health, err := from.Monitor.Health(ctx)
	if err != nil {
		return err
	}
	latest, err := from.History.Latest(ctx)
	if err != nil {
		return err
	}
	s.Source = &Source{Database: from.Database.Name(), LSN: latest, Capture: health}
	if health.State == source.CaptureStopped {
		s.Stalled = append(s.Stalled, Stall{Capture, health.Reason, health.Fix})
	}
	return nil
}

// measurePublishing goes by each table's oldest waiting change, so that an idle table has no lag.
func (s *Status) measurePublishing(ctx context.Context, seen *inspect.Survey) error {
	var (
		tables  []*Table
		streams []*source.Stream
	)
	for _, t := range s.Tables {
		if t.known.Stored != nil && t.known.Source != nil && t.Polls == nil && !t.known.Origin.Polled() {
			tables = append(tables, t)
			streams = append(streams, t.known.Stream())
		}
	}
	lags, err := seen.Source.Monitor.Lags(ctx, seen.State.LSN, streams)
	if err != nil {
		return err
	}
	var longest time.Duration
	for i, lag := range lags {
		tables[i].PublishLag = new(Seconds(lag))
		longest = max(longest, lag)
	}
	s.Kafka.Lag = new(Seconds(longest))
	return nil
}
