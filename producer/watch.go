package producer

import (
	"context"
	"log/slog"
	"time"

	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/telemetry"
)

const (
	watchInterval = 5 * time.Second
	watchTimeout  = 10 * time.Second
	// quietWatchInterval holds while the session has nothing to publish, and capture is not known to be stopped.
	quietWatchInterval = 30 * time.Second
	// retentionInterval spaces the reads of a setting that seldom changes, and that the login may be refused.
	retentionInterval = 5 * time.Minute
)

// watcher looks at the source beside the sessions, because what it reports matters most while they are stuck.
// It leaves the logging of a source that does not answer to them.
type watcher struct {
	monitor  source.Monitor
	readsLog func() bool
	resting  func() bool
	log      *slog.Logger
	recorder *telemetry.Recorder

	lastLook      time.Time
	stopped       bool
	retention     time.Duration
	retentionRead time.Time
}

// watchSource logs a capture job that is stopped or held back, and records the source's metrics, until stop is called.
func (w *worker) watchSource(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	watch := &watcher{monitor: w.connected.Monitor, readsLog: w.readsLog.Load, resting: w.isResting, log: w.log, recorder: telemetry.From(ctx)}
	done := make(chan struct{})
	go func() {
		defer close(done)
		watch.run(ctx)
	}()
	return func() {
		cancel()
		select {
		case <-done:
		case <-time.After(time.Second): // the driver waits for a frozen server to confirm a cancellation
		}
	}
}

func (w *watcher) run(ctx context.Context) {
	for w.look(ctx); retry.Sleep(ctx, watchInterval) == nil; {
		if w.stopped || !w.resting() || time.Since(w.lastLook) >= quietWatchInterval {
			w.look(ctx)
		}
	}
}

func (w *watcher) look(ctx context.Context) {
	w.lastLook = time.Now()
	if !w.readsLog() {
		w.recorder.SetCapture(telemetry.CaptureUnknown)
		w.recorder.SetBacklog(nil)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	w.recorder.SetCapture(w.capture(ctx))
	w.recorder.SetBacklog(w.backlog(ctx))
}

// capture logs each stall of capture, and its end, once.
func (w *watcher) capture(ctx context.Context) telemetry.Capture {
	health, err := w.monitor.Health(ctx)
	if err != nil || ctx.Err() != nil || health.State == source.CaptureUnknown {
		return telemetry.CaptureUnknown
	}
	wasStopped := w.stopped
	w.stopped = health.State == source.CaptureStopped
	if w.stopped {
		if !wasStopped {
			w.log.Warn(health.Reason, "fix", health.Fix)
		}
		return telemetry.CaptureStopped
	}
	if wasStopped {
		w.log.Info("capture runs again")
	}
	return telemetry.CaptureRunning
}

func (w *watcher) backlog(ctx context.Context) *telemetry.Backlog {
	published := w.recorder.Position()
	if published.IsZero() {
		return nil
	}
	if time.Since(w.retentionRead) >= retentionInterval {
		retention, _, err := w.monitor.Retention(ctx)
		if err != nil {
			return nil
		}
		w.retention, w.retentionRead = retention, time.Now()
	}
	age, err := w.monitor.Backlog(ctx, published)
	if err != nil {
		return nil
	}
	return &telemetry.Backlog{Age: age, Retention: w.retention}
}
