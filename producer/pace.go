package producer

import (
	"context"
	"slices"
	"time"
)

// A producer that has had nothing to publish for quietAfter polls its source only every quietPollInterval.
const quietAfter, quietPollInterval = time.Minute, time.Second

// pollInterval returns the time from one idle turn to the next. Polled tables keep their own times, and so need every turn.
func (p *publisher) pollInterval(now time.Time) time.Duration {
	interval := p.worker.config.PollInterval
	needsTurns := func(t *table) bool { return t.polls != nil || t.record.IsLoading() }
	if now.Sub(p.lastWork) < quietAfter || slices.ContainsFunc(p.tables, needsTurns) {
		return interval
	}
	return max(interval, quietPollInterval)
}

// newsInterval returns the least time from one turn to the next that news brings on. A log whose news has all been of
// other tables is read at the usual pace.
func (p *publisher) newsInterval(now time.Time) time.Duration {
	if now.Sub(p.lastWork) < quietAfter {
		return p.worker.config.PollInterval / 10
	}
	return p.worker.config.PollInterval
}

func (s *session) notify() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

// rest waits from an idle turn, which began at some time, until the next is due or a read has ended.
func (s *session) rest(ctx context.Context, began time.Time) error {
	due := time.NewTimer(time.Until(began.Add(s.out.pollInterval(began))))
	defer due.Stop()
	for news := s.news; ; news = nil {
		select {
		case <-news:
			due.Reset(time.Until(began.Add(s.out.newsInterval(began))))
			continue
		case <-due.C:
		case <-s.loader.readEnds():
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}
