package mysql

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/internal/source/mysql/statement"
	"github.com/lsnflow/lsnflow/schema"
)

func (m *method) Latest(ctx context.Context) (latest schema.LSN, err error) {
	err = m.db.withLog(ctx, func(c *logConn) error {
		shown, err := c.shown(ctx)
		if err == nil {
			latest = shown.LSN()
		}
		return err
	})
	return latest, err
}

// Await waits for the commits that MySQL has under way, which the tables may show before it counts them.
func (m *method) Await(ctx context.Context, patience time.Duration, _ func()) (latest schema.LSN, passed bool, err error) {
	if m.db.mariaDB {
		latest, err = m.Latest(ctx)
		return latest, err == nil, err
	}
	deadline := time.Now().Add(max(patience, time.Second))
	err = m.db.withLog(ctx, func(c *logConn) error {
		underWay, err := c.set(ctx, "@@GLOBAL.gtid_owned")
		for err == nil {
			var shown binlog.Set
			if shown, err = c.shown(ctx); err != nil {
				break
			}
			if latest, passed = shown.LSN(), shown.Covers(underWay); passed || time.Now().After(deadline) {
				break
			}
			err = retry.Sleep(ctx, visibilityPause)
		}
		return err
	})
	return latest, passed, err
}

// Refresh reads the catalog again only if the log has moved, since any statement may have altered a table.
func (m *method) Refresh(ctx context.Context, catalog *source.Catalog) (*source.Catalog, error) {
	latest, err := m.Latest(ctx)
	if at := slices.IndexFunc(catalog.Tables, isLogged); err != nil || at >= 0 && feedOf(catalog.Tables[at]).log.shows == latest {
		return catalog, err
	}
	return m.Catalog(ctx)
}

func (m *method) Changes(ctx context.Context, t *source.Table, first, last schema.LSN, handle func(*source.Change) error) error {
	if first.Compare(last) > 0 {
		return nil
	}
	r := &reading{table: t, from: target{lsn: first}, last: last, handle: handle, goesOnIfPurged: true}
	if first.IsZero() {
		r.from.lsn = binlog.Number(0)
	}
	if err := m.readHistory(ctx, r); err != nil || r.unlogged == "" {
		return err
	}
	return &source.UnloggedError{Cause: r.unlogged}
}

func (m *method) Browse(ctx context.Context, query source.Query, handle func(*source.Table, *source.Change) error) error {
	server, err := m.db.Server(ctx)
	if err != nil {
		return err
	}
	if query.From != nil && query.To != nil && query.From.After(*query.To, server) {
		return fault.Settings("--from lies after --to").Fix("swap them")
	}
	last, _, err := m.Await(ctx, 0, nil)
	if err != nil {
		return err
	}
	catalog, err := m.Catalog(ctx)
	if err != nil {
		return err
	}
	origin, err := query.Find(catalog)
	if err != nil {
		return err
	}
	r := &reading{from: target{lsn: binlog.Number(0)}, last: last, goesOnIfPurged: true}
	if r.table, err = query.Choose(origin, origin.Feed.Newest()); err != nil {
		return err
	}
	if query.From != nil {
		r.from = targetOf(query.From, server)
	}
	if to := targetOf(query.To, server); !to.moment.IsZero() {
		r.until.moment = to.moment.Add(time.Microsecond)
	} else if query.To != nil {
		r.until.lsn = to.lsn.Next()
	}
	zone := time.FixedZone("", int(server.UTCOffset/time.Second))
	r.handle = func(change *source.Change) error {
		change.SourceTime = change.SourceTime.In(zone)
		return handle(r.table, change)
	}
	err = m.readHistory(ctx, r)
	if r.purged && query.From != nil {
		query.Logger.Warn("--from lies before the server's oldest binlog file, so this starts there")
	}
	if r.unlogged != "" {
		query.Logger.Warn("the binlog may lack some of the table's changes in this range", "cause", r.unlogged)
	}
	return err
}

var errPurged = errors.New("the binlog begins after the first change that is needed")

// reading is one of a table's past changes, up to last, and before until.
type reading struct {
	table          *source.Table
	from, until    target
	last           schema.LSN
	handle         func(*source.Change) error
	goesOnIfPurged bool

	purged bool
	// unlogged says why the table may have had other changes too, if it may.
	unlogged string

	changes     changeReader
	view        *logView
	transaction *binlog.Transaction
	order       int64
}

func (m *method) readHistory(ctx context.Context, r *reading) error {
	r.changes, r.view = changeReader{method: m, table: r.table}, feedOf(r.table.Origin).log
	return m.db.withLog(ctx, func(c *logConn) error {
		reader, purged, err := m.seek(ctx, c, r.from)
		if err != nil {
			return err
		}
		defer reader.Close()
		if r.purged = purged; purged && !r.goesOnIfPurged {
			return errPurged
		}
		h, err := c.horizon(ctx)
		if err != nil {
			return err
		}
		visitor := binlog.Visitor{
			Wants: r.wants, Rows: func(rows binlog.Rows) error { return r.readRows(ctx, rows) }, Statement: r.readStatement, Lost: r.noteLoss,
		}
		for t, err := range reader.Transactions(ctx, h) {
			if err != nil || t.LSN.Compare(r.last) > 0 || r.until.isReachedBy(t) {
				return err
			}
			r.transaction, r.order = t, 0
			if err := reader.Read(ctx, visitor); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *reading) wants(table *binlog.Table, op schema.Op) bool {
	name := r.view.spell(table.Name)
	return name == r.table.Origin.Name || r.unlogged == "" && op != schema.OpCreate && r.view.foreignKeys[name] != nil
}

func (r *reading) readRows(ctx context.Context, rows binlog.Rows) error {
	name := r.view.spell(rows.Table.Name)
	if r.unlogged == "" && rows.Cascades && r.isCascadedInto(name, rows) {
		r.unlogged = "a foreign key may have cascaded into it"
	}
	if name != r.table.Origin.Name {
		return nil
	}
	if rows.Images == nil {
		r.unlogged = "a session logged only parts of its rows"
		return nil
	}
	if _, err := r.changes.use(ctx, rows.Table); err != nil {
		return err
	}
	var change source.Change
	for row, images := range changesOf(rows) {
		r.order++
		stamp(&change, r.transaction, rows.At, row, schema.Transaction{TotalOrder: r.order, TableOrder: r.order})
		flaw, err := r.changes.read(&change, rows.Op, images)
		if flaw == unfitKey {
			r.unlogged = "a change has no key in the present columns"
		} else if err == nil {
			err = r.handle(&change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) isCascadedInto(parent schema.TableName, rows binlog.Rows) bool {
	keys := r.view.foreignKeys
	return slices.ContainsFunc(keys.From(parent), func(first source.Cascade) bool {
		places := placesOf(rows.Table, first.Key.Referenced)
		return slices.ContainsFunc(keys.Reach(first), func(c source.Cascade) bool { return c.Key.Child == r.table.Origin.Name }) &&
			slices.ContainsFunc(changesOf(rows), func(images [][]any) bool { return setsOff(first, places, rows.Op, images) })
	})
}

func (r *reading) readStatement(logged binlog.Statement) error {
	for _, effect := range statement.Effects(logged.Text, logged.Database, logged.SQLMode) {
		if !effect.Kind.KeepsRows() && r.view.names(effect.Table, r.table.Origin.Name) {
			r.unlogged = "a statement changed it without logging rows"
		}
	}
	return nil
}

func (r *reading) noteLoss(binlog.Loss) error {
	r.unlogged = "the binlog does not show the rows of a transaction"
	return nil
}
