package engine

import (
	"cmp"
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// trigger is an AFTER trigger. It is in its table's schema.
type trigger struct {
	*syntax.DefineTrigger
	id                int
	disabled          bool
	created, modified value.Value
}

// firing is a trigger that is running.
type firing struct {
	trigger, depth int
	// images holds inserted and deleted.
	images map[string]*table
}

// findTrigger returns a trigger's table and its place there, or nil.
func (tx *transaction) findTrigger(name syntax.Name) (*table, int) {
	for _, t := range tx.allTables() {
		for at, g := range t.triggers {
			if nameKey(syntax.Name{Schema: t.name.Schema, Object: g.Name.Object}) == nameKey(name) {
				return t, at
			}
		}
	}
	return nil, -1
}

// editTriggers returns a table whose list of triggers the statement may change.
func (s *Session) editTriggers(t *table) *table {
	t = s.tx.edit(t)
	t.triggers = slices.Clone(t.triggers)
	return t
}

func (s *Session) defineTrigger(node *syntax.DefineTrigger) {
	if s.hold(s.tx.db.writer); isTemporary(node.Table) || s.tx.find(node.Table) == nil || s.tx.find(node.Table).view != nil {
		value.Raise(8197, "The object '%s' does not exist or is invalid for this operation.", node.Table)
	}
	if s.noANSINulls || s.noQuotedNames {
		value.Refuse("a trigger that is created while ANSI_NULLS or QUOTED_IDENTIFIER is OFF")
	}
	t := s.editTriggers(s.userTable(node.Table))
	name := syntax.Name{Schema: cmp.Or(node.Name.Schema, t.name.Schema), Object: node.Name.Object}
	if fold(name.Schema) != fold(t.name.Schema) {
		value.Raise(2103, "Cannot create trigger '%s' because its schema is different from the schema of the target table or view.", name)
	}
	owner, at := s.tx.findTrigger(name)
	checkModule(node.Module, owner != nil || s.tx.find(name) != nil)
	now := s.server.now(value.DateTime)
	switch {
	case owner == nil && s.tx.find(name) == nil:
		t.triggers = append(t.triggers, trigger{DefineTrigger: node, id: s.server.newID(), created: now, modified: now})
	case owner != t:
		value.Raise(2110, "Cannot alter trigger '%s' on '%s' because this trigger does not belong to this object.", name, node.Table)
	default:
		t.triggers[at].DefineTrigger = node
		t.triggers[at].modified = now
	}
}

func (s *Session) dropTrigger(c *syntax.Command) {
	s.hold(s.tx.db.writer)
	if owner, at := s.tx.findTrigger(c.Name); owner != nil {
		t := s.editTriggers(owner)
		t.triggers = slices.Delete(t.triggers, at, at+1)
	} else {
		dropMissing(c)
	}
}

// switchTrigger leaves modify_date alone, since no document says that it moves.
func (s *Session) switchTrigger(node *syntax.SwitchTrigger) {
	t := s.editTriggers(s.writable(node.Table))
	all := node.Trigger.Object == ""
	found := all
	for i := range t.triggers {
		if g := &t.triggers[i]; all || fold(g.Name.Object) == fold(node.Trigger.Object) {
			g.disabled = node.Disable
			found = true
		}
	}
	if !found {
		value.Raise(1088, "Cannot find the object \"%s\" because it does not exist or you do not have permissions.", node.Trigger)
	}
}

// fire runs a table's triggers once for a statement, even one that met no row. No order of triggers or of rows is
// promised, so both go backwards. A trigger does not fire itself.
func (s *Session) fire(t *table, event string, before, after []entry) {
	for _, g := range slices.Backward(t.triggers) {
		if !g.disabled && slices.Contains(g.Events, event) && (s.firing == nil || s.firing.trigger != g.id) {
			s.runTrigger(g, map[string]*table{"deleted": t.image(before), "inserted": t.image(after)})
		}
	}
}

func (t *table) image(entries []entry) *table {
	image := newHeap(nil)
	image.columns = t.columns
	image.isImage = true
	for _, e := range slices.Backward(entries) {
		image.put(t.values(e)...)
	}
	return image
}

// runTrigger runs a body in its statement's transaction, with variables and options of its own. Any error dooms that transaction.
func (s *Session) runTrigger(g trigger, images map[string]*table) {
	defer s.enterModule()()
	caller, outer, depth, savepoints := s.frame, s.firing, s.depth, s.tx.savepoints
	defer func() {
		s.frame, s.firing, s.depth, s.tx.savepoints = caller, outer, depth, savepoints
	}()
	s.variables = map[string]*Parameter{}
	s.xactAbort = true
	s.depth++
	s.firing = &firing{trigger: g.id, depth: s.depth, images: images}
	s.tx.savepoints = []savepoint{s.tx.mark("")} // keeps what would undo the statement
	if err := value.Catch(func() { s.runBatch(g.Body) }); err != nil {
		s.doomed = true
		panic(err)
	}
}

// image returns inserted or deleted, or nil for another name and outside a trigger.
func (f *firing) image(name syntax.Name) *table {
	if f == nil || name.Schema != "" {
		return nil
	}
	return f.images[fold(name.Object)]
}
