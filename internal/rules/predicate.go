package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

// Predicate is a Test in the type of its column.
type Predicate struct {
	kind        schema.Kind
	ignoresCase bool
	negated     bool
	// admitsNull is false under not, as in SQL: nothing says that an unknown value is not the one to keep back.
	admitsNull bool
	// values holds comparable forms, and is nil for a range. An open end of that is NULL.
	values   map[schema.Value]bool
	min, max schema.Value
}

// NewPredicate reads a test's values as a column's type. Its error repeats none of them.
func NewPredicate(test Test, column schema.Column) (*Predicate, error) {
	p := &Predicate{kind: column.Type.Kind(), ignoresCase: IgnoresCase(column), negated: test.Not, admitsNull: test.Null && !test.Not}
	var err error
	read := func(text string) schema.Value {
		value, ok := parseValue(text, column.Type)
		if !ok {
			err = fmt.Errorf("has a value that is not a %s", column.Type)
		}
		return p.comparable(value)
	}
	if test.Min+test.Max == "" {
		p.values = map[schema.Value]bool{}
		for _, text := range test.OneOf {
			p.values[read(text)] = true
		}
		return p, err
	}
	if slices.Contains([]schema.Kind{schema.KindString, schema.KindBinary, schema.KindGUID}, p.kind) {
		return nil, fmt.Errorf("has min or max, but only the server knows the order of a %s", column.Type)
	}
	if test.Min != "" {
		p.min = read(test.Min)
	}
	if test.Max != "" {
		p.max = read(test.Max)
	}
	if err == nil && p.min.IsPresent() && !p.inRange(p.min) {
		err = errors.New("has a min above its max")
	}
	return p, err
}

// IgnoresCase reports whether a column's collation takes a and A as equal.
func IgnoresCase(column schema.Column) bool {
	return slices.Contains(strings.Split(strings.ToUpper(column.Collation), "_"), "CI")
}

// comparable gives one form to the values that SQL Server takes as equal.
func (p *Predicate) comparable(value schema.Value) schema.Value {
	switch p.kind {
	case schema.KindString:
		text := strings.TrimRight(value.Text(), " ")
		if p.ignoresCase {
			text = match.Fold(text)
		}
		return schema.TextValue(text)
	case schema.KindBinary:
		return schema.TextValue(strings.TrimRight(value.Text(), "\x00"))
	case schema.KindDateTimeOffset:
		return schema.IntValue(value.Int())
	case schema.KindReal, schema.KindFloat:
		if value.Float() == 0 { // of either sign
			return schema.FloatValue(0)
		}
	}
	return value
}

// admits takes a value that is present or NULL.
func (p *Predicate) admits(value schema.Value) bool {
	if value.IsNull() {
		return p.admitsNull
	}
	value = p.comparable(value)
	if p.values != nil {
		return p.values[value] != p.negated
	}
	return p.inRange(value) != p.negated
}

func (p *Predicate) inRange(value schema.Value) bool {
	return (p.min.IsNull() || p.compare(value, p.min) >= 0) && (p.max.IsNull() || p.compare(value, p.max) <= 0)
}

func (p *Predicate) compare(a, b schema.Value) int {
	switch p.kind {
	case schema.KindReal, schema.KindFloat:
		return cmp.Compare(a.Float(), b.Float())
	case schema.KindDecimal:
		return compareDecimals(a.Text(), b.Text())
	}
	return cmp.Compare(a.Int(), b.Int())
}

// compareDecimals takes the plain digits of one scale.
func compareDecimals(a, b string) int {
	switch aNegative, bNegative := a[0] == '-', b[0] == '-'; {
	case aNegative && bNegative:
		return compareDecimals(b[1:], a[1:])
	case aNegative:
		return -1
	case bNegative:
		return 1
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
