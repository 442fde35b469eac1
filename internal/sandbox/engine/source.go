package engine

import (
	"cmp"
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// source is a table in a FROM clause, with its current row. Sources are joined
// in the order written, each by an index seek, a hash or a scan.
type source struct {
	alias   string
	table   *table
	view    *systemView
	applied *query // of CROSS APPLY, which runs for each earlier row
	level   int
	left    bool

	conditions []*expr // pick the source's rows
	afterJoin  []*expr // of WHERE, when a left join must first supply NULLs
	index      *index
	descending bool
	hashed     []*bound // equalities with earlier rows, if no index serves
	buckets    map[string][]entry

	entry entry
	row   []value.Value
}

func (s *scope) addTable(t *table, alias string) *source {
	for _, other := range s.sources {
		if fold(other.alias) == fold(alias) {
			value.Raise(1013, "Two objects in the FROM clause have the same exposed name \"%s\".", alias)
		}
	}
	src := &source{alias: alias, table: t, level: firstSource + len(s.sources), index: &t.indexes[0], row: make([]value.Value, len(t.columns))}
	s.sources = append(s.sources, src)
	return src
}

func (src *source) column(at int) *expr {
	if src.table.isImage && src.table.columns[at].Type.IsLegacyLOB() {
		value.Raise(311, "Cannot use text, ntext, or image columns in the 'inserted' and 'deleted' tables.")
	}
	cell := &src.row[at]
	return &expr{
		typ: src.table.columns[at].Type, level: src.level, label: columnLabel, source: src, position: at,
		eval: func() value.Value { return *cell },
	}
}

func (s *scope) addSource(from syntax.Source) {
	alias := cmp.Or(from.Alias, from.Name.Object)
	if from.Locks {
		s.session.holdFor(from.Name)
	}
	var src *source
	if from.Apply {
		applied := s.session.compileQuery(from.Query, s)
		src = s.addTable(applied.emptyTable(), alias)
		src.applied = applied
	} else if from.Query != nil {
		src = s.addTable(s.session.compileQuery(from.Query, nil).materialize(), alias)
	} else if v := s.session.findSystemView(from.Name); v != nil {
		if len(from.Args) != v.arguments {
			value.Raise(216, "Wrong parameters were supplied for '%s'.", from.Name)
		}
		s.compileAll(from.Args)
		src = s.addTable(newHeap(v.columns), alias)
		src.view = v
	} else {
		src = s.addTable(s.session.readable(from), alias)
	}
	if src.left = from.Left; from.On != nil {
		src.conditions = conjuncts(s.compile(from.On))
	}
	s.filter(src)
}

// readable returns the rows of a table, a view, a trigger's image or CHANGETABLE.
func (s *Session) readable(from syntax.Source) *table {
	if image := s.firing.image(from.Name); image != nil {
		return image
	}
	t := s.tx.mustFind(from.Name)
	if from.Args != nil {
		value.Raise(215, "Parameters supplied for object '%s' which is not a function.", from.Name)
	}
	s.require(selectRows, t)
	switch {
	case from.ChangesAfter != nil:
		return s.changeTable(t, s.constant(from.ChangesAfter).to(bigintType, false).eval())
	case t.view != nil:
		return s.viewRows(t)
	}
	return t
}

// conjuncts splits a condition at its ANDs.
func conjuncts(e *expr) (all []*expr) {
	if e.terms == nil || e.or {
		return []*expr{e}
	}
	for _, term := range e.terms {
		all = append(all, conjuncts(term)...)
	}
	return all
}

// from compiles a FROM and a WHERE clause. Each condition is checked as soon as
// the rows that it reads are known.
func (s *scope) from(sources []syntax.Source, where syntax.Expr) {
	for _, from := range sources {
		s.addSource(from)
	}
	if sources == nil {
		single := newHeap(nil)
		single.put()
		s.addTable(single, "")
	}
	if where != nil {
		for _, condition := range conjuncts(s.compile(where)) {
			if src := s.sources[max(condition.level-firstSource, 0)]; src.left {
				src.afterJoin = append(src.afterJoin, condition)
			} else {
				src.conditions = append(src.conditions, condition)
			}
		}
	}
	for _, src := range s.sources {
		if src.view != nil {
			src.view.fill(s.session, src)
		}
		src.chooseAccess()
	}
}

// chooseAccess prefers a seek to a hash, unless it would read a range for each earlier row.
func (src *source) chooseAccess() {
	for b := range src.bounds(src.conditions) {
		if b.op == "=" && b.limit.level != constantLevel {
			src.hashed = append(src.hashed, b)
		}
	}
	for i := range src.table.indexes {
		x := &src.table.indexes[i]
		if !x.ordersAllRows() || !src.canSeek(src.conditions, x.positions[0]) {
			continue
		}
		if src.hashed == nil || slices.ContainsFunc(src.hashed, func(b *bound) bool { return b.seeks(x.positions[0]) }) {
			src.index, src.hashed = x, nil
			return
		}
	}
}

func (x *index) ordersAllRows() bool { return x.positions != nil && !x.disabled && x.Filter == nil }

// orderBy makes the source deliver its rows sorted by keys, if an index can: read forwards or backwards, it must
// have each key's direction, and its partitions must not interleave. Otherwise the statement reads all its rows to sort them.
func (src *source) orderBy(keys []*expr, descending []bool) bool {
	backwards := func(x *index, part int) bool { return descending[part] != x.descends(part) }
	delivers := func(x *index) bool {
		n := min(len(keys), len(x.positions))
		for part, key := range keys[:n] {
			if key.source != src || key.position != x.positions[part] || backwards(x, part) != backwards(x, 0) {
				return false
			}
		}
		return x.ordersAllRows() && src.inKeyOrder(x) && (n == len(keys) || x.Unique && src.onlyColumns(keys))
	}
	if src.hashed != nil {
		return false
	}
	seeks := src.index.ordersAllRows() && src.canSeek(src.conditions, src.index.positions[0])
	for i := range src.table.indexes {
		if x := &src.table.indexes[i]; (x == src.index || !seeks) && delivers(x) {
			src.index, src.descending = x, backwards(x, 0)
			return true
		}
	}
	return false
}

func (src *source) onlyColumns(keys []*expr) bool {
	return !slices.ContainsFunc(keys, func(key *expr) bool { return key.source != src })
}

// candidates visits the entries that might meet the source's conditions.
func (src *source) candidates(yield func(entry) bool) bool {
	if src.applied != nil {
		for row := range src.applied.rows {
			if !yield(entry{row: string(value.Pack(nil, row))}) {
				return false
			}
		}
		return true
	}
	if src.hashed != nil {
		return !slices.ContainsFunc(src.bucket(), func(e entry) bool { return !yield(e) })
	}
	spans := src.partitionSpans()
	if src.descending {
		slices.Reverse(spans)
	}
	return !slices.ContainsFunc(spans, func(s span) bool { return !s.scan(src.index.rows, src.descending, yield) })
}

func (src *source) bucket() []entry {
	if src.buckets == nil {
		src.buckets = map[string][]entry{}
		for e := range src.index.rows.Scan {
			src.table.unpack(src.row, e.row)
			var key []byte
			for _, b := range src.hashed {
				key = value.AppendKey(key, b.typ, b.converted.eval())
			}
			src.buckets[string(key)] = append(src.buckets[string(key)], e)
		}
	}
	var key []byte
	for _, b := range src.hashed {
		key = value.AppendKey(key, b.typ, b.limit.eval())
	}
	return src.buckets[string(key)]
}

func allHold(conditions []*expr) bool {
	for _, condition := range conditions {
		if !condition.holds() {
			return false
		}
	}
	return true
}

// join calls yield for each combination of rows of the given sources, and
// reports whether yield accepted all.
func (s *scope) join(sources []*source, yield func() bool) bool {
	if len(sources) == 0 {
		return yield()
	}
	src, matched := sources[0], false
	proceed := func() bool { return !allHold(src.afterJoin) || s.join(sources[1:], yield) }
	isUserTable := src.table.id != 0 && !src.table.system
	more := src.candidates(func(e entry) bool {
		s.session.step()
		if isUserTable {
			s.session.rowsRead++
		}
		src.entry = e
		if src.table.unpack(src.row, e.row); !allHold(src.conditions) {
			return true
		}
		matched = true
		return proceed()
	})
	if src.left && !matched {
		clear(src.row)
		src.entry = entry{}
		return proceed()
	}
	return more
}
