package mysql

import (
	"context"
	"errors"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// recently is how long a capture's own word bounds its lag, which spares the server a second reader.
	recently = 2 * time.Second
	// mostSurveyed bounds the transactions that are read to find each table's first.
	mostSurveyed = 20_000
)

func (m *method) Health(ctx context.Context) (source.Health, error) {
	err := m.db.checkLog(ctx)
	if problem, is := errors.AsType[*fault.Problem](err); is && fault.Permanent(err) {
		return source.Health{State: source.CaptureStopped, Reason: problem.Cause, Fix: problem.Remedy}, nil
	}
	return source.Health{State: source.CaptureRunning, Reason: "the server logs each change in full"}, err
}

func (m *method) Retention(ctx context.Context) (retention time.Duration, known bool, err error) {
	err = m.db.withLog(ctx, func(c *logConn) error {
		v, err := c.variables(ctx)
		retention = v.retention()
		return err
	})
	return retention, true, err
}

func (m *method) Backlog(ctx context.Context, after schema.LSN) (time.Duration, error) {
	oldest, _, err := m.survey(ctx, after, nil)
	return oldest, err
}

func (m *method) Lags(ctx context.Context, after schema.LSN, tables []*source.Stream) ([]time.Duration, error) {
	_, lags, err := m.survey(ctx, after, tables)
	return lags, err
}

// survey returns the ages of the first transaction after an LSN, and of each table's first change. A table without one
// among the first transactions of a long backlog gets the age of the rest.
func (m *method) survey(ctx context.Context, after schema.LSN, tables []*source.Stream) (oldest time.Duration, lags []time.Duration, err error) {
	lags = make([]time.Duration, len(tables))
	if latest, err := m.Latest(ctx); err != nil || latest.Compare(after) <= 0 {
		return 0, lags, err
	}
	if mark := m.landmarks.before(after.Next()); time.Since(mark.current) < recently {
		return time.Since(mark.current), lags, nil
	}
	server, err := m.db.Server(ctx)
	if err != nil {
		return 0, lags, err
	}
	waiting := map[schema.TableName]int{}
	for i, table := range tables {
		waiting[table.Table.Origin.Name] = i
	}
	var age time.Duration
	visitor := binlog.Visitor{
		Wants: func(table *binlog.Table, _ schema.Op) bool {
			name := feedOf(tables[0].Table.Origin).log.spell(table.Name)
			if i, found := waiting[name]; found {
				lags[i] = age
				delete(waiting, name)
			}
			return false
		},
		Rows: func(binlog.Rows) error { return nil }, Statement: func(binlog.Statement) error { return nil },
	}
	err = m.db.withLog(ctx, func(c *logConn) error {
		r, _, err := m.seek(ctx, c, target{lsn: after.Next()})
		if err != nil {
			return err
		}
		defer r.Close()
		h, err := c.horizon(ctx)
		if err != nil {
			return err
		}
		surveyed := 0
		for t, err := range r.Transactions(ctx, h) {
			if err != nil {
				return err
			}
			age = max(server.Clock.Add(-server.UTCOffset).Sub(t.Time), time.Millisecond)
			oldest = max(oldest, age)
			if surveyed++; len(waiting) == 0 || surveyed > mostSurveyed {
				for _, i := range waiting {
					lags[i] = age
				}
				return nil
			}
			if err := r.Read(ctx, visitor); err != nil {
				return err
			}
		}
		return nil
	})
	return oldest, lags, err
}

// Diagnose checks the rights even if a setting is wrong, so that one run names all that is missing.
func (m *method) Diagnose(ctx context.Context, report *fault.Report, tables []*source.Stream, _ bool) {
	told := false
	err := m.db.withLog(ctx, func(c *logConn) error {
		v, err := c.checkSettings(ctx)
		if v == nil {
			return err
		}
		v.advise(report)
		// The source is Unready for that reason.
		told = is(err, lacksPrivilege)
		return c.checkLogRights(ctx)
	})
	if !told && report.Passed("rights", err) {
		report.Okay("rights", "the user may read the binlog")
	}
	for _, table := range tables {
		report.Tell("cascades", fault.Warning, adviseOfCascades(table.Table))
	}
}

// checkLogRights opens the log, since nothing else proves the right to. A server without one checks the rights first.
func (c *logConn) checkLogRights(ctx context.Context) error {
	status, err := c.status(ctx)
	logs := !errors.Is(err, errNoBinlog)
	if err != nil && logs {
		return err
	}
	none, err := c.server.ParseSet("")
	if err != nil {
		return err
	}
	r, err := c.server.Open(ctx, source.BinlogOffset{File: status.end.File, Byte: firstEvent}, none)
	if err != nil {
		return err
	}
	defer r.Close()
	if logs {
		_, err = r.Next(ctx, binlog.Horizon{End: status.end})
	}
	return err
}

// adviseOfCascades names a table whose cascades cost more than a repair of some rows.
func adviseOfCascades(t *source.Table) error {
	for _, keys := range feedOf(t.Origin).log.foreignKeys {
		for _, key := range keys {
			if key.Child == t.Origin.Name && t.Keyless() {
				return fault.New(fault.Advice, "%s has no key, so each change of %s that can cascade into it is a gap", t.Name, key.Parent).Fix("give it a key")
			}
		}
	}
	return nil
}
