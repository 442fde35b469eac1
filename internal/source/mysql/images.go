package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/schema"
)

// errUnfit stands for a logged value that its column, as it is published now, does not hold.
var errUnfit = errors.New("a value does not fit its column")

// binding reads some columns from the rows of one logged definition. It finds them by name, so the table may have been
// altered since.
type binding struct {
	logged *binlog.Table
	cells  []loggedCell
}

type loggedCell struct {
	// place is -1 for a column that the table did not have.
	place    int
	nullable bool
	read     valueReader
	holds    func(schema.Value) bool
}

// wanted is a column to read, by the name that it has in the log.
type wanted struct {
	name     string
	column   schema.Column
	declared declaration
	inKey    bool
	// onlySigned is set for a BIGINT UNSIGNED whose upper half the events' format has no room for.
	onlySigned bool
}

func (m *method) bindTable(ctx context.Context, t *source.Table, logged *binlog.Table) (*binding, error) {
	columns := make([]wanted, len(t.Columns))
	for i, column := range t.Columns {
		columns[i] = wanted{
			name: column.Name, column: column, declared: declarationOf(t, i), inKey: slices.Contains(t.Key, i),
			onlySigned: t.DebeziumMode && column.SourceType == schema.MySQLUnsignedBigint,
		}
	}
	return m.bind(ctx, columns, logged)
}

func (m *method) bind(ctx context.Context, columns []wanted, logged *binlog.Table) (*binding, error) {
	b := &binding{logged: logged}
	collations, labelCollations := logged.Map.CollationMap(), logged.Map.EnumSetCollationMap()
	for _, w := range columns {
		cell := loggedCell{place: placeOf(logged, w.name), nullable: w.column.Nullable, holds: w.column.Type.Checker()}
		if cell.place >= 0 {
			form := formOf(logged, cell.place)
			var err error
			if collation := max(collations[cell.place], labelCollations[cell.place]); collation != 0 {
				if form.charset, err = m.charsets.of(ctx, collation); err != nil {
					return nil, err
				}
			}
			cell.read = form.reader(ctx, w)
		}
		b.cells = append(b.cells, cell)
	}
	return b, nil
}

func placeOf(logged *binlog.Table, column string) int {
	return slices.IndexFunc(logged.Map.ColumnNameString(), func(name string) bool { return strings.EqualFold(name, column) })
}

// fill makes the values unavailable that an image lacks, or that do not fit. It reports whether there is any of each kind.
func (b *binding) fill(row schema.Row, image []any) (lacking, unfit bool, err error) {
	for i, cell := range b.cells {
		if cell.place < 0 {
			row[i], lacking = schema.Unavailable(), true
			continue
		}
		fits := cell.nullable
		if row[i] = (schema.Value{}); image[cell.place] != nil {
			if row[i], err = cell.read(image[cell.place]); err != nil && !errors.Is(err, errUnfit) {
				return false, false, err
			}
			fits = err == nil && cell.holds(row[i])
		}
		if !fits {
			row[i], unfit = schema.Unavailable(), true
		}
	}
	return lacking, unfit, nil
}

// changeReader turns the logged rows of one table into its changes.
type changeReader struct {
	method        *method
	table         *source.Table
	binding       *binding
	before, after schema.Row
	// unmarked names the column of the last unmarkedValue.
	unmarked string
}

// flaw is what keeps a change from standing by itself.
type flaw int

const (
	sound flaw = iota
	// unfitValue leaves a value of the new row unavailable, and unfitKey one of a key.
	unfitValue
	unfitKey
	// unmarkedValue is an unfitValue that the events' format cannot mark as unavailable.
	unmarkedValue
)

// use prepares for rows of a definition, and reports whether it is another than the last.
func (r *changeReader) use(ctx context.Context, logged *binlog.Table) (isNew bool, err error) {
	if r.binding != nil && r.binding.logged == logged {
		return false, nil
	}
	r.before, r.after = make(schema.Row, len(r.table.Columns)), make(schema.Row, len(r.table.Columns))
	r.binding, err = r.method.bindTable(ctx, r.table, logged)
	return true, err
}

// imagesPerChange returns how many rows of an event make one change.
func imagesPerChange(op schema.Op) int {
	if op == schema.OpUpdate {
		return 2
	}
	return 1
}

// read gives a change its operation and its rows, which last until the next call.
func (r *changeReader) read(change *source.Change, op schema.Op, images [][]any) (f flaw, err error) {
	change.Op, change.Before, change.After, change.Unconfirmed = op, nil, nil, false
	if op != schema.OpCreate {
		change.Before = r.before
		if _, _, err := r.binding.fill(r.before, images[0]); err != nil {
			return f, err
		}
	}
	if op != schema.OpDelete {
		lacking, unfit, err := r.binding.fill(r.after, images[len(images)-1])
		if err != nil {
			return f, err
		}
		change.After, change.Unconfirmed = r.after, lacking || unfit
	}
	for _, i := range r.table.Key {
		if change.Before != nil && change.Before[i].IsUnavailable() || change.After != nil && change.After[i].IsUnavailable() {
			return unfitKey, nil
		}
	}
	if change.Unconfirmed {
		return r.fillAfter(), nil
	}
	return sound, nil
}

// fillAfter judges the values that the new row would be published without. In Debezium's format, it fills in those of
// columns that were added since.
func (r *changeReader) fillAfter() (f flaw) {
	isShown := r.table.View.Admits(r.after)
	for _, i := range r.table.View.Lacks(r.after) {
		filler := schema.Unavailable()
		if r.table.DebeziumMode && isShown {
			filler = r.table.Redacted().Filler(i)
		}
		switch {
		case r.binding.cells[i].place < 0:
			r.after[i] = filler
		case filler.IsUnavailable():
			f = unfitValue
		default:
			r.unmarked = r.table.Columns[i].Name
			return unmarkedValue
		}
	}
	return f
}

// stamp says where a change was logged.
func stamp(change *source.Change, t *binlog.Transaction, at int64, row int, place schema.Transaction) {
	change.CommitLSN, change.SourceTime, change.Transaction = t.LSN, t.Time, place
	change.ChangeLSN, change.Serial = binlog.Number(uint64(place.TotalOrder)), 1
	change.Binlog = schema.BinlogPlace{ServerID: t.ServerID, Thread: t.Thread, GTID: t.GTID, File: t.Offset.File, Offset: at, Row: row}
}
