// Package polled finds a SQL Server table's changes without CDC: by Change Tracking, by a trigger's log, or by a column.
// It also describes the tables that are only compared.
package polled

import (
	"context"
	"errors"
	"fmt"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// Poller implements source.Poller.
type Poller struct{ db *sqlserver.Database }

// New returns the Poller of a database.
func New(db *sqlserver.Database) *Poller { return &Poller{db: db} }

// method is one table's way of being polled.
type method interface {
	// pin identifies what a watermark is counted in.
	pin() source.Pin
	// mark is the rowversion or the time that polls go by, or else the zero value.
	mark() source.Column
	// unready says why the table cannot be polled, or is nil.
	unready() *fault.Problem
	check(ctx context.Context, t *source.Table) error
	// begin returns the watermark of all that is committed now.
	begin(ctx context.Context) (source.Watermark, error)
	// judge sets the Gap or the Reload of a standing whose cursor cannot go on.
	judge(ctx context.Context, standing *source.Standing) error
	poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error)
}

// method binds a described table to this Poller's connections.
func (p *Poller) method(origin *source.Origin) method {
	switch origin.Capture.Method {
	case rules.Tracking:
		return tracking{p.db, origin}
	case rules.Trigger:
		return trigger{p.db, origin}
	case rules.Column:
		return column{p.db, origin}
	}
	return compare{}
}

// Assess implements source.Poller.
func (p *Poller) Assess(ctx context.Context, table source.Subject) (source.Standing, error) {
	m := p.method(table.Origin)
	standing := source.Standing{Cursor: table.Cursor}
	goesOn := !table.Fresh && table.Cursor.Polling != nil
	if problem := m.unready(); problem != nil {
		standing.Problem = problem
		if goesOn && problem.Code == fault.NotCaptured {
			standing.Problem = source.LostPolls(table.Name, problem.Cause).
				Fix("run `lsnflow enable %s` and then `lsnflow resync %s`", table.Origin.Name, table.Name)
		}
		return standing, nil
	}
	standing.Recording = table.Origin.Feed.Newest()
	if goesOn {
		if err := m.judge(ctx, &standing); err != nil || standing.Gap == "" && standing.Reload == "" {
			return standing, err
		}
	}
	if standing.Gap != "" {
		standing.Doubt = source.LostPolls(table.Name, standing.Gap).Doubt
	}
	watermark, err := m.begin(ctx)
	standing.Cursor = source.Cursor{Recording: m.pin(), Polling: &source.Polling{Watermark: watermark}}
	return standing, err
}

// Poll implements source.Poller.
func (p *Poller) Poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	poll, err := p.method(t.Origin).poll(ctx, t, from, limit)
	if sqlserver.IsMissing(err) {
		return poll, fmt.Errorf("%w: %w", source.ErrCatalogChanged, err)
	}
	return poll, err
}

// Check implements source.Poller.
func (p *Poller) Check(ctx context.Context, t *source.Table, acceptRowSecurity bool) error {
	m := p.method(t.Origin)
	if problem := m.unready(); problem != nil {
		return problem
	}
	if err := t.CheckKeyed(); err != nil {
		return err
	}
	problems := []error{
		p.db.CheckName(ctx, t), sqlserver.CheckKeyTypes(t), t.CheckSize(t.Origin.Rows), p.checkMasks(ctx, t), m.check(ctx, t),
	}
	if t.Origin.View {
		problems = append(problems, p.db.CheckView(ctx, t))
	}
	if !acceptRowSecurity {
		problems = append(problems, sqlserver.CheckPolicy(t))
	}
	return errors.Join(problems...)
}

// checkPrimary refuses a replica, whose versions do not say what the primary has committed.
func checkPrimary(ctx context.Context, db *sqlserver.Database, t *source.Table) error {
	server, err := db.Server(ctx)
	if err != nil || !server.ReadOnly {
		return err
	}
	return fault.New(fault.NotCaptured, "database %s is read-only, and `capture: %s` would miss changes of %s there",
		db.Name(), t.Origin.Capture.Method, t.Name).Fix("point LSNFLOW_SOURCE_URL at the primary, or use `capture: compare`")
}

// compare has no watermark: the producer compares the table with its topic.
type compare struct{}

func (compare) pin() source.Pin                                 { return source.Pin{Name: string(rules.Compare)} }
func (compare) mark() source.Column                             { return source.Column{} }
func (compare) unready() *fault.Problem                         { return nil }
func (compare) check(context.Context, *source.Table) error      { return nil }
func (compare) begin(context.Context) (source.Watermark, error) { return source.Watermark{}, nil }
func (compare) judge(context.Context, *source.Standing) error   { return nil }

func (compare) poll(_ context.Context, _ *source.Table, from source.Watermark, _ int) (source.Poll, error) {
	return source.Poll{Next: from}, nil
}
