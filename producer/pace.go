package producer

import (
	"context"
	"slices"
	"time"
)

// A producer that has had nothing to publish for quietAfter polls its source only every quietPollInterval. With its audits and
// its watch, that is about one request a second.
const quietAfter, quietPollInterval = time.Minute, 2 * time.Second

// isQuiet is never true beside polled tables, which keep their own times, and so need every turn.
func (p *publisher) isQuiet(now time.Time) bool {
	needsTurns := func(t *table) bool { return t.polls != nil || t.record.IsLoading() }
	return now.Sub(p.lastWork) >= quietAfter && !slices.ContainsFunc(p.tables, needsTurns)
}

// pollInterval returns the time from one idle turn to the next.
func (p *publisher) pollInterval(now time.Time) time.Duration {
	if p.isQuiet(now) {
		return max(p.worker.config.PollInterval, quietPollInterval)
	}
	return p.worker.config.PollInterval
}

// newsDue returns when news may bring on the turn after one that began at some time. The brokers need a moment to finish
// a commit, and put off a transaction that begins sooner by 20 ms. A log whose news has all been of other tables is read at the
// usual pace.
func (p *publisher) newsDue(began time.Time) time.Time {
	interval := p.worker.config.PollInterval
	if began.Sub(p.lastWork) >= quietAfter {
		return began.Add(interval)
	}
	return slices.MaxFunc([]time.Time{began, p.lastCut}, time.Time.Compare).Add(interval / 25)
}

func (s *session) notify() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

// rest waits from an idle turn, which began at some time, until the next is due or a read has ended.
func (s *session) rest(ctx context.Context, began time.Time) error {
	if s.out.isQuiet(began) {
		s.out.worker.quietTurn.Store(&began)
	}
	due := time.NewTimer(time.Until(began.Add(s.out.pollInterval(began))))
	defer due.Stop()
	for news := s.news; ; news = nil {
		select {
		case <-news:
			due.Reset(time.Until(s.out.newsDue(began)))
			continue
		case <-due.C:
		case <-s.loader.readEnds():
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}

// isResting tells other goroutines whether a quiet session has just ended a turn, and so is not stuck.
func (w *worker) isResting() bool {
	turn := w.quietTurn.Load()
	return turn != nil && time.Since(*turn) < 2*quietPollInterval
}
