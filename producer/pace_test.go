package producer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
)

func TestPollsSlowDownOnlyAfterAQuietMinute(t *testing.T) {
	const usual = 100 * time.Millisecond
	streaming := &table{record: &control.Table{Phase: control.Streaming}}
	for name, test := range map[string]struct {
		table            *table
		set, quiet, want time.Duration
	}{
		"lately busy":       {streaming, usual, 59 * time.Second, usual},
		"quiet":             {streaming, usual, time.Minute, 2 * time.Second},
		"slower by setting": {streaming, time.Hour, time.Minute, time.Hour},
		"a load waits":      {&table{record: &control.Table{Phase: control.Fencing}}, usual, time.Hour, usual},
		"a table is polled": {&table{record: streaming.record, polls: &polls{}}, usual, time.Hour, usual},
	} {
		p := &publisher{worker: &worker{config: Config{PollInterval: test.set}}, tables: []*table{test.table}, lastWork: time.Now()}
		if got := p.pollInterval(p.lastWork.Add(test.quiet)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestNewsEndsARestEarlyUnlessItWasAllOfOtherTables(t *testing.T) {
	const interval = 100 * time.Millisecond
	for name, test := range map[string]struct {
		quiet, cut, news, want time.Duration
	}{
		"no news":          {0, 0, time.Hour, interval},
		"news at once":     {0, 0, 0, interval / 25},
		"news after a cut": {0, time.Millisecond, 0, time.Millisecond + interval/25},
		"news later":       {0, 0, interval / 2, interval / 2},
		"news after quiet": {time.Minute, 0, 0, interval},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			out := &publisher{worker: &worker{config: Config{PollInterval: interval}}, lastWork: began.Add(-test.quiet), lastCut: began.Add(test.cut)}
			s := &session{out: out, loader: new(loader), news: make(chan struct{}, 1)}
			defer time.AfterFunc(test.news, s.notify).Stop()
			if err := s.rest(t.Context(), began); err != nil || time.Since(began) != test.want {
				t.Errorf("%s: rested for %s with %v, want %s", name, time.Since(began), err, test.want)
			}
		})
	}
}
