package destination

import (
	"slices"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// mode is how a destination table represents its source's changes. The applier stages, fences, parks and checks in
// the same way for every mode. A mode only returns statements, and runs none.
type mode interface {
	// columns returns the mode's own, which follow the source's.
	columns() []ownColumn
	// ordinal names the own column that orders a key's rows. It is empty if a key has one row.
	ordinal() string
	// live returns the rows that stand for the source's present ones, as they are written after FROM. verify reads these.
	live(t *Table) string

	// keep returns the changes of a batch that are worth staging, in order.
	keep(t *Table, changes []Change) []Change
	// complete returns the statements that give staged rows what they lack, and reduce those that then delete the rows
	// which are not to be applied. Both write only to the staging table. repeats is false if no exact key is staged twice.
	complete(t *Table, repeats bool) []string
	reduce(t *Table, repeats bool) []string
	// deletes and writes apply the staged rows. To find a refused row, the applier undoes them and asks for smaller spans.
	deletes(t *Table, r span) []string
	writes(t *Table) step
	// writesAtOnce does what all of writes does, in a commit that looks for no refused row.
	writesAtOnce(t *Table) []string
	// landing says where the staged rows must then be found.
	landing(t *Table) landing

	// sweep ends the live rows that meet a condition, because the source no longer has them as of an LSN.
	sweep(t *Table, condition string, lsn schema.LSN) removal
}

// step is one way to apply staged rows: setup, then rows for any spans, then finish.
type step struct {
	setup  []string
	rows   func(*Table, span) []string
	finish string
}

// all returns the statements that take the step for every staged row.
func (s step) all(t *Table) []string {
	return slices.Concat(s.setup, s.rows(t, span{}), []string{s.finish})
}

// landing pairs what a commit has written, s, with the table's rows, t. written and rows are as after FROM.
type landing struct {
	written, rows, on string
	// own holds the conditions that the mode's own columns meet.
	own []string
	// undeleted is the live rows that a staged delete should have ended, as after FROM, or empty.
	undeleted string
}

// removal is a statement, and the rows that it must leave none of, as they are written after FROM.
type removal struct{ statement, rows string }

func modeOf(layout rules.Layout) mode {
	switch layout.Mode {
	case rules.SoftDelete:
		return softDelete{}
	case rules.History:
		return history{}
	case rules.Log:
		return eventLog{}
	}
	return mirror{}
}
