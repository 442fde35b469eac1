package polled

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// pruningGrace leaves time for a producer that runs once a day.
const pruningGrace = 48 * time.Hour

// checkMayPrune asks for the right, since trying it would be a write.
func (g trigger) checkMayPrune(ctx context.Context, report *fault.Report) error {
	log := FeedOf(g.origin).Trigger.Log.Name
	var may sql.NullInt64
	known, err := g.db.Optional(ctx, "read the rights on "+log.String(), "SELECT HAS_PERMS_BY_NAME(@p1, 'OBJECT', 'DELETE')",
		[]any{sqlserver.QuoteTable(log)}, &may)
	if known && may.Int64 == 0 {
		report.Add("triggers", fault.Warning, fmt.Sprintf("the source login may not prune %s, the log of the trigger on %s, which keeps growing", log, g.origin.Name),
			"GRANT DELETE ON "+sqlserver.QuoteTable(log)+" to the source login")
	}
	return err
}

// checkLeftovers finds lsnflow's triggers on the tables that have another capture.
func (p *Poller) checkLeftovers(ctx context.Context, report *fault.Report, tables []*source.Stream) error {
	others := map[int64]*source.Origin{}
	for _, s := range tables {
		if origin := s.Table.Origin; origin.Capture.Method != rules.Trigger {
			others[origin.ID] = origin
		}
	}
	return p.db.Each(ctx, "list triggers", "SELECT parent_id, name FROM sys.triggers WHERE name LIKE N'lsnflow%' ORDER BY name", nil,
		func(rows *sql.Rows) error {
			var (
				tableID int64
				name    string
			)
			err := rows.Scan(&tableID, &name)
			if _, ours := sqlserver.LogOf(name); ours && others[tableID] != nil {
				table := others[tableID].Name
				report.Add("triggers", fault.Warning, fmt.Sprintf("%s still has the trigger %s, which these settings neither read nor prune", table, name),
					fmt.Sprintf("once no producer polls it, run `lsnflow disable %s --capture trigger`", table))
			}
			return err
		})
}

// checkPruning looks into every log that the login may read, since one whose table has left the pipeline grows too.
func (p *Poller) checkPruning(ctx context.Context, report *fault.Report) error {
	logs, err := p.db.TriggerLogs(ctx)
	if err != nil || len(logs) == 0 {
		return err
	}
	if err := p.db.ReaderOf(logs...).ReadColumns(ctx); err != nil {
		return err
	}
	for _, log := range logs {
		age, err := p.oldestPrunable(ctx, log)
		if sqlserver.IsWithheld(err) {
			continue
		}
		if err != nil {
			return err
		}
		if age > LogRetention+pruningGrace {
			report.Add("triggers", fault.Warning, fmt.Sprintf("no producer prunes %s, a trigger's log with entries that are %s old", log.Name, fault.Span(age)),
				"run a producer that polls its table and may DELETE from the log, or remove the trigger with `lsnflow disable`")
		}
	}
	return nil
}

// oldestPrunable returns the age of the first entry after the log's lowest mark, which pruning always leaves, or zero.
func (p *Poller) oldestPrunable(ctx context.Context, log *source.Origin) (time.Duration, error) {
	mark := logMark(log)
	if mark.Name == "" {
		return 0, nil
	}
	var (
		written sql.NullTime
		now     time.Time
	)
	statement := fmt.Sprintf("SELECT (SELECT TOP (1) %[1]s FROM %[2]s WHERE %[3]s > (SELECT TOP (1) %[3]s FROM %[2]s ORDER BY %[3]s) ORDER BY %[3]s), SYSUTCDATETIME()",
		mssql.Quote(sqlserver.LogTime), sqlserver.QuoteTable(log.Name), mssql.Quote(mark.Name))
	if err := p.db.Glance(ctx, "look into "+log.Name.String(), statement, nil, &written, &now); err != nil || !written.Valid {
		return 0, err
	}
	return now.Sub(written.Time), nil
}
