package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	// polledName is the table that the methods group captures without CDC.
	polledName = "polled"
	// methodsPoll leaves time between two polls for a silence, and then for a write of a thousand rows.
	methodsPoll = 2 * slowPoll
)

// method is one way to poll it.
type method struct {
	name, options string
	// column is added to the twelve, index is the column to index, and touch is added to the SET of each update.
	column, index, touch string
	// steady holds the options under which two runs that find nothing read the same.
	steady string
	// log gives what follows FROM to count the entries that writes leave. It is nil if they leave none.
	log func(tableID int) string
}

var (
	byComparison = method{name: "compare", options: "capture: compare"}

	pollingMethods = []method{
		{name: "tracking", options: "capture: tracking", log: func(int) string { return "CHANGETABLE(CHANGES dbo." + polledName + ", 0) c" }},
		{name: "trigger", options: "capture: trigger", log: func(id int) string { return fmt.Sprint("dbo.lsnflow_log_", id) }},
		{name: "rowversion", options: "capture: column, column: version", column: ", version rowversion", index: "version"},
		{name: "time", options: "capture: column, column: placed_at", index: "placed_at", touch: ", placed_at = SYSUTCDATETIME()", steady: ", overlap: 1h"},
	}
)

// measureMethods counts what each polled method asks of the source, and then measures a long comparison.
func (l *lab) measureMethods(ctx context.Context) error {
	for _, m := range pollingMethods {
		if err := l.withPolled(ctx, m, nil, func(t *polledTrial) error { return t.countWork(ctx) }); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	if err := l.withPolled(ctx, byComparison, nil, func(t *polledTrial) error { return t.measureComparisons(ctx) }); err != nil {
		return err
	}
	return l.withPolled(ctx, byComparison, orders, func(t *polledTrial) error { return t.measureDelayBeside(ctx) })
}

// polledTrial is a source with an empty polled table, and one pipeline that has not run yet.
type polledTrial struct {
	*trial
	method method
	p      *pipeline
	// rows numbers the polled table's rows, apart from those of the trial's other tables.
	rows *workload
}

func (l *lab) withPolled(ctx context.Context, m method, captured []string, measure func(*polledTrial) error) error {
	return l.withStandIn(ctx, captured, func(plain *trial) (err error) {
		t := &polledTrial{trial: plain, method: m, rows: &workload{dialect: plain.dialect, db: plain.db, columns: plain.columns}}
		statements := []string{"CREATE TABLE dbo." + polledName + " (" + sqlServerColumns.declarations() + m.column + ")"}
		if m.index != "" {
			statements = append(statements, "CREATE INDEX polls ON dbo."+polledName+" ("+m.index+")")
		}
		if err := errors.Join(t.exec(ctx, statements...), t.setOptions("")); err != nil {
			return err
		}
		if t.p, err = t.newPipeline(ctx, "LSNFLOW_CONFIG="+t.tableFile()); err != nil {
			return err
		}
		return measure(t)
	})
}

func (t *polledTrial) tableFile() string { return filepath.Join(t.scratch, "tables.yaml") }

// setOptions gives the table its method's options, and any more that follow a comma.
func (t *polledTrial) setOptions(more string) error {
	return os.WriteFile(t.tableFile(), fmt.Appendf(nil, "tables:\n  - {match: dbo.%s, %s%s}\n", polledName, t.method.options, more), 0o600)
}

func (t *polledTrial) addRows(ctx context.Context, count int) error {
	for range count / numbers {
		if err := t.exec(ctx, t.rows.insert(polledName, numbers)); err != nil {
			return err
		}
	}
	return nil
}

// update returns the statement that changes the rows with the first ids.
func (t *polledTrial) update(rows int) string {
	return fmt.Sprintf("UPDATE dbo.%s SET quantity = quantity + 1%s WHERE id < %d", polledName, t.method.touch, rows)
}

func (t *polledTrial) checkPolled(ctx context.Context) error {
	want, err := t.digestOf(ctx, polledName)
	if err != nil {
		return err
	}
	return t.p.check(ctx, polledName, want)
}

// work is what the stand-in has done.
type work struct{ statements, rows int }

func (w work) minus(other work) work {
	return work{w.statements - other.statements, w.rows - other.rows}
}

func (t *polledTrial) workOf(ctx context.Context, run func() error) (work, error) {
	before, err := t.work(ctx)
	if err != nil {
		return work{}, err
	}
	if err := run(); err != nil {
		return work{}, err
	}
	after, err := t.work(ctx)
	return after.minus(before), err
}

// workOfOnce runs both workers to their ends.
func (t *polledTrial) workOfOnce(ctx context.Context, events int) (work, error) {
	return t.workOf(ctx, func() error {
		_, _, err := t.p.sync(ctx, events)
		return err
	})
}

func (t *polledTrial) reportWork(what string, w work) {
	t.report.add(t.method.name+"_"+what+"_statements", float64(w.statements))
	t.report.add(t.method.name+"_"+what+"_rows_read", float64(w.rows))
}

func (t *polledTrial) countWork(ctx context.Context) error {
	if err := t.addRows(ctx, t.polledRows); err != nil {
		return err
	}
	if _, err := output(command(ctx, t.p.settings, t.binary, "enable", "dbo."+polledName, "--yes")); err != nil {
		return err
	}
	if _, _, err := t.p.sync(ctx, t.polledRows); err != nil {
		return err
	}
	if err := t.countComparison(ctx); err != nil {
		return err
	}
	if err := t.countPolls(ctx); err != nil {
		return err
	}
	if _, err := t.p.consume(ctx, pollsSeen*numbers); err != nil {
		return err
	}
	return t.countWrites(ctx)
}

// countComparison takes what one adds to a run that finds nothing.
func (t *polledTrial) countComparison(ctx context.Context) error {
	var runs []work
	for _, options := range []string{"", ", compare_every: 1ms"} {
		if err := t.setOptions(t.method.steady + options); err != nil {
			return err
		}
		run, err := t.workOfOnce(ctx, 0)
		if err != nil {
			return err
		}
		runs = append(runs, run)
	}
	t.reportWork("comparison", runs[1].minus(runs[0]))
	return nil
}

// countPolls takes each burst of a running producer's requests for a poll.
func (t *polledTrial) countPolls(ctx context.Context) error {
	if err := t.setOptions(fmt.Sprintf(", every: %dms", methodsPoll.Milliseconds())); err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer t.p.start(running, "produce", fail)()
	awaitPoll := func() error {
		_, err := t.nextPoll(running)
		return err
	}
	// The first bursts are of the start, and the last ones leave time for the commit.
	for _, figure := range []string{"", "idle_poll", "1000_changes", ""} {
		for range pollsSeen {
			if figure == "1000_changes" {
				if err := t.exec(running, t.update(numbers)); err != nil {
					return err
				}
			}
			poll, err := t.workOf(running, awaitPoll)
			// The producer's audit is a burst too.
			for err == nil && figure == "1000_changes" && poll.rows < numbers {
				poll, err = t.workOf(running, awaitPoll)
			}
			if err != nil {
				return err
			}
			if figure != "" {
				t.reportWork(figure, poll)
			}
		}
	}
	return nil
}

// countWrites ends with a comparison, which a column needs for its deletes, and checks the destination.
func (t *polledTrial) countWrites(ctx context.Context) error {
	remove := fmt.Sprintf("DELETE dbo.%s WHERE id >= %d AND id < %d", polledName, numbers, 2*numbers)
	// Change Tracking shows one entry for a key, so each statement takes keys that have none.
	change := fmt.Sprintf("UPDATE dbo.%s SET quantity = quantity + 1%s WHERE id >= %d AND id < %d", polledName, t.method.touch, 2*numbers, 3*numbers)
	err := errors.Join(t.countLogRows(ctx, "insert", t.rows.insert(polledName, numbers)), t.countLogRows(ctx, "update", change),
		t.countLogRows(ctx, "delete", remove), t.setOptions(", compare_every: 1ms"))
	if err != nil {
		return err
	}
	if _, _, err := t.p.sync(ctx, 3*numbers); err != nil {
		return err
	}
	return t.checkPolled(ctx)
}

// countLogRows runs a statement that writes a thousand rows.
func (t *polledTrial) countLogRows(ctx context.Context, kind, statement string) error {
	if t.method.log == nil {
		return t.exec(ctx, statement)
	}
	var id, before, after int
	if err := t.db.QueryRowContext(ctx, "SELECT OBJECT_ID(N'dbo."+polledName+"')").Scan(&id); err != nil {
		return err
	}
	count := func(into *int) error {
		return t.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+t.method.log(id)).Scan(into)
	}
	if err := errors.Join(count(&before), t.exec(ctx, statement), count(&after)); err != nil {
		return err
	}
	t.report.add(t.method.name+"_log_rows_each_"+kind, float64(after-before)/numbers)
	return nil
}
