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
