package syntax

import (
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func (p *parser) batch() []Statement {
	batch := p.statements()
	p.expectEnd()
	for _, statement := range batch {
		if command, ok := statement.(*Command); ok && command.Verb == "CREATE SCHEMA" && len(batch) > 1 {
			value.Raise(111, "'CREATE SCHEMA' must be the first statement in a query batch.")
		}
	}
	return batch
}

func (p *parser) statements() (body []Statement) {
	for p.token.kind != endToken && !p.at("END") {
		if !p.accept(";") {
			body = append(body, p.statement())
		}
	}
	return body
}

// forms gives the parser for what follows a statement's first words. Nil marks a Command, of which a name follows.
var forms map[string]func(*parser) Statement

func init() { // the parsers refer to the table in turn
	forms = map[string]func(*parser) Statement{
		"INSERT": (*parser).insert, "SET": (*parser).set, "IF": (*parser).conditional, "EXEC": (*parser).exec, "EXECUTE": (*parser).exec,
		"CREATE DATABASE": (*parser).createDatabase, "ALTER DATABASE": (*parser).alterDatabase,
		"CREATE TABLE": (*parser).createTable, "CREATE TYPE": (*parser).createType, "CREATE LOGIN": (*parser).createLogin,
		"CREATE PARTITION": (*parser).createPartitioning, "ALTER PARTITION": (*parser).alterPartitioning,
		"CREATE FUNCTION": (*parser).createFunction, "CREATE SECURITY POLICY": (*parser).createPolicy,
		"ALTER INDEX": (*parser).alterIndex, "DROP INDEX": (*parser).dropIndex,
		"USE": nil, "CREATE SCHEMA": nil, "TRUNCATE TABLE": nil, "DROP DATABASE": nil, "DROP LOGIN": nil,
		"DROP TABLE": nil, "DROP VIEW": nil, "DROP TRIGGER": nil, "DROP SECURITY POLICY": nil, "DROP SCHEMA": nil, "DROP TYPE": nil,
		"DROP FUNCTION": nil, "DROP PROCEDURE": nil, "DROP PROC": nil, "DROP SEQUENCE": nil, "DROP SYNONYM": nil,
	}
}

func (p *parser) statement() Statement {
	defer p.nest()()
	line := p.line
	s := p.unplaced()
	s.place(line)
	return s
}

func (p *parser) unplaced() Statement {
	before := *p
	if p.at("CREATE", "ALTER") {
		if module := p.module(); module != nil {
			return module
		}
	}
	switch {
	case p.atTriggerSwitch():
		return p.switchTrigger(Name{})
	case p.at("SELECT"):
		return p.query()
	case p.at("UPDATE", "DELETE"):
		return p.modify()
	case p.accept("CREATE", "USER"):
		user := p.name()
		p.expect("FOR", "LOGIN")
		return &Command{Verb: "CREATE USER", Name: user, Argument: p.identifier()}
	case p.at("GRANT", "REVOKE"):
		return p.grant()
	case p.at("RECONFIGURE", "RETURN"):
		return &Command{Verb: p.next().keyword}
	case p.accept("PRINT"):
		return &Print{Text: p.scalar()}
	case p.accept("ALTER", "TABLE"):
		return p.alterTable(before.token.start)
	case p.accept("DECLARE"):
		return &Block{Body: list(p, func() Statement { return p.declaration() })}
	case p.accept("BEGIN", "TRAN"), p.accept("BEGIN", "TRANSACTION"):
		return &Command{Verb: "BEGIN"}
	case p.accept("SAVE", "TRAN"), p.accept("SAVE", "TRANSACTION"):
		return &Command{Verb: "SAVE", Name: p.name()}
	case p.accept("BEGIN"):
		block := &Block{Body: p.statements()}
		p.expect("END")
		return block
	case p.at("COMMIT", "ROLLBACK"):
		command := &Command{Verb: p.next().keyword}
		if p.acceptAny("TRAN", "TRANSACTION") != "" && command.Verb == "ROLLBACK" && p.atIdentifier() {
			return &Command{Verb: "ROLLBACK TO", Name: p.name()}
		}
		return command
	}
	for verb := ""; strings.Count(verb, " ") < 3 && p.token.kind == wordToken; verb += " " {
		verb += p.next().keyword
		if parse, known := forms[verb]; parse != nil {
			return parse(p)
		} else if known {
			return p.command(verb)
		}
	}
	*p = before
	p.expect("CREATE")
	return p.createIndex()
}

func (p *parser) command(verb string) Statement {
	if strings.HasPrefix(verb, "DROP") {
		ifExists := p.accept("IF", "EXISTS")
		return &Block{Body: list(p, func() Statement { return &Command{Verb: verb, IfExists: ifExists, Name: p.name()} })}
	}
	s := &Command{Verb: verb, Name: p.name()}
	if verb == "CREATE SCHEMA" && p.at("AUTHORIZATION") && strings.EqualFold(p.peek().text, "dbo") { // who owns everything
		p.match("AUTHORIZATION name")
	}
	return s
}

func (p *parser) conditional() Statement {
	s := &If{Condition: p.condition(), Then: p.statement()}
	if p.accept("ELSE") || p.accept(";", "ELSE") {
		s.Else = p.statement()
	}
	return s
}

func (p *parser) set() Statement {
	if p.match("TRANSACTION ISOLATION LEVEL READ COMMITTED") {
		return &Block{} // it is the only level
	}
	if p.at("STATISTICS", "TRANSACTION") {
		p.fail()
	}
	s := &SetOption{Options: list(p, func() string { return strings.ToUpper(p.expectKind(wordToken)) })}
	if s.Options[0] == "IDENTITY_INSERT" {
		s.Table = p.name()
	}
	if p.at("-") || p.token.kind == numberToken {
		s.Setting = strconv.Itoa(p.integer())
	} else {
		s.Setting = strings.ToUpper(p.next().text)
	}
	return s
}

func (p *parser) declaration() *Declare {
	d := &Declare{Name: p.expectKind(variableToken), Type: p.dataType(1)}
	if p.accept("=") {
		d.Value = p.scalar()
	}
	return d
}

func (p *parser) exec() Statement {
	s := &Exec{Procedure: p.name()}
	if p.token.kind == endToken || p.at(";") || reserved[p.token.keyword] && !p.at("NULL") {
		return s
	}
	s.Args = list(p, func() (arg Assignment) {
		if p.token.kind == variableToken && p.peek().keyword == "=" {
			arg.Name = p.next().text
			p.next()
		}
		switch operand := p.signed().(type) { // an argument cannot be an expression
		case *Literal, *Variable, *Unary:
			arg.Value = operand
		case *Column:
			arg.Value = textLiteral(operand.Name, value.NVarChar)
		default:
			p.fail()
		}
		return arg
	})
	return s
}
