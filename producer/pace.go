package producer

import (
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
