package syntax

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func (p *parser) query() *Query {
	q := &Query{Selects: []*Select{p.selectBranch()}}
	for p.accept("UNION", "ALL") {
		q.Selects = append(q.Selects, p.selectBranch())
	}
	if p.accept("ORDER", "BY") {
		q.OrderBy = list(p, p.order)
	}
	if q.OrderBy != nil && q.Selects[0].Top == nil && p.accept("OFFSET") {
		q.Offset = p.scalar()
		p.expect("ROWS")
		if p.accept("FETCH", "NEXT") {
			q.Fetch = p.scalar()
			p.expect("ROWS", "ONLY")
		}
	}
	return q
}

func (p *parser) order() Order {
	return Order{Expr: p.scalar(), Descending: p.acceptAny("ASC", "DESC") == "DESC"}
}

// subquery parses a query and the parenthesis that closes it.
func (p *parser) subquery() *Query {
	defer p.nest()()
	q := unordered(p.query())
	p.expect(")")
	return q
}

func unordered(q *Query) *Query {
	if q.OrderBy != nil && q.Selects[0].Top == nil && q.Offset == nil {
		value.Raise(1033, "The ORDER BY clause is invalid in views, derived tables and subqueries, unless TOP is also specified.")
	}
	return q
}

func (p *parser) selectBranch() *Select {
	p.expect("SELECT")
	s := &Select{Distinct: p.accept("DISTINCT"), Top: p.top(), Items: list(p, p.item)}
	if p.accept("FROM") {
		s.From = p.from()
	}
	if s.Where = p.where(); p.accept("GROUP", "BY") {
		if s.GroupBy = list(p, p.scalar); p.accept("HAVING") {
			s.Having = p.condition()
		}
	}
	return s
}

func (p *parser) top() Expr {
	switch {
	case !p.accept("TOP"):
		return nil
	case p.token.kind == numberToken:
		return p.primary()
	}
	p.expect("(")
	return p.closed(p.scalar())
}

func (p *parser) where() Expr {
	if p.accept("WHERE") {
		return p.condition()
	}
	return nil
}

func (p *parser) item() Item {
	if p.accept("*") {
		return Item{Expr: &Column{Star: true}}
	}
	if before := *p; p.atIdentifier() {
		if name := p.identifier(); p.accept(".", "*") {
			return Item{Expr: &Column{Table: name, Star: true}}
		} else if p.accept("=") {
			return Item{Expr: p.scalar(), Alias: name}
		}
		*p = before
	}
	return Item{Expr: p.scalar(), Alias: p.alias()}
}

func (p *parser) alias() string {
	if p.at("AS") && p.peek().kind == stringToken {
		p.next()
		return p.next().text
	}
	if p.accept("AS") || p.atIdentifier() {
		return p.identifier()
	}
	return ""
}

func (p *parser) from() []Source {
	sources := []Source{p.source()}
	for {
		left := p.accept("LEFT", "JOIN") || p.accept("LEFT", "OUTER", "JOIN")
		switch {
		case left, p.accept("JOIN"), p.accept("INNER", "JOIN"):
			source := p.source()
			p.expect("ON")
			source.Left, source.On = left, p.condition()
			sources = append(sources, source)
		case p.accept("CROSS", "APPLY"):
			source := p.source()
			source.Apply = source.Query != nil
			sources = append(sources, source)
		case p.accept(","):
			sources = append(sources, p.source())
		default:
			return sources
		}
	}
}

func (p *parser) source() (s Source) {
	if p.accept("CHANGETABLE", "(", "CHANGES") {
		return p.changeTable()
	}
	if p.match("( name|(") {
		value.Refuse("joins in parentheses")
	}
	if p.accept("(") {
		if s.Query, s.Alias = p.subquery(), p.alias(); s.Alias == "" {
			p.fail()
		}
		return s
	}
	if s.Name = p.name(); p.at("(") {
		s.Args = p.arguments()
	}
	s.Alias, s.Locks = p.alias(), p.hints()
	return s
}

func (p *parser) insert() Statement {
	if p.accept("BULK") {
		return p.insertBulk()
	}
	p.accept("INTO")
	s := &Insert{Table: p.name()}
	if p.hints(); p.at("(") {
		s.Columns = parenthesized(p, p.identifier)
	}
	if p.at("EXEC", "EXECUTE") {
		value.Refuse("INSERT ... EXEC")
	}
	if !p.accept("VALUES") {
		s.Query = p.query()
		return s
	}
	s.Rows = list(p, func() []Expr { return parenthesized(p, p.scalar) })
	if len(s.Rows) > 1000 {
		value.Raise(10738, "The number of row value expressions in the INSERT statement exceeds the maximum allowed number of 1000 row values.")
	}
	return s
}

func (p *parser) modify() Statement {
	update := p.next().keyword == "UPDATE"
	s := &Modify{}
	if !update {
		p.accept("FROM")
	}
	s.Table = p.name()
	if p.hints(); update {
		p.expect("SET")
		s.Set = list(p, func() Assignment {
			name := p.name()
			if name.Schema != "" && !strings.EqualFold(name.Schema, s.Table.Object) {
				value.Raise(4104, "The multi-part identifier \"%s\" could not be bound.", name)
			}
			p.expect("=")
			return Assignment{Name: name.Object, Value: p.scalar()}
		})
	}
	if p.accept("FROM") {
		s.From = p.from()
	}
	s.Where = p.where()
	return s
}

// hints parses table hints, and reports whether one keeps writers out. One
// writer and committed reads already honour the others.
func (p *parser) hints() (locks bool) {
	return p.accept("WITH") && slices.Contains(parenthesized(p, func() bool {
		if p.acceptAny("UPDLOCK", "HOLDLOCK", "REPEATABLEREAD") != "" {
			return true
		}
		if p.acceptAny("READCOMMITTED", "READCOMMITTEDLOCK", "ROWLOCK", "TABLOCK", "NOLOCK", "FORCESEEK") == "" {
			value.Refuse("the table hint %s", p.token.text)
		}
		return false
	}), true)
}

func (p *parser) insertBulk() Statement {
	s := &InsertBulk{Table: p.name(), Columns: parenthesized(p, func() ColumnDef { return p.columnDef(new(Elements)) })}
	if p.accept("WITH") {
		options := parenthesized(p, func() string { return p.acceptAny("KEEP_NULLS", "CHECK_CONSTRAINTS", "TABLOCK", "FIRE_TRIGGERS") })
		s.KeepNulls = slices.Contains(options, "KEEP_NULLS")
		s.FireTriggers = slices.Contains(options, "FIRE_TRIGGERS")
	}
	return s
}
