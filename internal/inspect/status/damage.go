package status

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/schema"
)

// NotAppliedFix is the remedy for Destination.NotApplied.
const NotAppliedFix = "run `lsnflow consume` with settings that take them, or give this command the consumer's LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES"

// checkTables finds the chosen tables that the checkpoint does not speak for.
func (s *Status) checkTables(ctx context.Context, seen *inspect.Survey, positions map[schema.TableName][]destination.PartitionPosition) {
	isApplied := func(p destination.PartitionPosition) bool { return p.Phase != destination.Stopped }
	var names []schema.TableName
	for _, t := range s.Tables {
		if t.known.Stored == nil || t.Phase == control.Retired {
			continue
		}
		names = append(names, t.known.Name)
		if len(positions) > 0 && !slices.ContainsFunc(positions[t.known.Name], isApplied) {
			s.Destination.NotApplied = append(s.Destination.NotApplied, t.Name)
		}
	}
	damage, err := seen.Dest.Damage(ctx, names)
	if err != nil {
		s.Destination.TablesUnchecked = err.Error()
	}
	for _, name := range names {
		if problem := damage[name]; problem != nil {
			s.fail(problem)
			s.Destination.Damaged = append(s.Destination.Damaged, name.String())
			s.Destination.Consistent = false
		}
	}
}

// leavesOut reports whether a consumer's stop was at a table that the destination no longer applies. The consumer
// that has run well since has then only gone round that table.
func (s *Status) leavesOut(stop control.Stop) bool {
	return stop.Role == control.Consumer && s.Destination != nil &&
		slices.ContainsFunc(stop.Reasons, func(r control.Reason) bool { return slices.Contains(s.Destination.NotApplied, r.Table) })
}
