package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"
	"golang.org/x/sync/semaphore"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// state is a database after one commit. It never changes once published.
type state struct {
	settings
	tables *btree.Map[int, *table]
	names  *btree.Map[string, int]
	lsn    uint64 // the log's end
	fork   value.Value
	log    []commit // what capture has yet to read, oldest first
}

// transaction lays uncommitted changes over the latest state. The holder of the
// writer lock may change user tables; that of the capture lock, the cdc schema.
type transaction struct {
	db         *database
	base       *state
	held       []*semaphore.Weighted
	tables     map[int]*table // nil for a dropped table
	names      map[string]int // zero for a name that is free again
	changed    *settings
	log        []record
	captured   int // commits to take off the state's log
	began      value.Value
	undo       []func() // for the current statement, and back to the first savepoint
	savepoints []savepoint

	temporary map[string]*table // the session's own, by folded name; changed in place
}

func (db *database) begin() *transaction {
	return &transaction{db: db, base: db.state.Load(), tables: map[int]*table{}, names: map[string]int{}}
}

// refresh moves on to the latest committed state.
func (tx *transaction) refresh() { tx.base = tx.db.state.Load() }

// attempt runs one statement, and undoes all of it if it fails.
func (tx *transaction) attempt(statement func()) *value.Error {
	tx.refresh()
	start := tx.mark("")
	err := value.Catch(statement)
	if err != nil {
		tx.rewind(start)
	}
	if len(tx.savepoints) == 0 {
		tx.undo = nil
	}
	return err
}

type savepoint struct {
	name           string
	logged, undone int
	changed        *settings
}

func (tx *transaction) mark(name string) savepoint {
	return savepoint{name, len(tx.log), len(tx.undo), tx.changed}
}

func (tx *transaction) rewind(to savepoint) {
	for _, undo := range slices.Backward(tx.undo[to.undone:]) {
		undo()
	}
	tx.log, tx.undo, tx.changed = tx.log[:to.logged], tx.undo[:to.undone], to.changed
}

// rollBackTo returns to the latest savepoint of a name, and uses it up.
func (tx *transaction) rollBackTo(name string) {
	for i, point := range slices.Backward(tx.savepoints) {
		if point.name == name {
			tx.rewind(point)
			tx.savepoints = tx.savepoints[:i]
			return
		}
	}
	value.Raise(6401, "Cannot roll back %s. No transaction or savepoint of that name was found.", name)
}

func overlay[K comparable, V any](tx *transaction, m map[K]V, key K, v V) {
	before, had := m[key]
	m[key] = v
	tx.undo = append(tx.undo, func() {
		if m[key] = before; !had {
			delete(m, key)
		}
	})
}

func (tx *transaction) table(id int) *table {
	t, ok := tx.tables[id]
	if !ok {
		t, _ = tx.base.tables.Get(id)
	}
	return t
}

func nameKey(name syntax.Name) string {
	return fold(cmp.Or(name.Schema, "dbo")) + "\x00" + fold(name.Object)
}

func isTemporary(name syntax.Name) bool { return strings.HasPrefix(name.Object, "#") }

// find returns the table with a name, or nil.
func (tx *transaction) find(name syntax.Name) *table {
	if isTemporary(name) {
		return tx.temporary[fold(name.Object)]
	}
	if name.Database != "" && fold(name.Database) != fold(tx.db.name) {
		value.Refuse("a statement that reaches into another database (%s)", name)
	}
	key := nameKey(name)
	id, ok := tx.names[key]
	if !ok {
		id, _ = tx.base.names.Get(key)
	}
	return tx.table(id)
}

func (tx *transaction) mustFind(name syntax.Name) *table {
	t := tx.find(name)
	if t == nil && (fold(name.Schema) == "sys" || fold(name.Schema) == "information_schema") {
		value.Raise(208, "The stand-in cannot read the system object '%s'.", name)
	} else if t == nil {
		value.Raise(208, "Invalid object name '%s'.", name)
	}
	return t
}

func (tx *transaction) allTables() (tables []*table) {
	ids := slices.AppendSeq(tx.base.tables.Keys(), maps.Keys(tx.tables))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if t := tx.table(id); t != nil {
			tables = append(tables, t)
		}
	}
	return tables
}

// edit returns a copy of a table that the current statement may change.
func (tx *transaction) edit(t *table) *table {
	t = t.clone()
	tx.replace(t, t)
	return t
}

func (tx *transaction) replace(t, with *table) {
	if isTemporary(t.name) {
		overlay(tx, tx.temporary, fold(t.name.Object), with)
	} else {
		overlay(tx, tx.tables, t.id, with)
	}
}

// add enters a table under its name.
func (tx *transaction) add(t *table) {
	if tx.find(t.name) != nil {
		value.Raise(2714, "There is already an object named '%s' in the database.", t.name.Object)
	}
	if tx.replace(t, t); !isTemporary(t.name) {
		overlay(tx, tx.names, nameKey(t.name), t.id)
	}
}

func (tx *transaction) remove(t *table) {
	if tx.replace(t, nil); !isTemporary(t.name) {
		overlay(tx, tx.names, nameKey(t.name), 0)
	}
}

func (tx *transaction) record(r record) {
	if len(tx.log) == 0 {
		tx.began = tx.db.server.now(value.DateTime)
	}
	tx.log = append(tx.log, r)
}

// commit publishes the changes and releases the locks.
func (tx *transaction) commit() {
	defer tx.release()
	if len(tx.tables) == 0 && tx.changed == nil && tx.captured == 0 {
		return
	}
	db := tx.db
	db.publishing.Lock()
	defer db.publishing.Unlock()
	next := *db.state.Load()
	next.tables, next.names, next.lsn = next.tables.Copy(), next.names.Copy(), db.lastLSN.Add(1)
	for id, t := range tx.tables {
		if next.tables.Set(id, t); t == nil {
			next.tables.Delete(id)
		}
	}
	for name, id := range tx.names {
		if next.names.Set(name, id); id == 0 {
			next.names.Delete(name)
		}
	}
	if tx.changed != nil {
		next.settings = *tx.changed
	}
	if tx.captured > 0 {
		next.log = append([]commit(nil), next.log[tx.captured:]...) // a copy lets go of what was captured
	}
	if len(tx.log) > 0 {
		next.log = append(next.log, commit{lsn: next.lsn, began: tx.began, ended: db.server.now(value.DateTime), records: tx.log})
	}
	db.state.Store(&next)
}

func (tx *transaction) release() {
	tx.db.rowVersions.handOver(tx, nil)
	for _, lock := range tx.held {
		lock.Release(1)
	}
	tx.held = nil
}
