package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func (s *Session) createSchema(name string) {
	changed := s.changeSettings()
	if changed.schemaID(name) != 0 {
		value.Raise(2714, "There is already an object named '%s' in the database.", name)
	}
	changed.schemas = append(slices.Clip(changed.schemas), name)
}

const firstAliasID = 257

// aliasID returns the user_type_id of an alias type, or zero.
func (s settings) aliasID(name syntax.Name) int {
	if at := slices.IndexFunc(s.aliases, func(a *syntax.CreateType) bool { return nameKey(a.Name) == nameKey(name) }); at >= 0 {
		return firstAliasID + at
	}
	return 0
}

func (s *Session) createType(node *syntax.CreateType) {
	changed := s.changeSettings()
	if changed.aliasID(node.Name) != 0 {
		value.Raise(219, "The type '%s' already exists, or you do not have permission to create it.", node.Name)
	}
	changed.aliases = append(slices.Clip(changed.aliases), node)
}

// resolved gives a column of an alias type its base type and nullability.
func (s settings) resolved(def syntax.ColumnDef) syntax.ColumnDef {
	if id := s.aliasID(def.Alias); id != 0 {
		alias := s.aliases[id-firstAliasID]
		def.Type, def.NotNull = alias.Base, def.NotNull || alias.NotNull && !def.Null
	} else if def.Alias.Object != "" {
		value.Raise(2715, "Cannot find data type %s.", def.Alias)
	}
	return def
}

func (s *Session) createTable(node *syntax.CreateTable) *table {
	if s.holdFor(node.Table); strings.HasPrefix(node.Table.Object, "##") {
		value.Raise(value.Unsupported, "The stand-in has no global temporary tables.")
	}
	if isTemporary(node.Table) && len([]rune(node.Table.Object)) > 116 {
		value.Raise(193, "The object or column name starting with '%s' is too long. The maximum length is 116 characters.", node.Table.Object)
	}
	s.tx.find(node.Table) // refuses another database's
	settings, schemaID := s.tx.settings(), 1
	if node.Table.Schema != "" {
		schemaID = settings.schemaID(node.Table.Schema)
	}
	if schemaID == 0 {
		value.Raise(2760, "The specified schema name \"%s\" either does not exist or you do not have permission to use it.", node.Table.Schema)
	}
	t := newHeap(nil)
	t.id, t.created = s.server.newID(), s.server.now(value.DateTime)
	t.modified = t.created
	t.partition, t.placement = t.id, node.On
	t.name = syntax.Name{Schema: settings.schemas[schemaID-1], Object: node.Table.Object}
	s.extend(t, node.Columns, node.Indexes)
	s.tx.add(t)
	s.addRules(t, node.Rules, true)
	return t
}

// extend adds columns and indexes to a table that the statement may edit.
func (s *Session) extend(t *table, columns []syntax.ColumnDef, indexes []syntax.IndexDef) {
	old := *t
	t.columns, t.indexes = slices.Clone(t.columns), slices.Clone(t.indexes)
	for _, def := range columns {
		t.addColumn(s.tx.settings().resolved(def))
	}
	added := t.columns[len(old.columns):]
	rewrite := indexes != nil
	for i := range added {
		c := &added[i]
		if c.Computed != nil {
			sc := &scope{session: s}
			sc.addTable(t, t.name.Object)
			c.Type = sc.compile(c.Computed).typ
		}
		if s.noPadding && c.Type.HasLength() && !c.Type.Unicode() {
			value.Refuse("a %s column that is created under SET ANSI_PADDING OFF", c.Type.Name())
		}
		// A constant default is kept beside the rows, where capture does not see it.
		if fallback := s.defaultOf(c); c.generated() || c.NotNull && fallback.level != constantLevel {
			rewrite = true
		} else if c.NotNull && t.rows().Len() > 0 {
			if c.absent = fallback.eval(); !c.absent.Valid {
				value.Raise(4901, "ALTER TABLE only allows columns to be added that can contain nulls, or have a DEFAULT definition specified.")
			}
		}
	}
	for _, def := range indexes {
		t.addIndex(def, len(old.columns))
	}
	if !rewrite {
		return
	}
	s.rebuild(t, &old, func(from, to []value.Value) {
		copy(to, from)
		for i := range added {
			switch c, cell := &added[i], &to[len(from)+i]; {
			case c.Identity:
				*cell = t.nextIdentity(c)
			case c.Type.Kind == value.RowVersion:
				*cell = s.nextRowVersion()
			case c.NotNull:
				*cell = s.defaultOf(c).eval()
			}
		}
	})
}

func (t *table) addColumn(def syntax.ColumnDef) {
	if t.position(def.Name) >= 0 {
		value.Raise(2705, "Column names in each table must be unique. Column name '%s' in table '%s' is specified more than once.", def.Name, t.name)
	}
	if len(t.columns) == 1024 {
		value.Raise(1702, "Column '%s' in table '%s' exceeds the maximum of 1024 columns.", def.Name, t.name)
	}
	if def.Type.Kind == value.RowVersion && slices.ContainsFunc(t.columns, func(c column) bool { return c.Type.Kind == value.RowVersion }) && t.view == nil {
		value.Raise(2738, "A table can only have one timestamp column. Because table '%s' already has one, the column '%s' cannot be added.", t.name, def.Name)
	}
	def.NotNull = def.NotNull || def.Identity || def.Type.Kind == value.RowVersion && !def.Null
	t.lastColumnID++
	def.Default = t.namedDefault(def.Default, def.Name)
	t.columns = append(t.columns, column{ColumnDef: def, id: t.lastColumnID})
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

// addIndex defines an index; the columns from firstNew on come with it.
func (t *table) addIndex(def syntax.IndexDef, firstNew int) {
	x := index{IndexDef: def, id: 2}
	for _, other := range t.indexes {
		switch x.id = max(x.id, other.id+1); {
		case def.Primary && other.Primary:
			value.Raise(1779, "Table '%s' already has a primary key defined on it.", t.name)
		case def.Name != "" && fold(def.Name) == fold(other.Name):
			value.Raise(1913, "An index with name '%s' already exists on table '%s'.", def.Name, t.name)
		case def.Clustered && other.Clustered && !def.Primary:
			value.Raise(1902, "Cannot create more than one clustered index on table '%s'.", t.name)
		case other.Clustered:
			x.Clustered = false
		}
	}
	if x.Clustered {
		x.id = 1
		t.placement = cmp.Or(x.On, t.placement)
	}
	if x.Name == "" {
		x.Name = fmt.Sprintf("%s__%s__%08X%08X", either(x.Primary, "PK", "UQ"), t.name.Object, t.id, x.id)
	}
	for _, name := range def.Included {
		t.mustPosition(name)
	}
	for _, name := range def.Columns {
		at := t.position(name)
		if at < 0 {
			value.Raise(1911, "Column name '%s' does not exist in the target table or view.", name)
		}
		c := &t.columns[at]
		if !c.Type.Comparable() || c.Type.Size() == value.Max {
			value.Raise(1919, "Column '%s' in table '%s' is of a type that is invalid for use as a key column in an index.", name, t.name)
		}
		if def.Primary && (c.Null || !c.NotNull && at < firstNew) {
			value.Raise(8111, "Cannot define PRIMARY KEY constraint on nullable column in table '%s'.", t.name)
		}
		c.NotNull = c.NotNull || def.Primary
	}
	t.indexes = append(t.indexes, x)
}

// rebuild fills t, whose definition has changed, with old's rows as copyRow
// translates them. The primary key, if any, becomes the first index.
func (s *Session) rebuild(t, old *table, copyRow func(from, to []value.Value)) {
	indexes := []index{{}}
	for _, x := range t.indexes {
		x.positions = nil
		for _, name := range x.Columns {
			x.positions = append(x.positions, t.mustPosition(name))
		}
		if x.positions != nil {
			s.tx.settings().place(t, &x)
		}
		if x.Primary {
			indexes[0] = x
		} else if x.positions != nil {
			indexes = append(indexes, x)
		}
	}
	for i := range indexes {
		indexes[i].rows = newRows()
	}
	t.indexes, t.partition = indexes, s.server.newID()
	w, from := s.newWriter(t), make([]value.Value, len(old.columns))
	for e := range old.rows().Scan {
		old.unpack(from, e.row)
		clear(w.row)
		copyRow(from, w.row)
		w.complete()
		w.store(w.pack())
	}
}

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

// defaultID is the object id of a column's default, or zero. It lies above those of tables.
func (t *table) defaultID(c *column) int {
	if c.Default == nil {
		return 0
	}
	return 1<<30 | t.id<<10 | c.id
}

// namedDefault returns a column's default, which may be nil, with the name that the server gives to one without.
func (t *table) namedDefault(fallback *syntax.Default, column string) *syntax.Default {
	if fallback == nil || fallback.Name != "" {
		return fallback
	}
	return &syntax.Default{Name: fmt.Sprintf("DF__%s__%s__%08X", t.name.Object, column, t.id), Text: fallback.Text, Value: fallback.Value}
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

func (s *Session) dropTable(c *syntax.Command) {
	s.holdFor(c.Name)
	if s.tx.find(c.Name) == nil {
		dropMissing(c)
		return
	}
	t := s.userTable(c.Name)
	s.unreferenced(t, 3726, "drop")
	for _, id := range t.instances {
		s.dropInstance(id)
	}
	s.tx.remove(t)
}

// dropAbsent serves the scripts that begin by dropping whatever they create.
func (s *Session) dropAbsent(c *syntax.Command) {
	in := s.tx.settings()
	if map[string]bool{"DROP SCHEMA": in.schemaID(c.Name.Object) != 0, "DROP TYPE": in.aliasID(c.Name) != 0, "DROP FUNCTION": in.function(c.Name) != nil}[c.Verb] {
		value.Refuse("%s", c.Verb)
	}
	dropMissing(c)
}

func dropMissing(c *syntax.Command) {
	if !c.IfExists {
		kind := strings.ToLower(strings.TrimPrefix(c.Verb, "DROP "))
		value.Raise(3701, "Cannot drop the %s '%s', because it does not exist or you do not have permission.", kind, c.Name)
	}
}

// userTable is writable for the statements that would leave capture without its tables.
func (s *Session) userTable(name syntax.Name) *table {
	t := s.writable(name)
	if t.system {
		value.Raise(value.Unsupported, "The stand-in cannot drop or rename the system table '%s'.", name)
	}
	return t
}

func (s *Session) truncate(name syntax.Name) {
	t := s.tx.edit(s.writable(name))
	if len(t.instances) > 0 {
		value.Raise(4711, "Cannot truncate table '%s' because it is published for replication or enabled for Change Data Capture.", name)
	}
	s.unreferenced(t, 4712, "truncate")
	t.identities = 0
	s.rebuild(t, newHeap(nil), nil)
	if t.tracking.log != nil {
		s.beginTracking(t)
	}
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
