package producer

import (
	"context"
	"sync"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
	"github.com/lsnflow/lsnflow/internal/stall"
)

// tableReader has the connections for the loader's reads. They have their own watch for stalls: a slow read
// does not make the worker count as stuck, and the stream's progress does not take back the longer limit that it needs.
type tableReader struct {
	url       string
	watch     *stall.Watch
	stopWatch func()

	mu sync.Mutex
	// source is nil until the first read.
	source *source.Source
	closed bool
}

func newTableReader(ctx context.Context, config Config) *tableReader {
	watched, stop := stall.Start(ctx, config.StallTimeout, config.Logger)
	return &tableReader{url: config.SourceURL, watch: stall.From(watched), stopWatch: stop}
}

func (r *tableReader) run(ctx context.Context, job readJob) (tableRead, error) {
	ctx = stall.With(ctx, r.watch)
	from, err := r.open(ctx)
	if err != nil {
		return tableRead{}, err
	}
	read, err := job(ctx, from)
	if err == nil {
		r.watch.Progressed()
	}
	return read, err
}

func (r *tableReader) open(ctx context.Context) (_ *source.Source, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, context.Canceled
	}
	if r.source == nil {
		r.source, err = drivers.Connect(ctx, r.url, drivers.Options{})
	}
	return r.source, err
}

func (r *tableReader) close() {
	defer r.stopWatch()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.source != nil {
		r.source.Database.Close()
	}
}
