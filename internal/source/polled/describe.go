package polled

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// Feed is what the catalog shows of a polled table. It is its own only recording, which has every column.
type Feed struct {
	// Tracked is true if the table has Change Tracking.
	Tracked bool
	// Trigger is nil unless the table has lsnflow's.
	Trigger *Trigger

	pin      source.Pin
	overlaps bool
}

// Trigger is the one that logs a table's keys.
type Trigger struct {
	ID       int64
	Name     string
	Disabled bool
	Modified time.Time
	// Log is nil if it is gone, or hidden from the login.
	Log *source.Origin
}

// FeedOf takes a table that Describe has found to be polled.
func FeedOf(origin *source.Origin) *Feed { return origin.Feed.(*Feed) }

// Start implements source.Feed.
func (*Feed) Start() schema.LSN { return schema.LSN{} }

// Newest implements source.Feed.
func (f *Feed) Newest() source.Recording { return f }

// Find implements source.Feed. Whether a watermark still counts is for Assess to say.
func (f *Feed) Find(source.Pin) source.Recording { return f }

// Overlaps implements source.PolledFeed.
func (f *Feed) Overlaps() bool { return f.overlaps }

// Pin implements source.Recording.
func (f *Feed) Pin() source.Pin { return f.pin }

// Records implements source.Recording.
func (*Feed) Records(source.Column) bool { return true }

// Describe takes a fixed number of statements.
func (p *Poller) Describe(ctx context.Context, catalog *source.Catalog, choose func(*source.Origin) rules.Capture) error {
	views, err := p.db.Views(ctx)
	if err != nil {
		return err
	}
	polled := catalog.TakePolled(views, choose)
	if len(polled) == 0 {
		return nil
	}
	for _, origin := range polled {
		origin.Feed = new(Feed)
	}
	if err := p.db.Respell(ctx, polled); err != nil {
		return err
	}
	slices.SortFunc(catalog.Tables, func(a, b *source.Origin) int { return a.Name.Compare(b.Name) })
	r := p.db.ReaderOf(polled...)
	err = r.Read(ctx, r.ReadColumns, r.ReadDefaults, r.ReadIndexes, r.ReadPartitions, r.ReadMasks, r.ReadPolicies, r.ReadPolicyRight,
		func(ctx context.Context) error { return p.readTracked(ctx, capturedBy(rules.Tracking, polled)) },
		func(ctx context.Context) error { return p.readTriggers(ctx, capturedBy(rules.Trigger, polled)) })
	for _, origin := range polled {
		p.complete(origin)
	}
	return err
}

func (p *Poller) complete(origin *source.Origin) {
	// Polls read the table itself, which has its true text. Computed columns stay out, as they may show a withheld one.
	for i := range origin.Columns {
		origin.Columns[i].Computed = origin.Columns[i].Computed && !origin.View
		origin.Columns[i].ForeignCodePage = false
	}
	feed, m := FeedOf(origin), p.method(origin)
	feed.pin, feed.overlaps = m.pin(), isTime(m.mark().Type)
}

func capturedBy(method rules.Method, tables []*source.Origin) []*source.Origin {
	return slices.DeleteFunc(slices.Clone(tables), func(t *source.Origin) bool { return t.Capture.Method != method })
}

func (p *Poller) readTracked(ctx context.Context, tables []*source.Origin) error {
	if len(tables) == 0 {
		return nil
	}
	byID := (&source.Catalog{Tables: tables}).ByID()
	return p.db.Each(ctx, "list the tables with Change Tracking",
		"SELECT object_id FROM sys.change_tracking_tables WHERE object_id IN "+sqlserver.IDSet(tables), nil,
		func(rows *sql.Rows) error {
			var id int64
			if err := rows.Scan(&id); err != nil {
				return err
			}
			FeedOf(byID[id]).Tracked = true
			return nil
		})
}

// readTriggers finds each log by its name alone, since it stays behind when its table moves to another schema.
func (p *Poller) readTriggers(ctx context.Context, tables []*source.Origin) error {
	if len(tables) == 0 {
		return nil
	}
	byID := (&source.Catalog{Tables: tables}).ByID()
	byLog := map[string]*Trigger{}
	err := p.db.Each(ctx, "list triggers",
		"SELECT parent_id, object_id, name, is_disabled, modify_date FROM sys.triggers WHERE parent_id IN "+sqlserver.IDSet(tables)+" ORDER BY name", nil,
		func(rows *sql.Rows) error {
			var (
				tableID  int64
				found    Trigger
				modified sql.NullTime
			)
			err := rows.Scan(&tableID, &found.ID, &found.Name, &found.Disabled, &modified)
			found.Modified = modified.Time
			if log, ours := sqlserver.LogOf(found.Name); ours && err == nil {
				FeedOf(byID[tableID]).Trigger = &found
				byLog[log] = &found
			}
			return err
		})
	if err != nil || len(byLog) == 0 {
		return err
	}
	logs, err := p.db.TriggerLogs(ctx)
	if err != nil {
		return err
	}
	for _, log := range logs {
		if found := byLog[log.Name.Name]; found != nil {
			found.Log = log
		}
	}
	return p.db.ReaderOf(logs...).ReadColumns(ctx)
}
