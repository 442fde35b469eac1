package rules

import (
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/schema"
)

// View applies a Rule to the rows of one table, for loads, changes, repairs and comparisons alike. A nil View leaves
// them as they are.
type View struct {
	rule      *Rule
	published *schema.Table
	tests     []columnTest
	masks     []columnMask
}

type columnTest struct {
	column    int
	predicate *Predicate
}

type columnMask struct {
	column int
	apply  func(schema.Value) schema.Value
}

// NewView binds a rule to the columns of a table, which have these ids. It returns nil for an empty rule. If the rule
// hashes, the key must be checked before Redact is called.
func NewView(rule *Rule, table *schema.Table, ids []int64, key HashKey) (*View, error) {
	if rule.IsEmpty() {
		return nil, nil
	}
	v := &View{rule: new(Rule), published: new(*table)}
	v.published.Columns = slices.Clone(table.Columns)
	for i, column := range table.Columns {
		if mask := rule.MaskOf(ids[i], column.Name); mask != Clear {
			v.masks = append(v.masks, columnMask{i, mask.masker(column.Type, key)})
			v.published.Columns[i] = mask.publish(column)
			v.rule.Redactions = append(v.rule.Redactions,
				Redaction{ID: ids[i], Column: column.Name, Mask: mask, Type: column.Type, Collation: column.Collation})
		}
	}
	for _, condition := range rule.Where {
		at := slices.Index(ids, condition.ID)
		if at < 0 {
			return nil, fmt.Errorf("the filter of %s needs column %s, which is not read", table.Name, condition.Column)
		}
		predicate, err := NewPredicate(condition.Test, table.Columns[at])
		if err != nil {
			return nil, fmt.Errorf("the condition on %s.%s %w", table.Name, condition.Column, err)
		}
		v.tests = append(v.tests, columnTest{at, predicate})
		v.rule.Where = append(v.rule.Where,
			Condition{ID: condition.ID, Column: condition.Column, Test: condition.Test, IgnoresCase: predicate.ignoresCase})
	}
	if v.rule.IsEmpty() {
		return nil, nil
	}
	if v.rule.Hashes() {
		v.rule.HashKey = key.Fingerprint()
	}
	return v, nil
}

// Rule returns what the View applies, for the state to record.
func (v *View) Rule() *Rule {
	if v == nil {
		return nil
	}
	return v.rule
}

// Published returns the definition of the redacted rows. It has the same columns, in the same order.
func (v *View) Published() *schema.Table { return v.published }

// Filters reports whether any row can be hidden.
func (v *View) Filters() bool { return v != nil && len(v.tests) > 0 }

// Narrowed returns the filter alone, for rows of the key columns followed by the others that it returns. Those begin with first.
func (v *View) Narrowed(first []int) (narrow *View, others []int) {
	if !v.Filters() {
		return nil, first
	}
	narrow = new(View)
	columns := slices.Concat(v.published.Key, first)
	for _, test := range v.tests {
		if !slices.Contains(columns, test.column) {
			columns = append(columns, test.column)
		}
		narrow.tests = append(narrow.tests, columnTest{slices.Index(columns, test.column), test.predicate})
	}
	return narrow, columns[len(v.published.Key):]
}

// Verdict says where a row stands to a filter.
type Verdict int

// The verdicts. A row is Undecided if that hangs on a value which CDC did not record.
const (
	Outside Verdict = iota
	Inside
	Undecided
)

// Judge takes a row before it is redacted. No row is Outside. Several goroutines may call it.
func (v *View) Judge(row schema.Row) Verdict {
	if row == nil {
		return Outside
	}
	verdict := Inside
	if v == nil {
		return verdict
	}
	for _, test := range v.tests {
		if value := row[test.column]; value.IsUnavailable() {
			verdict = Undecided
		} else if !test.predicate.admits(value) {
			return Outside
		}
	}
	return verdict
}

// Admits reports whether a row that was read from the table itself is published.
func (v *View) Admits(row schema.Row) bool { return v.Judge(row) == Inside }

// Lacks lists the columns whose values are unavailable in a row, and are needed to publish it. None are if the row is
// outside the filter, and neither is one that is blanked.
func (v *View) Lacks(row schema.Row) (columns []int) {
	verdict := v.Judge(row)
	for i, value := range row {
		if value.IsUnavailable() && (verdict == Undecided || verdict == Inside && !v.blanks(i)) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (v *View) blanks(column int) bool {
	return v != nil && v.published != nil && v.published.Columns[column].Redaction == string(Blank)
}

// Redact masks a row, which may be nil, in place. Only one goroutine may call it.
func (v *View) Redact(row schema.Row) {
	if v == nil || row == nil {
		return
	}
	for _, mask := range v.masks {
		row[mask.column] = mask.apply(row[mask.column])
	}
}

// Show redacts a row that was read from the table itself, and reports whether it is published.
func (v *View) Show(row schema.Row) bool {
	if !v.Admits(row) {
		return false
	}
	v.Redact(row)
	return true
}

// Passage says what Cross has made of a change.
type Passage struct {
	// Shown is false if nothing of the change may be published.
	Shown bool
	// Incomplete is true if the row may be in the filter with values that no event has brought.
	Incomplete bool
}

// Cross turns a change into the one that the filtered table went through, and leaves its values to Redact. An image that
// is not proved to be in the filter is never kept. It may give its key, since a delete must not be lost.
func (v *View) Cross(event *schema.Event) Passage {
	before, after := v.Judge(event.Before), v.Judge(event.After)
	if before == Undecided {
		// CDC lacks a new value only where the update left it alone, so a row that stays undecided has not left.
		if after == Undecided && slices.Equal(v.published.KeyOf(event.Before), v.published.KeyOf(event.After)) {
			return Passage{Incomplete: true}
		}
		event.Before = v.published.RowOf(v.published.KeyOf(event.Before))
	}
	lacksValues := after == Inside && before != Inside && slices.ContainsFunc(event.After, isUnrecorded)
	passage := Passage{Shown: before != Outside || after == Inside, Incomplete: after == Undecided || lacksValues}
	if after != Inside {
		event.Op = schema.OpDelete
		event.After = nil
	} else if before == Outside {
		event.Op = schema.OpCreate
		event.Before = nil
	}
	return passage
}

// isUnrecorded is false for a value that was left unread for its size, which a second read would not bring.
func isUnrecorded(value schema.Value) bool { return value == schema.Unavailable() }
