package engine

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// object is a table, a view, a trigger or a constraint, as sys.objects has it. A table's parts show to whoever sees the table.
type object struct {
	id, parent        int
	name              syntax.Name
	kind              string
	created, modified value.Value
	system            bool
	definition        value.Value
	events            []string
}

func (s *Session) objectsOf(t *table) []object {
	definition := func(m syntax.Module) value.Value { return value.Value{S: m.Text, Valid: s.may(viewDefinition, t.name)} }
	objects := []object{{id: t.id, name: t.name, kind: "U ", created: t.created, modified: t.modified, system: t.system}}
	if t.view != nil {
		objects[0].kind = "V "
		objects[0].definition = definition(t.view.Module)
	}
	in := func(name string) syntax.Name { return syntax.Name{Schema: t.name.Schema, Object: name} }
	constraint := func(id int, name, kind string) {
		objects = append(objects, object{id: id, parent: t.id, name: in(name), kind: kind, created: t.created, modified: t.created, system: t.system})
	}
	for _, g := range t.triggers {
		objects = append(objects, object{g.id, t.id, in(g.Name.Object), "TR", g.created, g.modified, false, definition(g.Module), g.Events})
	}
	for _, r := range t.rules {
		constraint(r.id, r.Name, either(r.Check == nil, "F ", "C "))
	}
	for i := range t.indexes {
		if x := &t.indexes[i]; x.Constraint {
			constraint(1<<29|t.id<<10|x.id, x.Name, either(x.Primary, "PK", "UQ"))
		}
	}
	for i := range t.columns {
		if c := &t.columns[i]; c.Default != nil {
			constraint(t.defaultID(c), c.Default.Name, "D ")
		}
	}
	return objects
}

func (s *Session) objects() (all []object) {
	for _, t := range s.tx.allTables() {
		if s.sees(t) {
			all = append(all, s.objectsOf(t)...)
		}
	}
	return all
}

func (s *Session) objectID(args []value.Value) value.Value {
	name := parseName(args[0].S)
	var candidates []object
	if t := s.tx.find(name); t == nil {
		candidates = s.objects()
	} else if s.sees(t) && (!isTemporary(name) || name.Schema == "tempdb") {
		candidates, name = s.objectsOf(t), t.name
	}
	for _, o := range candidates {
		if strings.EqualFold(o.name.Object, name.Object) && nameKey(o.name) == nameKey(name) {
			return value.Value{N: int64(o.id), Valid: len(args) == 1 || fold(args[1].S) == fold(o.kind)}
		}
	}
	return value.Null
}

var objectsView = wholeView(`object_id int, name sysname, schema_id int, parent_object_id int, type char(2), create_date datetime,
	modify_date datetime, is_ms_shipped bit`, func(s *Session, out *table) {
	for _, o := range s.objects() {
		out.put(number(o.id), text(o.name.Object), number(s.tx.settings().schemaID(o.name.Schema)), number(o.parent), text(o.kind),
			o.created, o.modified, bit(o.system))
	}
})

// oldObjectsView is sysobjects, by which older scripts look for what to drop.
var oldObjectsView = wholeView("id int, name sysname, type char(2), xtype char(2), sysstat smallint", func(s *Session, out *table) {
	for _, o := range s.objects() {
		out.put(number(o.id), text(o.name.Object), text(either(o.kind == "PK" || o.kind == "UQ", "K ", o.kind)), text(o.kind),
			number(map[string]int{"V ": 2, "U ": 3, "TR": 8}[o.kind]))
	}
})

var modulesView = wholeView("object_id int, definition nvarchar(max)", func(s *Session, out *table) {
	for _, o := range s.objects() {
		if o.kind == "V " || o.kind == "TR" {
			out.put(number(o.id), o.definition)
		}
	}
})

var viewsView = objectView(`object_id int, name sysname, schema_id int, create_date datetime, modify_date datetime,
	is_ms_shipped bit`, func(s *Session, t, out *table) {
	if t.view != nil {
		out.put(number(t.id), text(t.name.Object), number(s.tx.settings().schemaID(t.name.Schema)), t.created, t.modified, bit(false))
	}
})

var triggersView = tableView(`parent_id int, name sysname, object_id int, parent_class tinyint, create_date datetime,
	modify_date datetime, is_disabled bit`, func(_ *Session, t, out *table) {
	for _, g := range t.triggers {
		out.put(number(t.id), text(g.Name.Object), number(g.id), number(1), g.created, g.modified, bit(g.disabled))
	}
})

var triggerEventsView = wholeView("object_id int, type int, type_desc nvarchar(128)", func(s *Session, out *table) {
	for _, o := range s.objects() {
		for _, event := range o.events {
			out.put(number(o.id), number(1+slices.Index([]string{"INSERT", "UPDATE", "DELETE"}, event)), text(event))
		}
	}
})
