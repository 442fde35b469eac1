package mysql

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// poller implements source.Poller, for rules.Column and rules.Compare.
type poller struct{ db *Database }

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
	polled := catalog.TakePolled(views, choose)
	sortByName(catalog.Tables)
	return p.db.describe(ctx, polled)
}

// unready says why a table cannot be polled, or is nil.
func unready(origin *source.Origin) error {
	capture := origin.Capture
	switch {
	case capture.Method != rules.Column && capture.Method != rules.Compare:
		return fault.Settings("%s has `capture: %s`, which only SQL Server has", origin.Name, capture.Method).
			Fix("take that out to read its changes from the binlog, or give it `capture: column` or `capture: compare`")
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
	if err := t.CheckKeyed(); err != nil {
		return err
	}
	return errors.Join(checkKeyTypes(t), t.CheckSize(t.Origin.Rows/2), p.db.checkRights(ctx, t.Origin))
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
		Fix("run CREATE INDEX lsnflow_poll ON %s (%s)", QuoteTable(origin.Name), Quote(name))
}
