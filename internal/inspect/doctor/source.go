package doctor

import (
	"context"
	"errors"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// mostCountedRows is the size up to which a count of a table takes seconds.
const mostCountedRows = 10_000_000

func (d *doctor) examineSource(ctx context.Context) {
	d.report.Area = "source"
	switch {
	case d.SourceURL == "":
		d.report.Add("connection", fault.Skipped, "no source is configured, and only a producer needs one", "set LSNFLOW_SOURCE_URL")
		return
	case d.Source == nil:
		d.report.Tell("connection", fault.Failure, d.SourceErr)
		return
	}
	d.report.Okay("connection", "logged in to database %s", d.Source.Database.Name())
	if d.SourceErr != nil {
		d.report.Tell("rights", fault.Failure, d.SourceErr)
	} else {
		if log := d.Source.Log; !d.Source.Unlogged && d.report.Passed(string(log), d.Source.Unready) {
			d.report.Okay(string(log), "the database has %s", log.Title())
		}
		d.checkChoice()
		d.checkTables(ctx)
	}
	d.checkSetUp(ctx)
	if d.FollowsLog() {
		d.checkCleanup(ctx)
	} else if d.Captures() && d.HasPublished() && d.report.Passed("checkpoint", d.GapErr) {
		d.report.Okay("checkpoint", "no gap follows cut %d", d.State.Cut)
	}
}

// checkSetUp gives the Poller the log's tables too, since it may have left something on them.
func (d *doctor) checkSetUp(ctx context.Context) {
	var all, logged []*source.Stream
	for _, t := range d.Tables {
		if t.Source == nil {
			continue
		}
		all = append(all, t.Stream())
		if !t.Origin.Polled() {
			logged = append(logged, t.Stream())
		}
	}
	if d.Source.Monitor != nil {
		d.Source.Monitor.Diagnose(ctx, d.report, logged, d.Captures())
	}
	if d.Captures() {
		d.checkPolledTables()
		d.Source.Poller.Diagnose(ctx, d.report, all)
	}
}

// checkChoice looks for tables that the user may expect, and that would not be published.
func (d *doctor) checkChoice() {
	d.report.Tell("tables", fault.Warning, errors.Join(d.Plan.Advice...))
	if len(d.Plan.Problems) > 0 {
		d.report.Tell("tables", fault.Failure, errors.Join(d.Plan.Problems...))
	} else if d.Captures() && len(d.Tables) == 0 {
		d.report.Tell("tables", fault.Failure, reconcile.NoTables(d.Catalog))
	}
}

func (d *doctor) checkTables(ctx context.Context) {
	var sound []string
	for _, t := range d.Tables {
		if d.report.Passed("tables", t.Problem) && t.Source != nil && d.checkTable(ctx, t) {
			sound = append(sound, t.Name.String())
			d.report.Tell("columns", fault.Warning, errors.Join(t.Source.Warnings...))
		}
	}
	if len(sound) > 0 {
		d.report.Okay("tables", "captured, with a key and types that can be carried: %s", fault.Few(sound))
	}
}

// checkTable runs the producer's own checks. It leaves the search for hidden rows in a large table to the load.
func (d *doctor) checkTable(ctx context.Context, t *inspect.Table) bool {
	db, accepted := d.Source.Database, d.AcceptsRowSecurity(t)
	if !d.report.Passed("tables", d.Source.Method.Check(ctx, t.Source, accepted)) {
		return false
	}
	if err := db.CheckIndex(t.Source); err != nil {
		if d.awaitsLoad(t) {
			return d.report.Passed("rows", err)
		}
		d.report.Tell("rows", fault.Warning, err)
	}
	err := db.CheckKey(ctx, t.Source)
	if err == nil && !accepted && t.Origin.Rows <= mostCountedRows {
		err = db.CheckHiddenRows(ctx, t.Source, 0)
	}
	return d.report.Passed("rows", err)
}

// awaitsLoad counts a comparison as a load.
func (d *doctor) awaitsLoad(t *inspect.Table) bool {
	if t.Reload != "" || t.Origin.Polled() && t.Source.ComparisonInterval() != rules.Never {
		return true
	}
	if t.Stored == nil {
		return !d.Rules.SkipLoad.Table(t.Name) || t.Source.KeepsHashes()
	}
	return t.Stored.Phase == control.Loading
}

func (d *doctor) checkCleanup(ctx context.Context) {
	const check = "checkpoint"
	cleanup, err := d.Cleanup(ctx)
	if !d.report.Passed(check, err) {
		return
	}
	if cleanup.Retention == 0 {
		d.report.Okay(check, "no change after LSN %s is lost, and the server removes none by age", d.State.LSN)
	} else if cleanup.IsNear() {
		d.report.Add(check, fault.Warning, "cleanup may cause a gap in "+fault.Span(max(cleanup.Headroom, 0)), "run the producer now, or raise the retention")
	} else {
		d.report.Okay(check, "no change after LSN %s is lost, and cleanup is %s away", d.State.LSN, fault.Span(cleanup.Headroom))
	}
}
