package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/schema"
)

// method implements source.Method, source.History and source.Monitor on the binlog.
type method struct {
	db        *Database
	landmarks landmarks
	charsets  charsets
}

// Source returns the database with the ways to capture its changes.
func (d *Database) Source(ctx context.Context) (*source.Source, error) {
	if err := d.checkTextDates(ctx); err != nil {
		return nil, err
	}
	m := &method{db: d, charsets: charsets{db: d}}
	s := &source.Source{Database: d, Log: rules.Binlog, Method: m, History: m, Monitor: m, Poller: poller{d}}
	s.Unready = d.checkLog(ctx)
	if s.Unready != nil && !fault.Permanent(s.Unready) {
		return nil, s.Unready
	}
	return s, nil
}

func (*method) Promise() source.Promise {
	return source.Promise{EveryChange: true, OldValues: true, Deletes: true, WholeTransactions: true}
}

func (m *method) Check(ctx context.Context, t *source.Table, _ bool) error {
	return errors.Join(checkLoggedForms(t), checkParents(t), checkKeyTypes(t), cmp.Or(m.db.checkRights(ctx, t.Origin), m.db.checkDefinition(ctx, t.Origin.Name)))
}

// loggedEngines keep their own rows, and lose none without a trace in the log.
var loggedEngines = []string{"INNODB", "MYISAM", "ARIA", "ROCKSDB", "ARCHIVE"}

// checkLoggedForms refuses what is logged in part, in a form that cannot be read, or in one that is not what it means.
func checkLoggedForms(t *source.Table) error {
	f := feedOf(t.Origin)
	refuse := func(what, remedy string) error {
		return fault.New(fault.NotCaptured, "%s %s, so its changes cannot be read from the binlog", t.Name, what).
			Fix("%s, give the table `capture: column` or `capture: compare`, or list it in LSNFLOW_EXCLUDE_TABLES", remedy)
	}
	switch {
	case f.versioned:
		return refuse("is system-versioned", "drop its versioning")
	case !slices.Contains(loggedEngines, f.engine):
		return refuse("has the engine "+f.engine+", whose rows can change unlogged", "move it to InnoDB")
	case f.engine == "MYISAM" && f.log.hasMerge:
		return refuse("may be written through a MERGE table", "move it to InnoDB")
	}
	for _, column := range t.Origin.Columns {
		switch declared := f.declared[column.ID]; {
		case declared.hasMembers():
		case strings.Contains(declared.columnType, "COMPRESSED"):
			return refuse("has the COMPRESSED column "+column.Name, "make that an ordinary one")
		case strings.Contains(declared.columnType, "mariadb-5.3") && declared.scale > 0:
			return refuse("keeps "+column.Name+" in the format of MariaDB 5.3", "rebuild it with ALTER TABLE ... FORCE")
		}
	}
	return nil
}

func (m *method) Assess(ctx context.Context, at source.Progress, tables []source.Subject) (standings []source.Standing, err error) {
	var now schema.LSN
	err = m.db.withLog(ctx, func(c *logConn) error {
		if err := c.checkContinuity(ctx, at); err != nil {
			return err
		}
		h, err := c.horizon(ctx)
		if err != nil {
			return err
		}
		if err := c.server.Check(ctx, *at.Binlog, h); err != nil {
			return explainBreak(err, at)
		}
		shown, err := c.shown(ctx)
		if err == nil {
			now = shown.LSN()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	m.landmarks.add(landmark{at: at})
	for _, table := range tables {
		standings = append(standings, assess(table, at.LSN, now))
	}
	return standings, nil
}

// assess hands on what a capture has found. A new table's load brings all that the tables show now.
func assess(table source.Subject, published, now schema.LSN) (s source.Standing) {
	if table.Origin.Feed == nil {
		s.Problem = notLogged(table.Name)
		return s
	}
	s.Recording, s.Cursor = feedOf(table.Origin), table.Cursor
	s.Cursor.Binlog = new(source.BinlogFindings)
	if table.Fresh {
		s.Cursor = source.Cursor{Binlog: s.Cursor.Binlog, Recording: source.Pin{Name: string(rules.Binlog), Start: now.Next()}}
		if table.Backdated {
			s.Cursor.Recording.Start = published.Next()
		}
		return s
	}
	found := cmp.Or(table.Cursor.Binlog, s.Cursor.Binlog)
	s.Reload = found.Reload
	if slices.ContainsFunc(table.Origin.Columns, func(c source.Column) bool { return source.HasName(found.Removed, c.Name) }) {
		s.Reload = cmp.Or(s.Reload, "a column was replaced")
	}
	if s.Gap = found.Gap; s.Gap != "" {
		s.Doubt = "the binlog lacks some of its changes"
	}
	s.Cursor.Outdated = s.Cursor.Outdated || s.Gap != "" || s.Reload != ""
	return s
}

// checkContinuity refuses a server that lacks some of what was published, or no longer logs all that follows.
func (c *logConn) checkContinuity(ctx context.Context, at source.Progress) error {
	if at.Binlog == nil {
		return source.ErrRestored
	}
	if at.Binlog.Broken != "" {
		return &source.BreakError{Cause: at.Binlog.Broken}
	}
	published, err := c.server.ParseSet(at.Binlog.GTIDs)
	if err != nil {
		return source.ErrRestored
	}
	v, err := c.checkSettings(ctx)
	if err != nil {
		return err
	}
	logged, err := c.logged(ctx)
	if err != nil {
		return err
	}
	if !logged.Covers(published) {
		if v["read_only"] != "OFF" {
			return source.ErrReplicaBehind
		}
		return explainBreak(binlog.ErrDiverged, at)
	}
	purged, err := c.purged(ctx)
	if err == nil && !published.Covers(purged) {
		return &source.BreakError{Cause: fmt.Sprintf("the server's binlog was purged of transactions after LSN %s, or never had them", at.LSN)}
	}
	return err
}

func explainBreak(err error, at source.Progress) error {
	if !errors.Is(err, binlog.ErrDiverged) && !errors.Is(err, binlog.ErrUnserved) {
		return err
	}
	return &source.BreakError{Cause: fmt.Sprintf(
		"the server's binlog does not lead through what was published up to LSN %s, as after a restore, or a failover that lost transactions", at.LSN)}
}
