package main

import (
	"cmp"
	"context"
	"time"
)

const (
	// delayTransactionSize changes every delayPace make 1,000 a second.
	delayTransactionSize = 10
	delayPace            = 10 * time.Millisecond
	lookInterval         = 4 * time.Millisecond
)

// measureDelay times each transaction from just before it is sent to the source until a query sees it in the
// destination. That includes the wait for the stand-in's capture job, so it overstates the delay from capture.
func (l *lab) measureDelay(ctx context.Context) error {
	return l.withStandIn(ctx, orders, func(t *trial) error {
		p, err := t.caughtUp(ctx)
		if err != nil {
			return err
		}
		ctx, fail, stop := p.startWorkers(ctx)
		defer stop()
		// The first transaction waits for the workers to start, and does not count.
		if _, err := t.timeTransactions(ctx, p, 1, fail); err != nil {
			return err
		}
		delays, err := t.timeTransactions(ctx, p, int(l.delayTime/delayPace), fail)
		if err != nil {
			return err
		}
		want, err := t.digestOf(ctx, "orders")
		if err != nil {
			return err
		}
		if err := p.check(ctx, "orders", want); err != nil {
			return err
		}
		l.report.addDelays("delay", delays)
		return nil
	})
}

func (r *report) addDelays(name string, delays []float64) {
	r.add(name+"_median_ms", quantile(delays, 0.5))
	r.add(name+"_p99_ms", quantile(delays, 0.99))
}

// sent is a transaction, known by the highest id that it inserts.
type sent struct {
	due    time.Time
	lastID int
}

// timeTransactions counts from when each transaction was due, so a writer that falls behind adds to the delay.
func (t *trial) timeTransactions(ctx context.Context, p *pipeline, count int, fail context.CancelCauseFunc) (delays []float64, err error) {
	transactions := make(chan sent, count)
	go func() {
		defer close(transactions)
		for due := time.Now(); count > 0; due, count = due.Add(delayPace), count-1 {
			time.Sleep(time.Until(due))
			batch := t.mixed(delayTransactionSize)
			transactions <- sent{due, t.nextID - 1}
			if err := t.exec(ctx, batch); err != nil {
				fail(err)
				return
			}
		}
	}()
	highest, seenAt := -1, time.Time{}
	for transaction := range transactions {
		if highest < transaction.lastID && err == nil {
			err = await(ctx, "a transaction to arrive", lookInterval, time.Minute, func() (bool, error) {
				err := p.destination.QueryRow(ctx, "SELECT COALESCE(MAX(id), -1) FROM dbo.orders").Scan(&highest)
				seenAt = time.Now()
				return highest >= transaction.lastID, err
			})
		}
		delays = append(delays, seenAt.Sub(transaction.due).Seconds()*1000)
	}
	return delays, cmp.Or(context.Cause(ctx), err)
}
