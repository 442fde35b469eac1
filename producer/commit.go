package producer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
)

const (
	// idleCutInterval keeps idleness from looking like a dead producer.
	idleCutInterval = 10 * time.Second
	// quietCutInterval spaces the cuts that only move the LSN past other tables' commits.
	quietCutInterval = time.Second
	// longestTransaction keeps a Kafka transaction far from its timeout.
	longestTransaction = 5 * time.Second
)

// save has the next commit write a table's record.
func (p *publisher) save(t *table) {
	if !t.unsaved {
		t.unsaved = true
		p.unsaved = append(p.unsaved, t)
	}
}

func (p *publisher) moveTo(progress source.Progress) {
	p.mustCommit = p.mustCommit || p.checkpoint.Window != nil
	p.checkpoint.Progress = progress
}

// hasMoved reports whether the stream is at another place than the last cut.
func (p *publisher) hasMoved() bool { return p.checkpoint.LSN != p.worker.summary.LSN }

// isFull reports whether the open Kafka transaction should take no more events.
func (p *publisher) isFull(now time.Time) bool {
	return p.pending.events() >= int64(p.worker.config.CutEvents) || (p.tx.isOpen() && now.Sub(p.tx.began) >= longestTransaction)
}

func (p *publisher) commitDue() bool {
	since := time.Since(p.lastCut)
	return p.mustCommit || len(p.unsaved) > 0 || since >= idleCutInterval || (since >= quietCutInterval && p.hasMoved())
}

// commit ends the Kafka transaction with the state and the cut that describe its events.
func (p *publisher) commit(ctx context.Context) error {
	// The events' offsets are known only once the brokers have them.
	if err := p.tx.flush(ctx); err != nil {
		return err
	}
	p.checkpoint.Cut++
	if p.checkpoint.Window == nil {
		p.holdUnchecked()
	}
	if p.catchUp != nil {
		// Their records hold the position.
		for _, t := range p.tables {
			p.save(t)
		}
	}
	pipeline := p.worker.pipeline
	cut := pipeline.CutRecord(p.cut())
	records := []*kgo.Record{cut}
	for _, t := range p.unsaved {
		records = append(records, pipeline.TableRecord(p.recordOf(t)))
	}
	for _, record := range append(records, pipeline.CheckpointRecord(p.pipelineCheckpoint())) {
		if err := p.tx.produce(ctx, record, p.tx.record); err != nil {
			return err
		}
	}
	if err := p.tx.commit(ctx); err != nil {
		return err
	}

	p.checkpoint.CutsOffset = cut.Offset + 1
	p.report(ctx)
	for _, t := range p.unsaved {
		t.noteCommit()
	}
	p.lastCut = time.Now()
	if len(p.unsaved) > 0 {
		p.lastWork = p.lastCut
	}
	p.unsaved = nil
	p.mustCommit = false
	p.pending, p.overtaken = Summary{}, 0
	return nil
}

func (p *publisher) cut() control.Cut {
	cut := p.pipelineCheckpoint().AsCut()
	cut.Filters = p.filters
	if p.catchUp == nil {
		for _, t := range p.tables {
			cut.NoteExceptions(t.record)
		}
	} else {
		for _, record := range p.catchUp.waiting {
			cut.NoteExceptions(record)
		}
	}
	for _, t := range p.unsaved {
		for partition, written := range t.written {
			if written > 0 {
				end := t.record.PartitionEnd(partition)
				end.Records = written
				cut.Offsets = append(cut.Offsets, end)
			}
		}
	}
	return cut
}
