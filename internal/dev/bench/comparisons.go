package main

import (
	"context"
	"errors"
	"slices"
	"time"
)

// measureComparisons counts the work of `compare`, and then takes memory and CPU time from the table at two larger sizes.
func (t *polledTrial) measureComparisons(ctx context.Context) error {
	if err := t.countComparisons(ctx); err != nil {
		return err
	}
	var peaks []float64
	for _, rows := range []int{t.comparedRows / 2, t.comparedRows} {
		if err := t.growTo(ctx, rows); err != nil {
			return err
		}
		peak, err := t.timeComparisons(ctx, rows)
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	t.report.add("compare_producer_peak_mib", peaks[1])
	t.report.add("compare_bytes_each_row", (peaks[1]-peaks[0])*(1<<20)/float64(t.comparedRows/2))
	t.report.addRatio("compare_cpu_vs_scan", "compare_cpu_micros_each", "table_scan_cpu_micros_each")
	return t.checkPolled(ctx)
}

func (t *polledTrial) growTo(ctx context.Context, rows int) error {
	added := rows - t.rows.nextID
	if err := t.addRows(ctx, added); err != nil {
		return err
	}
	_, _, err := t.p.sync(ctx, added)
	return err
}

// countComparisons leaves out the work of a run on the empty table, since every run of this method compares.
func (t *polledTrial) countComparisons(ctx context.Context) error {
	if _, _, err := t.p.sync(ctx, 0); err != nil {
		return err
	}
	empty, err := t.workOfOnce(ctx, 0)
	if err != nil {
		return err
	}
	if err := t.growTo(ctx, t.polledRows); err != nil {
		return err
	}
	idle, err := t.workOfOnce(ctx, 0)
	if err != nil {
		return err
	}
	t.reportWork("comparison", idle.minus(empty))
	if err := t.exec(ctx, t.update(numbers)); err != nil {
		return err
	}
	changed, err := t.workOfOnce(ctx, numbers)
	if err == nil {
		t.reportWork("1000_changes", changed.minus(empty))
	}
	return err
}

// timeComparisons returns the median of the producer's peaks. At the full size it alternates the producer with a bare scan.
func (t *polledTrial) timeComparisons(ctx context.Context, rows int) (peakMiB float64, err error) {
	var peaks []float64
	for range t.repeats {
		compared, err := t.p.produce(ctx, 0)
		if err != nil {
			return 0, err
		}
		peaks = append(peaks, compared.peakMiB)
		if rows < t.comparedRows {
			continue
		}
		scanned, err := t.bareScan(ctx, "SELECT "+columnNames()+" FROM dbo."+polledName+" ORDER BY id", rows)
		if err != nil {
			return 0, err
		}
		t.report.add("compare_cpu_micros_each", compared.microsEach(rows))
		t.report.add("table_scan_cpu_micros_each", scanned.microsEach(rows))
	}
	return quantile(peaks, 0.5), nil
}

// measureDelayBeside is the delay group's measurement, while one comparison of a large table follows another.
func (t *polledTrial) measureDelayBeside(ctx context.Context) error {
	if err := errors.Join(t.growTo(ctx, t.comparedRows), t.setOptions(", every: 1ms")); err != nil {
		return err
	}
	ctx, fail, stop := t.p.startWorkers(ctx)
	defer stop()
	if err := t.awaitComparison(ctx); err != nil {
		return err
	}
	delays, err := t.timeTransactions(ctx, t.p, int(t.delayTime/delayPace), fail)
	if err != nil {
		return err
	}
	if err := t.awaitComparison(ctx); err != nil {
		return err
	}
	want, err := t.digestOf(ctx, "orders")
	if err != nil {
		return err
	}
	if err := errors.Join(t.p.check(ctx, "orders", want), t.checkPolled(ctx)); err != nil {
		return err
	}
	t.report.add("delay_beside_comparison_p99_ms", quantile(delays, 0.99))
	t.report.add("delay_beside_comparison_worst_ms", slices.Max(delays))
	return nil
}

// awaitComparison shows that comparisons are running, by a change that only one can bring.
func (t *polledTrial) awaitComparison(ctx context.Context) error {
	const query = "SELECT quantity FROM dbo." + polledName + " WHERE id = 0"
	var want, got int
	if err := errors.Join(t.exec(ctx, t.update(1)), t.db.QueryRowContext(ctx, query).Scan(&want)); err != nil {
		return err
	}
	return await(ctx, "a comparison", 100*time.Millisecond, 10*time.Minute, func() (bool, error) {
		err := t.p.destination.QueryRow(ctx, query).Scan(&got)
		return got == want, err
	})
}
