package destination

import "slices"

// A record's has_rows says that lsnflow has left rows in the table, so a table that is then found empty was emptied by others.

// checkNotEmptied queues its check. It reads the record and the table in one statement, as a shared worker may commit between two.
func (t *Table) checkNotEmptied() {
	t.db.existsLater(func(emptied bool) error {
		if emptied {
			return t.changedError()
		}
		return nil
	}, t.books.own(recordsTable)+" WHERE "+ofTable+" AND has_rows = ? AND NOT EXISTS (SELECT 1 FROM "+t.target+")", t.books.tableArgs(t.source.Name, true)...)
}

// noteRows queues what keeps has_rows in step with a commit. That is nothing for a sole worker while the table plainly keeps rows.
func (t *Table) noteRows() {
	p, shared := &t.pending, t.checkpointer.shared
	wrote := p.direct != nil || p.toWrite > 0 && !p.refused
	switch {
	case t.KeepsEvents():
		t.recountRows() // a delete can add a row, and a write none
	case wrote && (p.wasEmpty || shared):
		t.setHasRows(true)
	case wrote:
	case shared && p.deletes:
		// The rows that this worker sees may be those that another is deleting.
		t.setHasRows(false)
	case !shared && (p.deletes || p.wasEmpty):
		t.recountRows()
	}
}

func (t *Table) setHasRows(hasRows bool) {
	args := slices.Concat([]any{hasRows}, t.books.tableArgs(t.source.Name, !hasRows))
	t.db.execLater("UPDATE "+t.books.own(recordsTable)+" SET has_rows = ? WHERE "+ofTable+" AND has_rows = ?", args...)
}

// recountRows queues the setting of has_rows from the table, which no other worker may be writing.
func (t *Table) recountRows() {
	t.db.existsLater(func(hasRows bool) error {
		t.setHasRows(hasRows)
		return nil
	}, t.target)
}
