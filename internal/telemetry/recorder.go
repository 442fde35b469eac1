package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lsnflow/lsnflow/schema"
)

// Role is the kind of a worker.
type Role string

// The roles.
const (
	Producer Role = "producer"
	Consumer Role = "consumer"
)

const (
	// failingAfter is how long attempts fail, with no progress between them, before the worker is not ready.
	failingAfter = 10 * time.Second
	// forgetAfter ends a run of failures that no progress ends, as when the worker has become a spare. It is longer
	// than an attempt takes to time out.
	forgetAfter = time.Minute
)

// Recorder holds what one worker has reported. It is safe for concurrent use, and a nil Recorder records nothing.
type Recorder struct {
	role     Role
	pipeline string

	mu sync.Mutex
	state
	latency prometheus.Histogram
}

// state is what a scrape copies.
type state struct {
	connected, active         bool
	failures, commits         int64
	failingSince, lastFailure time.Time
	lastCommit                time.Time
	published                 Events
	// found holds what each table's comparisons have published. It is replaced, and never changed.
	found   map[PolledTable]Events
	applied int64
	work
	capture Capture
	stalled func() bool
}

// work is known to an active worker alone, and forgotten by a spare, whose view would go stale.
type work struct {
	tables         int
	loads          []Load
	polls          []Polls
	streaming      []schema.TableName
	tablesApplied  TablesApplied
	missingColumns int
	parked         *int64
	backlog        *Backlog
	appliedTo      time.Time
	position       schema.LSN
}

// Events counts published events by kind.
type Events struct{ Loaded, Creates, Updates, Deletes int64 }

func (e Events) plus(more Events) Events {
	return Events{e.Loaded + more.Loaded, e.Creates + more.Creates, e.Updates + more.Updates, e.Deletes + more.Deletes}
}

// Load is the progress of a table that is loading.
type Load struct {
	Table           schema.TableName
	Rows, Estimated int64
}

// Publication describes one commit of a producer, and the pipeline after it.
type Publication struct {
	Events Events
	LSN    schema.LSN
	Tables int
	Loads  []Load
	Polls  []Polls
	// Streaming names the tables that are loaded, and read from the log.
	Streaming []schema.TableName
	Parked    int64
	// MissingColumns counts the columns that the source has and CDC does not record.
	MissingColumns int
}

// Capture is the state of the source's capture job.
type Capture int

// The states. CaptureUnknown covers a source that does not answer, or does not tell.
const (
	CaptureUnknown Capture = iota
	CaptureRunning
	CaptureStopped
)

// Backlog is how the producer stands to the change tables.
type Backlog struct {
	// Age is that of the oldest captured commit that is not published, or zero if there is none.
	Age time.Duration
	// Retention is how long cleanup keeps a change, or zero if that is unknown.
	Retention time.Duration
}

// NewRecorder returns the Recorder of a worker that is starting.
func NewRecorder(role Role, pipeline string) *Recorder {
	return &Recorder{role: role, pipeline: pipeline, latency: newLatency()}
}

type contextKey struct{}

// With returns a context under which a worker reports to r.
func With(ctx context.Context, r *Recorder) context.Context {
	return context.WithValue(ctx, contextKey{}, r)
}

// From returns the context's Recorder, or nil.
func From(ctx context.Context) *Recorder {
	r, _ := ctx.Value(contextKey{}).(*Recorder)
	return r
}

func (r *Recorder) update(change func()) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		change()
	}
}

func (r *Recorder) snapshot() (s state) {
	r.update(func() { s = r.state })
	return s
}

// SetActive says that the worker has reached its servers, and whether it now has the work or stands by.
func (r *Recorder) SetActive(active bool) {
	r.update(func() {
		if r.connected, r.active = true, active; !active {
			r.work = work{}
		}
	})
}

// SetConnecting says that the worker is not in its group, and so neither has the work nor could take it over.
func (r *Recorder) SetConnecting() {
	r.update(func() {
		r.connected = false
		r.active = false
		r.work = work{}
	})
}

// WatchStalls has readiness fail for as long as stalled reports true.
func (r *Recorder) WatchStalls(stalled func() bool) { r.update(func() { r.stalled = stalled }) }

// Failed counts an attempt that failed, and will be made again.
func (r *Recorder) Failed() {
	r.update(func() {
		now := time.Now()
		if r.failingSince.IsZero() || now.Sub(r.lastFailure) >= forgetAfter {
			r.failingSince = now
		}
		r.failures, r.lastFailure = r.failures+1, now
	})
}

// Progressed ends a run of failures.
func (r *Recorder) Progressed() { r.update(func() { r.failingSince = time.Time{} }) }

// Published records a producer's commit. The Recorder keeps p's lists.
func (r *Recorder) Published(p Publication) {
	r.update(func() {
		r.commits, r.lastCommit = r.commits+1, time.Now()
		r.published = r.published.plus(p.Events)
		r.found = countFound(r.found, p.Polls)
		r.position = p.LSN
		r.tables = p.Tables
		r.loads = p.Loads
		r.polls = p.Polls
		r.streaming = p.Streaming
		r.parked = &p.Parked
		r.missingColumns = p.MissingColumns
	})
}

// Position returns the LSN of an active producer's last commit, or zero.
func (r *Recorder) Position() schema.LSN { return r.snapshot().position }

// SetCapture records the state of the capture job.
func (r *Recorder) SetCapture(capture Capture) { r.update(func() { r.capture = capture }) }

// SetBacklog records an active producer's backlog. Nil means that it is unknown.
func (r *Recorder) SetBacklog(backlog *Backlog) { r.update(func() { r.backlog = backlog }) }

// Applied records a consumer's commit. sourceTime is when the source committed the newest of the events, or zero.
func (r *Recorder) Applied(events int64, sourceTime time.Time) {
	r.update(func() {
		r.commits++
		r.lastCommit = time.Now()
		r.applied += events
		if events > 0 && !sourceTime.IsZero() {
			r.latency.Observe(max(0, time.Since(sourceTime).Seconds()))
		}
	})
}

// SetApplied says that the destination holds all that was published to its tables up to a time, which may be zero.
func (r *Recorder) SetApplied(tables int, publishedAt time.Time) {
	r.update(func() { r.tables, r.appliedTo = tables, publishedAt })
}

// SetParked records how many rows a consumer has set aside.
func (r *Recorder) SetParked(rows int64) { r.update(func() { r.parked = &rows }) }

var (
	errStarting = errors.New("connecting")
	errStalled  = errors.New("stalled: a server sends nothing; the log has the cause")
	errFailing  = errors.New("failing, and trying again; the log has the cause")
)

// notReady returns why the worker could not do the work, or nil. A spare is ready: a rollout waits for new workers
// to be ready, and they cannot be active before the old ones are gone.
func (s state) notReady() error {
	switch {
	case !s.failingSince.IsZero() && s.lastFailure.Sub(s.failingSince) >= failingAfter && time.Since(s.lastFailure) < forgetAfter:
		return errFailing
	case s.stalled != nil && s.stalled():
		return errStalled
	case !s.connected:
		return errStarting
	}
	return nil
}
