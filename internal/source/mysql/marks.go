package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/overlap"
	"github.com/lsnflow/lsnflow/schema"
)

// marks are the rows of a table, each with a time that says when it was written.
type marks struct {
	db   *Database
	feed *feed
}

func (m marks) times() overlap.Column {
	mark := m.feed.mark()
	step := time.Second / time.Duration(math.Pow10(mark.scale))
	return overlap.Column{
		Server: m.db.Server, MayBeLocal: mark.is("datetime"), Overlap: cmp.Or(m.feed.origin.Capture.Overlap, rules.DefaultOverlap), Step: step,
	}
}

// within leaves out what is no time of a write, such as a zero date. Only a comparison finds those rows.
func (m marks) within(above, through int64) condition {
	ref := "t." + Quote(m.feed.mark().name)
	expression, low := timeOperand(overlap.TimeOf(above))
	_, high := timeOperand(overlap.TimeOf(through))
	return condition{
		fmt.Sprintf("%[1]s > %[2]s AND %[1]s <= %[2]s AND MONTH(%[1]s) > 0 AND DAY(%[1]s) BETWEEN 1 AND DAY(LAST_DAY(%[1]s))", ref, expression),
		[]any{low, high},
	}
}

func (m marks) begin(ctx context.Context) (source.Watermark, error) {
	return m.times().Begin(ctx, func(through int64) (highest int64, err error) {
		name, where := m.feed.origin.Name, m.within(0, through)
		statement := fmt.Sprintf("SELECT t.%[1]s FROM %[2]s t WHERE %[3]s ORDER BY t.%[1]s DESC LIMIT 1", Quote(m.feed.mark().name), QuoteTable(name), where.sql)
		err = m.db.each(ctx, "read a mark of "+name.String(), statement, where.args, func(rows *sql.Rows) error {
			var text string
			err := rows.Scan(&text)
			highest = markOf(schema.TextValue(text))
			return err
		})
		return highest, err
	})
}

// markOf takes a time, or its text. It is zero for a text that is none.
func markOf(value schema.Value) int64 {
	if value.Text() != "" {
		value, _ = parseDateTime(value.Text())
	}
	return value.Int()
}

// poll reads in the order of mark and key, so a page can end among equal marks.
func (m marks) poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	columns, id := t.Origin.Columns, columnID(m.feed.mark().name)
	ordered := t.OrderedBy(columns[slices.IndexFunc(columns, func(c source.Column) bool { return c.ID == id })])
	poll, err := m.times().Poll(ctx, overlap.Rows{
		ReadPage: func(above, through int64, after schema.Row) (source.Poll, error) {
			chunk, err := m.db.readRange(ctx, ordered, path{ascending(ordered), m.feed.markIndex()}, m.within(above, through), after, limit)
			return source.Poll{Rows: chunk.Rows, Bytes: chunk.Bytes, More: err == nil && !chunk.Last, Next: source.Watermark{Page: chunk.Next.After}}, err
		},
		MarkOf: func(row schema.Row) int64 { return markOf(row[ordered.Key[0]]) },
	}, from)
	for i, row := range poll.Rows {
		poll.Rows[i] = row[:len(t.Columns)]
	}
	return poll, err
}
