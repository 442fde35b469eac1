package engine

import (
	"cmp"
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// window is a compiled function with OVER: ROW_NUMBER, LAG, LEAD, or a running aggregate.
type window struct {
	node             *syntax.Window
	partition, order []*expr
	argument         *expr
	// running is nil for a function that takes the argument of the row so many steps on.
	running *aggregate
	steps   int

	rows   []windowRow
	result value.Value
}

type windowRow struct {
	partition, order string
	// value is the row's argument, until evaluate has put its result there.
	value value.Value
}

func (s *scope) window(node *syntax.Window) *expr {
	if !s.mayAggregate {
		value.Raise(4108, "Windowed functions can only appear in the SELECT or ORDER BY clauses.")
	}
	w := &window{node: node, partition: s.compileAll(node.Partition)}
	for _, order := range node.OrderBy {
		w.order = append(w.order, s.compile(order.Expr))
	}
	var result value.Type
	switch name := fold(node.Call.Name.String()); {
	case name == "row_number" && !node.Running:
		checkArguments(node.Call, 0, 0)
		result = s.runAggregate(w, "count_big", &syntax.Call{})
	case (name == "lag" || name == "lead") && !node.Running:
		checkArguments(node.Call, 1, 1)
		w.argument, w.steps = s.compile(node.Call.Args[0]), either(name == "lag", -1, 1)
		result = w.argument.typ
	case (name == "min" || name == "max" || name == "sum") && node.Running:
		result = s.runAggregate(w, name, node.Call)
	default:
		value.Refuse("%s with this OVER clause", name)
	}
	s.windows, s.reads = append(s.windows, w), s.reads|1<<outerLevel
	return &expr{typ: result, eval: func() value.Value { return w.result }}
}

// runAggregate gives a window an aggregate of its own, which groups no rows.
func (s *scope) runAggregate(w *window, name string, call *syntax.Call) value.Type {
	grouping := s.aggregates
	result := s.aggregate(name, call)
	w.running = s.aggregates[len(grouping)]
	w.argument = w.running.argument
	s.aggregates = grouping
	return result.typ
}

// note adds the sources' current row.
func (w *window) note() {
	var order []byte
	for i, e := range w.order {
		order = appendSortKey(order, e.typ, e.eval(), w.node.OrderBy[i].Descending)
	}
	w.rows = append(w.rows, windowRow{keyOf(w.partition), string(order), w.argument.eval()})
}

func (w *window) evaluate() {
	arguments, order := slices.Clone(w.rows), make([]int, len(w.rows))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(w.rows[a].partition, w.rows[b].partition), cmp.Compare(w.rows[a].order, w.rows[b].order))
	})
	for place, at := range order {
		shares := func(other int) bool {
			return other >= 0 && other < len(order) && w.rows[order[other]].partition == w.rows[at].partition
		}
		switch {
		case w.running != nil:
			if !shares(place - 1) {
				w.running.result = w.running.initial
			}
			w.running.take(arguments[at].value)
			w.rows[at].value = w.running.result
		case shares(place + w.steps):
			w.rows[at].value = arguments[order[place+w.steps]].value
		default:
			w.rows[at].value = value.Null
		}
	}
}

// eachWindowed calls yield with each row and its windows' results in place. It goes backwards, since OVER promises no order.
func (s *scope) eachWindowed(yield func() bool) {
	if s.aggregates != nil || s.groupBy != nil {
		value.Refuse("OVER beside GROUP BY or an aggregate")
	}
	var joined [][]entry
	for _, w := range s.windows {
		w.rows = nil
	}
	s.join(s.sources, func() bool {
		joined = append(joined, s.entries())
		for _, w := range s.windows {
			w.note()
		}
		return true
	})
	for _, w := range s.windows {
		w.evaluate()
	}
	for i, entries := range slices.Backward(joined) {
		s.returnTo(entries)
		for _, w := range s.windows {
			w.result = w.rows[i].value
		}
		if !yield() {
			return
		}
	}
}
