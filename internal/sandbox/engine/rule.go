package engine

import (
	"fmt"
	"iter"
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// rule is a CHECK constraint or a foreign key. A foreign key's Columns are in
// the order of the parent's index.
type rule struct {
	syntax.Rule
	id, parent int
	index      string
	disabled   bool
}

func (s *Session) addRules(t *table, defs []syntax.Rule, validate bool) {
	for _, def := range defs {
		r := rule{Rule: def, id: s.server.newID()}
		if r.Name == "" {
			r.Name = fmt.Sprintf("%s__%s__%08X", either(r.Check == nil, "FK", "CK"), t.name.Object, r.id)
		}
		if r.Check == nil {
			s.link(t, &r)
		}
		if t.rules = append(slices.Clip(t.rules), r); validate {
			s.enforce(t, &r, "ALTER TABLE", t.rows().Items())
		}
	}
}

// link finds the unique index that a new foreign key refers to.
func (s *Session) link(t *table, r *rule) {
	parent := s.tx.mustFind(r.Parent)
	if parent != t {
		parent = s.tx.edit(parent)
	}
	if parent == t && len(r.Actions) > 0 {
		value.Raise(1785, "Introducing FOREIGN KEY constraint '%s' on table '%s' may cause cycles or multiple cascade paths.", r.Name, t.name.Object)
	}
	if r.Referenced == nil {
		r.Referenced = parent.indexes[0].Columns
	}
	for _, x := range parent.indexes {
		var columns []string
		for _, at := range x.positions {
			i := slices.IndexFunc(r.Referenced, func(name string) bool { return parent.position(name) == at })
			if i >= 0 && i < len(r.Columns) && t.columns[t.mustPosition(r.Columns[i])].Type == parent.columns[at].Type {
				columns = append(columns, r.Columns[i])
			}
		}
		if x.Unique && x.ordersAllRows() && len(columns) == len(x.positions) && len(columns) == len(r.Columns) {
			r.Columns, r.parent, r.index = columns, parent.id, x.Name
			parent.children = append(slices.Clip(parent.children), t.id)
			return
		}
	}
	value.Raise(1776, "There are no primary or candidate keys in the referenced table '%s' that match the referencing column list in the foreign key '%s'.",
		parent.name, r.Name)
}

func (s *Session) switchRules(t *table, node *syntax.AlterTable) {
	found := node.Switch == "ALL"
	t.rules = slices.Clone(t.rules)
	for i := range t.rules {
		if r := &t.rules[i]; node.Switch == "ALL" || fold(node.Switch) == fold(r.Name) {
			found, r.disabled = true, node.Disable
			if node.Validate && !node.Disable {
				s.enforce(t, r, "ALTER TABLE", t.rows().Items())
			}
		}
	}
	if !found {
		value.Raise(4917, "Constraint '%s' does not exist.", node.Switch)
	}
}

// referencesTo lists the foreign keys to a table, each with its own table.
func (tx *transaction) referencesTo(t *table) iter.Seq2[*table, *rule] {
	return func(yield func(*table, *rule) bool) {
		for _, id := range t.children {
			child := tx.table(id)
			for i := 0; child != nil && i < len(child.rules); i++ {
				if child.rules[i].parent == t.id && !yield(child, &child.rules[i]) {
					return
				}
			}
		}
	}
}

func (s *Session) unreferenced(t *table, number int, verb string) {
	for child := range s.tx.referencesTo(t) {
		if child.id != t.id {
			value.Raise(number, "Cannot %s table '%s' because it is being referenced by a FOREIGN KEY constraint.", verb, t.name)
		}
	}
}

// reference returns the key that a row's columns form in a parent's index, unless one is NULL.
func (t *table) reference(columns []string, e entry, in *index) (key entry, complete bool) {
	row, partition := t.values(e), ""
	var parts []byte
	for part, name := range columns {
		at := t.mustPosition(name)
		if !row[at].Valid {
			return key, false
		}
		if in.function != nil && in.positions[part] == in.partitionedBy {
			partition = in.partitionPrefix(in.function.number(row[at]))
		}
		parts = appendSortKey(parts, t.columns[at].Type, row[at], in.descends(part))
	}
	return entry{key: partition + string(parts)}, true
}

func (s *Session) raiseConflict(verb, kind string, r *rule, t *table) {
	value.Raise(547, "The %s statement conflicted with the %s constraint \"%s\". The conflict occurred in database \"%s\", table \"%s\".",
		verb, kind, r.Name, s.tx.db.name, t.name)
}

// enforce holds rows of a table to one of its rules.
func (s *Session) enforce(t *table, r *rule, verb string, rows []entry) {
	if r.Check != nil {
		sc := &scope{session: s}
		src := sc.addTable(t, t.name.Object)
		broken := unary("NOT", sc.compile(r.Check))
		for _, e := range rows {
			if t.unpack(src.row, e.row); broken.holds() {
				s.raiseConflict(verb, "CHECK", r, t)
			}
		}
		return
	}
	parent := s.tx.table(r.parent)
	x := &parent.indexes[parent.indexPlace(r.index)]
	for _, e := range rows {
		if key, complete := t.reference(r.Columns, e, x); complete {
			if _, found := x.rows.Get(key); !found {
				s.raiseConflict(verb, "FOREIGN KEY", r, parent)
			}
		}
	}
}

// enforceRules ends a statement that replaced the rows before with those after.
func (s *Session) enforceRules(t *table, verb string, before, after []entry) {
	for i := range t.rules {
		if !t.rules[i].disabled {
			s.enforce(t, &t.rules[i], verb, after)
		}
	}
	for child, r := range s.tx.referencesTo(t) {
		x, action, gone := &t.indexes[t.indexPlace(r.index)], r.Actions[verb], map[entry]bool{}
		for i, e := range before {
			key, complete := t.reference(x.Columns, e, x)
			_, kept := x.rows.Get(key)
			if kept && action != "" && after != nil { // an action follows the row, even if another takes its key
				now, _ := t.reference(x.Columns, after[i], x)
				kept = now == key
			}
			if complete && !kept {
				gone[key] = true
			}
		}
		if r.disabled || len(gone) == 0 {
			continue
		}
		for e := range child.rows().Scan {
			if key, _ := child.reference(r.Columns, e, x); gone[key] && action != "" {
				value.Refuse("ON %s %s of the foreign key '%s', which would change rows of '%s'", verb, action, r.Name, child.name)
			} else if gone[key] {
				s.raiseConflict(verb, "REFERENCE", r, child)
			}
		}
	}
}
