package polled

import (
	"context"
	"math"
	"time"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/overlap"
	"github.com/lsnflow/lsnflow/schema"
)

func (m marks) times() overlap.Column {
	step := time.Second / time.Duration(math.Pow10(m.column.Type.Scale))
	switch m.column.Type.Name {
	case "smalldatetime":
		step = time.Minute
	case "datetime":
		step = 4 * time.Millisecond
	}
	local := !m.inUTC && m.column.Type.Kind() == schema.KindDateTime
	return overlap.Column{Server: m.db.Server, MayBeLocal: local, Overlap: m.overlap, Step: step}
}

func (m marks) beginTimes(ctx context.Context) (source.Watermark, error) {
	return m.times().Begin(ctx, func(through int64) (int64, error) {
		var args []any
		condition := m.within(span{through: through}, &args)
		return m.edge(ctx, "DESC", condition, args)
	})
}

func (m marks) pollTimes(ctx context.Context, t *source.Table, at source.Watermark, limit int) (source.Poll, error) {
	column := t.OrderedBy(m.column).Key[0]
	return m.times().Poll(ctx, overlap.Rows{
		ReadPage: func(above, through int64, after schema.Row) (source.Poll, error) {
			return m.readPage(ctx, t, span{above, through}, after, limit)
		},
		MarkOf: func(row schema.Row) int64 { return m.number(row[column]) },
	}, at)
}
