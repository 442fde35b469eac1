package polled

import (
	"context"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// Diagnose implements source.Poller.
func (p *Poller) Diagnose(_ context.Context, report *fault.Report, tables []*source.Stream) {
	for _, t := range tables {
		if origin := t.Table.Origin; origin.Capture.Method == rules.Column {
			report.Tell("polls", fault.Warning, column{p.db, origin}.checkIndex())
		}
	}
}

// checkIndex cannot tell for a view, whose tables have the indexes.
func (c column) checkIndex() error {
	mark := c.mark()
	if c.origin.View || slices.ContainsFunc(c.origin.Indexes, func(x source.Index) bool { return x.Columns[0].ID == mark.ID }) {
		return nil
	}
	create := fmt.Sprintf("CREATE INDEX [lsnflow_poll] ON %s (%s)", sqlserver.QuoteTable(c.origin.Name), mssql.Quote(mark.Name))
	return fault.New(fault.Advice, "no index begins with %s.%s, so each poll scans the table", c.origin.Name, mark.Name).Fix("run %s", create)
}
