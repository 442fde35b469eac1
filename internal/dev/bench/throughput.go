package main

import (
	"context"
	"errors"
)

// measureMix alternates the producer with a bare scan.
func (l *lab) measureMix(ctx context.Context) error {
	return l.withStandIn(ctx, orders, func(t *trial) error {
		pipelines, err := t.severalCaughtUp(ctx, l.repeats)
		if err != nil {
			return err
		}
		want, err := t.written(ctx, (*workload).writeMix, l.changes)
		if err != nil {
			return err
		}
		for _, p := range pipelines {
			scanned, err := t.bareScan(ctx, changeRowsQuery(), l.changes*13/10) // an update has two change rows
			if err != nil {
				return err
			}
			l.report.add("scan_cpu_micros_each", scanned.microsEach(l.changes))
			if err := errors.Join(p.measureRun(ctx, "mix", l.changes, want), p.dropDestination(ctx)); err != nil {
				return err
			}
		}
		l.report.addRatio("producer_cpu_vs_scan", "mix_producer_cpu_micros_each", "scan_cpu_micros_each")
		return nil
	})
}

func (l *lab) measureLarger(ctx context.Context) error {
	return l.measureOnce(ctx, "larger", (*workload).writeMix, l.factor*l.changes)
}

func (l *lab) measureTransaction(ctx context.Context) error {
	return l.measureOnce(ctx, "transaction", (*workload).writeOneTransaction, l.huge)
}

// measureSpread has the consumer keep many partitions in step, some of which run far ahead.
func (l *lab) measureSpread(ctx context.Context) error {
	tables := append(tableNames(9), orders...)
	return l.withStandIn(ctx, tables, func(t *trial) error {
		p, err := t.caughtUp(ctx, "LSNFLOW_TOPIC_PARTITIONS=4")
		if err != nil {
			return err
		}
		// Every other transaction goes to orders, and the rest to each table in turn.
		turn := 0
		if err := t.write(ctx, l.changes/transactionSize, func() string {
			if turn++; turn%2 == 0 {
				return t.insert("orders", transactionSize)
			}
			return t.insert(tables[turn/2%len(tables)], transactionSize)
		}); err != nil {
			return err
		}
		want := make([]digest, len(tables))
		for i, table := range tables {
			if want[i], err = t.digestOf(ctx, table); err != nil {
				return err
			}
		}
		err = p.measureRun(ctx, "spread", l.changes, want[len(tables)-1])
		for i, table := range tables {
			err = errors.Join(err, p.check(ctx, table, want[i]))
		}
		return err
	})
}

func (l *lab) measureOnce(ctx context.Context, name string, write writer, changes int) error {
	return l.withStandIn(ctx, orders, func(t *trial) error { return t.measureBacklog(ctx, name, write, changes) })
}

func (t *trial) measureBacklog(ctx context.Context, name string, write writer, changes int) error {
	p, err := t.caughtUp(ctx, onlyOrders)
	if err != nil {
		return err
	}
	want, err := t.written(ctx, write, changes)
	if err != nil {
		return err
	}
	return p.measureRun(ctx, name, changes, want)
}

type writer func(w *workload, ctx context.Context, changes int) error

// written writes changes, and returns the digest that they lead to.
func (t *trial) written(ctx context.Context, write writer, changes int) (digest, error) {
	if err := write(t.workload, ctx, changes); err != nil {
		return digest{}, err
	}
	return t.digestOf(ctx, "orders")
}

// measureRun runs each worker over a backlog, checks the destination, and reports under name.
func (p *pipeline) measureRun(ctx context.Context, name string, events int, want digest) error {
	produced, consumed, err := p.sync(ctx, events)
	if err != nil {
		return err
	}
	if err := p.check(ctx, "orders", want); err != nil {
		return err
	}
	p.report.addCost(name+"_producer", produced, events)
	p.report.addCost(name+"_consumer", consumed, events)
	return nil
}

func (r *report) addCost(name string, took cost, events int) {
	r.add(name+"_per_second", took.rate(events))
	r.add(name+"_cpu_micros_each", took.microsEach(events))
	r.add(name+"_peak_mib", took.peakMiB)
}
