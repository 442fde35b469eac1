package syntax

import (
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// Name is an object's name. An omitted part is empty.
type Name struct{ Database, Schema, Object string }

func (n Name) String() string {
	if n.Schema == "" {
		return n.Object
	}
	return strings.TrimPrefix(n.Database+"."+n.Schema+"."+n.Object, ".")
}

// Expr is a scalar expression or a condition: one of the types below.
type Expr interface{ expr() }

type isExpr struct{}

func (isExpr) expr() {}

type (
	// Literal is a constant.
	Literal struct {
		isExpr
		Value value.Value
		Type  value.Type
	}
	// Variable is @name or @@name.
	Variable struct {
		isExpr
		Name string
	}
	// Column refers to a column, or with Star to all of them.
	Column struct {
		isExpr
		Table, Name        string
		Star, DoubleQuoted bool
	}
	// Call is a function call. COUNT(*) has no arguments.
	Call struct {
		isExpr
		Name     Name
		Args     []Expr
		Distinct bool
	}
	// Window is a function with OVER. Running is set by ROWS UNBOUNDED PRECEDING, the only frame that is known.
	Window struct {
		isExpr
		Call      *Call
		Partition []Expr
		OrderBy   []Order
		Running   bool
	}
	// Cast is CAST.
	Cast struct {
		isExpr
		Operand Expr
		Type    value.Type
	}
	// Collate is a COLLATE clause.
	Collate struct {
		isExpr
		Operand   Expr
		Collation *value.Collation
	}
	// Unary has Op "-", "NOT" or "IS NULL".
	Unary struct {
		isExpr
		Op      string
		Operand Expr
	}
	// Binary is arithmetic, a comparison or LIKE.
	Binary struct {
		isExpr
		Op          string
		Left, Right Expr
	}
	// Logical joins conditions. BETWEEN and IN lists are parsed into it.
	Logical struct {
		isExpr
		Or    bool
		Terms []Expr
	}
	// Case is a searched CASE. Else is never nil.
	Case struct {
		isExpr
		When, Then []Expr
		Else       Expr
	}
	// Subquery is EXISTS (Query), In IN (Query), or else a scalar subquery.
	Subquery struct {
		isExpr
		Query  *Query
		Exists bool
		In     Expr
	}
)

// Statement is one of the types below.
type Statement interface {
	// Line is where the statement begins in its batch, from 1. It is zero for one that is a part of another.
	Line() int
	place(line int)
}

type isStatement struct{ line int }

func (s *isStatement) Line() int      { return s.line }
func (s *isStatement) place(line int) { s.line = line }

type (
	// Query is one SELECT, or several joined by UNION ALL.
	Query struct {
		isStatement
		Selects []*Select
		OrderBy []Order
		// Offset and Fetch are nil unless they follow the order.
		Offset, Fetch Expr
	}
	// Select is one branch of a Query.
	Select struct {
		Distinct bool
		Top      Expr
		Items    []Item
		From     []Source
		Where    Expr
		GroupBy  []Expr
		Having   Expr
	}
	// Item is an entry of a select list.
	Item struct {
		Expr  Expr
		Alias string
	}
	// Source is a table, a table-valued function (Args) or a derived table (Query).
	Source struct {
		Name  Name
		Args  []Expr
		Query *Query
		Alias string
		Left  bool
		Apply bool // Query is a CROSS APPLY, and may read the earlier sources
		Locks bool // a hint asks for a lock that keeps writers out
		On    Expr
		// ChangesAfter is the version of CHANGETABLE(CHANGES Name, ...).
		ChangesAfter Expr
	}
	// Order is an entry of ORDER BY.
	Order struct {
		Expr       Expr
		Descending bool
	}
	// Insert takes Rows or a Query.
	Insert struct {
		isStatement
		Table   Name
		Columns []string
		Rows    [][]Expr
		Query   *Query
	}
	// InsertBulk announces the rows of the client's next message.
	InsertBulk struct {
		isStatement
		Table                   Name
		Columns                 []ColumnDef
		KeepNulls, FireTriggers bool
	}
	// Modify is an UPDATE or, without Set, a DELETE.
	Modify struct {
		isStatement
		Table Name
		Set   []Assignment
		From  []Source
		Where Expr
	}
	// Assignment gives a value to a column or a procedure parameter.
	Assignment struct {
		Name  string
		Value Expr
	}
	// ColumnDef defines a column.
	ColumnDef struct {
		Name          string
		Type          value.Type
		Alias         Name // of a type that the database defines; Type is then unknown to the parser
		Null, NotNull bool
		Identity      bool
		Masked        bool // for the catalog alone: values are not masked
		Seed, Step    int64
		Computed      Expr
		Default       *Default
	}
	// Default is a default constraint.
	Default struct {
		Name, Text string
		Value      Expr
		For        string // the column, where ALTER TABLE names it
	}
	// IndexDef defines an index or a key constraint.
	IndexDef struct {
		Name                                   string
		Columns, Included                      []string
		Primary, Unique, Constraint, Clustered bool
		Filter                                 Expr
		Descending                             []bool // by column, or nil
		On                                     Placement
	}
	// Rule is a CHECK constraint or, without Check, a foreign key.
	Rule struct {
		Name                string
		Check               Expr
		Parent              Name
		Columns, Referenced []string
		Actions             map[string]string // such as CASCADE, by DELETE or UPDATE; NO ACTION is left out
	}
	// Elements are the parts of a table's definition.
	Elements struct {
		Columns  []ColumnDef
		Indexes  []IndexDef
		Rules    []Rule
		Defaults []*Default
	}
	// CreateTable is CREATE TABLE.
	CreateTable struct {
		isStatement
		Table Name
		On    Placement
		Elements
	}
	// AlterTable is ALTER TABLE or CREATE INDEX.
	AlterTable struct {
		isStatement
		Table          Name
		Text           string
		Add            Elements
		Validate       bool   // whether stored rows must meet the rules added or enabled
		Switch         string // the rule to enable or disable, or "ALL"
		Disable        bool
		Alter          *ColumnDef
		DropColumns    []string
		DropConstraint string
		IfExists       bool // of DropConstraint
	}
	// SwitchRows is ALTER TABLE ... SWITCH TO.
	SwitchRows struct {
		isStatement
		Source, Target Name
	}
	// AlterIndex has Action "REBUILD", "DISABLE" or "DROP".
	AlterIndex struct {
		isStatement
		Table         Name
		Index, Action string
		IfExists      bool
	}
	// CreateFunction is CREATE FUNCTION ... RETURNS TABLE. Body is the text of its query.
	CreateFunction struct {
		isStatement
		Name            Name
		Parameter, Body string
	}
	// CreatePolicy is CREATE SECURITY POLICY ... ADD FILTER PREDICATE.
	CreatePolicy struct {
		isStatement
		Name, Function, Table Name
		Column                string
	}
	// CreateType is CREATE TYPE ... FROM.
	CreateType struct {
		isStatement
		Name    Name
		Base    value.Type
		NotNull bool
	}
	// Grant is GRANT or REVOKE. On is empty for the database or the server, and
	// has no Object for a schema.
	Grant struct {
		isStatement
		Permission, Principal string
		On                    Name
		Revoke                bool
	}
	// Command is a statement that is a verb and at most a name, such as
	// "DROP TABLE", "USE" or "COMMIT".
	Command struct {
		isStatement
		Verb     string
		Name     Name
		IfExists bool
		Argument string // a login's password, or a user's login
	}
	// SetOption is SET for a session option. The strings are in upper case.
	SetOption struct {
		isStatement
		Table   Name // of IDENTITY_INSERT
		Options []string
		Setting string
	}
	// Print is PRINT.
	Print struct {
		isStatement
		Text Expr
	}
	// Declare declares one variable or parameter.
	Declare struct {
		isStatement
		Name  string
		Type  value.Type
		Value Expr
	}
	// Exec calls a procedure. Positional arguments have no name.
	Exec struct {
		isStatement
		Procedure Name
		Args      []Assignment
	}
	// Block is BEGIN ... END.
	Block struct {
		isStatement
		Body []Statement
	}
	// If is IF.
	If struct {
		isStatement
		Condition  Expr
		Then, Else Statement
	}
)
