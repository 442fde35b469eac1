package syntax

import "github.com/lsnflow/lsnflow/internal/sandbox/value"

type (
	// Placement is ON scheme(column). It is zero without the clause, and has no Column for a filegroup.
	Placement struct{ Space, Column string }
	// CreatePartitionScheme is CREATE PARTITION SCHEME.
	CreatePartitionScheme struct {
		isStatement
		Name, Function string
	}
	// AlterPartitionFunction is SPLIT RANGE or MERGE RANGE.
	AlterPartitionFunction struct {
		isStatement
		Name     string
		Split    bool
		Boundary Expr
	}
	// CreatePartitionFunction is CREATE PARTITION FUNCTION.
	CreatePartitionFunction struct {
		isStatement
		Name       string
		Type       value.Type
		Right      bool
		Boundaries []Expr
	}
)

// PartitionSchema is the schema in the Name of a call of $PARTITION.
const PartitionSchema = "$PARTITION"

func (p *parser) placement() (on Placement) {
	if !p.accept("ON") {
		return on
	}
	on.Space = p.identifier()
	if p.accept("(") {
		on.Column = p.identifier()
		p.expect(")")
	}
	return on
}

func (p *parser) createPartitioning() Statement {
	if p.accept("SCHEME") {
		s := &CreatePartitionScheme{Name: p.identifier()}
		p.expect("AS", "PARTITION")
		s.Function = p.identifier()
		p.accept("ALL")
		p.expect("TO")
		parenthesized(p, p.identifier)
		return s
	}
	p.expect("FUNCTION")
	s := &CreatePartitionFunction{Name: p.identifier()}
	p.expect("(")
	s.Type = p.dataType(1)
	p.expect(")", "AS", "RANGE")
	s.Right = p.acceptAny("LEFT", "RIGHT") == "RIGHT"
	p.expect("FOR", "VALUES")
	s.Boundaries = p.arguments()
	return s
}

func (p *parser) alterPartitioning() Statement {
	if p.accept("SCHEME") {
		p.identifier()
		p.expect("NEXT", "USED")
		p.identifier()
		return &Block{} // there is one filegroup
	}
	p.expect("FUNCTION")
	s := &AlterPartitionFunction{Name: p.identifier()}
	p.expect("(", ")")
	s.Split = p.expectAny("SPLIT", "MERGE") == "SPLIT"
	p.expect("RANGE", "(")
	s.Boundary = p.closed(p.scalar())
	return s
}
