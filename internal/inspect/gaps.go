package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Assess asks the source how a plan's tables stand, once the pipeline has published. It fails for a source in whose log
// the pipeline's LSNs mean nothing. A replica that lags gives no standings, as it may not have the newest recordings yet.
//
// The state must be no older than the plan's catalog.
func Assess(ctx context.Context, from *source.Source, pipeline control.Pipeline, state *control.State, plan *reconcile.Plan) ([]source.Standing, error) {
	if err := pipeline.CheckDatabase(state.Checkpoint, from.Database.Name()); err != nil {
		return nil, err
	}
	lineage, err := from.Lineage(ctx)
	if err != nil {
		return nil, err
	}
	at, published := state.Progress, "LSN "+state.LSN.String()
	if state.Unlogged {
		// No table needs the changes since the log was last read.
		if at, err = from.Method.Begin(ctx, nil); err != nil {
			return nil, err
		}
		published = fmt.Sprint("cut ", state.Cut)
	}
	standings, err := from.Method.Assess(ctx, at, plan.Subjects())
	if errors.Is(err, source.ErrRestored) || state.WasRestored(lineage) {
		cause := source.BreakCause(err, fmt.Sprintf("database %s was restored or replaced since %s was published", state.Database, published))
		return nil, fault.New(fault.Gap, "%s", cause).Fix("run `lsnflow resync '*.*'`, then start the producer")
	}
	if errors.Is(err, source.ErrReplicaBehind) {
		return nil, nil
	}
	return standings, err
}

// Gap returns the problem of a table that has lost changes, or nil without a cause. It stands until the producer has
// carried out a resync.
func Gap(table schema.TableName, cause string) error {
	if cause == "" {
		return nil
	}
	return fault.New(fault.Gap, "gap in %s: %s", table, cause).Fix("run `lsnflow resync %s` unless that is done, then start the producer", table)
}
