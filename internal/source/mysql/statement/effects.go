package statement

import (
	"strings"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/schema"
)

// Kind is a way in which a statement touches a table.
type Kind int

// The kinds.
const (
	// Written is a write that was logged in place of its rows. Triggers and views can carry it to any table of the database.
	Written Kind = iota + 1
	// RowsMoved takes rows out of a table, or brings some in.
	RowsMoved
	// Replaced leaves another table under the name, or none.
	Replaced
	// Defined creates or alters the table, and keeps its values unless another Effect says otherwise.
	Defined
	// KeyAdded adds a foreign key, and KeyDropped removes what may be one.
	KeyAdded
	KeyDropped
	// IndexDropped removes what may be a unique index, and PrimaryKeyChanged drops or adds that key. Rows may share a key for a time.
	IndexDropped
	PrimaryKeyChanged
	ColumnRemoved
	ColumnModified
)

// KeepsRows reports whether the table surely has the same rows afterwards, under the same primary key.
func (k Kind) KeepsRows() bool {
	return k == Defined || k == KeyAdded || k == KeyDropped || k == IndexDropped
}

// Effect is one thing that a statement does. An empty name of a table or a column stands for all of them.
type Effect struct {
	Kind   Kind
	Table  schema.TableName
	Column string
}

// noBackslashEscapes is a bit of sql_mode.
const noBackslashEscapes = 1 << 20

// Effects reads a statement that ran in a default database, under an sql_mode.
func Effects(text, database string, sqlMode uint64) []Effect {
	r := reader{database: database}
	r.statement(tokenize(text, sqlMode&noBackslashEscapes == 0))
	return r.effects
}

type reader struct {
	database string
	effects  []Effect
}

func (r *reader) add(kind Kind, table schema.TableName) {
	r.effects = append(r.effects, Effect{Kind: kind, Table: table})
}

func (r *reader) statement(t tokens) {
	if t.take("SET", "STATEMENT") {
		t.seek("FOR")
	}
	switch {
	case t.takeOne("INSERT", "REPLACE"):
		t.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		r.add(Written, schema.TableName{Schema: t.table(r.database).Schema})
	case t.takeOne("UPDATE", "DELETE", "LOAD", "SELECT", "WITH", "DO", "CALL", "("):
		r.writeAnywhere(t)
	case t.take("TRUNCATE"):
		t.take("TABLE")
		r.add(RowsMoved, t.table(r.database))
	case t.take("RENAME") && t.takeOne("TABLE", "TABLES"):
		for _, pair := range t.list() {
			r.add(Replaced, pair.table(r.database))
			pair.seek("TO")
			r.add(Replaced, pair.table(r.database))
		}
	case t.take("REPAIR"):
		t.seek("TABLE")
		r.replaceEach(t)
	case t.take("DROP"):
		r.drop(t)
	case t.take("CREATE"):
		r.create(t)
	case t.take("ALTER"):
		r.alter(t)
	}
}

// writeAnywhere counts each qualifier as a database, since a join can write to several.
func (r *reader) writeAnywhere(t tokens) {
	r.add(Written, schema.TableName{Schema: r.database})
	for i := 1; i < len(t); i++ {
		if t[i].is(".") {
			r.add(Written, schema.TableName{Schema: t[i-1].text})
		}
	}
}

func (r *reader) replaceEach(t tokens) {
	for _, item := range t.list() {
		r.add(Replaced, item.table(r.database))
	}
}

func (r *reader) drop(t tokens) {
	switch {
	case t.takeOne("TABLE", "TABLES"):
		r.replaceEach(t)
	case t.takeOne("DATABASE", "SCHEMA"):
		t.take("IF", "EXISTS")
		r.add(Replaced, schema.TableName{Schema: t.name()})
	case t.take("INDEX"):
		kind := t.droppedIndex()
		t.seek("ON")
		table := t.table(r.database)
		r.add(Defined, table)
		r.add(kind, table)
	}
}

// droppedIndex reads the name of one.
func (t *tokens) droppedIndex() Kind {
	t.take("IF", "EXISTS")
	if strings.EqualFold(t.name(), "PRIMARY") {
		return PrimaryKeyChanged
	}
	return IndexDropped
}

func (r *reader) create(t tokens) {
	replaces := t.take("OR", "REPLACE")
	t.takeOne("UNIQUE", "FULLTEXT", "SPATIAL")
	switch {
	case replaces && t.take("TABLE"):
		r.add(Replaced, t.table(r.database))
	case replaces && t.takeOne("DATABASE", "SCHEMA"):
		r.add(Replaced, schema.TableName{Schema: t.name()})
	case t.take("TABLE"), t.take("INDEX") && t.seek("ON"):
		t.take("IF", "NOT", "EXISTS")
		r.add(Defined, t.table(r.database))
	}
}

func (r *reader) alter(t tokens) {
	t.take("ONLINE")
	ignores := t.take("IGNORE")
	t.take("ONLINE")
	if !t.take("TABLE") {
		return
	}
	table := t.table(r.database)
	r.add(Defined, table)
	// IGNORE deletes the rows that a new unique index refuses, and REORGANIZE those that no new list has.
	if ignores || t.has("REORGANIZE", "PARTITION") && t.has("VALUES", "IN") {
		r.add(Replaced, table)
	}
	if t.has("REFERENCES") {
		r.add(KeyAdded, table)
	}
	if !t.take("NOWAIT") && t.take("WAIT") {
		t.name()
	}
	for _, clause := range t.list() {
		r.alterClause(table, clause)
	}
}

func (r *reader) alterClause(table schema.TableName, t tokens) {
	// Options of the table need no comma between them.
	if engine := t; engine.seek("ENGINE") {
		engine.take("=")
		if strings.EqualFold(engine.name(), "BLACKHOLE") {
			r.add(RowsMoved, table)
		}
	}
	if t.has("PRIMARY", "KEY") {
		r.add(PrimaryKeyChanged, table)
	}
	// A versioned table logs its past rows among the present ones, and a delete as an update.
	if t.has("SYSTEM", "VERSIONING") {
		r.add(Replaced, table)
		return
	}
	switch {
	case t.take("DROP", "PARTITION"), t.take("TRUNCATE"), t.take("DISCARD"), t.take("IMPORT"):
		r.add(RowsMoved, table)
	case t.take("EXCHANGE"), t.take("CONVERT", "PARTITION"):
		t.seek("TABLE")
		r.add(RowsMoved, table)
		r.add(RowsMoved, t.table(r.database))
	case t.take("CONVERT", "TABLE"):
		r.add(RowsMoved, table)
		r.add(Replaced, t.table(r.database))
	case t.take("CONVERT", "TO"):
		r.add(ColumnModified, table)
	case t.take("DROP", "FOREIGN"):
		r.add(KeyDropped, table)
	case t.take("DROP", "CONSTRAINT"):
		r.add(KeyDropped, table)
		r.add(t.droppedIndex(), table)
	case t.take("DROP", "INDEX"), t.take("DROP", "KEY"):
		r.add(t.droppedIndex(), table)
	case t.take("DROP"):
		if !t.takeOne("PRIMARY", "CHECK") {
			r.addColumn(ColumnRemoved, table, t.column())
		}
	case t.take("MODIFY"):
		r.addColumn(ColumnModified, table, t.column())
	case t.take("CHANGE"):
		old, kind := t.column(), ColumnRemoved
		if strings.EqualFold(old, t.name()) {
			kind = ColumnModified
		}
		r.addColumn(kind, table, old)
	case t.take("RENAME", "COLUMN"):
		r.addColumn(ColumnRemoved, table, t.column())
	case t.take("RENAME") && !t.takeOne("INDEX", "KEY"):
		t.takeOne("TO", "AS", "=")
		r.add(Replaced, table)
		r.add(Replaced, t.table(r.database))
	}
}

// addColumn cannot tell which column a name in another character set stands for, so then the whole table is in doubt.
func (r *reader) addColumn(kind Kind, table schema.TableName, column string) {
	if !utf8.ValidString(column) {
		kind, column = Replaced, ""
	}
	r.effects = append(r.effects, Effect{kind, table, column})
}

func (t *tokens) column() string {
	t.take("COLUMN")
	t.take("IF", "EXISTS")
	return t.name()
}
