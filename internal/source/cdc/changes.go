package cdc

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// The values of __$operation.
const (
	operationDelete = 1 + iota
	operationInsert
	operationBefore
	operationAfter
)

func comparePositions(a, b source.Position) int {
	return cmp.Or(a.LSN.Compare(b.LSN), cmp.Compare(a.Command, b.Command), a.Seqval.Compare(b.Seqval), cmp.Compare(a.Operation, b.Operation))
}

// change is a source.Change with its place in the change table.
type change struct {
	source.Change
	// position is that of the last change row consumed.
	position source.Position
	mask     maskCell
}

func (c *changeTable) changesStatement() string {
	stored := c.storedColumns()
	guard := sqlserver.NewSizeGuard(c.Table, stored, "")
	selected := []string{"[__$update_mask]"}
	for i, column := range stored {
		selected = append(selected, guard.Guarded(i, sqlserver.Selected(mssql.Quote(column.Name), column)))
	}
	return c.selectChanges(selected, guard)
}

// selectChanges reads each Position and more from the change table itself, in the order of its clustered key. The
// documented query functions leave out __$command_id, without which an insert can sort ahead of its delete.
func (c *changeTable) selectChanges(more []string, guard *sqlserver.SizeGuard) string {
	command, resume := "0", ""
	order := "[__$start_lsn], [__$seqval], [__$operation]"
	if c.instance.columnNamed("__$command_id") >= 0 {
		command = "[__$command_id]"
		resume = " AND ([__$start_lsn] > " + lsnParameter(1) + " OR [__$command_id] >= @p3 OR [__$command_id] IS NULL)"
		order = "[__$start_lsn], [__$command_id], [__$seqval], [__$operation]"
	}
	selected := append([]string{"[__$start_lsn]", command, "[__$seqval]", "[__$operation]"}, more...)
	return "SELECT " + strings.Join(selected, ", ") + guard.From(c.instance.quotedTable()) +
		" WHERE [__$start_lsn] >= " + lsnParameter(1) + " AND [__$start_lsn] <= " + lsnParameter(2) + resume + " ORDER BY " + order
}

// Changes implements source.History.
func (m *Method) Changes(ctx context.Context, t *source.Table, first, last schema.LSN, handle func(*source.Change) error) error {
	read := m.newChangeRead(ctx, bind(t), source.Position{LSN: first}, last, func(c *change) error { return handle(&c.Change) })
	return m.changes(ctx, read)
}

// changeRead is a read of one table's changes, which can go on where a lock has ended it.
type changeRead struct {
	table  *changeTable
	after  source.Position
	upTo   schema.LSN
	text   textRestorer
	handle func(*change) error
}

// newChangeRead will call handle for each change after a position and up to an LSN, in source order. The change and its
// rows are reused once handle returns.
func (m *Method) newChangeRead(ctx context.Context, c *changeTable, after source.Position, upTo schema.LSN, handle func(*change) error) *changeRead {
	text := textRestorer{db: m.db, table: c, columns: c.foreignColumns()}
	return &changeRead{table: c, after: after, upTo: upTo, text: text, handle: m.checkingText(ctx, c, upTo, handle)}
}

// deliver handles the held changes.
func (r *changeRead) deliver(ctx context.Context, held *heldChanges) error {
	defer held.reset()
	if r.text.isNeeded() {
		if err := r.text.restore(ctx, held.changes); err != nil {
			return handlerError{err}
		}
	}
	for i := range held.changes {
		if err := r.handle(&held.changes[i]); err != nil {
			return handlerError{err}
		}
	}
	return nil
}

// changes carries out the reads in order, and in one request unless they are very many.
//
// Cleanup removes rows without a trace, so what was read counts only if the marks, read afterwards, still cover it.
func (m *Method) changes(ctx context.Context, reads ...*changeRead) error {
	var held heldChanges // of reads[0]
	return m.whileCaptureIsBusy(ctx, func() error {
		statements := make([]sqlserver.Statement, len(reads))
		for i, read := range reads {
			statements[i] = sqlserver.Statement{
				Step: "read the changes of " + read.table.Name.String(),
				Text: read.table.changesStatement(),
				Args: []any{read.after.LSN[:], read.upTo[:], read.after.Command},
			}
		}
		return m.db.Batch(ctx, statements, func(result sqlserver.Result) error {
			if err := m.readChanges(ctx, reads[0], result, &held); err != nil {
				return err
			}
			reads[0], reads = nil, reads[1:] // which lets go of its last values
			return nil
		})
	})
}

func (m *Method) readChanges(ctx context.Context, read *changeRead, result sqlserver.Result, held *heldChanges) error {
	places, err := m.countSkipped(ctx, read.table, read.after)
	if err != nil {
		return err
	}
	r := newChangeReader(read.table, places)
	after := read.after
	err = result(func(rows *sql.Rows) error {
		if err := r.scan(rows); err != nil || comparePositions(r.change.position, after) <= 0 {
			return err
		}
		if complete, err := r.assemble(); !complete {
			return err
		}
		read.after = r.change.position
		held.add(&r.change)
		if !held.isFull(read.text.isNeeded()) {
			return nil
		}
		return read.deliver(ctx, held)
	})
	if err != nil {
		return err
	}
	if r.holdsBefore {
		return r.unpaired()
	}
	return read.deliver(ctx, held)
}

// changeReader assembles change rows into changes.
type changeReader struct {
	table   *changeTable
	scanner *sqlserver.RowScanner
	guard   *sqlserver.SizeGuard
	cells   []any
	// suspect lists the columns in which CDC may record NULL for a value that is not.
	suspect []int

	places      placeCounter
	before      schema.Row
	holdsBefore bool
	change      change
}

func newChangeReader(c *changeTable, places placeCounter) *changeReader {
	stored := c.storedColumns()
	r := &changeReader{
		table:   c,
		places:  places,
		scanner: sqlserver.NewRowScanner(c.Table.Table, stored),
		guard:   sqlserver.NewSizeGuard(c.Table, stored, ""),
		before:  make(schema.Row, len(c.Columns)),
	}
	position := &r.change.position
	r.cells = append([]any{
		(*lsnCell)(&position.LSN), (*sqlserver.IntCell)(&position.Command), (*lsnCell)(&position.Seqval), (*sqlserver.IntCell)(&position.Operation),
		&r.change.mask,
	}, slices.Concat(r.scanner.Cells, r.guard.Cells())...)
	for i, column := range c.Columns {
		if !slices.Contains(c.Key, i) && (!column.Nullable || column.Type.Length == schema.Unbounded) {
			r.suspect = append(r.suspect, i)
		}
	}
	return r
}

func (r *changeReader) scan(rows *sql.Rows) error {
	previous := r.change.position
	if err := rows.Scan(r.cells...); err != nil {
		return fmt.Errorf("read a change of %s after LSN %s: %w", r.table.Name, previous.LSN, err)
	}
	r.guard.Mark(r.scanner.Row)
	if now := r.change.position; now.LSN != previous.LSN || now.Seqval != previous.Seqval {
		r.change.Serial = 0
	}
	r.change.Serial++
	r.change.Transaction = r.places.pass(r.change.position)
	r.change.CommitLSN, r.change.ChangeLSN = r.change.position.LSN, r.change.position.Seqval
	return nil
}

// assemble reports whether the row just scanned completes a change.
func (r *changeReader) assemble() (bool, error) {
	row, change := r.scanner.Row, &r.change
	if err := sqlserver.RequireKey(r.table.Table.Table, row); err != nil {
		return false, err
	}
	if r.holdsBefore != (change.position.Operation == operationAfter) {
		return false, r.unpaired()
	}
	r.holdsBefore = change.position.Operation == operationBefore
	switch change.position.Operation {
	case operationBefore:
		r.before, r.scanner.Row = row, r.before
		return false, nil
	case operationAfter:
		change.Op = schema.OpUpdate
		change.Before, change.After = r.before, row
	case operationDelete:
		change.Op = schema.OpDelete
		change.Before, change.After = row, nil
	default:
		change.Op = schema.OpCreate
		change.Before, change.After = nil, row
	}
	r.resolveFalseNulls()
	return true, nil
}

func (r *changeReader) unpaired() error {
	return fault.New(fault.Gap, "%s holds half of an update near LSN %s, so rows were removed from it",
		r.table.instance.quotedTable(), r.change.position.LSN).
		Fix("disable and enable that capture instance, then run `lsnflow resync %s`", r.table.Name)
}

// resolveFalseNulls restores the values that CDC leaves out where they can be known, and marks the rest.
func (r *changeReader) resolveFalseNulls() {
	before, after := r.change.Before, r.change.After
	for _, i := range r.suspect {
		column := &r.table.Columns[i]
		// A NOT NULL column added with a default shows NULL in rows that are older than it.
		if after != nil && after[i].IsNull() && !column.Nullable {
			after[i] = schema.Unavailable()
		}
		if before == nil || !before[i].IsNull() {
			continue
		}
		switch name := column.Type.Name; {
		case after != nil && !r.change.mask.changed(r.table.ordinals[i]):
			before[i] = after[i]
		case !column.Nullable || name == "text" || name == "ntext" || name == "image":
			before[i] = schema.Unavailable()
		}
	}
}

// maskCell scans __$update_mask. The driver's bytes are its own for each row, so they need no copy.
type maskCell []byte

func (m *maskCell) Scan(value any) error {
	*m, _ = value.([]byte)
	return nil
}

// changed counts ordinals from the low bit of the last byte.
func (m maskCell) changed(ordinal int) bool {
	at := len(m) - 1 - (ordinal-1)/8
	return at < 0 || m[at]&(1<<((ordinal-1)%8)) != 0
}
