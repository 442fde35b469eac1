package destination

import (
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Table is a source table bound to its destination table.
type Table struct {
	db           *connection
	books        *bookkeeping
	checkpointer *checkpointer
	tables       *tableSet
	applier      *applier

	layout   rules.Layout
	mode     mode
	intent   Intent
	source   *schema.Table
	record   record
	existing *Existing
	target   string // the quoted name

	columns []Column         // those that are written; the companions come last
	key     []Column         // in key order
	own     []ownColumn      // those of the mode and the metadata
	extras  []ExistingColumn // the destination's own, unless generated
	// index has the key's columns in the order of a plain unique index on just them, and then the mode's ordinal.
	// It is nil if there is none.
	index []Column
	// leads is set if such an index starts with the key's first column.
	leads bool
	// uniques are the rules that rows with different keys can break.
	uniques []Unique
	// height is the longest chain of tables that refer to this one, where foreign keys set the order of a commit.
	height int

	// FirstProof is the proof that an enrolment stores with the table's new positions. The enrolment may add to it.
	FirstProof Proof
	// Held has commits leave the table out. Its changes stay staged for the first commit after it is cleared.
	Held bool

	listing keyList // zero unless a sweep is under way
	staging Staging // zero until first used
	runs    Staging // a history's versions, within a commit
	// deletedBytes counts the rows that staging has had since it was last cleared.
	deletedBytes int
	pending      pending
	pause        directPause
	// wholeCommits is set if the table is known to have no part of a source commit without the rest.
	wholeCommits bool
	// inCommit is set while the table is in applier.staged.
	inCommit bool
}

func (t *Table) keyed() bool { return t.index != nil }

// KeepsEvents reports whether the table needs every event, and not just each key's last.
func (t *Table) KeepsEvents() bool { return t.layout.Mode.KeepsEvents() }

// KeepsPast reports whether the table holds rows that the source no longer has.
func (t *Table) KeepsPast() bool { return t.layout.Mode.KeepsPast() }
