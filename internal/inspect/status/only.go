package status

import (
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
)

// Only returns the status with just the tables that match, or with all if there is no pattern. The stages, the stops and
// the problems stay those of the whole pipeline, since any table can hold up the others.
func (s *Status) Only(patterns match.List) (*Status, error) {
	if len(patterns) == 0 {
		return s, nil
	}
	var unmatched []error
	for _, pattern := range patterns {
		// Without the state, a table may only be unknown.
		if s.Kafka != nil && !slices.ContainsFunc(s.Tables, func(t *Table) bool { return t.matches(match.List{pattern}) }) {
			unmatched = append(unmatched, fault.Settings("%s matches no table of pipeline %s", pattern, s.Pipeline).Fix("`lsnflow status` lists them"))
		}
	}
	only := *s
	only.Tables = slices.DeleteFunc(slices.Clone(s.Tables), func(t *Table) bool { return !t.matches(patterns) })
	return &only, errors.Join(unmatched...)
}

// matches also goes by the name that a renamed table now has at the source.
func (t *Table) matches(patterns match.List) bool {
	return patterns.Table(t.known.Name) || t.known.Origin != nil && patterns.Table(t.known.Origin.Name)
}
