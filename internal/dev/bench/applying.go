package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// The column sets that are compared with COPY. Every time has a seventh digit, so every row fills its companion column.
var (
	risingKeyColumns = sqlServerColumns.with(column{"placed_at", "datetime2(7) NOT NULL",
		"DATEADD(second, CAST($id * 37 % 60000000 AS int), CAST('2024-01-01T00:00:00.1234567' AS datetime2(7)))",
		"DATEDIFF(second, CAST('2024-01-01' AS datetime2(7)), placed_at) + 7",
		"floor(extract(epoch FROM placed_at - TIMESTAMP '2024-01-01')) + right(placed_at__exact, 1)::int"})
	randomKeyColumns = risingKeyColumns.with(
		column{"id", "bigint NOT NULL", "$id", "id", "id"},
		column{"token", "uniqueidentifier NOT NULL PRIMARY KEY", "NEWID()", "LEN(CAST(token AS char(36)))", "length(token::text)"})
)

func (l *lab) measureInserts(ctx context.Context) error {
	return l.compareWithCopy(ctx, risingKeyColumns, "")
}

func (l *lab) measureGUIDs(ctx context.Context) error {
	return l.compareWithCopy(ctx, randomKeyColumns, "_guid")
}

// compareWithCopy alternates the consumer with a bare COPY, and then loads the rows as a new pipeline does.
func (l *lab) compareWithCopy(ctx context.Context, columns columnSet, suffix string) error {
	inserts, copies := "inserts"+suffix, "copy"+suffix+"_per_second"
	return l.withSource(ctx, origin{dialect: sqlServerDialect, columns: columns}, orders, func(t *trial) error {
		pipelines, err := t.severalCaughtUp(ctx, l.repeats)
		if err != nil {
			return err
		}
		want, err := t.written(ctx, (*workload).writeInserts, l.changes)
		if err != nil {
			return err
		}
		for _, p := range pipelines {
			if err := p.measureRun(ctx, inserts, l.changes, want); err != nil {
				return err
			}
			copied, err := p.bareCopy(ctx, want)
			if err := errors.Join(err, p.dropDestination(ctx)); err != nil {
				return err
			}
			l.report.add(copies, copied.rate(l.changes))
		}
		l.report.addRatio("consumer_rate_vs_copy"+suffix, inserts+"_consumer_per_second", copies)
		p, err := t.newPipeline(ctx)
		if err != nil {
			return err
		}
		return p.measureRun(ctx, "load"+suffix, l.changes, want)
	})
}

// measureHistory alternates a mirror with a history, on the mix.
func (l *lab) measureHistory(ctx context.Context) error {
	tableFile := filepath.Join(l.scratch, "history.yaml")
	if err := os.WriteFile(tableFile, []byte("tables: [{match: dbo.orders, destination: {mode: history}}]\n"), 0o600); err != nil {
		return err
	}
	return l.withStandIn(ctx, orders, func(t *trial) error {
		mirrors, err := t.severalCaughtUp(ctx, l.repeats)
		if err != nil {
			return err
		}
		histories, err := t.severalCaughtUp(ctx, l.repeats, "LSNFLOW_CONFIG="+tableFile)
		if err != nil {
			return err
		}
		want, err := t.written(ctx, (*workload).writeMix, l.changes)
		if err != nil {
			return err
		}
		for run := range l.repeats {
			if err := mirrors[run].measureMode(ctx, "mirror", "orders", want); err != nil {
				return err
			}
			if err := histories[run].measureMode(ctx, "history", "orders WHERE _valid_to IS NULL", want); err != nil {
				return err
			}
		}
		l.report.addRatio("history_rate_vs_mirror", "history_consumer_per_second", "mirror_consumer_per_second")
		return nil
	})
}

// measureMode times the consumer, and checks the live rows, which are written as after FROM.
func (p *pipeline) measureMode(ctx context.Context, mode, live string, want digest) error {
	_, consumed, err := p.sync(ctx, p.changes)
	if err != nil {
		return err
	}
	p.report.addCost(mode+"_consumer", consumed, p.changes)
	return errors.Join(p.check(ctx, live, want), p.dropDestination(ctx))
}
