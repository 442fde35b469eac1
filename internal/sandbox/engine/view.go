package engine

import (
	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// mostNested is how deep views and triggers may call each other.
const mostNested = 32

// checkModule refuses to create what exists, or to alter what does not.
func checkModule(m syntax.Module, exists bool) {
	if exists && !m.Alter {
		value.Raise(2714, "There is already an object named '%s' in the database.", m.Name.Object)
	}
	if !exists && !m.Create {
		value.Raise(208, "Invalid object name '%s'.", m.Name)
	}
}

// defineView stores a view as a table that has columns and never a row.
func (s *Session) defineView(node *syntax.DefineView) {
	s.hold(s.tx.db.writer)
	old := s.tx.find(node.Name)
	checkModule(node.Module, old != nil && old.view != nil)
	if isTemporary(node.Name) {
		value.Raise(4103, "\"%s\": Temporary views are not allowed.", node.Name)
	}
	var t *table
	if old != nil && old.view != nil {
		t = s.tx.edit(old)
	} else {
		t = s.createTable(&syntax.CreateTable{Table: node.Name})
	}
	t.view = node
	t.modified = s.server.now(value.DateTime)
	t.columns, t.lastColumnID = nil, 0
	required := s.requiredColumns(node.Query)
	for i, c := range s.expandView(t).columns {
		if c.Name == "" {
			value.Raise(4511, "Create View or Function failed because no column name was specified for column %d.", i+1)
		}
		t.addColumn(syntax.ColumnDef{Name: c.Name, Type: c.Type, Null: true, NotNull: i < len(required) && required[i]})
	}
}

// requiredColumns marks the result columns of a lone SELECT that are plain NOT NULL columns.
func (s *Session) requiredColumns(q *syntax.Query) (required []bool) {
	if len(q.Selects) > 1 {
		return nil
	}
	sc := &scope{session: s}
	sc.from(q.Selects[0].From, nil)
	for _, item := range q.Selects[0].Items {
		if _, plain := item.Expr.(*syntax.Column); !plain {
			required = append(required, false)
			continue
		}
		_, columns := sc.selectList([]syntax.Item{item})
		for _, e := range columns {
			required = append(required, !e.source.left && e.source.table.columns[e.position].NotNull)
		}
	}
	return required
}

func (s *Session) expandView(t *table) *query {
	defer s.enterModule()()
	return s.compileQuery(t.view.Query, nil)
}

// enterModule starts a view or a trigger, which reads with its owner's rights. Its caller defers the function that it returns.
func (s *Session) enterModule() func() {
	if s.nested == mostNested {
		value.Raise(217, "Maximum stored procedure, function, trigger, or view nesting level exceeded (limit %d).", mostNested)
	}
	s.nested++
	return func() { s.nested-- }
}

// viewRows reads a whole view. Its columns were named when it was defined, and take the query's by position.
func (s *Session) viewRows(t *table) *table {
	q := s.expandView(t)
	if len(q.columns) < len(t.columns) {
		value.Raise(4502, "View or function '%s' has more column names specified than columns defined.", t.name.Object)
	}
	var columns []syntax.ColumnDef
	for i, c := range t.columns {
		columns = append(columns, syntax.ColumnDef{Name: c.Name, Type: q.columns[i].Type, NotNull: c.NotNull})
	}
	rows := newHeap(columns)
	for row := range q.rows {
		rows.put(row[:len(columns)]...)
	}
	return rows
}

func (s *Session) dropView(c *syntax.Command) {
	s.hold(s.tx.db.writer)
	switch t := s.tx.find(c.Name); {
	case t == nil:
		dropMissing(c)
	case t.view == nil:
		value.Raise(3705, "Cannot use DROP VIEW with '%s' because it is a table. Use DROP TABLE.", c.Name)
	default:
		s.tx.remove(t)
	}
}
