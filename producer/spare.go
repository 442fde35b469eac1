package producer

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
)

// mayStandBy refuses a spare that could not go on with the active producer's work. It would otherwise look ready until
// the day when it is needed.
func (w *worker) mayStandBy(ctx context.Context) error {
	state, err := w.pipeline.ReadSettledState(ctx, w.cluster)
	if err != nil {
		return err
	}
	if err := w.chooseSource(ctx, state); err != nil {
		return err
	}
	if err := w.pipeline.CheckDatabase(state.Checkpoint, w.source.Database.Name()); err != nil {
		return err
	}
	lineage, err := w.source.Database.Lineage(ctx)
	if err != nil {
		return err
	}
	if state.WasRestored(lineage) {
		return fault.Settings("LSNFLOW_SOURCE_URL names another copy of database %s than the active producer of pipeline %s reads",
			state.Database, w.pipeline).Fix("give every producer of a pipeline the same source")
	}
	catalog, err := w.source.Method.Catalog(ctx)
	if err != nil {
		return err
	}
	if err := withhold.New(state, w.rules).Examine(ctx, w.source.Database, catalog); err != nil {
		return err
	}
	// To refuse this spare would keep a rolling restart from bringing the exclusion in.
	for _, pattern := range w.rules.Columns.Exclude {
		if state.Cut > 0 && !state.Exclusions.HasMatched(pattern) {
			w.warnOnce(fault.New(fault.Advice, "the active producer does not leave out %s", pattern).Fix("stop it, so that this spare takes over"))
		}
	}
	if err := w.checkSpareRules(state); err != nil {
		return err
	}
	if state.Filter == nil {
		return nil
	}
	active, err := match.NewFilter(state.Filter.Tables, state.Filter.ExcludeTables)
	if err != nil {
		return err
	}
	for _, table := range catalog.Tables {
		if table.Feed != nil && active.Takes(table.Name) != w.rules.Filter.Takes(table.Name) {
			return fault.Settings("this spare and the active producer of pipeline %s disagree on whether to publish %s",
				w.pipeline, table.Name).
				Fix("give them the same LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES, or to change those, stop the other producers first")
		}
	}
	return nil
}

// checkSpareRules refuses a spare that could not make the same hashes, and warns of rules that wait for it to take over.
func (w *worker) checkSpareRules(state *control.State) error {
	for _, t := range state.Tables {
		if t.Phase != control.Retired && t.Rule.Hashes() {
			if err := w.rules.HashKey.Check(t.Name, t.Rule.HashKey); err != nil {
				return err
			}
		}
	}
	if state.Exclusions == nil {
		return nil
	}
	isNew := func(clause rules.Clause, _ match.Pattern) bool {
		return !slices.ContainsFunc(state.Exclusions.Clauses, clause.Equal)
	}
	for _, clause := range w.rules.Clauses.Stored(isNew) {
		w.warnOnce(fault.New(fault.Advice, "the active producer lacks this spare's redact or where for %s", clause.Columns).
			Fix("stop it, so that this spare takes over"))
	}
	return nil
}
