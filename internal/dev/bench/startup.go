package main

import (
	"cmp"
	"context"
	"fmt"
)

// measureStartup runs each worker to its end on tables of one row: first with nothing made yet, then again.
func (l *lab) measureStartup(ctx context.Context) error {
	for _, count := range []int{l.tables / 10, l.tables} {
		if err := l.withStandIn(ctx, tableNames(count), func(t *trial) error { return t.timeStarts(ctx, count) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) timeStarts(ctx context.Context, tables int) error {
	for _, table := range tableNames(tables) {
		if err := t.exec(ctx, t.insert(table, 1)); err != nil {
			return err
		}
	}
	if err := t.exec(ctx, "EXEC sys.sp_cdc_scan"); err != nil {
		return err
	}
	p, err := t.newPipeline(ctx)
	if err != nil {
		return err
	}
	for _, start := range []struct {
		name   string
		events int
	}{{"first_start", tables}, {"restart", 0}} {
		produced, consumed, err := p.sync(ctx, start.events)
		if err != nil {
			return err
		}
		for i, took := range []cost{produced, consumed} {
			name := fmt.Sprintf("%s_%d_tables_%s", start.name, tables, [...]string{"producer", "consumer"}[i])
			t.report.add(name+"_seconds", took.wall.Seconds())
			t.report.add(name+"_peak_mib", took.peakMiB)
		}
	}
	for want, table := range tableNames(tables) {
		var id int
		if err := p.destination.QueryRow(ctx, "SELECT id FROM dbo."+table).Scan(&id); err != nil || id != want {
			return fmt.Errorf("dbo.%s lacks its row: %w", table, cmp.Or(err, errDiffers))
		}
	}
	return nil
}
