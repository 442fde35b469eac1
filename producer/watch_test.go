package producer

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/telemetry"
)

type countingMonitor struct {
	source.Monitor
	state source.CaptureState
	looks int
}

func (m *countingMonitor) Health(context.Context) (source.Health, error) {
	m.looks++
	return source.Health{State: m.state}, nil
}

func TestTheWatchSlowsDownOnlyBesideAQuietSessionThatTurns(t *testing.T) {
	for name, test := range map[string]struct {
		state source.CaptureState
		// turnsFor is how long the session goes on with quiet turns.
		turnsFor time.Duration
		want     int
	}{
		"busy":            {source.CaptureRunning, 0, 13},
		"quiet":           {source.CaptureRunning, time.Hour, 3},
		"stuck half way":  {source.CaptureRunning, 31 * time.Second, 8},
		"capture stopped": {source.CaptureStopped, time.Hour, 13},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Millisecond)
			defer cancel()
			began, monitor := time.Now(), &countingMonitor{state: test.state}
			w := &worker{config: Config{PollInterval: time.Millisecond}}
			quiet := &session{out: &publisher{worker: w, lastWork: began.Add(-quietAfter)}, loader: new(loader)}
			go func() {
				for time.Since(began) < test.turnsFor && ctx.Err() == nil {
					_ = quiet.rest(ctx, time.Now())
				}
			}()
			watch := &watcher{
				monitor: monitor, readsLog: func() bool { return true }, resting: w.isResting,
				log: slog.New(slog.DiscardHandler), recorder: telemetry.From(ctx),
			}
			if watch.run(ctx); monitor.looks != test.want {
				t.Errorf("%s: looked %d times in a minute, want %d", name, monitor.looks, test.want)
			}
		})
	}
}
