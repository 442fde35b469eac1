// Package stall gives up on a database that has gone silent. It counts the time since a connection that waits last
// carried a byte, so work that goes on may take any time. Drivers cannot do this by a context: to cancel, they need an
// answer from the server.
package stall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// DefaultTimeout is that of LSNFLOW_STALL_TIMEOUT.
const DefaultTimeout = 45 * time.Second

// SlowReads is the producer's warning of a source that answers, but slowly.
const SlowReads = "reads of a table are slow, so they pause and ask for less; its changes go on"

const (
	// mostDoublings keeps the limit within hours.
	mostDoublings = 8
	// patientDoublings is how many a worker that runs once waits out.
	patientDoublings = 3
	// checksPerTimeout is how many times within the timeout the connections are looked at.
	checksPerTimeout = 50
)

// ErrStalled matches the errors of a connection that was given up.
var ErrStalled = errors.New("stalled")

// Watch holds the connections of one worker or command. It is safe for concurrent use, and a nil Watch does nothing.
type Watch struct {
	timeout time.Duration
	logger  *slog.Logger

	mu    sync.Mutex
	conns map[*conn]bool
	// stalls counts those since the last progress. Each doubles the limit, so that a slow statement ends in time.
	stalls                int
	progressed, lastStall time.Time
	// stuck is true from a stall until the work gets on, or is left to another worker.
	stuck bool
}

type contextKey struct{}

// Start returns a context whose connections are watched, until stop is called. A zero timeout stands for the default.
func Start(ctx context.Context, timeout time.Duration, logger *slog.Logger) (watched context.Context, stop func()) {
	w := &Watch{timeout: cmp.Or(timeout, DefaultTimeout), logger: logger, conns: map[*conn]bool{}, progressed: time.Now()}
	ticker := time.NewTicker(max(w.timeout/checksPerTimeout, time.Millisecond))
	done := make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				w.check()
			case <-done:
				return
			}
		}
	}()
	return With(ctx, w), sync.OnceFunc(func() { close(done) })
}

// With returns a context whose new connections w watches.
func With(ctx context.Context, w *Watch) context.Context {
	return context.WithValue(ctx, contextKey{}, w)
}

// From returns the context's Watch, or nil.
func From(ctx context.Context) *Watch {
	w, _ := ctx.Value(contextKey{}).(*Watch)
	return w
}

// Timeout returns the setting.
func (w *Watch) Timeout() time.Duration {
	if w == nil {
		return DefaultTimeout
	}
	return w.timeout
}

// limit returns how long a server may now stay silent.
func (w *Watch) limit() time.Duration { return w.timeout << min(w.stalls, mostDoublings) }

// locked runs use under the lock, unless w is nil.
func (w *Watch) locked(use func()) {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		use()
	}
}

// Progressed says that the work has got past whatever stalled.
func (w *Watch) Progressed() {
	w.locked(func() {
		w.stalls = 0
		w.stuck = false
		w.progressed = time.Now()
	})
}

// Idle says that the worker stands by. It keeps its limit, for when the slow step comes back to it.
func (w *Watch) Idle() { w.locked(func() { w.stuck = false }) }

// MayBeSlow reports whether a step has stalled so few times that a longer limit is worth a try.
func (w *Watch) MayBeSlow() (may bool) {
	w.locked(func() {
		justNow := time.Since(w.lastStall) < w.timeout
		may = w.stalls > 0 && w.stalls <= patientDoublings && justNow
	})
	return may
}

// LastProgress returns when the work last got somewhere.
func (w *Watch) LastProgress() time.Time {
	progressed := time.Now()
	w.locked(func() { progressed = w.progressed })
	return progressed
}

// Stalled reports whether a server has been silent for half the timeout, or was given up with no progress since.
func (w *Watch) Stalled() (stalled bool) {
	w.locked(func() { stalled = w.stuck || w.silentFor(w.timeout/2) != nil })
	return stalled
}

// LockTimeout returns how long a statement may wait for a lock. It is short of the timeout, so that the server ends
// the wait, and says why, before the connection is given up.
func (w *Watch) LockTimeout() time.Duration { return max(w.Timeout()*2/3, time.Millisecond) }

// Blocked makes Stalled true for a wait that no connection shows, until there is progress or unblocked is called.
func (w *Watch) Blocked() (unblocked func()) {
	var wasStuck bool
	w.locked(func() {
		wasStuck = w.stuck
		w.stuck = true
	})
	return func() { w.locked(func() { w.stuck = w.stuck && wasStuck }) }
}

// Working says that a server was seen at work on a statement that has run for some time, so silence counts from now.
// Past the longest limit it no longer does, as the statement may never end.
func (w *Watch) Working(running time.Duration) {
	if w == nil || running > w.timeout<<mostDoublings {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.conns {
		c.touch()
	}
}

// KeepingLimit calls progressed, and keeps the limit as it was. It is for progress that leaves the slow step to come.
func (w *Watch) KeepingLimit(progressed func()) {
	var stalls int
	w.locked(func() { stalls = w.stalls })
	progressed()
	w.locked(func() { w.stalls = max(w.stalls, stalls) })
}

// silentFor returns a connection that has waited so long for a byte, or nil.
func (w *Watch) silentFor(limit time.Duration) *conn {
	for c := range w.conns {
		if c.waiting.Load() > 0 && c.quiet() >= limit {
			return c
		}
	}
	return nil
}

// check ends a silent connection. The idle ones to its server go with it, as each would take as long to find out.
func (w *Watch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	limit := w.limit()
	silent := w.silentFor(limit)
	if silent == nil {
		return
	}
	w.stalls++
	w.stuck = true
	w.lastStall = time.Now()
	w.logger.Warn("gave up on a server that sent nothing", "server", silent.server, "for", limit, "next_limit", w.limit())
	cause := fmt.Errorf("%w: %s sent nothing for %s (LSNFLOW_STALL_TIMEOUT)", ErrStalled, silent.server, limit)
	for c := range w.conns {
		if c == silent || (c.server == silent.server && c.waiting.Load() == 0 && c.quiet() >= limit/2) {
			delete(w.conns, c)
			c.giveUp(cause)
		}
	}
}
