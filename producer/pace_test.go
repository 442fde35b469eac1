package producer

import (
	"testing"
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
		"quiet":             {streaming, usual, time.Minute, time.Second},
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
