// Package cdc captures changes through SQL Server's change data capture. All of its statements only read.
package cdc

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// Method implements source.Method, source.History and source.Monitor.
type Method struct {
	db *sqlserver.Database
	// captureWaits may be nil.
	captureWaits *slog.Logger
}

// New returns the method for a database. With a logger, reads of CDC's tables outlast a lock timeout, and log each.
func New(db *sqlserver.Database, captureWaits *slog.Logger) *Method {
	return &Method{db: db, captureWaits: captureWaits}
}

// Source returns the database with this method.
func (m *Method) Source() *source.Source {
	s := &source.Source{Database: m.db, Log: rules.CDC, Method: m, History: m, Monitor: m}
	if !m.db.HasCDC {
		s.Unready = fault.New(fault.NotCaptured, "database %s does not have CDC enabled", m.db.Name()).
			Fix("run `lsnflow enable TABLE...`, which --print turns into a script for a DBA, or have a sysadmin run EXEC sys.sp_cdc_enable_db in it; or %s",
				source.WithoutCDC)
	}
	return s
}

// Promise implements source.Method.
func (*Method) Promise() source.Promise {
	return source.Promise{EveryChange: true, OldValues: true, Deletes: true, WholeTransactions: true}
}

// Check asks the server only about a table that was renamed.
func (m *Method) Check(ctx context.Context, t *source.Table, acceptRowSecurity bool) error {
	problems := []error{
		m.db.CheckName(ctx, t), checkTracked(t), sqlserver.CheckKeyTypes(t), t.CheckKeyCodePage(t.KeyIDs()), bind(t).checkMasks(t.Origin.Visibility),
	}
	if !acceptRowSecurity {
		problems = append(problems, sqlserver.CheckPolicy(t))
	}
	return errors.Join(problems...)
}

func checkTracked(t *source.Table) error {
	if t.Origin.Tracked {
		return nil
	}
	return fault.New(fault.NotCaptured, "table %s has a capture instance, but is_tracked_by_cdc is 0, so none of its changes is captured",
		t.Origin.Name).
		Fix("run `lsnflow enable %s`, which replaces the instance, and then `lsnflow resync %s`", t.Origin.Name, t.Name).
		Doubting(t.Name, "CDC does not track the table")
}

// maskedColumns names the published columns that have a mask in the table or in its change table, whether or not the
// login may see through it.
func (c *changeTable) maskedColumns(table source.Visibility) []string {
	var names []string
	for i, column := range c.Columns {
		if slices.Contains(table.Masked, column.Name) || slices.Contains(c.instance.changeTable.Visibility.Masked, c.stored[i].Name) {
			names = append(names, c.Name.String()+"."+column.Name)
		}
	}
	return names
}

func (c *changeTable) checkMasks(table source.Visibility) error {
	return sqlserver.CheckMasked(c.maskedColumns(table), table)
}
