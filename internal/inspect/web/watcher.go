package web

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/stall"
)

const (
	// restFactor keeps the surveys of a large pipeline to a quarter of the servers' time.
	restFactor = 3
	// staleGrace is how late a survey may be before the page calls its data stale.
	staleGrace = 10 * time.Second
)

// snapshot is what one survey found. Every viewer shares it, so nothing changes it.
type snapshot struct {
	taken time.Time
	// status and overview are JSON.
	status, overview []byte
	tables           map[string]*table
	// kafka gives the settings for reading a table's events.
	kafka func() (kafka.Config, error)
}

// watcher surveys the servers on its own timer. No request starts a survey, so viewers add no load on the databases.
type watcher struct {
	survey func(context.Context) (*inspect.Survey, error)
	every  time.Duration

	// latest is nil until ready is closed.
	latest   atomic.Pointer[snapshot]
	ready    chan struct{}
	activity activity
}

func newWatcher(survey func(context.Context) (*inspect.Survey, error), every time.Duration) *watcher {
	return &watcher{survey: survey, every: every, ready: make(chan struct{})}
}

func (w *watcher) run(ctx context.Context) error {
	for {
		pause, err := w.refresh(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		_ = retry.Sleep(ctx, pause) // the next survey ends at once
	}
}

// refresh replaces the snapshot, and returns the pause before the next.
func (w *watcher) refresh(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	// Each survey gives a silent server the same time, where a worker would wait longer and longer.
	stall.From(ctx).Progressed()
	seen, err := w.survey(ctx)
	if err != nil {
		return 0, err
	}
	defer seen.Close()
	report := status.Read(ctx, seen)
	activityErr := w.activity.note(ctx, seen, report)
	tables := newTables(seen, report, w.activity.lastChange)
	parkedErr := addParked(ctx, seen, tables)
	if ctx.Err() != nil {
		return 0, ctx.Err() // what was cut short would blame the servers
	}

	next := &snapshot{taken: time.Now(), tables: map[string]*table{}, kafka: seen.Kafka}
	for _, t := range tables {
		next.tables[t.report.Name] = t
	}
	took, pause := next.taken.Sub(began), w.every
	// Time that went in waiting for a server that is down is no load, and its return should show soon.
	if errors.Join(seen.SourceErr, seen.KafkaErr, seen.DestErr) == nil {
		pause = max(pause, restFactor*took)
	}
	view := newOverview(seen, report, tables, errors.Join(activityErr, parkedErr))
	view.Taken = next.taken.UnixMilli()
	view.StaleAfter = status.Seconds(pause + 2*took + staleGrace)
	view.Samples = w.activity.samples
	if next.status, err = encode(report); err != nil {
		return 0, err
	}
	if next.overview, err = encode(view); err != nil {
		return 0, err
	}
	if w.latest.Swap(next) == nil {
		close(w.ready)
	}
	return pause, nil
}
