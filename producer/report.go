package producer

import (
	"cmp"
	"context"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/telemetry"
)

// report counts the commit that has just carried the pending events.
func (p *publisher) report(ctx context.Context) {
	summary, events := &p.worker.summary, p.pending
	summary.Loaded += events.Loaded + p.overtaken
	summary.Creates += events.Creates
	summary.Updates += events.Updates
	summary.Deletes += events.Deletes
	summary.Cut, summary.LSN = p.checkpoint.Cut, p.checkpoint.LSN

	recorder := telemetry.From(ctx)
	if recorder == nil {
		return
	}
	commit := telemetry.Publication{
		Events: telemetry.Events{Loaded: events.Loaded, Creates: events.Creates, Updates: events.Updates, Deletes: events.Deletes},
		LSN:    p.checkpoint.LSN, Tables: len(p.tables),
	}
	for _, t := range p.tables {
		record := t.record
		commit.Parked += int64(len(record.Parked))
		commit.MissingColumns += len(record.MissingColumns())
		if t.polls != nil {
			commit.Polls = append(commit.Polls, t.reportPolls())
		} else if !record.IsLoading() {
			commit.Streaming = append(commit.Streaming, record.Name)
		}
		if record.IsLoading() {
			commit.Loads = append(commit.Loads, telemetry.Load{Table: record.Name, Rows: record.LoadedRows, Estimated: record.EstimatedRows})
		}
	}
	recorder.Published(commit)
}

// noteFound counts the events that a comparison has added to the pending ones.
func (p *polls) noteFound(before, after Summary) {
	p.found.Creates += after.Creates - before.Creates
	p.found.Updates += after.Updates - before.Updates
	p.found.Deletes += after.Deletes - before.Deletes
}

// reportPolls hands over what comparisons have found since the last commit.
func (t *table) reportPolls() telemetry.Polls {
	record, stored := t.record, t.record.Polling
	report := telemetry.Polls{
		PolledTable: telemetry.PolledTable{Name: record.Name, Method: string(record.Method())},
		Comparing:   stored.Comparison != nil, Found: t.polls.found,
	}
	t.polls.found = telemetry.Events{}
	if t.source.KeepsHashes() {
		report.Rows, report.MostRows = stored.Rows, stored.Capture.MostRows()
	}
	if record.IsLoading() {
		return report
	}
	if record.Method() != rules.Compare {
		// An open transaction can keep the first poll from counting.
		report.Poll = telemetry.Recurring{Last: cmp.Or(stored.PolledAt, record.LoadStarted), Every: stored.Capture.Interval()}
	}
	if every := t.source.ComparisonInterval(); every != rules.Never {
		report.Comparison = telemetry.Recurring{Last: stored.ComparedAt, Every: every}
	}
	return report
}
