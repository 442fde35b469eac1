package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lsnflow/lsnflow/internal/retry"
)

const (
	// With polls this far apart, a silence of pollSilence shows that one has ended.
	slowPoll    = 700 * time.Millisecond
	pollSilence = 300 * time.Millisecond
	pollsSeen   = 5
	// quietMinute is the wait for a producer to slow down, and quietSpan holds six audits and two looks at the capture job.
	quietMinute, quietSpan = 62 * time.Second, time.Minute
)

func tableNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("orders_%d", i)
	}
	return names
}

// measureStatements counts, at the server, the requests of a poll that finds nothing, and of one that finds a change.
func (l *lab) measureStatements(ctx context.Context) error {
	for _, count := range []int{5, 500} {
		if err := l.withStandIn(ctx, tableNames(count), func(t *trial) error { return t.countPolls(ctx, count) }); err != nil {
			return err
		}
	}
	return l.withStandIn(ctx, tableNames(5), func(t *trial) error { return t.countQuiet(ctx) })
}

// countQuiet counts every request of a producer that has had nothing to do for a minute: polls, audits and its watch on
// the capture job. Then it times one change until the destination has it.
func (t *trial) countQuiet(ctx context.Context) error {
	p, err := t.caughtUp(ctx)
	if err != nil {
		return err
	}
	ctx, _, stop := p.startWorkers(ctx)
	defer stop()
	var counts [2]int
	for i, wait := range []time.Duration{quietMinute, quietSpan} {
		if retry.Sleep(ctx, wait) != nil {
			return context.Cause(ctx)
		}
		if counts[i], err = t.statements(ctx); err != nil {
			return err
		}
	}
	t.report.add("statements_per_quiet_second", float64(counts[1]-counts[0])/quietSpan.Seconds())
	if err := t.exec(ctx, t.insert("orders_0", 1)+"EXEC sys.sp_cdc_scan"); err != nil {
		return err
	}
	written := time.Now()
	err = await(ctx, "the change", 5*time.Millisecond, time.Minute, func() (arrived bool, err error) {
		err = p.destination.QueryRow(ctx, "SELECT EXISTS (SELECT FROM dbo.orders_0)").Scan(&arrived)
		return arrived, err
	})
	if err == nil {
		t.report.add("delay_after_quiet_ms", float64(time.Since(written).Milliseconds()))
	}
	return err
}

func (t *trial) countPolls(ctx context.Context, tables int) error {
	p, err := t.newPipeline(ctx, "LSNFLOW_POLL_INTERVAL="+slowPoll.String())
	if err != nil {
		return err
	}
	if _, err := p.produce(ctx, 0); err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stop := p.start(running, "produce", fail)
	defer stop()
	for range 2 { // the start
		if _, err := t.nextPoll(running); err != nil {
			return err
		}
	}
	for _, state := range []string{"idle", "busy"} {
		for range pollsSeen {
			if state == "busy" {
				if err := t.exec(running, t.insert("orders_0", 1)+"EXEC sys.sp_cdc_scan"); err != nil {
					return err
				}
			}
			count, err := t.nextPoll(running)
			if err != nil {
				return err
			}
			t.report.add(fmt.Sprintf("statements_per_%s_poll_%d_tables", state, tables), float64(count))
		}
	}
	stop()
	_, err = p.consume(ctx, pollsSeen)
	return err
}

// nextPoll returns the size of the next burst of requests.
func (t *trial) nextPoll(ctx context.Context) (int, error) {
	first, err := t.statements(ctx)
	if err != nil {
		return 0, err
	}
	latest, latestAt := first, time.Now()
	err = await(ctx, "a poll", 10*time.Millisecond, time.Minute, func() (bool, error) {
		count, err := t.statements(ctx)
		if count != latest {
			latest, latestAt = count, time.Now()
		}
		return latest > first && time.Since(latestAt) >= pollSilence, err
	})
	return latest - first, cmp.Or(context.Cause(ctx), err)
}
