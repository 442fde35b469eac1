package syntax

import (
	"encoding/hex"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// isCondition tells conditions from scalars; T-SQL never takes one for the other.
func isCondition(e Expr) bool {
	switch e := e.(type) {
	case *Logical:
		return true
	case *Unary:
		return e.Op != "-"
	case *Binary:
		return !strings.Contains("+-*/%&|", e.Op)
	case *Subquery:
		return e.Exists || e.In != nil
	}
	return false
}

func (p *parser) asCondition(e Expr) Expr {
	if !isCondition(e) {
		value.Raise(4145, "An expression of non-boolean type specified in a context where a condition is expected, near '%s'.", p.token.text)
	}
	return e
}

func (p *parser) asScalar(e Expr) Expr {
	if isCondition(e) {
		p.fail()
	}
	return e
}

func (p *parser) condition() Expr { return p.asCondition(p.disjunction()) }

func (p *parser) scalar() Expr { return p.asScalar(p.sum()) }

func (p *parser) disjunction() Expr {
	return p.logical("OR", func() Expr { return p.logical("AND", p.negation) })
}

func (p *parser) logical(op string, term func() Expr) Expr {
	first := term()
	if !p.at(op) {
		return first
	}
	e := &Logical{Or: op == "OR", Terms: []Expr{p.asCondition(first)}}
	for p.accept(op) {
		e.Terms = append(e.Terms, p.asCondition(term()))
	}
	return e
}

func negatedIf(negated bool, e Expr) Expr {
	if negated {
		return &Unary{Op: "NOT", Operand: e}
	}
	return e
}

func (p *parser) negation() Expr {
	defer p.nest()()
	if p.accept("NOT") {
		return negatedIf(true, p.asCondition(p.negation()))
	}
	if p.accept("EXISTS", "(") {
		return &Subquery{Query: p.subquery(), Exists: true}
	}
	left := p.sum()
	if op := p.acceptAny("=", "<>", "!=", "<", "<=", ">", ">="); op != "" {
		return &Binary{Op: strings.Replace(op, "!=", "<>", 1), Left: p.asScalar(left), Right: p.scalar()}
	}
	if p.accept("IS") {
		negated := p.accept("NOT")
		p.expect("NULL")
		return negatedIf(negated, &Unary{Op: "IS NULL", Operand: p.asScalar(left)})
	}
	if p.at("NOT", "BETWEEN", "IN", "LIKE") {
		negated := p.accept("NOT")
		return negatedIf(negated, p.membership(p.asScalar(left)))
	}
	return left
}

func (p *parser) membership(left Expr) Expr {
	compare := func(op string) Expr { return &Binary{Op: op, Left: left, Right: p.scalar()} }
	if p.accept("LIKE") {
		return compare("LIKE")
	}
	if p.accept("BETWEEN") {
		low := compare(">=")
		p.expect("AND")
		return &Logical{Terms: []Expr{low, compare("<=")}}
	}
	p.expect("IN")
	if p.peek().keyword == "SELECT" {
		p.expect("(")
		return &Subquery{Query: p.subquery(), In: left}
	}
	return &Logical{Or: true, Terms: parenthesized(p, func() Expr { return compare("=") })}
}

func (p *parser) sum() Expr {
	return p.arithmetic(func() Expr { return p.arithmetic(p.signed, "*", "/", "%") }, "+", "-", "&", "|")
}

func (p *parser) arithmetic(operand func() Expr, ops ...string) Expr {
	e := operand()
	for p.at(ops...) {
		e = &Binary{Left: p.asScalar(e), Op: p.next().keyword, Right: p.asScalar(operand())}
	}
	return e
}

func (p *parser) signed() Expr {
	defer p.nest()()
	if p.accept("-") {
		return &Unary{Op: "-", Operand: p.asScalar(p.signed())}
	}
	p.accept("+")
	e := p.primary()
	if p.accept("COLLATE") {
		return &Collate{Operand: p.asScalar(e), Collation: value.CollationNamed(p.expectKind(wordToken))}
	}
	return e
}

func textLiteral(text string, kind value.Kind) *Literal {
	t := value.Of(kind)
	if kind == value.VarChar {
		text = t.Collation.Decode(t.Collation.Encode(text))
	}
	if size := len(value.Raw(text, t)); size <= 8000 && t.Unicode() {
		t.Length = max(1, size/2)
	} else if size <= 8000 {
		t.Length = max(1, size)
	}
	return &Literal{Value: value.OfString(text), Type: t}
}

func (p *parser) primary() Expr {
	switch p.token.kind {
	case numberToken:
		v, t := value.ParseLiteral(p.next().text)
		return &Literal{Value: v, Type: t}
	case stringToken:
		return textLiteral(p.next().text, value.VarChar)
	case unicodeToken:
		return textLiteral(p.next().text, value.NVarChar)
	case binaryToken:
		digits := p.next().text[2:]
		b, _ := hex.DecodeString("0"[:len(digits)%2] + digits) // the lexer admits only hex
		return textLiteral(string(b), value.VarBinary)
	case variableToken:
		return &Variable{Name: p.next().text}
	}
	switch {
	case p.accept("NULL"):
		return &Literal{}
	case p.accept("CASE"):
		return p.caseExpression()
	case p.accept("CAST", "("):
		operand := p.scalar()
		p.expect("AS")
		return p.closed(&Cast{Operand: operand, Type: p.dataType(30)})
	case p.accept("CONVERT", "("):
		cast := &Cast{Type: p.dataType(30)}
		p.expect(",")
		if cast.Operand = p.scalar(); !p.match(", 0", ", ( 0 )") && p.at(",") {
			value.Refuse("CONVERT with a style")
		}
		return p.closed(cast)
	case p.accept("CURRENT_TIMESTAMP"):
		return &Call{Name: Name{Object: "getdate"}}
	case p.accept("$", "PARTITION", "."):
		return &Call{Name: Name{Schema: PartitionSchema, Object: p.identifier()}, Args: p.arguments()}
	case p.at("COALESCE"):
		return &Call{Name: Name{Object: p.next().text}, Args: p.arguments()}
	case p.accept("("):
		if p.at("SELECT") {
			return &Subquery{Query: p.subquery()}
		}
		return p.closed(p.disjunction())
	}
	name := p.name()
	switch {
	case !p.at("("):
		return &Column{Table: name.Schema, Name: name.Object, DoubleQuoted: name.Schema == "" && p.sql[p.previous] == '"'}
	case strings.EqualFold(name.Object, "IIF"), strings.EqualFold(name.Object, "TRY_CAST"): // their arguments are no scalars
		value.Refuse("the function %s", name)
	case strings.HasPrefix(strings.ToUpper(name.String()), "COUNT") && p.accept("(", "*", ")"):
		return &Call{Name: name}
	case strings.EqualFold(name.String(), "COUNT") && p.accept("(", "DISTINCT"):
		return p.closed(&Call{Name: name, Args: []Expr{p.scalar()}, Distinct: true})
	}
	call := &Call{Name: name, Args: p.arguments()}
	if p.accept("OVER", "(") {
		return p.window(call)
	}
	return call
}

func (p *parser) window(call *Call) Expr {
	w := &Window{Call: call}
	if p.accept("PARTITION", "BY") {
		w.Partition = list(p, p.scalar)
	}
	if !p.accept("ORDER", "BY") {
		value.Refuse("OVER without ORDER BY")
	}
	w.OrderBy = list(p, p.order)
	w.Running = p.accept("ROWS", "UNBOUNDED", "PRECEDING")
	return p.closed(w)
}

func (p *parser) closed(e Expr) Expr {
	p.expect(")")
	return e
}

func (p *parser) arguments() []Expr {
	if p.accept("(", ")") {
		return []Expr{}
	}
	return parenthesized(p, p.scalar)
}

func (p *parser) caseExpression() Expr {
	when := p.condition
	if !p.at("WHEN") {
		subject := p.scalar()
		when = func() Expr { return &Binary{Op: "=", Left: subject, Right: p.scalar()} }
	}
	e := &Case{Else: &Literal{}}
	for len(e.When) == 0 || p.at("WHEN") {
		p.expect("WHEN")
		e.When = append(e.When, when())
		p.expect("THEN")
		e.Then = append(e.Then, p.scalar())
	}
	if p.accept("ELSE") {
		e.Else = p.scalar()
	}
	p.expect("END")
	return e
}
