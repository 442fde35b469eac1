// Package syntax parses the T-SQL that the stand-in knows, and refuses the rest.
// Its functions report errors through value.Raise.
package syntax

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

type parser struct {
	sql                string
	token              token
	previous, consumed int // where the previous token began and ended
	line               int // of the token, from 1
	depth              int
}

func newParser(sql string) *parser {
	p := &parser{sql: sql, line: 1}
	p.next()
	return p
}

// Parse parses a batch.
func Parse(sql string) (batch []Statement) {
	p := newParser(sql)
	if err := value.Catch(func() { batch = p.batch() }); err != nil {
		err.Line = p.line
		panic(err)
	}
	return batch
}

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

// ParseParameters parses sp_executesql's list of parameter declarations.
func ParseParameters(text string) []*Declare {
	return parseList(text, (*parser).declaration)
}

// ParseColumns parses column definitions that are parted by commas.
func ParseColumns(text string) []ColumnDef {
	return parseList(text, func(p *parser) ColumnDef { return p.columnDef(new(Elements)) })
}

// ParseIdentifiers parses names that are parted by commas.
func ParseIdentifiers(text string) []string { return parseList(text, (*parser).identifier) }

// ParseName parses an object name that was given as a string, where reserved
// words need no brackets. It returns no parts for a malformed name.
func ParseName(text string) (parts []string) {
	err := value.Catch(func() {
		for p := newParser(text); p.token.kind != endToken; p.accept(".") {
			start := p.token.start
			if p.token.kind == quotedToken {
				parts = append(parts, p.next().text)
				continue
			}
			for p.token.kind != endToken && !p.at(".") {
				p.next()
			}
			parts = append(parts, text[start:max(start, p.consumed)])
		}
	})
	if err != nil {
		return nil
	}
	return parts
}

func parseList[T any](text string, item func(*parser) T) []T {
	p := newParser(text)
	if p.token.kind == endToken {
		return nil
	}
	items := list(p, func() T { return item(p) })
	p.expectEnd()
	return items
}

func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

func parenthesized[T any](p *parser, item func() T) []T {
	p.expect("(")
	items := list(p, item)
	p.expect(")")
	return items
}

func (p *parser) next() token {
	t := p.token
	p.previous, p.consumed, p.token = t.start, t.end, scan(p.sql, t.end)
	p.line += strings.Count(p.sql[t.start:p.token.start], "\n")
	return t
}

func (p *parser) peek() token { return scan(p.sql, p.token.end) }

func (p *parser) at(keywords ...string) bool { return slices.Contains(keywords, p.token.keyword) }

// accept consumes a sequence of keywords if all of it is there.
func (p *parser) accept(keywords ...string) bool {
	if p.token.keyword != keywords[0] {
		return false
	}
	before := *p
	for _, keyword := range keywords {
		if p.next().keyword != keyword {
			*p = before
			return false
		}
	}
	return true
}

// acceptAny consumes and returns one of the keywords, or returns "".
func (p *parser) acceptAny(keywords ...string) string {
	if p.at(keywords...) {
		return p.next().keyword
	}
	return ""
}

func (p *parser) expect(keywords ...string) {
	if !p.accept(keywords...) {
		p.fail()
	}
}

func (p *parser) expectAny(keywords ...string) string {
	if !p.at(keywords...) {
		p.fail()
	}
	return p.next().keyword
}

func (p *parser) expectEnd() { p.expectKind(endToken) }

func (p *parser) expectKind(kind tokenKind) string {
	if p.token.kind != kind {
		p.fail()
	}
	return p.next().text
}

// nest bounds recursion; its caller defers the function that it returns.
func (p *parser) nest() func() {
	if p.depth++; p.depth > 1000 {
		value.Raise(191, "Some part of your SQL statement is nested too deeply.")
	}
	return func() { p.depth-- }
}

func (p *parser) atIdentifier() bool {
	return p.token.kind == quotedToken || p.token.kind == wordToken && !reserved[p.token.keyword]
}

func (p *parser) identifier() string {
	if !p.atIdentifier() || p.token.text == "" {
		p.fail()
	}
	if text := p.token.text; len(text) > 128 && len(value.AppendUTF16(nil, text)) > 256 {
		value.Raise(103, "The identifier that starts with '%.128s' is too long. Maximum length is 128.", text)
	}
	return p.next().text
}

func (p *parser) name() Name {
	name := Name{Object: p.identifier()}
	for name.Database == "" && p.accept(".") {
		if name.Schema == "" && p.accept(".") {
			name = Name{Schema: name.Object, Object: "dbo"}
		}
		name = Name{Database: name.Schema, Schema: name.Object, Object: p.identifier()}
	}
	return name
}

func (p *parser) integer() int {
	sign := p.acceptAny("-")
	n, err := strconv.Atoi(sign + p.token.text)
	if err != nil {
		p.fail()
	}
	p.expectKind(numberToken)
	return n
}

func (p *parser) dataType(defaultLength int) value.Type {
	name := p.identifier()
	var args []int
	if p.accept("(", "MAX", ")") {
		args = []int{value.Max}
	} else if p.at("(") {
		args = parenthesized(p, p.integer)
	}
	return value.Named(name, args, defaultLength)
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
		"USE": nil, "SAVE TRANSACTION": nil, "SAVE TRAN": nil, "CREATE SCHEMA": nil, "TRUNCATE TABLE": nil, "DROP DATABASE": nil, "DROP LOGIN": nil,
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
