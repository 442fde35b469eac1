package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func (s *Session) createTable(node *syntax.CreateTable) *table {
	if s.holdFor(node.Table); strings.HasPrefix(node.Table.Object, "##") {
		value.Raise(value.Unsupported, "The stand-in has no global temporary tables.")
	}
	if isTemporary(node.Table) && len([]rune(node.Table.Object)) > 116 {
		value.Raise(193, "The object or column name starting with '%s' is too long. The maximum length is 116 characters.", node.Table.Object)
	}
	s.tx.find(node.Table) // refuses another database's
	settings := s.tx.settings()
	schemaID := settings.schemaID(cmp.Or(node.Table.Schema, "dbo"))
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

func copyRow(from, to []value.Value) { copy(to, from) }

// rebuild fills t, whose definition has changed, with old's rows as translate
// writes them. The primary key, if any, becomes the first index.
func (s *Session) rebuild(t, old *table, translate func(from, to []value.Value)) {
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
		translate(from, w.row)
		w.complete()
		w.store(w.pack())
	}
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
	if c.Verb == "DROP SCHEMA" && in.schemaID(c.Name.Object) != 0 || c.Verb == "DROP TYPE" && in.aliasID(c.Name) != 0 ||
		c.Verb == "DROP FUNCTION" && in.functions[nameKey(c.Name)] != nil {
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
