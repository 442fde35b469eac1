package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/schema"
)

// chooseCaptures has the source read each published table by its recorded method, so verify needs no table file.
func (r *run) chooseCaptures(ctx context.Context) error {
	state, err := r.config.Pipeline.ReadSettledState(ctx, r.config.Cluster)
	if err != nil {
		return err
	}
	choice := reconcile.RecordedCaptures(state, r.config.Rules)
	r.polls = choice != nil
	return r.retryBlocked(ctx, func() (err error) {
		r.config.Source, err = r.config.Source.Choosing(ctx, choice)
		return cmp.Or(err, r.config.Source.Unready)
	})
}

// survey reads how the pipeline stands to the source, and returns the tables to compare.
func (r *run) survey(ctx context.Context) (_ []*control.Table, err error) {
	if r.catalog, err = r.config.Source.Method.Catalog(ctx); err != nil {
		return nil, err
	}
	r.origins = r.catalog.ByID()
	// Read second, the state is no older than the cleanup that it is compared with.
	state, err := r.config.Pipeline.ReadSettledState(ctx, r.config.Cluster)
	if err != nil {
		return nil, err
	}
	if state.Cut == 0 {
		return nil, fault.New(fault.NotPublished, "pipeline %s has published nothing", r.config.Pipeline).Fix("start its producer, or check LSNFLOW_PIPELINE")
	}
	r.firstState = state
	if r.resyncs, err = inspect.WaitingResyncs(ctx, r.config.Cluster, r.config.Pipeline, state); err != nil {
		return nil, err
	}
	guard := withhold.New(state, r.config.Rules)
	guard.FindTables(r.catalog)
	plan := reconcile.Pair(reconcile.Input{
		State: state, Checkpoint: state.Checkpoint, Catalog: r.catalog, Rules: r.config.Rules, Guard: guard, Resyncs: r.resyncs, Preview: true,
	})
	standings, err := inspect.Assess(ctx, r.config.Source, r.config.Pipeline, state, plan)
	if err != nil {
		return nil, err
	}
	r.gaps = map[schema.TableName]error{}
	for i, standing := range standings {
		t := plan.Tables[i]
		r.gaps[t.Record.Name] = cmp.Or(t.Problem, standing.Problem, inspect.Gap(t.Record.Name, standing.Gap), pollingObstacle(t.Stored, standing))
	}
	return r.chooseTables(plan)
}

// chooseTables returns the state's records of the chosen tables, and a bare name for each captured one that it lacks.
func (r *run) chooseTables(plan *reconcile.Plan) ([]*control.Table, error) {
	var tables []*control.Table
	for _, t := range slices.Concat(plan.Tables, plan.Others) {
		if t.WasPublished() {
			tables = append(tables, t.Stored)
		} else if t.Record.Phase != control.Retired && (t.Origin == nil || t.Origin.Feed != nil) {
			tables = append(tables, &control.Table{Name: t.Record.Name})
		}
	}
	tables = slices.DeleteFunc(tables, func(t *control.Table) bool {
		return !r.config.Rules.Filter.Takes(t.Name) || len(r.config.Tables) > 0 && !r.config.Tables.Table(t.Name)
	})
	const remedy = "check LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES; `lsnflow status` lists its tables"
	for _, pattern := range r.config.Tables {
		if !slices.ContainsFunc(tables, func(t *control.Table) bool { return pattern.Table(t.Name) }) {
			return nil, fault.Settings("pipeline %s copies no table that matches %s", r.config.Pipeline, pattern).Fix("%s", remedy)
		}
	}
	if len(tables) == 0 {
		return nil, fault.Settings("pipeline %s copies no table that the settings choose", r.config.Pipeline).Fix("%s", remedy)
	}
	return tables, nil
}
