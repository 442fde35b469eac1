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
	if s.On = p.storage(); s.Defaults != nil {
		value.Raise(142, "Incorrect syntax for definition of the 'TABLE' constraint.")
	}
	return s
}

func (p *parser) tableElements() (e Elements) {
	for more := true; more; more = p.accept(",") && !p.at(")") {
		if p.at("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN", "DEFAULT") {
			p.constraint(&e, p.constraintName(), p.indexColumns)
		} else {
			e.Columns = append(e.Columns, p.columnDef(&e))
		}
	}
	return e
}

// constraint adds a key, a rule or a default to e.
func (p *parser) constraint(e *Elements, name string, columns func() IndexDef) {
	switch {
	case p.accept("DEFAULT"):
		fallback := p.defaultValue(name)
		p.expect("FOR")
		fallback.For = p.identifier()
		e.Defaults = append(e.Defaults, fallback)
	case p.match("CHECK (", "CHECK NOT FOR REPLICATION ("):
		e.Rules = append(e.Rules, Rule{Name: name, Check: p.closed(p.condition())})
	case p.accept("FOREIGN", "KEY"), p.at("REFERENCES"):
		rule := Rule{Name: name, Columns: columns().Columns, Actions: map[string]string{}}
		p.expect("REFERENCES")
		if rule.Parent = p.name(); p.at("(") {
			rule.Referenced = parenthesized(p, p.identifier)
		}
		for p.accept("ON") {
			event, start := p.expectAny("DELETE", "UPDATE"), p.token.start
			if p.match("CASCADE", "SET NULL|DEFAULT") {
				rule.Actions[event] = p.words(start)
			} else {
				p.expect("NO", "ACTION")
			}
		}
		p.match("NOT FOR REPLICATION")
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
		index.On = p.storage()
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
			c.Default = p.defaultValue(constraint)
		case constraint != "", p.at("PRIMARY", "UNIQUE", "CHECK", "FOREIGN", "REFERENCES"):
			p.constraint(e, constraint, func() IndexDef { return IndexDef{Columns: []string{c.Name}} })
		case p.accept("ROWGUIDCOL"), p.accept("SPARSE"), c.Identity && p.match("NOT FOR REPLICATION"):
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

// defaultValue gives a default its text as the catalog writes it: ((0)), ('a') or (getdate()).
func (p *parser) defaultValue(name string) *Default {
	start, fallback := p.token.start, &Default{Name: name}
	fallback.Value = p.scalar()
	e, text := fallback.Value, p.sql[start:p.consumed]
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
	fallback.Text = "(" + text + ")"
	return fallback
}

func (p *parser) alterTable(start int) Statement {
	table := p.name()
	switch {
	case p.accept("SWITCH", "TO"):
		return &SwitchRows{Source: table, Target: p.name()}
	case p.atTriggerSwitch():
		return p.switchTrigger(table)
	case p.at("ENABLE", "DISABLE"):
		return p.trackTable(table)
	case p.match("SET ( LOCK_ESCALATION = TABLE|AUTO|DISABLE )"):
		return &AlterTable{Table: table}
	case p.accept("SET", "("):
		value.Refuse("the option %s", p.option(nil))
	}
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
		s.IfExists, s.DropConstraint = p.accept("IF", "EXISTS"), p.identifier()
		p.match("WITH ( ONLINE = OFF )")
	default:
		p.expect("ALTER", "COLUMN")
		column := p.columnDef(&s.Add)
		if s.Add.Indexes != nil || s.Add.Rules != nil || column.Default != nil || column.Identity || column.Computed != nil {
			p.fail()
		}
		s.Alter = &column
	}
	s.Text = p.sql[start:p.consumed]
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
	if p.accept("INCLUDE") {
		index.Included = parenthesized(p, p.identifier)
	}
	index.Filter = p.where()
	index.On = p.storage()
	return &AlterTable{Table: table, Add: Elements{Indexes: []IndexDef{index}}}
}

func (p *parser) alterIndex() Statement {
	s := p.indexName()
	s.Action = p.expectAny("REBUILD", "DISABLE")
	return s
}

func (p *parser) dropIndex() Statement {
	ifExists, s := p.accept("IF", "EXISTS"), p.indexName()
	s.Action, s.IfExists = "DROP", ifExists
	p.match("WITH ( ONLINE = OFF )")
	return s
}

func (p *parser) indexName() *AlterIndex {
	s := &AlterIndex{Index: p.identifier()}
	p.expect("ON")
	s.Table = p.name()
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
	if s.Permission == "" || p.at(",") {
		value.Refuse("GRANT or REVOKE of this permission")
	}
	if !p.accept("TO") && (!s.Revoke || !p.accept("FROM")) {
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
