package engine

import (
	"math/bits"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

var (
	bitType      = value.Of(value.Bit)
	intType      = value.Of(value.Int)
	bigintType   = value.Of(value.BigInt)
	textType     = value.Of(value.NVarChar)
	nameType     = value.Sized(value.NVarChar, 128)
	lsnType      = value.Sized(value.Binary, 10)
	datetimeType = value.Of(value.DateTime)
	variantType  = value.Of(value.Variant)
)

// expr is a compiled expression. It reads the current rows of its scope's
// sources. A condition gives a bit, or NULL for unknown.
type expr struct {
	typ   value.Type
	eval  func() value.Value
	level int
	label label

	only     *source // if it reads no other row
	source   *source // of a plain column, with position
	position int
	bounds   []bound // of a comparison
	terms    []*expr // of AND and OR
	or       bool

	function    *partitionFunction // of $PARTITION, with its argument
	partitionOf *expr
}

// An expression's level says what it must wait for. The source at place i of
// the FROM clause has level firstSource + i.
const (
	constantLevel = iota
	outerLevel    // an enclosing query's row, or a fresh evaluation
	firstSource
)

// label is how firmly an expression holds its collation.
type label uint8

const (
	defaultLabel label = iota
	columnLabel
	explicitLabel
)

// scope resolves the names in one SELECT. A statement is compiled just before
// it runs, so variables are constants.
type scope struct {
	session *Session
	parent  *scope
	sources []*source
	reads   uint // a bit for each level that the expression being compiled has read

	isDefault    bool
	mayAggregate bool
	aggregates   []*aggregate
	windows      []*window
	groupBy      []syntax.Expr
	groupKeys    []*expr
	bareColumn   string // one that was read outside any aggregate or group key
}

func literal(t value.Type, v value.Value) *expr {
	return &expr{typ: t, eval: func() value.Value { return v }}
}

func (e *expr) holds() bool { return e.eval().N != 0 }

func (e *expr) isNull() bool { return e.level == constantLevel && !e.eval().Valid }

// cached makes a constant evaluate once, and only when it is first needed.
func (e *expr) cached() *expr {
	if e.level == constantLevel {
		compute, known, v := e.eval, false, value.Null
		e.eval = func() value.Value {
			if !known {
				v, known = compute(), true
			}
			return v
		}
	}
	return e
}

func (e *expr) to(t value.Type, explicit bool) *expr {
	if e.typ == t {
		return e
	}
	convert := value.Converter(e.typ, t, explicit)
	return (&expr{typ: t, level: e.level, eval: func() value.Value { return convert(e.eval()) }}).cached()
}

// constant compiles an expression that reads no row.
func (s *Session) constant(node syntax.Expr) *expr { return (&scope{session: s}).compile(node) }

func (s *scope) compile(node syntax.Expr) *expr {
	if l, ok := node.(*syntax.Literal); ok {
		return literal(l.Type, l.Value)
	}
	enclosing, bare := s.reads, s.bareColumn
	s.reads = 0
	e := s.compileNode(node)
	if e.level = max(bits.Len(s.reads)-1, constantLevel); e.level >= firstSource && s.reads == 1<<e.level {
		e.only = s.sources[e.level-firstSource]
	}
	if slices.ContainsFunc(s.groupBy, func(key syntax.Expr) bool { return reflect.DeepEqual(key, node) }) {
		s.bareColumn = bare
	}
	s.reads |= enclosing
	return e.cached()
}

func (s *scope) compileAll(nodes []syntax.Expr) []*expr {
	compiled := make([]*expr, len(nodes))
	for i, node := range nodes {
		compiled[i] = s.compile(node)
	}
	return compiled
}

func (s *scope) compileNode(node syntax.Expr) *expr {
	switch node := node.(type) {
	case *syntax.Variable:
		return s.session.variableValue(node.Name)
	case *syntax.Column:
		if node.DoubleQuoted && s.session.noQuotedNames {
			value.Refuse("a string in double quotes, under SET QUOTED_IDENTIFIER OFF")
		}
		return s.column(node)
	case *syntax.Call:
		return s.call(node)
	case *syntax.Window:
		return s.window(node)
	case *syntax.Cast:
		operand, to := s.compile(node.Operand), node.Type
		if operand.typ.Collation == nil || to.Collation == nil {
			return &expr{typ: to, eval: operand.to(to, true).eval}
		}
		to.Collation = operand.typ.Collation
		return &expr{typ: to, eval: operand.to(to, true).eval, label: operand.label}
	case *syntax.Collate:
		operand := s.compile(node.Operand)
		to := operand.typ
		if to.Collation == nil {
			value.Raise(447, "Expression type %s is invalid for COLLATE clause.", to.Name())
		}
		to.Collation = node.Collation
		return &expr{typ: to, eval: operand.to(to, true).eval, label: explicitLabel}
	case *syntax.Unary:
		return unary(node.Op, s.compile(node.Operand))
	case *syntax.Binary:
		left, right := s.compile(node.Left), s.compile(node.Right)
		if s.session.noANSINulls && (node.Op == "=" || node.Op == "<>") && (left.isNull() || right.isNull()) {
			value.Refuse("a comparison with NULL, under SET ANSI_NULLS OFF")
		}
		return binaryOperation(node.Op, left, right)
	case *syntax.Logical:
		return logical(node.Or, s.compileAll(node.Terms))
	case *syntax.Case:
		return choice(s.compileAll(node.When), append(s.compileAll(node.Then), s.compile(node.Else)))
	}
	return s.subquery(node.(*syntax.Subquery))
}

func (s *scope) column(name *syntax.Column) *expr {
	for owner := s; owner != nil; owner = owner.parent {
		var found *expr
		for _, src := range owner.sources {
			if name.Table != "" && fold(name.Table) != fold(src.alias) {
				continue
			}
			if at := src.table.position(name.Name); at >= 0 && found != nil {
				value.Raise(209, "Ambiguous column name '%s'.", name.Name)
			} else if at >= 0 {
				found = src.column(at)
			} else if name.Table != "" {
				value.Raise(207, "Invalid column name '%s'.", name.Name)
			}
		}
		if found != nil {
			owner.reads |= 1 << found.level
			if !slices.ContainsFunc(owner.groupKeys, func(key *expr) bool { return key.source == found.source && key.position == found.position }) {
				owner.bareColumn = name.Name
			}
			return found
		}
		owner.reads |= 1 << outerLevel
	}
	if name.Table != "" {
		value.Raise(4104, "The multi-part identifier \"%s.%s\" could not be bound.", name.Table, name.Name)
	}
	value.Raise(207, "Invalid column name '%s'.", name.Name)
	return nil
}

// mapped applies f to an operand that is not NULL.
func mapped(t value.Type, operand *expr, f func(value.Value) value.Value) *expr {
	return &expr{typ: t, label: operand.label, eval: func() value.Value {
		if v := operand.eval(); v.Valid {
			return f(v)
		}
		return value.Null
	}}
}

// combined applies f to two operands that are not NULL.
func combined(t value.Type, left, right *expr, f func(a, b value.Value) value.Value) *expr {
	return &expr{typ: t, eval: func() value.Value {
		if a, b := left.eval(), right.eval(); a.Valid && b.Valid {
			return f(a, b)
		}
		return value.Null
	}}
}

func unary(op string, operand *expr) *expr {
	switch op {
	case "IS NULL":
		return &expr{typ: bitType, eval: func() value.Value { return value.OfBool(!operand.eval().Valid) }}
	case "NOT":
		return mapped(bitType, operand, func(v value.Value) value.Value { return value.OfBool(v.N == 0) })
	}
	if !operand.typ.IsNumber() {
		value.Raise(8117, "Operand data type %s is invalid for minus operator.", operand.typ.Name())
	}
	return mapped(operand.typ, operand, func(v value.Value) value.Value { return value.Negate(v, operand.typ) })
}

// unify returns the type and the collation label in which expressions meet.
func unify(operands ...*expr) (t value.Type, strongest label) {
	var collation *value.Collation
	for _, e := range operands {
		t = value.Common(t, e.typ)
		switch {
		case e.typ.Collation == nil:
		case collation == nil || e.label > strongest:
			collation, strongest = e.typ.Collation, e.label
		case e.label == strongest && e.typ.Collation != collation:
			value.Raise(468, "Cannot resolve the collation conflict between \"%s\" and \"%s\".", e.typ.Collation.Name, collation.Name)
		}
	}
	if t.Collation != nil {
		t.Collation = collation
	}
	return t, strongest
}

func binaryOperation(op string, left, right *expr) *expr {
	if op == "LIKE" {
		return like(left, right)
	}
	if _, ok := mirrored[op]; ok {
		return comparison(op, left, right)
	}
	common, strongest := unify(left, right)
	t, operate := value.Operator(op[0], left.typ, right.typ)
	t.Collation = common.Collation
	e := combined(t, left, right, operate)
	e.label = strongest
	return e
}

// mirrored gives each comparison with its sides exchanged.
var mirrored = map[string]string{"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// aligned converts two operands to the type in which they are compared.
func aligned(left, right *expr) (t value.Type, a, b *expr) {
	if !left.typ.Comparable() || !right.typ.Comparable() {
		value.Raise(402, "The data types %s and %s are incompatible in a comparison.", left.typ.Name(), right.typ.Name())
	}
	t, _ = unify(left, right)
	t.Length = value.Max
	convert := func(e *expr) *expr {
		if value.SameKeys(e.typ, t) {
			return e
		}
		return e.to(t, false)
	}
	return t, convert(left), convert(right)
}

func comparison(op string, left, right *expr) *expr {
	t, a, b := aligned(left, right)
	compare := value.Comparer(t)
	var outcomes [3]value.Value
	for i, sign := range []string{"<", "=", ">"} {
		outcomes[i] = value.OfBool(strings.Contains(op, sign))
	}
	e := combined(bitType, a, b, func(x, y value.Value) value.Value { return outcomes[1+compare(x, y)] })
	if left.only != nil {
		e.bounds = append(e.bounds, bound{column: left, converted: a, op: op, limit: b, typ: t})
	}
	if right.only != nil {
		e.bounds = append(e.bounds, bound{column: right, converted: b, op: mirrored[op], limit: a, typ: t})
	}
	return e
}

// like knows the wildcards % and _.
func like(text, pattern *expr) *expr {
	t, _ := unify(text, pattern)
	flags := "(?s)"
	if t.Collation != nil && strings.Contains(t.Collation.Name, "_CI_") {
		flags = "(?si)"
	}
	var compiled *regexp.Regexp
	return combined(bitType, text.to(textType, false), pattern.to(textType, false), func(a, b value.Value) value.Value {
		if compiled == nil || pattern.level != constantLevel {
			var err error
			compiled, err = regexp.Compile(flags + "^" + strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(b.S)) + " *$")
			if err != nil || strings.Contains(b.S, "[") {
				value.Refuse("LIKE with [ ] in its pattern")
			}
		}
		return value.OfBool(compiled.MatchString(a.S))
	})
}

func logical(or bool, terms []*expr) *expr {
	return &expr{typ: bitType, terms: terms, or: or, eval: func() value.Value {
		result := value.OfBool(!or)
		for _, term := range terms {
			if v := term.eval(); !v.Valid {
				result = v
			} else if (v.N != 0) == or {
				return v
			}
		}
		return result
	}}
}

// choice is CASE. The last result is the one for ELSE.
func choice(conditions, results []*expr) *expr {
	t, strongest := unify(results...)
	t = t.Storable()
	for i, result := range results {
		results[i] = result.to(t, false)
	}
	return &expr{typ: t, label: strongest, eval: func() value.Value {
		for i, condition := range conditions {
			if condition.holds() {
				return results[i].eval()
			}
		}
		return results[len(conditions)].eval()
	}}
}

func (s *scope) subquery(node *syntax.Subquery) *expr {
	q := s.session.compileQuery(node.Query, s)
	correlated := s.reads != 0
	if node.Exists {
		return &expr{typ: bitType, eval: func() value.Value {
			for range q.rows {
				return value.OfBool(true)
			}
			return value.OfBool(false)
		}}
	}
	if len(q.columns) != 1 {
		value.Raise(116, "Only one expression can be specified in the select list when the subquery is not introduced with EXISTS.")
	}
	if node.In != nil {
		return membership(s.compile(node.In), q, correlated)
	}
	return &expr{typ: q.columns[0].Type, eval: func() (v value.Value) {
		seen := false
		for row := range q.rows {
			if seen {
				value.Raise(512, "Subquery returned more than 1 value.")
			}
			v, seen = row[0], true
		}
		return v
	}}
}

func membership(operand *expr, q *query, correlated bool) *expr {
	var current value.Value
	t, operand, member := aligned(operand, &expr{typ: q.columns[0].Type, level: outerLevel, eval: func() value.Value { return current }})
	var members map[string]bool
	var key []byte
	null := string(value.AppendKey(nil, t, value.Null))
	return &expr{typ: bitType, eval: func() value.Value {
		if members == nil || correlated {
			members = map[string]bool{}
			for row := range q.rows {
				current = row[0]
				members[string(value.AppendKey(key[:0], t, member.eval()))] = true
			}
		}
		v := operand.eval()
		key = value.AppendKey(key[:0], t, v)
		found := members[string(key)]
		if !v.Valid && len(members) > 0 || !found && members[null] {
			return value.Null
		}
		return value.OfBool(found)
	}}
}
