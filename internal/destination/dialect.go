package destination

import (
	"cmp"
	"context"
	"database/sql"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// Dialect is what differs between databases. The applier writes everything else in SQL that they all accept, with
// names in double quotes.
type Dialect interface {
	// Connect returns the one connection to work on. Unless create is set, it returns nil for a database that
	// lsnflow can create but has not yet.
	Connect(ctx context.Context, create bool) (*sql.Conn, error)
	// Activate readies the database and the connection for writing.
	Activate(ctx context.Context, conn *sql.Conn) error
	Close() error
	// Traits is valid once Connect has returned.
	Traits() Traits
	// Explain removes values from a driver's error and classes it: as a *Refusal, a fault, ErrLocked, ErrBusy, or none.
	Explain(err error) error

	Catalog
	Writer
	Seeker
	Observer
}

// Catalog reads and changes the definitions of tables.
type Catalog interface {
	// Place returns where a table of that name lives. An empty schema stands for the default one.
	Place(name Name) Name
	// Describe returns, for each name, the table of exactly that name, else the one that differs from it only in
	// letter case, else nil.
	Describe(ctx context.Context, conn *sql.Conn, names []Name) ([]*Existing, error)
	// EnsureSchema creates a schema unless it exists.
	EnsureSchema(ctx context.Context, conn *sql.Conn, name string) error
	// ColumnType returns the database's own type for a column, spelt as Describe spells it. It may need a companion.
	ColumnType(column schema.Column) string
	// Storage says how a column of the declared type would hold values of the source type.
	Storage(declared string, source schema.Type) Storage
	// Widen returns an expression that turns value, as from holds it, into what to holds.
	Widen(value string, from, to Column) string
	// Retype returns the statements that change a column's type, unless it is to already, and give each row value.
	Retype(table string, column ExistingColumn, to, value string) []string
	// Keeps reports whether changing a column from one declared type to another leaves every value as it is.
	Keeps(from, to string) bool
	// RenameColumn returns the statement that gives a column another name.
	RenameColumn(table Name, from, to string) string
	// Rekey returns the statements that add a NOT NULL column to the end of a plain unique index.
	Rekey(ctx context.Context, conn *sql.Conn, table Name, index Unique, column string) ([]string, error)
	// MayRelaxForeignKeys reports whether the user may run Traits.Relax, after which no foreign key is enforced.
	MayRelaxForeignKeys(ctx context.Context, conn *sql.Conn) (bool, error)

	// Identify returns text that tells the database from its copies. It is called outside a transaction.
	Identify(ctx context.Context, conn *sql.Conn) (string, error)
	// States returns the present state of each table's name, in a fixed number of statements that are cheap enough
	// for every commit.
	States(ctx context.Context, conn *sql.Conn, tables []*Existing) ([]State, error)
	// Stamp returns text that changes when any of the tables is dropped, renamed or altered, or gets another
	// State.Storage. It may change for other reasons too. It is one statement, and locks none of the tables.
	Stamp(ctx context.Context, conn *sql.Conn, tables []*Existing) (string, error)
	// Label returns the statement that gives a table a State.ID, or "" if every table has one.
	Label(table Name) string
	// Homes lists the schemas in which the user sees tables of both names.
	Homes(ctx context.Context, conn *sql.Conn, first, second string) ([]string, error)
}

// Rewriter is a dialect that reports State.Storage.
type Rewriter interface {
	// Survives returns the condition that a row was written no later than the newest of some bookkeeping rows, which
	// are written as after FROM.
	Survives(rows string) string
}

// SessionChecker is a dialect whose connection may not be a session of its own, which temporary tables need.
type SessionChecker interface {
	// CheckSession refuses a connection that is not.
	CheckSession(ctx context.Context, conn *sql.Conn) error
}

// Pipeliner is a dialect that sends many statements in one round trip.
type Pipeliner interface {
	// Pipeline runs statements in order until one fails, and returns how many rows each before that has changed or returned.
	// Outside a transaction, they form one.
	Pipeline(ctx context.Context, conn *sql.Conn, statements []Statement) ([]int64, error)
}

// Statement is a single statement with its parameters, or else a Load.
type Statement struct {
	Text string
	Args []any
	Load *Load
}

// Load holds the arguments of Writer.Load.
type Load struct {
	Into    string
	Columns []Column
	Count   int
	Row     func(int) schema.Row
}

// Writer moves rows.
type Writer interface {
	// Parameter returns the marker of a statement's parameter, counted from 1.
	Parameter(number int) string
	// Staging returns the statements for a temporary table with the given column definitions.
	Staging(name, columns string) Staging
	// Load appends rows to a staging table, or to a table that TakesLoads, whose name is then followed by its column
	// list. Each row has a checked value or NULL for each of columns, and is valid until the next call of row.
	Load(ctx context.Context, conn *sql.Conn, into string, columns []Column, count int, row func(int) schema.Row) error
	// Same returns a condition that holds if two values are equal or both NULL.
	Same(left, right string) string
	// Delete returns the statement that deletes the joined rows of join.Table.
	Delete(join Join) string
	// Update returns the statement that makes assignments to the joined rows of join.Table.
	Update(join Join, assignments string) string
	// Insert returns the statement that inserts a query's rows, with the given values even in identity columns.
	Insert(table *Existing, columns, query string) string
}

// Traits are a dialect's limits and fixed statements. An empty statement is skipped.
type Traits struct {
	// MaxNameBytes is zero if there is no limit.
	MaxNameBytes int
	// SystemColumns holds the names that no column may have.
	SystemColumns []string
	// FoldsNames is set if names that differ in letter case are one name.
	FoldsNames bool
	// Upserts is set if an Insert may end with ON CONFLICT.
	Upserts bool
	// ScansForMax is set if MAX may read a whole table though an index has the column, as for one in partitions.
	ScansForMax bool
	// RelaxRemedy says how to allow Relax, or else how to turn one foreign key off.
	RelaxRemedy string
	// Database is the database's name, if it could also be a source.
	Database string
	// Instant is the type for a moment in milliseconds, if the database has one with a zone. Now is the present one, in UTC.
	Instant, Now string

	// Begin starts a transaction that writes.
	Begin string
	// Exclude waits for every other transaction that has run it.
	Exclude string
	// LockShared and LockAlone end a query, and hold its rows until the transaction ends. Shared holders may still
	// update a row.
	LockShared, LockAlone string
	// SharedHint stands in for LockShared, after the table's name. Where it is set, an update stands in for LockAlone.
	SharedHint string
	// Relax stops foreign keys from being enforced until the transaction ends.
	Relax string
	// Settle runs the triggers that would wait for the commit.
	Settle string
	// Defer puts off deferrable constraints until the commit. Where there are none, tables are applied in the order
	// of their foreign keys.
	Defer string
	// Savepoint marks a place in the transaction with a name; Keep forgets the latest mark of that name, and Undo
	// returns to it and forgets it.
	Savepoint, Keep, Undo Pattern
}

// Pattern is SQL in which {} stands for an operand.
type Pattern string

// Fill puts the operand in.
func (p Pattern) Fill(operand string) string { return strings.ReplaceAll(string(p), "{}", operand) }

// Of is Fill for an expression, where the empty pattern is the operand itself.
func (p Pattern) Of(operand string) string { return cmp.Or(p.Fill(operand), operand) }

// Staging is a temporary table.
type Staging struct {
	Name          string
	Create, Clear string
	// Delete, if set, is quicker than Clear for a few rows, but frees none of their room.
	Delete string
	// Analyze tells the planner what the table holds. It may be empty.
	Analyze string
	// Index indexes the column seq, unless Create does.
	Index string
	// Seekable indexes the columns in its operand, unless they are indexed or the planner needs no index.
	Seekable Pattern
}

// Join pairs rows of Table, known as t, with rows of Other, known as s.
type Join struct {
	Table, Other string
	On           string
	// RowID is Table's Existing.RowID.
	RowID []string
}
