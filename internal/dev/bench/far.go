package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const (
	farTables = 200
	// farTransactionSize is small, so that a few hundred commits already touch every table.
	farTransactionSize = 10
	manyReaders        = 4
)

// withLink calls measure with a link in front of every server of the trial.
func (t *trial) withLink(ctx context.Context, measure func(*link) error) error {
	var servers []string
	for _, address := range []string{t.Source, t.Registry, t.postgresURL} {
		parsed, err := url.Parse(address)
		if err != nil {
			return errors.Unwrap(err) // which leaves out the password
		}
		servers = append(servers, parsed.Host)
	}
	far, err := startLink(ctx, servers, t.brokers)
	if err != nil {
		return err
	}
	defer far.stop()
	return measure(far)
}

// measureFar alternates a pipeline that reaches its servers directly with one that reaches them over the link.
// The backlog is the mix, with each transaction on the next of the tables.
func (l *lab) measureFar(ctx context.Context) error {
	tables := tableNames(farTables)
	return l.withStandIn(ctx, tables, func(t *trial) error {
		return t.withLink(ctx, func(far *link) error { return t.compareDistances(ctx, far, tables) })
	})
}

func (t *trial) compareDistances(ctx context.Context, far *link, tables []string) error {
	pipelines, err := t.severalCaughtUp(ctx, 2*t.repeats)
	if err != nil {
		return err
	}
	want, err := t.writeMixInTurn(ctx, tables)
	if err != nil {
		return err
	}
	for i, p := range pipelines {
		name := "near"
		if i%2 == 1 {
			name, p.settings = "far", far.across(p.settings)
		}
		produced, consumed, err := p.sync(ctx, t.changes)
		if err != nil {
			return err
		}
		for i, table := range tables {
			if err := p.check(ctx, table, want[i]); err != nil {
				return err
			}
		}
		t.report.addCost(name+"_producer", produced, t.changes)
		t.report.addCost(name+"_consumer", consumed, t.changes)
		t.report.add(name+"_per_second", cost{wall: produced.wall + consumed.wall}.rate(t.changes))
		if err := p.dropDestination(ctx); err != nil {
			return err
		}
	}
	t.report.addRatio("far_producer_rate_vs_near", "far_producer_per_second", "near_producer_per_second")
	t.report.addRatio("far_consumer_rate_vs_near", "far_consumer_per_second", "near_consumer_per_second")
	t.report.addRatio("far_rate_vs_near", "far_per_second", "near_per_second")
	return nil
}

// writeMixInTurn gives every table a mix of its own, and returns the digests that they lead to.
func (t *trial) writeMixInTurn(ctx context.Context, tables []string) ([]digest, error) {
	mixes := slices.Repeat([]workload{*t.workload}, len(tables))
	turn := -1
	if err := t.write(ctx, t.changes/transactionSize, func() string {
		var batch strings.Builder
		for range transactionSize / farTransactionSize {
			turn = (turn + 1) % len(tables)
			batch.WriteString(strings.ReplaceAll(mixes[turn].mixed(farTransactionSize), "dbo.orders", "dbo."+tables[turn]))
		}
		return batch.String()
	}); err != nil {
		return nil, err
	}
	digests := make([]digest, len(tables))
	for i, table := range tables {
		var err error
		if digests[i], err = t.digestOf(ctx, table); err != nil {
			return nil, err
		}
	}
	return digests, nil
}

// measureReaders alternates the producer's initial load of one table over the link, with one reader and with several.
func (l *lab) measureReaders(ctx context.Context) error {
	return l.withStandIn(ctx, orders, func(t *trial) error {
		want, err := t.written(ctx, (*workload).writeInserts, l.changes)
		if err != nil {
			return err
		}
		return t.withLink(ctx, func(far *link) error {
			for _, readers := range slices.Repeat([]int{1, manyReaders}, l.repeats) {
				if err := t.timeLoad(ctx, far, readers, want); err != nil {
					return err
				}
			}
			l.report.addRatio("load_rate_vs_one_reader", readersFigure(manyReaders)+"_per_second", readersFigure(1)+"_per_second")
			return nil
		})
	})
}

func readersFigure(readers int) string { return fmt.Sprintf("load_readers_%d_producer", readers) }

func (t *trial) timeLoad(ctx context.Context, far *link, readers int, want digest) error {
	p, err := t.newPipeline(ctx, fmt.Sprint("LSNFLOW_LOAD_READERS=", readers))
	if err != nil {
		return err
	}
	p.settings = far.across(p.settings)
	produced, _, err := p.sync(ctx, t.changes)
	if err != nil {
		return err
	}
	t.report.addCost(readersFigure(readers), produced, t.changes)
	return errors.Join(p.check(ctx, "orders", want), p.dropDestination(ctx))
}
