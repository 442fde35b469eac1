package destination

import (
	"slices"
	"strconv"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// mostDeletedBytes bounds the room that deleted rows keep in a staging table.
const mostDeletedBytes = 128 << 10

// stagingColumns returns the table's columns and then the four that describe a change: its order, its op, its
// unavailable columns as <c1><c2>, and why it is refused. Those of its stamp follow.
func (t *Table) stagingColumns() []Column {
	control := t.db.controlColumn
	text := schema.NewType("nvarchar", schema.Unbounded, 0, 0)
	columns := append(slices.Clip(t.columns), control("seq", numberType),
		control("op", schema.NewType("smallint", 0, 0, 0)), control("missing", text), control("refusal", text))
	if t.NeedsStamps() {
		columns = append(columns, t.db.stampColumns()...)
	}
	return columns
}

// newStaging names a temporary table. The caller creates it.
func (c *connection) newStaging(columns []Column) Staging {
	c.stagingTables++
	return c.dialect.Staging("lsnflow_staging_"+strconv.Itoa(c.stagingTables),
		list(columns, func(column Column) string { return column.staged + " " + column.Storage.Staged }))
}

// startStaging lists the table for the next commit, and queues the creation of its staging table on first use.
func (t *Table) startStaging() {
	if !t.inCommit {
		t.inCommit = true
		t.applier.staged = append(t.applier.staged, t)
	}
	if t.staging.Name != "" {
		return
	}
	t.staging = t.db.newStaging(t.stagingColumns())
	if t.layout.Mode == rules.History {
		t.runs = t.db.newStaging(t.db.runColumns())
	}
	t.db.changeLater(t.stagingStep(), nil, t.staging.Create, t.runs.Create)
}

// clear forgets what is staged, and queues the emptying of the staging table.
func (t *Table) clear() {
	statement := t.staging.Delete
	if t.deletedBytes += t.pending.bytes; t.deletedBytes > mostDeletedBytes || statement == "" {
		statement, t.deletedBytes = t.staging.Clear, 0
	}
	t.db.changeLater("", nil, textIf(t.pending.rows > 0, statement))
	t.pending = pending{}
}
