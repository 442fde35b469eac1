package engine

import (
	"context"
	"iter"
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// generated reports whether the server alone gives the column its values.
func (c *column) generated() bool {
	return c.Identity || c.Computed != nil || c.Type.Kind == value.RowVersion
}

// assignable returns the places of the columns that a statement sets.
func (s *Session) assignable(t *table, names []string, inserting bool) (positions []int) {
	for _, name := range names {
		at := t.mustPosition(name)
		switch c := &t.columns[at]; {
		case slices.Contains(positions, at):
			value.Raise(264, "The column name '%s' is specified more than once.", name)
		case c.Computed != nil:
			value.Raise(271, "The column \"%s\" cannot be modified because it is a computed column.", name)
		case c.Identity && inserting && s.tx.find(s.identityInsert) == t:
		case c.Identity && inserting:
			value.Raise(544, "Cannot insert explicit value for identity column in table '%s' when IDENTITY_INSERT is set to OFF.", t.name.Object)
		case c.Identity:
			value.Raise(8102, "Cannot update identity column '%s'.", name)
		case c.generated() && inserting:
			value.Raise(273, "Cannot insert an explicit value into a timestamp column.")
		case c.generated():
			value.Raise(272, "Cannot update a timestamp column.")
		}
		positions = append(positions, at)
	}
	return positions
}

func (t *table) identity() int {
	return slices.IndexFunc(t.columns, func(c column) bool { return c.Identity })
}

// Load takes the rows that INSERT BULK announced.
func (s *Session) Load(ctx context.Context, columns []Column, input iter.Seq[[]value.Value]) {
	s.request(ctx, func() {
		bulk := s.bulk
		if s.bulk = nil; bulk == nil || len(bulk.Columns) != len(columns) {
			value.Raise(4804, "The bulk load does not match an INSERT BULK statement.")
		}
		s.counted(func() int64 { return s.insertBulk(bulk, &query{columns, input}) })
	})
}

func (s *Session) insertBulk(bulk *syntax.InsertBulk, input *query) int64 {
	t := s.writable(bulk.Table)
	var names []string
	for _, c := range bulk.Columns {
		names = append(names, c.Name)
	}
	positions := s.assignable(t, names, true)
	return s.insertRows(t, positions, bulk.FireTriggers, func(yield func([]value.Value) bool) {
		for row := range input.convertedTo(t.columnsAt(positions)) {
			for i, at := range positions {
				if !bulk.KeepNulls && !row[i].Valid {
					row[i] = s.defaultOf(&t.columns[at]).eval()
				}
			}
			if !yield(row) {
				return
			}
		}
	})
}

func (t *table) columnsAt(positions []int) (columns []Column) {
	for _, at := range positions {
		columns = append(columns, Column{t.columns[at].Name, t.columns[at].Type})
	}
	return columns
}

func (s *Session) defaultOf(c *column) *expr {
	if c.Default == nil {
		return literal(c.Type, value.Null)
	}
	return (&scope{session: s, isDefault: true}).compile(c.Default.Value).to(c.Type, false)
}

func (s *Session) insert(node *syntax.Insert) int64 {
	t := s.writable(node.Table)
	positions := s.assignable(t, node.Columns, true)
	for at := range t.columns {
		if node.Columns == nil && !t.columns[at].generated() {
			positions = append(positions, at)
		}
	}
	return s.insertRows(t, positions, true, s.insertedRows(node, t, positions))
}

// insertedRows returns an INSERT's rows in the types of the columns at positions.
func (s *Session) insertedRows(node *syntax.Insert, t *table, positions []int) rows {
	checkWidth := func(width int) {
		if node.Columns == nil && t.identity() >= 0 && width == len(positions)+1 {
			value.Raise(8101, "An explicit value for the identity column in table '%s' can only be specified when a column list is used and IDENTITY_INSERT is ON.", t.name)
		}
		if width != len(positions) {
			value.Raise(213, "Column name or number of supplied values does not match table definition.")
		}
	}
	if node.Query != nil {
		q := s.compileQuery(node.Query, nil)
		checkWidth(len(q.columns))
		return q.convertedTo(t.columnsAt(positions))
	}
	compiled := make([][]*expr, len(node.Rows))
	common := make([]value.Type, len(positions)) // as in a UNION ALL, each column of the rows first takes one type
	for r, items := range node.Rows {
		checkWidth(len(items))
		for i, item := range items {
			compiled[r] = append(compiled[r], s.constant(item))
			common[i] = value.Common(common[i], compiled[r][i].typ).Storable()
		}
	}
	for _, items := range compiled {
		for i, item := range items {
			if common[i].IsNumber() || common[i].Family() == value.Times {
				item = item.to(common[i], false)
			}
			items[i] = item.to(t.columns[positions[i]].Type, false)
		}
	}
	return func(yield func([]value.Value) bool) {
		row := make([]value.Value, len(positions))
		for _, items := range compiled {
			for i, item := range items {
				row[i] = item.eval()
			}
			if !yield(row) {
				return
			}
		}
	}
}

// insertRows adds rows that give the columns at positions. Queries that were
// compiled before it do not see them.
func (s *Session) insertRows(t *table, positions []int, fires bool, input rows) (count int64) {
	t = s.tx.edit(t)
	w, log := s.newWriter(t), s.tx.newChangeLog(t)
	omitted := make([]func() value.Value, len(t.columns))
	for at := range t.columns {
		switch c := &t.columns[at]; {
		case slices.Contains(positions, at):
		case c.Identity && s.tx.find(s.identityInsert) == t:
			value.Raise(545, "Explicit value must be specified for identity column in table '%s' when IDENTITY_INSERT is set to ON.", t.name.Object)
		case c.Identity:
			omitted[at] = func() value.Value { return s.draw(func() value.Value { return t.nextIdentity(c) }) }
		default:
			omitted[at] = s.defaultOf(c).eval
		}
	}
	var added []entry
	for row := range input {
		for i, at := range positions {
			if w.row[at] = row[i]; t.columns[at].Identity {
				t.passIdentity(&t.columns[at], row[i])
			}
		}
		for at, supply := range omitted {
			if supply != nil {
				w.row[at] = supply()
			}
		}
		w.stamp()
		w.complete()
		e := w.pack()
		w.store(e)
		log.add(log.reserve(1), "", e.row)
		if count++; t.rules != nil || t.triggers != nil || t.tracking.log != nil {
			added = append(added, e)
		}
	}
	s.enforceRules(t, "INSERT", nil, added)
	log.close()
	s.track(t, nil, added)
	if fires {
		s.fire(t, "INSERT", nil, added)
	}
	return count
}

// joined returns an UPDATE's or DELETE's sources, and the place of its target.
func joined(node *syntax.Modify) ([]syntax.Source, int) {
	from := slices.Clone(node.From)
	isTarget := func(src syntax.Source) bool {
		return node.Table.Schema == "" && fold(src.Alias) == fold(node.Table.Object) || nameKey(src.Name) == nameKey(node.Table)
	}
	if !slices.ContainsFunc(from, isTarget) {
		from = slices.Insert(from, 0, syntax.Source{Name: node.Table})
	}
	// Reading a temporary or derived table first lets its rows seek the other's.
	if len(from) == 2 && !from[1].Left && (isTemporary(from[1].Name) || from[1].Query != nil) && !isTemporary(from[0].Name) {
		from[0], from[1] = from[1], from[0]
		from[0].On, from[1].On = nil, from[0].On
	}
	return from, slices.IndexFunc(from, isTarget)
}

func (s *Session) modify(node *syntax.Modify) int64 {
	from, place := joined(node)
	t := s.writable(from[place].Name)
	sc := &scope{session: s}
	sc.from(from, node.Where)
	target := sc.sources[place]
	if t.indexes[0].positions == nil {
		target.index = &t.indexes[0] // a heap's other indexes do not know its keys
	}
	var names []string
	for _, set := range node.Set {
		names = append(names, set.Name)
	}
	positions := s.assignable(t, names, false)
	values := make([]*expr, len(positions))
	for i, at := range positions {
		values[i] = sc.compile(node.Set[i].Value).to(t.columns[at].Type, false)
	}

	w := s.newWriter(s.tx.edit(t))
	var before, after []entry
	met := map[string]bool{} // a row that joins several is changed once
	sc.join(sc.sources, func() bool {
		old := target.entry
		if target.index != &t.indexes[0] {
			old.key = string(t.appendKey(nil, 0, target.row))
		}
		if len(from) > 1 {
			if met[old.key] || old.row == "" {
				return true
			}
			met[old.key] = true
		}
		if before = append(before, old); positions != nil {
			copy(w.row, target.row)
			for i, at := range positions {
				w.row[at] = values[i].eval()
			}
			w.stamp()
			w.complete()
			after = append(after, w.pack())
		}
		return true
	})

	// Uniqueness holds at the statement's end, so every old row goes first.
	for _, e := range before {
		w.discard(e)
	}
	for _, e := range after {
		t.unpack(w.row, e.row)
		w.store(e)
	}
	event := either(node.Set == nil, "DELETE", "UPDATE")
	s.enforceRules(w.table, event, before, after)
	s.tx.newChangeLog(t).addModified(positions, before, after)
	s.track(w.table, before, after)
	s.fire(t, event, before, after)
	return int64(len(before))
}
