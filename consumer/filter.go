package consumer

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
)

// checkExclusions refuses one that matches nothing. It is most likely misspelt, and its table would be copied.
func (c *consumer) checkExclusions(state *control.State) error {
	for _, pattern := range c.rules.Filter.Exclude {
		if !knows(state, pattern) {
			return fault.Settings("LSNFLOW_EXCLUDE_TABLES has %s, which matches no table that the pipeline publishes or excludes", pattern).
				Fix("correct the spelling, take it off the list, or first start the producer with it")
		}
	}
	return nil
}

// knows reports whether an exclusion can be told from a misspelt one. Workers often share their settings, so one that
// the producer has checked counts too.
func knows(state *control.State, pattern match.Pattern) bool {
	checked := state.Exclusions
	return checked == nil || checked.TablePatterns().Has(pattern) || hasTable(state, pattern)
}

func hasTable(state *control.State, pattern match.Pattern) bool {
	return slices.ContainsFunc(state.Withheld, func(t control.Withheld) bool { return pattern.Table(t.Name) }) ||
		slices.ContainsFunc(state.Tables, func(t *control.Table) bool { return pattern.Table(t.Name) })
}

// mayStandBy refuses a spare that would apply other tables than the active consumer. It would otherwise look ready
// until the day when it is needed.
func (c *consumer) mayStandBy(ctx context.Context) error {
	dest, err := c.reopenDestination(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = dest.Close() }()
	checkpoint, err := dest.Checkpoint(ctx)
	if err != nil {
		return err
	}
	state, err := c.pipeline.ReadSettledState(ctx, c.cluster)
	if err != nil {
		return err
	}
	applied := map[*control.Table]bool{}
	for _, position := range checkpoint.Positions {
		applied[state.Table(position.Table)] = position.Phase != destination.Stopped
	}
	// Only a destination that has reached the state shows what the active consumer makes of a new table.
	current := checkpoint.Cut.Number >= state.Cut
	for _, t := range state.Tables {
		takes := c.rules.Filter.Takes(t.Name)
		if t.Phase != control.Retired && takes != applied[t] && (current || !takes) {
			return fault.Settings("this spare and the destination's active consumer disagree on whether to apply %s", t.Name).
				Fix("give them the same LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES, or to change those, stop the other consumers first")
		}
	}
	return c.checkExclusions(state)
}

func (s *session) checkPatterns() error {
	for _, pattern := range s.worker.rules.Filter.Include {
		if !slices.ContainsFunc(s.state.Tables, func(t *control.Table) bool { return pattern.Table(t.Name) }) {
			s.config.Logger.Warn("LSNFLOW_TABLES names a table that the pipeline does not publish yet", "pattern", pattern.String())
		}
	}
	if err := s.worker.checkExclusions(s.state); err != nil {
		return err
	}
	if len(s.tables) == 0 {
		s.config.Logger.Warn("there is no table to apply, so the destination is not marked consistent; " +
			"compare LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES with the tables that `lsnflow status` lists")
	}
	for _, pattern := range slices.Concat(s.worker.rebuild, s.worker.convert) {
		if !slices.ContainsFunc(s.tables, func(t *table) bool { return pattern.Table(t.Name) }) {
			return fault.Settings("%s %s matches no table that this consumer applies", pattern.Place(), pattern).Fix("`lsnflow status` lists them")
		}
	}
	return nil
}
