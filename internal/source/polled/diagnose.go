package polled

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

const (
	// shortestRetention is the least that outlasts an outage overnight.
	shortestRetention = 24 * time.Hour
	// openFor is how long a transaction must hold rowversions back to be reported.
	openFor = 2 * time.Second
)

// Diagnose implements source.Poller.
func (p *Poller) Diagnose(ctx context.Context, report *fault.Report, tables []*source.Stream) {
	var readable, versioned []string
	tracks := false
	for _, s := range tables {
		t := s.Table
		// Check has told of a table that is not ready.
		if !t.Origin.Polled() || p.method(t.Origin).unready() != nil {
			continue
		}
		tracks = tracks || t.Origin.Capture.Method == rules.Tracking
		if isRowversion(p.method(t.Origin).mark().Type) {
			versioned = append(versioned, t.Name.String())
		}
		if report.Passed("rights", p.checkRights(ctx, t)) {
			readable = append(readable, t.Name.String())
			p.diagnoseTable(ctx, report, s)
		}
	}
	if len(readable) > 0 {
		report.Okay("rights", "the login can poll %s", fault.Few(readable))
	}
	if tracks {
		p.checkRetention(ctx, report)
	}
	if len(versioned) > 0 {
		p.checkOpenTransactions(ctx, report, versioned)
	}
	report.Passed("triggers", p.checkLeftovers(ctx, report, tables))
	report.Passed("triggers", p.checkPruning(ctx, report))
}

// checkRights reads no row of a table and of what records its changes, which fails just as a real read would.
func (p *Poller) checkRights(ctx context.Context, t *source.Table) error {
	origin := t.Origin
	if err := p.db.CheckRights(ctx, t); err != nil {
		return withGrant(err, "SELECT ON "+sqlserver.QuoteTable(origin.Name))
	}
	var changes, grant string
	switch origin.Capture.Method {
	case rules.Tracking:
		changes, grant = tracking{p.db, origin}.changes("0"), "VIEW CHANGE TRACKING ON "+sqlserver.QuoteTable(origin.Name)
	case rules.Trigger:
		changes = sqlserver.QuoteTable(FeedOf(origin).Trigger.Log.Name)
		grant = "SELECT ON " + changes
	default:
		return nil
	}
	err := p.db.Each(ctx, "read the changes of "+origin.Name.String(), "SELECT 1 FROM "+changes+" c WHERE 1 = 0", nil, func(*sql.Rows) error { return nil })
	return withGrant(err, grant)
}

// withGrant has a lack of rights name the one that is missing.
func withGrant(err error, grant string) error {
	if problem, ok := errors.AsType[*fault.Problem](err); ok && problem.Code == fault.SourceRights {
		return problem.Fix("GRANT %s to the source login", grant)
	}
	return err
}

func (p *Poller) diagnoseTable(ctx context.Context, report *fault.Report, s *source.Stream) {
	origin := s.Table.Origin
	// A table that has a watermark is judged by Assess.
	if s.Cursor.Polling == nil {
		_, err := p.method(origin).begin(ctx)
		report.Passed("polls", err)
	}
	if origin.View {
		report.Passed("rows", p.checkViewSize(ctx, s.Table))
	}
	if origin.Capture.Method == rules.Column {
		report.Tell("polls", fault.Warning, column{p.db, origin}.checkIndex())
	}
	if origin.Capture.Method == rules.Trigger {
		report.Passed("triggers", trigger{p.db, origin}.checkMayPrune(ctx, report))
	}
}

// checkViewSize counts the rows, which the catalog knows only of a table. It cannot tell how many a filter lets through.
func (p *Poller) checkViewSize(ctx context.Context, t *source.Table) error {
	if !t.KeepsHashes() || t.View.Filters() {
		return nil
	}
	var rows int64
	err := p.db.Glance(ctx, "count the rows of "+t.Origin.Name.String(), "SELECT COUNT_BIG(*) FROM "+sqlserver.QuoteTable(t.Origin.Name), nil, &rows)
	if err != nil {
		return err
	}
	return t.CheckSize(rows)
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

func (p *Poller) checkRetention(ctx context.Context, report *fault.Report) {
	const check = "tracking"
	var (
		cleansUp, period int64
		unit             string
	)
	known, err := p.db.Optional(ctx, "read Change Tracking's retention",
		"SELECT is_auto_cleanup_on, retention_period, retention_period_units_desc FROM sys.change_tracking_databases WHERE database_id = DB_ID()",
		nil, &cleansUp, &period, &unit)
	if !report.Passed(check, err) {
		return
	}
	retention := time.Duration(period) * map[string]time.Duration{"MINUTES": time.Minute, "HOURS": time.Hour, "DAYS": 24 * time.Hour}[unit]
	alter := "ALTER DATABASE " + mssql.Quote(p.db.Name()) + " SET CHANGE_TRACKING "
	switch {
	case !known:
		report.Add(check, fault.Skipped, "cannot read how long Change Tracking keeps changes", "have a DBA look into sys.change_tracking_databases")
	case cleansUp == 0:
		report.Add(check, fault.Warning, "Change Tracking's cleanup is off, so its tables grow without end", alter+"(AUTO_CLEANUP = ON)")
	case retention < shortestRetention:
		report.Add(check, fault.Warning, "Change Tracking keeps changes for "+fault.Span(retention)+", so a longer outage causes a gap",
			alter+"(CHANGE_RETENTION = 3 DAYS)")
	default:
		report.Okay(check, "Change Tracking keeps changes for %s", fault.Span(retention))
	}
}

// checkOpenTransactions needs no right, as it only watches whether the lowest open rowversion moves.
func (p *Poller) checkOpenTransactions(ctx context.Context, report *fault.Report, tables []string) {
	const check = "rowversions"
	first, err := readVersions(ctx, p.db)
	held := err == nil && first.awaited() != 0
	for end := time.Now().Add(openFor); held && time.Now().Before(end); {
		var now versions
		if err = retry.Sleep(ctx, openFor/10); err == nil {
			now, err = readVersions(ctx, p.db)
		}
		held = err == nil && now.settled == first.settled
	}
	if held {
		report.Add(check, fault.Warning, fmt.Sprintf("a transaction has held MIN_ACTIVE_ROWVERSION() back for at least %s, and later changes of %s wait for it",
			fault.Span(openFor), fault.Few(tables)), "end it if it is stuck (DBCC OPENTRAN names it); nothing is lost meanwhile")
	} else if report.Passed(check, err) {
		report.Okay(check, "no open transaction holds polls back")
	}
}
