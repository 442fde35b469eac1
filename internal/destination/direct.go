package destination

import (
	"context"
	"math"
	"slices"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// A commit loads new rows straight into their table, beside the changes that it stages. That a row is new is a guess,
// which the key's unique index checks: if it is wrong, the commit is undone and the rows are staged after all.

// longestPause is the most commits for which a table's refusals keep it from direct loads.
const longestPause = 1024

// directPause counts the commits that stage all of a table's rows after a refused load. Each refusal makes it longer.
type directPause struct{ length, left int }

func (p *directPause) begin() {
	p.length = min(max(4*p.length, 1), longestPause)
	p.left = p.length
}

// holds counts a commit, and reports whether it is one of the pause.
func (p *directPause) holds() bool {
	if p.left == 0 {
		return false
	}
	p.left--
	return true
}

// setNewRowsAside returns a commit's last batches without the rows that it will load directly.
func (a *applier) setNewRowsAside(ctx context.Context, last []Batch) ([]Batch, error) {
	last = slices.Clone(last)
	for i, batch := range last {
		t := batch.Table
		if len(batch.Changes) < bulkRows || !t.takesLoads() || t.pause.holds() {
			continue
		}
		direct, others := t.splitNew(batch.Changes)
		// Which of two rows gets a unique value depends on their order.
		if len(direct) < bulkRows || len(others) > 0 && len(t.uniques) > 0 {
			continue
		}
		t.pending.direct, last[i].Changes = direct, others
		withdraw := func(found bool) error {
			if found {
				t.pending.direct, last[i].Changes = nil, batch.Changes
			}
			return nil
		}
		// Only staged rows can replace parked ones.
		t.db.existsLater(withdraw, t.books.own(parkedTable)+" WHERE "+ofTable, t.books.tableArgs(t.source.Name)...)
		// A history's index would let a second first version in, if someone had pruned the key's earliest.
		if t.KeepsEvents() {
			t.db.existsLater(withdraw, t.keysFrom(t.lowestKey(direct)))
		}
	}
	return last, a.db.flush(ctx)
}

func (t *Table) lowestKey(changes []*Change) int64 {
	lowest := int64(math.MaxInt64)
	for _, change := range changes {
		lowest = min(lowest, change.Row[t.key[0].source].Int())
	}
	return lowest
}

// takesLoads reports whether a load would do all that an insert would, and be refused for a key that is there or staged.
func (t *Table) takesLoads() bool {
	knowsOwn := t.own == nil || t.layout.Mode == rules.History && !t.layout.Metadata && t.hasHighestKey()
	return knowsOwn && t.existing.TakesLoads && !t.existing.State.Intercepts && t.keyed() && !t.Held && !t.inCommit &&
		!slices.ContainsFunc(t.key, Column.folds) &&
		!slices.ContainsFunc(t.columns, func(c Column) bool { return c.Storage.Cast != "" || c.Storage.Lossy != "" })
}

// splitNew finds the new rows that are their keys' only changes, so that their order among the others does not matter.
func (t *Table) splitNew(changes []Change) (direct []*Change, others []Change) {
	if slices.ContainsFunc(changes, func(c Change) bool { return len(c.Row) != len(t.source.Columns) }) {
		return nil, changes // staging reports it
	}
	firsts, repeated := make(map[uint64]int, len(changes)), make([]bool, len(changes))
	for i := range changes {
		hash := t.keyHash(changes[i].Row)
		if first, seen := firsts[hash]; seen {
			repeated[first], repeated[i] = true, true
		} else {
			firsts[hash] = i
		}
	}
	direct = make([]*Change, 0, len(changes))
	for i := range changes {
		if change := &changes[i]; !repeated[i] && change.onlyAdds() && t.isLoadable(change.Row) {
			direct = append(direct, change)
		} else {
			others = append(others, *change)
		}
	}
	return direct, others
}

// onlyAdds is false for a late change, which also tells of the state before it.
func (c *Change) onlyAdds() bool { return c.New && !c.Delete && (c.Stamp == nil || !c.Stamp.Late) }

// isLoadable reports whether a row has every value, the table can hold each, and the key is one that an index compares.
func (t *Table) isLoadable(row schema.Row) bool {
	for i := range t.columns {
		c := &t.columns[i]
		if v := row[c.source]; v.IsUnavailable() || c.isKey && v.IsNull() || c.reason(v) != "" {
			return false
		}
	}
	return true
}

// directLoad returns the load of the rows that were set aside.
func (t *Table) directLoad() *Load {
	columns := slices.Clip(t.columns)
	for _, own := range t.own {
		columns = append(columns, t.db.controlColumn(own.name, own.holds))
	}
	changes, row := t.pending.direct, make(schema.Row, len(columns))
	return &Load{Into: t.target + " (" + t.writtenNames() + ")", Columns: columns, Count: len(changes), Row: func(i int) schema.Row {
		for at := range t.columns {
			c := &t.columns[at]
			row[at] = c.stored(changes[i].Row[c.source])
		}
		if t.own != nil {
			t.firstVersion(row[len(t.columns):], changes[i])
		}
		return row
	}}
}

// stageDirectRows stages what was to be loaded directly, and reports whether there was any. Those rows need no reducing.
func (a *applier) stageDirectRows(ctx context.Context) (bool, error) {
	var batches []Batch
	for _, t := range a.staged {
		if t.pending.direct == nil {
			continue
		}
		changes := make([]Change, len(t.pending.direct))
		for i, change := range t.pending.direct {
			changes[i] = *change
		}
		batches = append(batches, Batch{t, changes})
		t.pending.direct = nil
		t.pause.begin()
	}
	if err := a.stage(ctx, batches); err != nil {
		return false, err
	}
	for _, batch := range batches {
		a.db.changeLater("", nil, batch.Table.staging.Analyze)
	}
	return batches != nil, nil
}
