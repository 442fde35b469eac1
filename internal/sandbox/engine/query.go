package engine

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// rows is a stream of rows that reuses its slice, and may be run again.
type rows = iter.Seq[[]value.Value]

// query is a compiled SELECT.
type query struct {
	columns []Column
	rows    rows
}

// sortKey is a place in a row and a direction.
type sortKey struct {
	position   int
	typ        value.Type
	descending bool
}

func (s *Session) compileQuery(node *syntax.Query, parent *scope) *query {
	q := s.compileOrdered(node, parent)
	if node.Offset != nil {
		q.rows = limited(q.rows, s.top(node.Offset), s.top(node.Fetch), len(q.columns))
	}
	return q
}

func (s *Session) compileOrdered(node *syntax.Query, parent *scope) *query {
	if len(node.Selects) == 1 {
		return (&scope{session: s, parent: parent}).compileSelect(node.Selects[0], node.OrderBy)
	}
	var branches []*query
	for _, branch := range node.Selects {
		branches = append(branches, (&scope{session: s, parent: parent}).compileSelect(branch, nil))
	}
	q := unionAll(branches)
	var keys []sortKey
	for _, order := range node.OrderBy {
		at := q.selected(order.Expr)
		if at < 0 {
			value.Raise(104, "ORDER BY items must appear in the select list if the statement contains a UNION operator.")
		}
		keys = append(keys, sortKey{at, q.columns[at].Type, order.Descending})
	}
	if keys != nil {
		q.rows = sorted(q.rows, keys)
	}
	return q
}

func unionAll(branches []*query) *query {
	columns := slices.Clone(branches[0].columns)
	for _, branch := range branches {
		if len(branch.columns) != len(columns) {
			value.Raise(205, "All queries combined using a UNION operator must have an equal number of expressions in their target lists.")
		}
		for i, c := range branch.columns {
			columns[i].Type = value.Common(columns[i].Type, c.Type).Storable()
		}
	}
	var parts []rows
	for _, branch := range branches {
		parts = append(parts, branch.convertedTo(columns))
	}
	return &query{columns, func(yield func([]value.Value) bool) {
		for _, part := range parts {
			for row := range part {
				if !yield(row) {
					return
				}
			}
		}
	}}
}

// convertedTo returns the query's rows, converted implicitly to the columns' types.
func (q *query) convertedTo(columns []Column) rows {
	var converters []func(value.Value) value.Value
	for i, c := range q.columns {
		converters = append(converters, value.Converter(c.Type, columns[i].Type, false))
	}
	converted := make([]value.Value, len(columns))
	return func(yield func([]value.Value) bool) {
		q.rows(func(row []value.Value) bool {
			for i, convert := range converters {
				converted[i] = convert(row[i])
			}
			return yield(converted)
		})
	}
}

// selected returns the result column that an ORDER BY item names, or -1.
func (q *query) selected(item syntax.Expr) int {
	switch item := item.(type) {
	case *syntax.Literal:
		if n := int(item.Value.N); item.Type.Kind == value.Int && n >= 1 && n <= len(q.columns) {
			return n - 1
		}
		value.Raise(108, "The ORDER BY position number is out of range of the number of items in the select list.")
	case *syntax.Column:
		if item.Table == "" {
			return slices.IndexFunc(q.columns, func(c Column) bool { return fold(c.Name) == fold(item.Name) })
		}
	}
	return -1
}

func (s *scope) selectList(list []syntax.Item) (columns []Column, items []*expr) {
	for _, item := range list {
		name, isColumn := item.Expr.(*syntax.Column)
		if !isColumn || !name.Star {
			if isColumn && item.Alias == "" {
				item.Alias = name.Name
			}
			e := s.compile(item.Expr)
			columns, items = append(columns, Column{item.Alias, e.typ}), append(items, e)
			continue
		}
		before := len(items)
		for _, src := range s.sources {
			for at, c := range src.table.columns {
				if name.Table == "" || fold(name.Table) == fold(src.alias) {
					columns, items = append(columns, Column{c.Name, c.Type}), append(items, src.column(at))
					s.bareColumn = c.Name
				}
			}
		}
		if len(items) == before {
			value.Raise(263, "Must specify table to select from.")
		}
	}
	return columns, items
}

func (s *scope) compileSelect(node *syntax.Select, orderBy []syntax.Order) *query {
	s.from(node.From, node.Where)
	s.groupKeys = s.compileAll(node.GroupBy)
	s.groupBy, s.mayAggregate, s.bareColumn = node.GroupBy, true, ""
	var having []*expr
	if node.Having != nil {
		having = conjuncts(s.compile(node.Having))
	}
	columns, items := s.selectList(node.Items)
	q := &query{columns: columns}

	// What is sorted by but not selected goes at the end of the row.
	var keys []sortKey
	var keyItems []*expr
	var descending []bool
	for _, order := range orderBy {
		at := q.selected(order.Expr)
		if at < 0 {
			at, items = len(items), append(items, s.compile(order.Expr))
		}
		if !items[at].typ.Comparable() {
			value.Raise(306, "The %s data type cannot be compared or sorted.", items[at].typ.Name())
		}
		keys, keyItems = append(keys, sortKey{at, items[at].typ, order.Descending}), append(keyItems, items[at])
		descending = append(descending, order.Descending)
	}
	if (s.aggregates != nil || s.groupBy != nil) && s.bareColumn != "" {
		value.Raise(8120, "Column '%s' is invalid in the select list because it is not contained in either an aggregate function or the GROUP BY clause.", s.bareColumn)
	}
	if keys == nil || s.groupBy == nil && s.windows == nil && s.sources[0].orderBy(keyItems, descending) {
		q.rows = s.project(items[:len(columns)], having)
	} else {
		q.rows = sorted(s.project(items, having), keys)
	}
	if node.Distinct {
		q.rows = distinct(q.rows, columns)
	}
	q.rows = limited(q.rows, 0, s.session.top(node.Top), len(columns))
	return q
}

func (s *Session) top(node syntax.Expr) int64 {
	if node == nil {
		return math.MaxInt64
	}
	e := s.constant(node)
	if v := e.eval(); !e.typ.IsNumber() || !v.Valid || v.N < 0 {
		value.Raise(1060, "The number of rows provided for a TOP clause must be an integer that is not negative.")
	}
	return e.to(bigintType, false).eval().N
}

func (s *scope) project(items, having []*expr) rows {
	row := make([]value.Value, len(items))
	// A lone MIN or MAX of an index's first column needs only one value.
	atEdge := false
	if len(s.aggregates) == 1 && s.groupBy == nil {
		a := s.aggregates[0]
		atEdge = (a.name == "min" || a.name == "max") && s.sources[0].orderBy([]*expr{a.argument}, []bool{a.name == "max"})
	}
	return func(yield func([]value.Value) bool) {
		emit := func() bool {
			for i, item := range items {
				row[i] = item.eval()
			}
			return yield(row)
		}
		switch {
		case s.windows != nil:
			s.eachWindowed(emit)
		case s.groupBy != nil:
			s.eachGroup(func() bool { return !allHold(having) || emit() })
		case s.aggregates == nil:
			s.join(s.sources, emit)
		default:
			for _, a := range s.aggregates {
				a.result = a.initial
			}
			s.join(s.sources, func() bool {
				for _, a := range s.aggregates {
					a.add()
				}
				return !atEdge || !s.aggregates[0].result.Valid
			})
			emit()
		}
	}
}

// keyOf returns equal text where the expressions have equal values.
func keyOf(parts []*expr) string {
	var key []byte
	for _, e := range parts {
		key = value.AppendKey(key, e.typ, e.eval())
	}
	return string(key)
}

// entries returns the sources' current rows, for returnTo.
func (s *scope) entries() (entries []entry) {
	for _, src := range s.sources {
		entries = append(entries, src.entry)
	}
	return entries
}

func (s *scope) returnTo(entries []entry) {
	for i, src := range s.sources {
		if clear(src.row); entries[i].row != "" {
			src.table.unpack(src.row, entries[i].row)
		}
	}
}

func sorted(input rows, keys []sortKey) rows {
	return func(yield func([]value.Value) bool) {
		var entries []entry
		var buffer []byte
		width := 0
		for row := range input {
			buffer, width = buffer[:0], len(row)
			for _, key := range keys {
				buffer = appendSortKey(buffer, key.typ, row[key.position], key.descending)
			}
			entries = append(entries, newEntry(&buffer, row))
		}
		slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
		row := make([]value.Value, width)
		for _, e := range entries {
			if value.Unpack(row, e.row); !yield(row) {
				return
			}
		}
	}
}

func distinct(input rows, columns []Column) rows {
	return func(yield func([]value.Value) bool) {
		seen := map[string]bool{}
		for row := range input {
			var key []byte
			for i, c := range columns {
				key = value.AppendKey(key, c.Type, row[i])
			}
			if !seen[string(key)] && !yield(row) {
				return
			}
			seen[string(key)] = true
		}
	}
}

// limited cuts a stream to the first rows after an offset, and to their first columns.
func limited(input rows, offset, count int64, width int) rows {
	return func(yield func([]value.Value) bool) {
		if skip, left := offset, count; left > 0 {
			input(func(row []value.Value) bool {
				if skip--; skip >= 0 {
					return true
				}
				left--
				return yield(row[:width]) && left > 0
			})
		}
	}
}

func (q *query) materialize() *table {
	t := q.emptyTable()
	for row := range q.rows {
		t.put(row...)
	}
	return t
}

func (q *query) emptyTable() *table {
	var columns []syntax.ColumnDef
	for i, c := range q.columns {
		if c.Name == "" {
			value.Raise(8155, "No column name was specified for column %d of a derived table.", i+1)
		}
		columns = append(columns, syntax.ColumnDef{Name: c.Name, Type: c.Type})
	}
	return newHeap(columns)
}
