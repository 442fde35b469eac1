package engine

import (
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// table is one version of a table's definition and rows. Versions share their
// slices, so a change replaces a slice rather than writing into it.
type table struct {
	id           int
	name         syntax.Name
	system       bool
	created      value.Value
	modified     value.Value
	columns      []column
	lastColumnID int
	partition    int // its id, which every rebuild changes
	placement    syntax.Placement
	indexes      []index // the first holds every row; a heap's has no columns
	lastRow      int64   // the key of a heap's newest row
	identities   int64   // identity values handed out
	scratch      []byte  // for whoever may change the table

	rules    []rule
	children []int // the tables that have had a foreign key to this one

	view     *syntax.DefineView // of a view
	triggers []trigger
	isImage  bool // of a trigger's inserted or deleted
	tracking tracking

	untracked bool      // of a source table whose enabling broke off
	instances []int     // of a source table: the ids of its change tables
	instance  *instance // of a change table
}

type column struct {
	syntax.ColumnDef
	id int
	// absent is the value in rows that were stored before the column was added.
	absent value.Value
}

type index struct {
	syntax.IndexDef
	id        int
	positions []int
	disabled  bool                 // of a unique index, whose Unique is off meanwhile
	rows      *btree.BTreeG[entry] // empty while the index is disabled

	function              *partitionFunction // nil unless the index is partitioned
	scheme, partitionedBy int
}

func (x *index) descends(part int) bool { return x.Descending != nil && x.Descending[part] }

// appendSortKey appends bytes that sort as a value does in a direction. Descending, NULL is last, and still no key starts with 0xFF.
func appendSortKey(key []byte, t value.Type, v value.Value, descending bool) []byte {
	start := len(key)
	key = value.AppendKey(key, t, v)
	if descending {
		key[start] = 1 - key[start]
		for i := start + 1; i < len(key); i++ {
			key[i] = ^key[i]
		}
	}
	return key
}

// entry is a packed row under its key in an index.
type entry struct{ key, row string }

// newEntry packs a row after the key in a buffer, so that both take one allocation.
func newEntry(buffer *[]byte, row []value.Value) entry {
	keySize := len(*buffer)
	*buffer = value.Pack(*buffer, row)
	both := string(*buffer)
	return entry{both[:keySize], both[keySize:]}
}

func newRows() *btree.BTreeG[entry] {
	return btree.NewBTreeGOptions(func(a, b entry) bool { return a.key < b.key }, btree.Options{NoLocks: true})
}

// newHeap returns an empty table without indexes.
func newHeap(columns []syntax.ColumnDef) *table {
	t := &table{indexes: []index{{rows: newRows()}}, lastColumnID: len(columns)}
	for i, def := range columns {
		t.columns = append(t.columns, column{ColumnDef: def, id: i + 1})
	}
	return t
}

func (t *table) clone() *table {
	c := *t
	c.indexes = slices.Clone(t.indexes)
	for i := range c.indexes {
		c.indexes[i].rows = c.indexes[i].rows.Copy()
	}
	if t.tracking.log != nil {
		c.tracking.log = t.tracking.log.clone()
	}
	return &c
}

func (t *table) rows() *btree.BTreeG[entry] { return t.indexes[0].rows }

// position returns the place of a column, or -1.
func (t *table) position(name string) int {
	name = strings.TrimRight(name, " ")
	for i := range t.columns {
		if strings.EqualFold(strings.TrimRight(t.columns[i].Name, " "), name) {
			return i
		}
	}
	return -1
}

func (t *table) mustPosition(name string) int {
	at := t.position(name)
	if at < 0 {
		value.Raise(207, "Invalid column name '%s'.", name)
	}
	return at
}

func (t *table) unpack(row []value.Value, packed string) {
	for i := value.Unpack(row, packed); i < len(row); i++ {
		row[i] = t.columns[i].absent
	}
}

func (t *table) values(e entry) []value.Value {
	row := make([]value.Value, len(t.columns))
	t.unpack(row, e.row)
	return row
}

// keyOf returns the key, or the start of the keys, with the given leading values.
func (t *table) keyOf(values ...value.Value) string {
	var key []byte
	for i, v := range values {
		key = value.AppendKey(key, t.columns[t.indexes[0].positions[i]].Type, v)
	}
	return string(key)
}

// lookup returns the row with a key, or nil.
func (t *table) lookup(key ...value.Value) []value.Value {
	if e, ok := t.rows().Get(entry{key: t.keyOf(key...)}); ok {
		return t.values(e)
	}
	return nil
}

// put adds or replaces a row of a table that has one index and no constraints.
func (t *table) put(row ...value.Value) {
	t.scratch = t.appendKey(t.scratch[:0], 0, row)
	t.rows().Load(newEntry(&t.scratch, row))
}

// purge removes a span of keys from a table that has one index.
func (t *table) purge(keys span) {
	t.rows().DeleteRange(entry{key: keys.low}, entry{key: keys.high}, &btree.DeleteRangeOptions{NoReturn: true})
}

// appendKey appends a row's key in an index. For a heap it takes a new one.
func (t *table) appendKey(key []byte, index int, row []value.Value) []byte {
	x := &t.indexes[index]
	if x.positions == nil {
		t.lastRow++
		return value.AppendKey(key, bigintType, value.OfInt(t.lastRow))
	}
	if x.function != nil {
		key = append(key, x.partitionPrefix(x.function.number(row[x.partitionedBy]))...)
	}
	for part, at := range x.positions {
		key = appendSortKey(key, t.columns[at].Type, row[at], x.descends(part))
	}
	return key
}

// span is the keys from low up to, but not including, high.
type span struct{ low, high string }

// spanOf returns the keys that start with a prefix.
func spanOf(prefix string) span { return span{prefix, prefix + "\xff"} }

// scan visits the span's entries, and reports whether yield accepted all.
func (s span) scan(rows *btree.BTreeG[entry], descending bool, yield func(entry) bool) bool {
	more := true
	visit := func(e entry) bool {
		if e.key < s.low || e.key >= s.high {
			return descending && e.key == s.high
		}
		more = yield(e)
		return more
	}
	if descending {
		rows.Descend(entry{key: s.high}, visit)
	} else {
		rows.Ascend(entry{key: s.low}, visit)
	}
	return more
}

// indexPlace returns the place of an index, or -1.
func (t *table) indexPlace(name string) int {
	return slices.IndexFunc(t.indexes, func(x index) bool { return fold(x.Name) == fold(name) })
}
