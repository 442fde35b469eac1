package rules

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

// Clause is one mask or condition of the table file, as the state and a resync hold it.
type Clause struct {
	// Columns is a pattern, with its schema.
	Columns string `json:"columns"`
	// One of Mask and Test is set.
	Mask Mask  `json:"mask,omitempty"`
	Test *Test `json:"test,omitempty"`
}

// Clauses are ready to be matched with tables.
type Clauses []clause

type clause struct {
	Clause
	pattern match.Pattern
}

// ReadClauses reports false for what Stored cannot have given.
func ReadClauses(stored []Clause) (clauses Clauses, valid bool) {
	for _, c := range stored {
		patterns, err := match.Columns("", []string{c.Columns})
		if err != nil || c.Mask.valid() == (c.Test != nil) {
			return nil, false
		}
		clauses = append(clauses, clause{c, patterns[0]})
	}
	return clauses, true
}

// Stored returns the clauses that keep says to. It is given each one's pattern.
func (all Clauses) Stored(keep func(Clause, match.Pattern) bool) (stored []Clause) {
	for _, c := range all {
		if keep(c.Clause, c.pattern) {
			stored = append(stored, c.Clause)
		}
	}
	return stored
}

// For returns the rule of the table that has these names. Its columns have no ids, and may not exist.
func (all Clauses) For(names ...schema.TableName) *Rule {
	rule := new(Rule)
	for _, c := range all {
		switch {
		case !slices.ContainsFunc(names, c.pattern.Table):
		case c.Test != nil:
			rule.Where = append(rule.Where, Condition{Column: c.pattern.Name(), Test: *c.Test, Place: c.pattern.Place()})
		default:
			rule.Redactions = append(rule.Redactions, Redaction{Column: c.pattern.Name(), Mask: c.Mask, Place: c.pattern.Place()})
		}
	}
	return rule
}

// PlaceOf returns where the table file redacts a column, or "".
func (r *Rule) PlaceOf(column string) string {
	for _, redaction := range r.Redactions {
		if strings.EqualFold(redaction.Column, column) {
			return redaction.Place
		}
	}
	return ""
}

func (s *Set) addClause(patterns match.List, c Clause) {
	for _, pattern := range patterns {
		c.Columns = pattern.Full()
		s.Clauses = append(s.Clauses, clause{c, pattern})
		s.Named.Columns = append(s.Named.Columns, pattern)
	}
}

// checkClauses refuses two entries that redact, or test, one column of a table differently.
func (s *Set) checkClauses(names []schema.TableName) error {
	rule := s.Clauses.For(names...)
	for _, pattern := range s.drops {
		if slices.ContainsFunc(names, pattern.Table) {
			rule.Redactions = append(rule.Redactions, Redaction{Column: pattern.Name(), Mask: drop, Place: pattern.Place()})
		}
	}
	masks := map[string]Redaction{}
	for _, r := range rule.Redactions {
		column := strings.ToLower(r.Column)
		if other, twice := masks[column]; twice && other.Mask != r.Mask {
			return fault.Settings("%s redacts %s.%s with %s, but %s with %s", r.Place, names[0], r.Column, r.Mask, other.Place, other.Mask).Fix(keepOneEntry)
		}
		masks[column] = r
	}
	tests := map[string]Condition{}
	for _, c := range rule.Where {
		column := strings.ToLower(c.Column)
		if other, twice := tests[column]; twice && !other.Test.Equal(c.Test) {
			return fault.Settings("%s gives %s.%s another condition than %s does", c.Place, names[0], c.Column, other.Place).Fix(keepOneEntry)
		}
		tests[column] = c
	}
	return rule.CheckLists(names[0])
}

// CheckLists refuses a new condition that lists values of a redacted column, since the state would hold them in the clear.
func (r *Rule) CheckLists(table schema.TableName) error {
	for _, c := range r.Where {
		if c.Place != "" && len(c.Test.OneOf) > 0 && r.MaskOf(c.ID, c.Column).valid() {
			return fault.Settings("%s lists values of %s.%s, which is redacted, and the state topic would hold them", c.Place, table, c.Column).
				Fix("filter by another column, or by null, min or max")
		}
	}
	return nil
}

// Equal reports whether two clauses say the same of the same columns.
func (c Clause) Equal(other Clause) bool {
	return strings.EqualFold(c.Columns, other.Columns) && c.Mask == other.Mask && (c.Test == nil || c.Test.Equal(*other.Test))
}

// IsIn reports whether a rule, which may be nil, has the clause for a column.
func (c Clause) IsIn(rule *Rule, column string) bool {
	if c.Test == nil {
		return rule.MaskOf(0, column) == c.Mask
	}
	return rule != nil && slices.ContainsFunc(rule.Where, func(held Condition) bool {
		return strings.EqualFold(held.Column, column) && held.Test.Equal(*c.Test)
	})
}
