package engine

import (
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// partitionFunction is one version of a partition function. A split or a merge replaces it.
type partitionFunction struct {
	id         int
	name       string
	typ        value.Type
	right      bool
	boundaries []value.Value // ascending
	modified   value.Value
}

type partitionScheme struct {
	id       int
	function string // folded
}

func (f *partitionFunction) fanout() int {
	if f == nil {
		return 1
	}
	return len(f.boundaries) + 1
}

func (f *partitionFunction) search(v value.Value) (int, bool) {
	return slices.BinarySearchFunc(f.boundaries, v, value.Comparer(f.typ))
}

// number returns the partition that holds a value, from 1.
func (f *partitionFunction) number(v value.Value) int {
	if !v.Valid {
		return 1
	}
	at, onBoundary := f.search(v)
	if onBoundary && f.right {
		at++
	}
	return at + 1
}

func (s settings) partitionFunction(name string) *partitionFunction {
	f := s.partitionFunctions[fold(name)]
	if f == nil {
		value.Raise(208, "Invalid object name '%s'.", name)
	}
	return f
}

func (s *Session) storePartitionFunction(f *partitionFunction) {
	f.modified = s.server.now(value.DateTime)
	slices.SortFunc(f.boundaries, value.Comparer(f.typ))
	changed := s.changeSettings()
	changed.partitionFunctions = withEntry(changed.partitionFunctions, f.name, f)
}

func (s *Session) createPartitionFunction(node *syntax.CreatePartitionFunction) {
	f := &partitionFunction{id: s.server.newID(), name: node.Name, typ: node.Type, right: node.Right}
	for _, boundary := range node.Boundaries {
		f.boundaries = append(f.boundaries, s.constant(boundary).to(f.typ, false).eval())
	}
	s.storePartitionFunction(f)
}

func (s *Session) createPartitionScheme(node *syntax.CreatePartitionScheme) {
	changed := s.changeSettings()
	scheme := partitionScheme{s.server.newID(), fold(changed.partitionFunction(node.Function).name)}
	changed.partitionSchemes = withEntry(changed.partitionSchemes, node.Name, scheme)
}

// alterPartitionFunction moves rows between partitions. Neither the change tables nor the DDL history show it.
func (s *Session) alterPartitionFunction(node *syntax.AlterPartitionFunction) {
	old := s.changeSettings().partitionFunction(node.Name)
	boundary := s.constant(node.Boundary).to(old.typ, false).eval()
	at, exists := old.search(boundary)
	if exists == node.Split {
		value.Raise(7715, "The specified partition range value could not be found, or exists already.")
	}
	f := *old
	if node.Split {
		f.boundaries = append(slices.Clone(old.boundaries), boundary)
	} else {
		f.boundaries = slices.Delete(slices.Clone(old.boundaries), at, at+1)
	}
	s.storePartitionFunction(&f)
	for _, t := range s.tx.allTables() {
		if slices.ContainsFunc(t.indexes, func(x index) bool { return x.function == old }) {
			before := *t
			s.rebuild(s.tx.edit(t), &before, copyRow)
		}
	}
}

// place settles how an index is partitioned. Without a clause of its own, it is aligned with its table.
func (s settings) place(t *table, x *index) {
	if x.On.Space == "" {
		x.On = t.placement
	}
	if x.On.Column == "" {
		return
	}
	scheme, found := s.partitionSchemes[fold(x.On.Space)]
	if !found {
		value.Raise(1921, "Invalid partition scheme '%s' specified.", x.On.Space)
	}
	x.scheme = scheme.id
	x.function = s.partitionFunctions[scheme.function]
	x.partitionedBy = t.mustPosition(x.On.Column)
	if x.Unique && !slices.Contains(x.positions, x.partitionedBy) {
		value.Raise(1908, "Partition columns for a unique index must be a subset of the index key.")
	}
}

// partitionPrefix starts the keys of one partition.
func (x *index) partitionPrefix(number int) string {
	if x.function == nil {
		return ""
	}
	return string(value.AppendKey(nil, intType, value.OfInt(number)))
}

// partitionCall compiles $PARTITION.function(argument).
func (s *scope) partitionCall(call *syntax.Call) *expr {
	checkArguments(call, 1, 1)
	f := s.session.tx.settings().partitionFunction(call.Name.Object)
	argument := s.compile(call.Args[0])
	converted := argument.to(f.typ, false)
	return &expr{typ: intType, partitionOf: argument, function: f, eval: func() value.Value { return value.OfInt(f.number(converted.eval())) }}
}

// onePartition returns the number to which the conditions pin $PARTITION for an index, or nil.
func (src *source) onePartition(x *index) *expr {
	for b := range src.bounds(src.conditions) {
		if of := b.column.partitionOf; of != nil && b.op == "=" && b.column.function == x.function && of.source == src && of.position == x.partitionedBy {
			return b.limit
		}
	}
	return nil
}

// partitionSpans returns the spans that hold the source's rows, partition after partition.
func (src *source) partitionSpans() (spans []span) {
	x := src.index
	if number := src.onePartition(x); number != nil {
		return src.spans(x.partitionPrefix(int(number.eval().N)), src.conditions)
	}
	for i := range x.function.fanout() {
		spans = append(spans, src.spans(x.partitionPrefix(i+1), src.conditions)...)
	}
	return spans
}

// inKeyOrder reports whether the partitions that a source reads follow each other in the index's key order.
func (src *source) inKeyOrder(x *index) bool {
	return x.function == nil || x.partitionedBy == x.positions[0] && !x.descends(0) || src.onePartition(x) != nil
}

var partitionsView = tableView(`object_id int, index_id int, partition_number int, rows bigint,
	partition_id bigint`, func(_ *Session, t, out *table) {
	for _, x := range t.listedIndexes() {
		for i := range x.function.fanout() {
			count := t.rows().Len()
			if x.function != nil {
				count = 0
				spanOf(x.partitionPrefix(i+1)).scan(x.rows, false, func(entry) bool {
					count++
					return true
				})
			}
			out.put(number(t.id), number(x.id), number(i+1), number(count), number(i<<48|t.partition<<16|x.id))
		}
	}
})

var indexColumnsView = tableView(`object_id int, index_id int, index_column_id int, column_id int, key_ordinal tinyint,
	is_included_column bit, is_descending_key bit, partition_ordinal tinyint`, func(_ *Session, t, out *table) {
	for _, x := range t.indexes {
		for i, at := range x.positions {
			partitions := x.function != nil && at == x.partitionedBy
			out.put(number(t.id), number(x.id), number(i+1), number(t.columns[at].id), number(i+1), bit(false), bit(x.descends(i)), bit(partitions))
		}
		if x.function != nil && !slices.Contains(x.positions, x.partitionedBy) {
			out.put(number(t.id), number(x.id), number(len(x.positions)+1), number(t.columns[x.partitionedBy].id), number(0), bit(false), bit(false), number(1))
		}
	}
})

var partitionSchemesView = wholeView("data_space_id int, function_id int", func(s *Session, out *table) {
	settings := s.tx.settings()
	for _, scheme := range settings.partitionSchemes {
		out.put(number(scheme.id), number(settings.partitionFunctions[scheme.function].id))
	}
})

var partitionFunctionsView = wholeView(`function_id int, name sysname, fanout int, boundary_value_on_right bit,
	modify_date datetime`, func(s *Session, out *table) {
	for _, f := range s.tx.settings().partitionFunctions {
		out.put(number(f.id), text(f.name), number(f.fanout()), bit(f.right), f.modified)
	}
})

// boundariesView gives each value as text, where a real server has a sql_variant.
var boundariesView = wholeView("function_id int, boundary_id int, value nvarchar(4000)", func(s *Session, out *table) {
	for _, f := range s.tx.settings().partitionFunctions {
		for i, boundary := range f.boundaries {
			out.put(number(f.id), number(i+1), text(value.Format(boundary, f.typ)))
		}
	}
})
