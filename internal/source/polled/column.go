package polled

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// column polls a table or a view by a rowversion, or a date and time, of its own. It sees no delete.
type column struct {
	db     *sqlserver.Database
	origin *source.Origin
}

// mark is the zero value if the table has no such column.
func (c column) mark() source.Column { return findColumn(c.origin, c.origin.Capture.Column) }

func findColumn(origin *source.Origin, name string) source.Column {
	if at := slices.IndexFunc(origin.Columns, func(c source.Column) bool { return strings.EqualFold(c.Name, name) }); at >= 0 {
		return origin.Columns[at]
	}
	return source.Column{}
}

func (c column) marks() marks { return marksOf(c.db, c.origin.Name, c.mark(), c.origin.Capture) }

func (c column) pin() source.Pin {
	return source.Pin{Name: fmt.Sprintf("%s %s", c.mark().Name, c.mark().Type), ID: c.origin.ID}
}

func (c column) unready() *fault.Problem {
	if mark := c.mark(); !isRowversion(mark.Type) && !isTime(mark.Type) {
		return fault.Settings("%s cannot be polled by the column %s %s", c.origin.Name, c.origin.Capture.Column, mark.Type).
			Fix("name a rowversion, datetime, datetime2, smalldatetime or datetimeoffset as its `column`, or use `capture: compare`")
	}
	return nil
}

func (c column) check(ctx context.Context, t *source.Table) error {
	if isTime(c.mark().Type) {
		return nil
	}
	return checkPrimary(ctx, c.db, t)
}

func (c column) begin(ctx context.Context) (source.Watermark, error) { return c.marks().begin(ctx) }

func (c column) judge(ctx context.Context, standing *source.Standing) error {
	if was, is := standing.Cursor.Recording, c.pin(); was.ID != is.ID || was.Name != is.Name {
		standing.Reload = "the table or its polled column was replaced"
		return nil
	}
	rewound, err := c.marks().rewound(ctx, standing.Cursor.Polling.Watermark)
	if rewound {
		standing.Gap = rewoundCause
	}
	return err
}

func (c column) poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	poll, err := c.marks().poll(ctx, t, from, limit)
	if err != nil || len(poll.Rows) == 0 && poll.Next.Mark == from.Mark {
		return poll, err
	}
	for i, row := range poll.Rows {
		poll.Rows[i] = row[:len(t.Columns)]
	}
	return poll, c.db.ConfirmTable(ctx, t)
}
