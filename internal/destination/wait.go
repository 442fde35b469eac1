package destination

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/stall"
)

const (
	// lookInterval is how often a statement that lasts is looked at, unless the stall timeout needs it sooner.
	lookInterval    = 2 * time.Second
	looksPerTimeout = 8
	// lookTimeout ends a look whose own connection is silent.
	lookTimeout = 5 * time.Second
	// busyPause spaces the tries of a statement that met ErrBusy.
	busyPause = 10 * time.Millisecond
)

var (
	// ErrLocked means that a statement has waited for a lock for as long as it may. The server has dropped it.
	ErrLocked = errors.New("another session has held a lock at the destination for too long")
	// ErrBusy is a dialect's way to say that a statement met a lock and did nothing, so it can be sent again.
	ErrBusy = errors.New("the database is locked")
)

// Observer looks at a statement from outside, while it runs. Its methods may be called beside any other of the dialect.
type Observer interface {
	// Observe says what the connection's statement is doing, as far as the user may see.
	Observe(ctx context.Context) (Activity, error)
}

// Evictor is an Observer that can tell a frozen blocker.
type Evictor interface {
	// Evict ends the session of a frozen blocker, unless it has since woken or another has taken its id.
	Evict(ctx context.Context, blocker Blocker) error
}

// Activity is what a statement is doing. It is zero if that is not known.
type Activity struct {
	// Working is set if the server is running the statement, and waits neither for another session nor for lsnflow.
	Working bool
	// Blockers are the sessions that it waits for, and those that they wait for, with the furthest first.
	Blockers []Blocker
}

// Blocker is a session in a statement's way. Fields that the server does not show are zero. It has nothing of the
// session's statement, which may hold values.
type Blocker struct {
	// Session is the server's id for it, or for a file the process id.
	Session            int
	Login, Application string
	// Age is that of its transaction. Where the server does not tell, it is the time since its last request.
	Age time.Duration
	// Frozen is set for a worker that has stopped in a transaction, or the server's side of a connection that one gave up.
	Frozen bool
	// Started tells a frozen session from a later one with its id.
	Started string
}

// attrs returns what is known of the blocker.
func (b Blocker) attrs() (attrs []slog.Attr) {
	if b.Session != 0 {
		attrs = append(attrs, slog.Int("session", b.Session))
	}
	if b.Login != "" {
		attrs = append(attrs, slog.String("login", b.Login))
	}
	if b.Application != "" {
		attrs = append(attrs, slog.String("application", b.Application))
	}
	if b.Age > 0 {
		attrs = append(attrs, slog.Duration("age", b.Age.Round(time.Second)))
	}
	return attrs
}

// call runs a statement of the dialect's, after those that are queued.
func (c *connection) call(ctx context.Context, statement func() error) error {
	if err := c.flush(ctx); err != nil {
		return err
	}
	return c.watched(ctx, statement)
}

// watched runs a statement of the dialect's, and explains its error.
func (c *connection) watched(ctx context.Context, statement func() error) error {
	return c.await(ctx, func() error {
		if err := statement(); err != nil {
			return c.dialect.Explain(err)
		}
		return nil
	})
}

// ask is call for a statement with an answer, which is zero after an error.
func ask[T any](ctx context.Context, db *connection, statement func() (T, error)) (T, error) {
	var answer, none T
	err := db.call(ctx, func() (err error) {
		answer, err = statement()
		return err
	})
	if err != nil {
		return none, err
	}
	return answer, nil
}

// await runs a statement, and has it observed if it lasts. One that is quick costs a timer.
func (c *connection) await(ctx context.Context, statement func() error) error {
	w := &wait{observer: c.dialect, logger: c.logger, watch: stall.From(ctx), began: time.Now()}
	if c.writes {
		w.evictor, _ = c.dialect.(Evictor)
	}
	observing, stop := context.WithCancel(ctx)
	defer stop()
	timer := time.AfterFunc(w.interval(), func() { w.observe(observing) })
	defer timer.Stop()

	err := w.sendUntilFree(ctx, statement)
	locked := errors.Is(err, ErrLocked)
	if locked {
		w.watch.Blocked() // until the worker has got past the lock
	}
	if blocker := w.blocker.Load(); err != nil && blocker != nil && (locked || ctx.Err() != nil) {
		names := list(blocker.attrs(), func(attr slog.Attr) string { return attr.Key + " " + attr.Value.String() })
		return fault.Prefix("waiting for "+names, err)
	}
	return err
}

// wait is one statement's time at the destination.
type wait struct {
	observer Observer
	evictor  Evictor // may be nil
	logger   *slog.Logger
	watch    *stall.Watch
	began    time.Time
	// blocker is the furthest one at the latest look, if it has a name.
	blocker atomic.Pointer[Blocker]
}

func (w *wait) interval() time.Duration { return min(lookInterval, w.watch.Timeout()/looksPerTimeout) }

// sendUntilFree does the waiting for a database that has no server to do it, within the same limits.
func (w *wait) sendUntilFree(ctx context.Context, statement func() error) error {
	var unblocked func()
	for {
		err := statement()
		if !errors.Is(err, ErrBusy) {
			if unblocked != nil {
				unblocked()
			}
			return err
		}
		waited := time.Since(w.began)
		if waited >= w.watch.LockTimeout() {
			return fault.New(fault.Unavailable, "%w: %w", ErrLocked, err).Fix("end its transaction")
		}
		if unblocked == nil && waited >= w.watch.Timeout()/2 {
			unblocked = w.watch.Blocked()
		}
		if err := retry.Sleep(ctx, busyPause); err != nil {
			return err
		}
	}
}

// observe names the statement's blockers, evicts the frozen ones, and keeps work from being taken for silence.
func (w *wait) observe(ctx context.Context) {
	named, evicted := map[int]bool{}, map[int]bool{}
	warned := false
	for {
		activity, err := w.look(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !warned {
			warned = true
			w.logger.Warn("a statement at the destination is slow or waits for a lock, and the cause cannot be seen", "error", err)
		}
		if activity.Working {
			w.watch.Working(time.Since(w.began))
		}
		w.blocker.Store(nil)
		if len(activity.Blockers) > 0 && activity.Blockers[0].Session != 0 {
			w.blocker.Store(&activity.Blockers[0])
		}
		for _, blocker := range activity.Blockers {
			if !named[blocker.Session] {
				named[blocker.Session] = true
				waited := slog.Duration("waited", time.Since(w.began).Round(time.Second))
				w.logger.LogAttrs(ctx, slog.LevelWarn, "waiting for a lock at the destination", append(blocker.attrs(), waited)...)
			}
			if blocker.Frozen && w.evictor != nil {
				w.evict(ctx, blocker, !evicted[blocker.Session])
				evicted[blocker.Session] = true
			}
		}
		if retry.Sleep(ctx, w.interval()) != nil {
			return
		}
	}
}

func (w *wait) look(ctx context.Context) (Activity, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return w.observer.Observe(ctx)
}

// evict logs only at the first try.
func (w *wait) evict(ctx context.Context, blocker Blocker, first bool) {
	if first {
		w.logger.Warn("ending the session of a worker that froze or lost its connection in a transaction", "session", blocker.Session)
	}
	evicting, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if err := w.evictor.Evict(evicting, blocker); err != nil && first && ctx.Err() == nil {
		w.logger.Warn("cannot end that session; end it yourself", "session", blocker.Session, "error", err)
	}
}
