package engine

import (
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func copyRow(from, to []value.Value) { copy(to, from) }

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
