package rules

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

// keepOneEntry is the remedy for two entries that disagree.
const keepOneEntry = "keep one, or narrow an entry's match"

// Check refuses entries of the table file that set one option differently for the table that has these names.
func (s *Set) Check(names ...schema.TableName) error {
	keys := s.fileKeys(names)
	for _, key := range keys {
		if !slices.EqualFunc(key, keys[0], sameColumn) {
			return fault.Settings("%s gives %s another key than %s does", key[0].Place(), names[0], keys[0][0].Place()).Fix(keepOneEntry)
		}
	}
	first := map[string]ColumnRename{}
	for _, r := range s.ColumnRenames(names...) {
		column := strings.ToLower(r.From.Name())
		if other, twice := first[column]; twice && other.To != r.To {
			return fault.Settings("%s renames %s.%s to %s, but %s to %s", r.From.Place(), names[0], r.From.Name(), r.To, other.From.Place(), other.To).
				Fix(keepOneEntry)
		}
		first[column] = r
	}
	if err := s.checkClauses(names); err != nil {
		return err
	}
	return s.checkOptions(names)
}

func sameColumn(a, b match.Pattern) bool { return a.ColumnName(b.Name()) }

// CheckPublished is Check for a consumer, which can neither keep a column back nor choose a key. It also refuses a table
// that its producer publishes against the file.
func (s *Set) CheckPublished(table *schema.Table) error {
	const remedy = "first start the producer with the same setting or table file, or take it out here"
	for _, pattern := range s.Columns.Exclude {
		if pattern.Table(table.Name) && slices.ContainsFunc(table.Columns, func(c schema.Column) bool { return pattern.ColumnName(c.Name) }) {
			return fault.Settings("%s leaves out %s.%s, which the producer publishes", pattern.Place(), table.Name, pattern.Name()).Fix(remedy)
		}
	}
	if table.IsKeyless() && s.Layout(table.Name).Mode != Log {
		return fault.Settings("%s has no key, so only a log can take its changes", table.Name).
			Fix("give it `destination: {mode: log}` in the table file, or list it in LSNFLOW_EXCLUDE_TABLES")
	}
	rule := s.Clauses.For(table.Name)
	for _, column := range table.Columns {
		if wanted := rule.MaskOf(0, column.Name); wanted != Clear && column.Redaction == "" {
			return fault.Settings("%s redacts %s.%s, which the producer publishes as it is", rule.PlaceOf(column.Name), table.Name, column.Name).Fix(remedy)
		}
	}
	unpublished := func(p match.Pattern) bool {
		return !slices.ContainsFunc(table.Key, func(i int) bool { return p.ColumnName(table.Columns[i].Name) })
	}
	if key := s.Key(table.Name); key.Binding && (len(key.Columns) != len(table.Key) || slices.ContainsFunc(key.Columns, unpublished)) {
		return fault.Settings("%s gives %s another key than the producer publishes it with", key.Columns[0].Place(), table.Name).Fix(remedy)
	}
	return s.Check(table.Name)
}
