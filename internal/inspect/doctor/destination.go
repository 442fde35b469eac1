package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
)

func (d *doctor) examineDestination(ctx context.Context) {
	d.report.Area = "destination"
	switch {
	case d.DestURL == "":
		d.report.Add("connection", fault.Skipped, "no destination is configured, and only a consumer needs one", "set LSNFLOW_DEST_URL")
		return
	case d.Dest == nil:
		d.report.Tell("connection", fault.Failure, d.DestErr)
		return
	}
	d.report.Okay("connection", "it opens (the right to write is not tried)")
	d.checkDestinationTables(ctx)
	if d.HasPublished() && len(d.Checkpoint.Positions) > 0 && d.report.Passed("positions", d.CheckPositions(ctx)) {
		d.report.Okay("positions", "they are in the pipeline's present topics")
	}
	parked := 0
	err := d.Dest.EachParked(ctx, func(destination.ParkedRow) error {
		parked++
		return nil
	})
	if d.report.Passed("parked", err) && parked > 0 {
		d.report.Add("parked", fault.Warning, fmt.Sprintf("rows that the destination refused are set aside: %d", parked),
			"`lsnflow parked` gives the reasons; clear them, then run `lsnflow parked --retry`")
	}
}

func (d *doctor) checkDestinationTables(ctx context.Context) {
	const check = "tables"
	if !slices.ContainsFunc(d.Tables, func(t *inspect.Table) bool { return t.Definition() != nil }) {
		d.report.Add(check, fault.Skipped, "no table's columns are known yet, from the source or from Kafka", "")
		return
	}
	plan, err := d.PlanDestination(ctx)
	if !d.report.Passed(check, err) {
		return
	}
	for _, warning := range plan.Warnings {
		d.report.Tell(check, fault.Warning, warning)
	}
	existing := 0
	for _, table := range plan.Tables {
		if table.Exists {
			existing++
		}
	}
	if d.report.Passed(check, errors.Join(plan.Problems...)) {
		d.report.Okay(check, "%d exist and fit, and the consumer will create %d", existing, len(plan.Tables)-existing)
	}
}
