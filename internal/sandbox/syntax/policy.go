package syntax

import "github.com/lsnflow/lsnflow/internal/sandbox/value"

// createFunction parses an inline table function of one parameter, which is all that a filter predicate needs.
func (p *parser) createFunction() Statement {
	s := &CreateFunction{Name: p.name()}
	if p.accept("(") && p.token.kind == variableToken {
		s.Parameter = p.declaration().Name
	}
	if s.Parameter == "" || !p.match(") RETURNS TABLE WITH SCHEMABINDING AS RETURN") {
		value.Refuse("CREATE FUNCTION, except for a security policy's predicate")
	}
	start := p.token.start
	p.query()
	s.Body = p.sql[start:p.consumed]
	return s
}

func (p *parser) createPolicy() Statement {
	s := &CreatePolicy{Name: p.name()}
	p.expect("ADD", "FILTER", "PREDICATE")
	s.Function = p.name()
	p.expect("(")
	s.Column = p.identifier()
	p.expect(")", "ON")
	s.Table = p.name()
	return s
}
