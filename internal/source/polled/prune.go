package polled

import (
	"context"
	"time"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// LogRetention is how long a trigger's log keeps what has been read, for the sake of other pipelines on the table.
	LogRetention = 72 * time.Hour
	// pruneRows keeps one DELETE below the 5,000 row locks at which SQL Server takes a table lock instead.
	pruneRows = 2000
)

// Prune implements source.Poller. It removes a run from the log's start, and leaves that run's last entry.
func (p *Poller) Prune(ctx context.Context, t *source.Table, read source.Watermark) (more bool, err error) {
	if t.Origin.Capture.Method != rules.Trigger {
		return false, nil
	}
	g := trigger{p.db, t.Origin}
	m, log := g.marks(), FeedOf(t.Origin).Trigger.Log
	server, err := p.db.Server(ctx)
	if err != nil {
		return false, err
	}
	first, err := g.firstEntry(ctx)
	if err != nil || first == 0 {
		return false, err
	}
	written := findColumn(log, sqlserver.LogTime)
	times := &source.Table{Table: &schema.Table{Name: log.Name, Columns: []schema.Column{written.Column}}, IDs: []int64{written.ID}, Origin: log}
	oldest, err := m.readPage(ctx, times, span{first, read.Mark}, nil, pruneRows)
	if err != nil {
		return false, err
	}
	now, expired := server.Clock.Add(-server.UTCOffset), 0
	for expired < len(oldest.Rows) && now.Sub(oldest.Rows[expired][0].Time()) > LogRetention {
		expired++
	}
	if expired == 0 {
		return false, nil
	}
	last := oldest.Rows[expired-1]
	var args []any
	before := mssql.Quote(m.column.Name) + " < " + m.operand(m.number(last[len(last)-1]), &args)
	return expired == pruneRows, p.db.Delete(ctx, "prune "+log.Name.String(), log.Name, before, args)
}
