package syntax

import (
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func (p *parser) createTable() Statement {
	s := &CreateTable{Table: p.name()}
	p.expect("(")
	s.Elements = p.tableElements()
	p.expect(")")
	s.On = p.placement()
	return s
}

func (p *parser) tableElements() (e Elements) {
	for more := true; more; more = p.accept(",") {
		if p.at("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN") {
			p.constraint(&e, p.constraintName(), p.indexColumns)
		} else {
			e.Columns = append(e.Columns, p.columnDef(&e))
		}
	}
	return e
}

// constraint adds a key or a rule to e.
func (p *parser) constraint(e *Elements, name string, columns func() IndexDef) {
	switch {
	case p.accept("CHECK", "("):
		e.Rules = append(e.Rules, Rule{Name: name, Check: p.closed(p.condition())})
	case p.accept("FOREIGN", "KEY"), p.at("REFERENCES"):
		rule := Rule{Name: name, Columns: columns().Columns}
		p.expect("REFERENCES")
		if rule.Parent = p.name(); p.at("(") {
			rule.Referenced = parenthesized(p, p.identifier)
		}
		e.Rules = append(e.Rules, rule)
	default:
		index := IndexDef{Name: name, Unique: true, Constraint: true, Primary: p.accept("PRIMARY", "KEY")}
		if !index.Primary {
			p.expect("UNIQUE")
		}
		layout := p.acceptAny("CLUSTERED", "NONCLUSTERED")
		index.Clustered = layout == "CLUSTERED" || layout == "" && index.Primary
		key := columns()
		index.Columns, index.Descending = key.Columns, key.Descending
		index.On = p.placement()
		e.Indexes = append(e.Indexes, index)
	}
}

func (p *parser) constraintName() string {
	if p.accept("CONSTRAINT") {
		return p.identifier()
	}
	return ""
}

// indexColumns returns an index that has only its columns and their directions.
func (p *parser) indexColumns() (key IndexDef) {
	key.Columns = parenthesized(p, func() string {
		name := p.identifier()
		key.Descending = append(key.Descending, p.acceptAny("ASC", "DESC") == "DESC")
		return name
	})
	return key
}

// columnDef parses a column, and adds its constraints to e.
func (p *parser) columnDef(e *Elements) ColumnDef {
	c := ColumnDef{Name: p.identifier()}
	if c.Masked = p.accept("ADD", "MASKED", "WITH", "(", "FUNCTION", "="); c.Masked {
		p.expectKind(stringToken)
		p.expect(")")
		return c
	}
	if p.accept("AS") {
		c.Computed = p.scalar()
		p.accept("PERSISTED")
	} else if value.IsBuiltIn(p.token.text) {
		c.Type = p.dataType(1)
	} else {
		c.Alias = p.name()
	}
	for {
		switch constraint := p.constraintName(); {
		case p.accept("DEFAULT"):
			start := p.token.start
			c.Default = &Default{Name: constraint, Value: p.scalar()}
			c.Default.Text = storedForm(c.Default.Value, p.sql[start:p.consumed])
		case constraint != "", p.at("PRIMARY", "UNIQUE", "CHECK", "FOREIGN", "REFERENCES"):
			p.constraint(e, constraint, func() IndexDef { return IndexDef{Columns: []string{c.Name}} })
		case p.accept("NULL"):
			c.Null = true
		case p.accept("NOT", "NULL"):
			c.NotNull = true
		case p.accept("COLLATE"):
			if c.Type.Family() != value.Characters {
				value.Raise(447, "Expression type %s is invalid for COLLATE clause.", c.Type.Name())
			}
			c.Type.Collation = value.CollationNamed(p.expectKind(wordToken))
		case p.accept("IDENTITY"):
			c.Identity, c.Seed, c.Step = true, 1, 1
			if p.accept("(") {
				c.Seed = int64(p.integer())
				p.expect(",")
				c.Step = int64(p.integer())
				p.expect(")")
			}
		default:
			return c
		}
	}
}

// storedForm writes a default as the catalog does: ((0)), ('a') or (getdate()).
func storedForm(e Expr, text string) string {
	if signed, ok := e.(*Unary); ok {
		e = signed.Operand
	}
	switch e := e.(type) {
	case *Literal:
		if text = strings.Trim(text, "() "); e.Type.IsNumber() {
			text = "(" + text + ")"
		}
	case *Call:
		if len(e.Args) == 0 {
			text = strings.ToLower(e.Name.String()) + "()"
		}
	}
	return "(" + text + ")"
}

func (p *parser) alterTable(table Name) *AlterTable {
	s := &AlterTable{Table: table, Validate: p.accept("WITH", "CHECK")}
	switch unchecked := p.accept("WITH", "NOCHECK"); {
	case p.accept("ADD"):
		s.Add, s.Validate = p.tableElements(), !unchecked
	case p.at("CHECK", "NOCHECK"):
		s.Disable = p.next().keyword == "NOCHECK"
		p.expect("CONSTRAINT")
		if s.Switch = p.acceptAny("ALL"); s.Switch == "" {
			s.Switch = p.identifier()
		}
	case p.accept("DROP", "COLUMN"):
		s.DropColumns = list(p, p.identifier)
	case p.accept("DROP", "CONSTRAINT"):
		s.DropConstraint = p.identifier()
	default:
		p.expect("ALTER", "COLUMN")
		column := p.columnDef(&s.Add)
		if s.Add.Indexes != nil || s.Add.Rules != nil || column.Default != nil || column.Identity || column.Computed != nil {
			p.fail()
		}
		s.Alter = &column
	}
	return s
}

func (p *parser) createIndex() Statement {
	index := IndexDef{Unique: p.accept("UNIQUE"), Clustered: p.acceptAny("CLUSTERED", "NONCLUSTERED") == "CLUSTERED"}
	p.expect("INDEX")
	index.Name = p.identifier()
	p.expect("ON")
	table := p.name()
	key := p.indexColumns()
	index.Columns, index.Descending = key.Columns, key.Descending
	index.Filter = p.where()
	index.On = p.placement()
	return &AlterTable{Table: table, Add: Elements{Indexes: []IndexDef{index}}}
}

// alterIndex reads the action from the statement's end, unless it is given.
func (p *parser) alterIndex(action string) Statement {
	s := &AlterIndex{Index: p.identifier(), Action: action}
	p.expect("ON")
	s.Table = p.name()
	if s.Action == "" {
		s.Action = p.expectAny("REBUILD", "DISABLE")
	}
	return s
}

func (p *parser) createType() Statement {
	name := p.name()
	p.expect("FROM")
	return &CreateType{Name: name, Base: p.dataType(1), NotNull: !p.accept("NULL") && p.accept("NOT", "NULL")}
}

func (p *parser) grant() Statement {
	s := &Grant{Revoke: p.next().keyword == "REVOKE"}
	for _, permission := range []string{"SELECT", "DELETE", "UNMASK", "VIEW DEFINITION", "VIEW DATABASE STATE", "VIEW SERVER STATE", "VIEW CHANGE TRACKING"} {
		if s.Permission == "" && p.accept(strings.Fields(permission)...) {
			s.Permission = permission
		}
	}
	if p.accept("ON", "SCHEMA", ":", ":") {
		s.On.Schema = p.identifier()
	} else if p.accept("ON") {
		s.On = p.name()
	}
	if s.Permission == "" || !p.accept("TO") && (!s.Revoke || !p.accept("FROM")) {
		p.fail()
	}
	s.Principal = p.identifier()
	return s
}

func (p *parser) createLogin() Statement {
	s := &Command{Verb: "CREATE LOGIN", Name: p.name()}
	p.expect("WITH", "PASSWORD", "=")
	if p.token.kind != stringToken && p.token.kind != unicodeToken {
		p.fail()
	}
	s.Argument = p.next().text
	return s
}
