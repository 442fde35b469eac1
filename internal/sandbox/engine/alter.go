package engine

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func (s *Session) alterTable(node *syntax.AlterTable) {
	if node.IfExists && !slices.ContainsFunc(s.objectsOf(s.writable(node.Table)), func(o object) bool { return fold(o.name.Object) == fold(node.DropConstraint) }) {
		return
	}
	t := s.tx.edit(s.writable(node.Table))
	t.modified = s.server.now(value.DateTime)
	switch {
	case node.Alter != nil:
		s.alterColumn(t, s.tx.settings().resolved(*node.Alter))
	case node.DropConstraint != "":
		s.dropConstraint(t, node.DropConstraint)
	case node.Switch != "":
		s.switchRules(t, node)
	case node.DropColumns == nil:
		s.extend(t, node.Add.Columns, node.Add.Indexes)
		s.addRules(t, node.Add.Rules, node.Validate)
		for _, fallback := range node.Add.Defaults {
			s.addDefault(t, fallback)
		}
	}
	for _, name := range node.DropColumns {
		s.dropColumn(t, name)
	}
	if len(t.instances) > 0 && node.Text != "" {
		s.tx.record(record{source: t.id, columns: t.columns, instances: t.instances, ddl: node.Text, ddlAt: s.tx.db.lastLSN.Add(1)})
	}
}

// unindexed refuses to change a column that an index holds.
func (t *table) unindexed(at int) {
	for _, x := range t.indexes {
		if slices.Contains(x.positions, at) {
			value.Raise(5074, "The object '%s' is dependent on column '%s'.", x.Name, t.columns[at].Name)
		}
	}
}

func (s *Session) dropColumn(t *table, name string) {
	old, at := *t, t.position(name)
	if at < 0 || len(t.columns) == 1 {
		value.Raise(4924, "ALTER TABLE DROP COLUMN failed because column '%s' does not exist in table '%s', or is its last.", name, t.name)
	}
	if t.unindexed(at); t.columns[at].Default != nil {
		value.Raise(5074, "The object '%s' is dependent on column '%s'.", t.columns[at].Default.Name, name)
	}
	t.columns = slices.Delete(slices.Clone(t.columns), at, at+1)
	s.rebuild(t, &old, func(from, to []value.Value) {
		copy(to, from[:at])
		copy(to[at:], from[at+1:])
	})
}

func (s *Session) alterColumn(t *table, def syntax.ColumnDef) {
	old, at := *t, t.mustPosition(def.Name)
	if t.columns = slices.Clone(t.columns); def.Masked {
		t.columns[at].Masked = true
		return
	}
	was := t.columns[at].Type
	if widened := was.Kind == def.Type.Kind && was.HasLength() && !was.Padded() && def.Type.Length >= was.Length; !widened && was != def.Type {
		t.unindexed(at)
	}
	convert := value.Converter(was, def.Type, false)
	t.columns[at].Type, t.columns[at].Alias, t.columns[at].NotNull = def.Type, def.Alias, def.NotNull
	s.rebuild(t, &old, func(from, to []value.Value) {
		copy(to, from)
		to[at] = convert(from[at])
	})
}

func (s *Session) addDefault(t *table, fallback *syntax.Default) {
	t.columns = slices.Clone(t.columns)
	c := &t.columns[t.mustPosition(fallback.For)]
	if c.Default != nil {
		value.Raise(1781, "Column already has a DEFAULT bound to it.")
	} else if c.generated() {
		value.Raise(1752, "Column '%s' in table '%s' is invalid for creating a default constraint.", c.Name, t.name.Object)
	}
	c.Default = t.namedDefault(fallback, c.Name)
	s.defaultOf(c) // refuses now what no INSERT could run
}

func (s *Session) dropConstraint(t *table, name string) {
	for at := range t.columns {
		if c := &t.columns[at]; c.Default != nil && fold(c.Default.Name) == fold(name) {
			t.columns = slices.Clone(t.columns)
			t.columns[at].Default = nil
			return
		}
	}
	if at := slices.IndexFunc(t.rules, func(r rule) bool { return fold(r.Name) == fold(name) }); at >= 0 {
		t.rules = slices.Delete(slices.Clone(t.rules), at, at+1)
		return
	}
	for child, r := range s.tx.referencesTo(t) {
		if fold(r.index) == fold(name) {
			value.Raise(3725, "The constraint '%s' is being referenced by table '%s', foreign key constraint '%s'.", name, child.name.Object, r.Name)
		}
	}
	old, at := *t, t.indexPlace(name)
	if at < 0 {
		value.Raise(3728, "'%s' is not a constraint.", name)
	}
	if at == 0 && t.tracking.log != nil {
		value.Raise(3735, "The primary key constraint '%s' on table '%s' cannot be dropped because change tracking is enabled on the table.", name, t.name.Object)
	}
	for _, id := range t.instances {
		if s.tx.table(id).instance.index == t.indexes[at].Name {
			value.Raise(3727, "Could not drop '%s' because change data capture uses it.", name)
		}
	}
	t.indexes = slices.Delete(slices.Clone(t.indexes), at, at+1)
	s.rebuild(t, &old, copyRow)
}

// switchRows moves a table's only partition to an empty table. Neither the change tables nor the DDL history show it.
func (s *Session) switchRows(node *syntax.SwitchRows) {
	oldSource, oldTarget := s.writable(node.Source), s.writable(node.Target)
	if oldSource.tracking.log != nil || oldTarget.tracking.log != nil {
		value.Raise(4900, "The ALTER TABLE SWITCH statement failed. It is not possible to switch the partition of a table that has change tracking enabled.")
	}
	if oldTarget.rows().Len() > 0 {
		value.Raise(4905, "ALTER TABLE SWITCH statement failed. The target table '%s' must be empty.", node.Target)
	}
	alike := func(a, b column) bool { return a.Name == b.Name && a.Type == b.Type && a.NotNull == b.NotNull }
	if !slices.EqualFunc(oldSource.columns, oldTarget.columns, alike) {
		value.Raise(4943, "ALTER TABLE SWITCH statement failed because the columns of '%s' and '%s' differ.", node.Source, node.Target)
	}
	source, target := s.tx.edit(oldSource), s.tx.edit(oldTarget)
	s.rebuild(target, oldSource, copyRow)
	s.rebuild(source, oldTarget, copyRow)
	source.modified = s.server.now(value.DateTime)
	target.modified = source.modified
	source.partition, target.partition = oldTarget.partition, oldSource.partition
}

// alterIndex rebuilds, disables or drops an index. The DDL history shows none of them.
func (s *Session) alterIndex(node *syntax.AlterIndex) {
	if t := s.tx.find(node.Table); node.IfExists && (t == nil || t.indexPlace(node.Index) < 0) {
		return
	}
	old := s.writable(node.Table)
	t := s.tx.edit(old)
	at := t.indexPlace(node.Index)
	if at < 0 {
		value.Raise(2727, "Cannot find index '%s'.", node.Index)
	}
	switch x := &t.indexes[at]; {
	case node.Action == "REBUILD":
		x.Unique, x.disabled = x.Unique || x.disabled, false
	case x.Constraint || x.Clustered || !x.Unique && node.Action == "DISABLE":
		value.Raise(value.Unsupported, "The stand-in drops only plain indexes, and disables only unique ones.")
	case node.Action == "DISABLE":
		x.Unique, x.disabled = false, true
	default:
		t.indexes = slices.Delete(t.indexes, at, at+1)
	}
	s.rebuild(t, old, copyRow)
}

func (s *Session) rename(args arguments) {
	if strings.EqualFold(args["@objtype"].S, "COLUMN") {
		s.renameColumn(args["@objname"].S, args["@newname"].S)
		return
	}
	if kind := args["@objtype"].S; kind != "" && !strings.EqualFold(kind, "OBJECT") {
		value.Raise(15249, "Error: Explicit @objtype '%s' is unrecognized.", kind)
	}
	name := parseName(args["@objname"].S)
	if s.tx.find(name) == nil {
		value.Raise(15225, "No item by the name of '%s' could be found in the current database.", args["@objname"].S)
	}
	t := s.tx.edit(s.userTable(name))
	s.tx.remove(t)
	t.name.Object = args["@newname"].S
	s.tx.add(t)
}

func (s *Session) renameColumn(old, name string) {
	dot := strings.LastIndex(old, ".")
	t := s.tx.edit(s.userTable(parseName(old[:max(dot, 0)])))
	if len(t.instances) > 0 {
		value.Raise(4928, "Cannot alter column '%s' because it is 'enabled for Replication or Change Data Capture'.", old[dot+1:])
	}
	t.columns = slices.Clone(t.columns)
	t.columns[t.mustPosition(parseName(old[dot+1:]).Object)].Name = name
}
