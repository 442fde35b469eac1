package engine

import (
	"slices"
	"strconv"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// aggregate folds the non-NULL values of its argument over a group of rows.
type aggregate struct {
	name            string
	argument        *expr
	initial, result value.Value
	fold            func(result, v value.Value) value.Value
}

func (a *aggregate) add() { a.take(a.argument.eval()) }

func (a *aggregate) take(v value.Value) {
	if v.Valid && a.result.Valid {
		a.result = a.fold(a.result, v)
	} else if v.Valid {
		a.result = v
	}
}

func (s *scope) aggregate(name string, call *syntax.Call) *expr {
	if !s.mayAggregate {
		value.Raise(147, "An aggregate may appear only in a select list.")
	}
	a := &aggregate{name: name, argument: literal(intType, value.OfInt(1))}
	if call.Args != nil {
		checkArguments(call, 1, 1)
		bare := s.bareColumn
		s.mayAggregate = false
		a.argument = s.compile(call.Args[0])
		s.mayAggregate, s.bareColumn = true, bare
	}
	t := a.argument.typ
	switch {
	case call.Distinct: // the result's S is its own key among the groups
		seen, of := map[string]bool{}, t
		t, a.initial, a.fold = intType, value.OfInt(0), func(n, v value.Value) value.Value {
			if n.N == 0 {
				n.S = strconv.Itoa(len(seen))
			}
			if key := string(value.AppendKey([]byte(n.S), of, v)); !seen[key] {
				seen[key], n.N = true, n.N+1
			}
			return n
		}
	case name == "count" || name == "count_big":
		t = either(name == "count", intType, bigintType)
		a.initial, a.fold = value.OfInt(0), func(n, _ value.Value) value.Value { return value.OfInt(n.N + 1) }
	case t.Kind == value.Bit || !t.Comparable() || name == "sum" && !t.IsNumber():
		value.Raise(8117, "Operand data type %s is invalid for %s operator.", t.Name(), name)
	case name == "sum":
		if t.IsDecimal() {
			t.Precision = 38
		} else if t.Kind == value.TinyInt || t.Kind == value.SmallInt {
			t = intType
		}
		_, a.fold = value.Operator('+', t, t)
	default:
		compare := value.Comparer(t)
		a.fold = func(best, v value.Value) value.Value {
			if (compare(v, best) > 0) == (name == "max") {
				return v
			}
			return best
		}
	}
	s.aggregates, s.reads = append(s.aggregates, a), s.reads|1<<outerLevel
	return &expr{typ: t, eval: func() value.Value { return a.result }}
}

// eachGroup calls yield with a group's first rows and its aggregates in place.
// It goes from the last group met to the first, since GROUP BY promises no order.
func (s *scope) eachGroup(yield func() bool) {
	type group struct {
		first   []entry
		results []value.Value
	}
	var groups []*group
	byKey := map[string]*group{}
	s.join(s.sources, func() bool {
		key := keyOf(s.groupKeys)
		g := byKey[key]
		if g == nil {
			g = &group{first: s.entries()}
			for _, a := range s.aggregates {
				g.results = append(g.results, a.initial)
			}
			groups, byKey[key] = append(groups, g), g
		}
		for i, a := range s.aggregates {
			a.result = g.results[i]
			a.add()
			g.results[i] = a.result
		}
		return true
	})
	for _, g := range slices.Backward(groups) {
		s.returnTo(g.first)
		for i, a := range s.aggregates {
			a.result = g.results[i]
		}
		if !yield() {
			return
		}
	}
}
