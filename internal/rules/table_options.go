package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

// tableOption is an option of which a table has one value, as one entry gives it for one of its patterns. The value is in
// lower case, and a list's items are joined by line breaks.
type tableOption struct {
	tables             match.Pattern
	name, value, place string
}

// addOptions adds an entry's options for one of its patterns.
func (s *Set) addOptions(e entry, tables match.Pattern) {
	add := func(name string, values []pair) {
		if values == nil {
			return
		}
		var texts []string
		for _, p := range values {
			texts = append(texts, strings.ToLower(p.value.text()))
		}
		slices.Sort(texts)
		s.options = append(s.options, tableOption{tables, name, strings.Join(slices.Compact(texts), "\n"), values[0].value.place()})
	}
	add("mode", e.mode)
	add("track", e.track)
	add("metadata", e.metadata)
	add("capture", e.capture)
	add("column", e.column)
	add("every", e.every)
	add("compare_every", e.compareEvery)
	add("overlap", e.overlap)
	add("max_rows", e.maxRows)
}

func (s *Set) optionsOf(names []schema.TableName) (options []tableOption) {
	for _, option := range s.options {
		if slices.ContainsFunc(names, option.tables.Table) {
			options = append(options, option)
		}
	}
	return options
}

func (s *Set) checkOptions(names []schema.TableName) error {
	byName := map[string]tableOption{}
	for _, option := range s.optionsOf(names) {
		if other, twice := byName[option.name]; twice && other.value != option.value {
			return fault.Settings("%s gives %s another %s than %s does", option.place, names[0], option.name, other.place).
				Fix(keepOneEntry)
		}
		byName[option.name] = option
	}
	return cmp.Or(checkLayout(names[0], byName), checkCapture(names[0], byName))
}
