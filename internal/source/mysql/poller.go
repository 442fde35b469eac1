package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// poller implements source.Poller, for rules.Column and rules.Compare.
type poller struct{ db *Database }

// feed is what the catalog shows of a polled table. It is its own only recording, which has every column.
type feed struct {
	origin *source.Origin
	// declared holds the columns by their ids.
	declared map[int64]declaration
	indexes  []index
}

func feedOf(origin *source.Origin) *feed { return origin.Feed.(*feed) }

func (*feed) Start() schema.LSN                  { return schema.LSN{} }
func (f *feed) Newest() source.Recording         { return f }
func (f *feed) Find(source.Pin) source.Recording { return f }
func (*feed) Records(source.Column) bool         { return true }
func (f *feed) Overlaps() bool                   { return f.origin.Capture.Method == rules.Column }

// Pin names what a watermark is counted in.
func (f *feed) Pin() source.Pin {
	if !f.Overlaps() {
		return source.Pin{Name: string(rules.Compare)}
	}
	mark := f.mark()
	return source.Pin{Name: fmt.Sprintf("%s %s(%d)", mark.name, mark.dataType, mark.scale), ID: f.origin.ID}
}

// mark is the column that the table is polled by, or the zero value.
func (f *feed) mark() declaration { return f.declared[columnID(f.origin.Capture.Column)] }

// markIndex names the narrowest index that begins with the mark, to which InnoDB adds the primary key. It may be empty.
func (f *feed) markIndex() (name string) {
	width := math.MaxInt
	for _, x := range f.indexes {
		if x.ordering > 0 && x.Columns[0].ID == columnID(f.mark().name) && len(x.Columns) < width {
			name, width = x.name, len(x.Columns)
		}
	}
	return name
}

func (p poller) Describe(ctx context.Context, catalog *source.Catalog, choose func(*source.Origin) rules.Capture) error {
	views, err := p.db.list(ctx, "'VIEW'", source.Origin{View: true})
	if err != nil {
		return err
	}
	var polled []*source.Origin
	for _, origin := range slices.Concat(catalog.Tables, views) {
		capture := choose(origin)
		if !capture.Polls() {
			continue
		}
		*origin = source.Origin{ID: origin.ID, Engine: origin.Engine, Name: origin.Name, View: origin.View, Tracked: origin.Tracked, Capture: capture}
		polled = append(polled, origin)
		if origin.View {
			catalog.Tables = append(catalog.Tables, origin)
		}
	}
	sortByName(catalog.Tables)
	return p.db.describe(ctx, polled)
}

// unready says why a table cannot be polled, or is nil.
func unready(origin *source.Origin) error {
	capture := origin.Capture
	switch {
	case capture.Method != rules.Column && capture.Method != rules.Compare:
		return fault.Settings("%s has `capture: %s`, which only SQL Server has", origin.Name, capture.Method).
			Fix("give it `capture: column` or `capture: compare`")
	case origin.View && len(origin.Columns) == 0:
		return fault.New(fault.NotCaptured, "the server shows no columns of view %s", origin.Name).
			Fix("repair the view, whose tables or definer may be gone, or list it in LSNFLOW_EXCLUDE_TABLES")
	case capture.Method == rules.Column && !feedOf(origin).mark().is("datetime", "timestamp"):
		return fault.Settings("%s cannot be polled by the column %s %s", origin.Name, capture.Column, feedOf(origin).mark().dataType).
			Fix("name a DATETIME or a TIMESTAMP as its `column`, or use `capture: compare`")
	}
	return nil
}

// Check leaves room for the error in the server's estimate of the rows.
func (p poller) Check(ctx context.Context, t *source.Table, _ bool) error {
	if err := unready(t.Origin); err != nil {
		return err
	}
	if t.Keyless() {
		return fault.New(fault.Key, "%s has no key, and `capture: %s` needs one", t.Name, t.Origin.Capture.Method).
			Fix("name the columns that identify a row as its `key` in the table file")
	}
	return errors.Join(checkKeyTypes(t), t.CheckSize(t.Origin.Rows/2), p.checkRights(ctx, t.Origin))
}

// checkRights asks for every column, since the catalog hides one that the user may not read.
func (p poller) checkRights(ctx context.Context, origin *source.Origin) error {
	return p.db.each(ctx, "read "+origin.Name.String(), "SELECT * FROM "+quoteTable(origin.Name)+" LIMIT 0", nil, func(*sql.Rows) error { return nil })
}

func (p poller) Assess(ctx context.Context, table source.Subject) (standing source.Standing, err error) {
	standing.Cursor = table.Cursor
	if standing.Problem = unready(table.Origin); standing.Problem != nil {
		return standing, nil
	}
	f := feedOf(table.Origin)
	standing.Recording = f
	if !table.Fresh && table.Cursor.Polling != nil {
		if !f.Overlaps() || table.Cursor.Recording.Name == f.Pin().Name {
			return standing, nil
		}
		standing.Reload = "polled by another column"
	}
	standing.Cursor = source.Cursor{Recording: f.Pin(), Polling: new(source.Polling)}
	if f.Overlaps() {
		standing.Cursor.Polling.Watermark, err = marks{p.db, f}.begin(ctx)
	}
	return standing, err
}

func (p poller) Poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	return marks{p.db, feedOf(t.Origin)}.poll(ctx, t, from, limit)
}

func (poller) Prune(context.Context, *source.Table, source.Watermark) (bool, error) {
	return false, nil
}

func (poller) Diagnose(_ context.Context, report *fault.Report, tables []*source.Stream) {
	for _, stream := range tables {
		t := stream.Table
		if feedOf(t.Origin).Overlaps() {
			report.Tell("polls", fault.Warning, checkMarkIndex(t.Origin))
		}
		for i, column := range t.Columns {
			if declared := declarationOf(t, i); declared.hasDate() && !declared.asText && strings.Contains(declared.byDefault.String, zeroDate) {
				report.Tell("columns", fault.Warning,
					fault.New(fault.Advice, "column %s.%s is %s by default, and such a row stops the producer", t.Name, column.Name, zeroDate).
						Fix("%s", textDatesRemedy(t.Origin.Name, column.Name)))
			}
		}
	}
}

// checkMarkIndex cannot tell for a view, whose tables have the indexes.
func checkMarkIndex(origin *source.Origin) error {
	f := feedOf(origin)
	name := f.mark().name
	if origin.View || f.markIndex() != "" {
		return nil
	}
	return fault.New(fault.Advice, "no index begins with %s.%s, so each poll scans the table", origin.Name, name).
		Fix("run CREATE INDEX lsnflow_poll ON %s (%s)", quoteTable(origin.Name), quote(name))
}
