package reconcile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// decidePolled is Decide for a polled table. standing is zero if the method could not give one.
func (p *Plan) decidePolled(t *Table, standing source.Standing) {
	if err := cmp.Or(p.checkPolledColumn(t), standing.Problem); err != nil {
		t.Fail(err)
		return
	}
	capture := t.Origin.Capture
	if !p.in.Rules.Capture(t.Names()...).Polls() {
		p.advise(fault.New(fault.Advice, "table %s keeps `capture: %s`, although no entry of the table file gives it that", t.Record.Name, capture.Method).
			Fix("put the entry back, or move the table to another method (docs/sources/capture.md)"))
	}
	p.reportGap(t, cmp.Or(p.in.Broken, standing.Gap, t.storedPollGap()), standing.Doubt)
	if standing.Reload != "" {
		t.reload(standing.Reload)
	}
	t.Record.Cursor = standing.Cursor
	t.Record.Polling = cmp.Or(t.Record.Polling, new(source.Polling))
	t.Record.Polling.Capture = capture
	t.Record.SourceID = t.Origin.ID
	standing.Recording = t.Origin.Feed.Newest()
	if err := p.chooseColumns(t, standing); err != nil {
		t.Fail(err)
		return
	}
	if !t.Source.KeepsHashes() || t.Remedy != source.NoRemedy {
		t.Record.Polling.Rows = 0
	}
	if t.Source.ComparisonInterval() == rules.Never {
		t.Record.Polling.Comparison = nil
	}
}

// adviseOfUnaskedMove tells of a move to CDC that a lost table file may have caused.
func (p *Plan) adviseOfUnaskedMove(t *Table) {
	if t.WasPublished() && p.in.Rules.Capture(t.Names()...).Method == "" {
		p.advise(fault.New(fault.Advice, "table %s moves from `capture: %s` to %s, as no entry of the table file gives it a capture",
			t.Record.Name, t.Stored.Method(), t.Origin.Method().Title()).Fix("if that is not meant, put the entry back"))
	}
}

// checkPolledColumn refuses a table that lacks the column which it is to be polled by.
func (p *Plan) checkPolledColumn(t *Table) error {
	name := t.Origin.Capture.Column
	if name == "" || slices.ContainsFunc(t.Origin.Columns, func(c source.Column) bool { return strings.EqualFold(c.Name, name) }) {
		return nil
	}
	return fault.Settings("%s polls %s by the column %s, which it does not have",
		cmp.Or(p.in.Rules.PlaceOf("column", t.Names()...), "the pipeline"), t.Origin.Name, name).
		Fix("correct the name, or give the table another capture")
}

// storedPollGap returns the cause of a gap that an earlier session has found, and that has had no remedy since.
func (t *Table) storedPollGap() string {
	if t.Stored == nil || t.Stored.Break == nil || t.Returning || t.changesMethod() {
		return ""
	}
	if cause, lost := source.LostPollsCause(t.Stored.Break.Cause); lost {
		return cause
	}
	return ""
}

// ReloadCause says why a table is resynced without anyone's asking, if it is.
func (t *Table) ReloadCause() string { return t.reloadCause }

// reload has a table resynced without anyone's asking, since no change that its method promises is lost.
func (t *Table) reload(why string) {
	t.Remedy = source.Resync
	t.reloadCause = why
}
