package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/source"
)

// Schedule starts the load, if any, that each table needs to equal the source. Where the user has asked to do without
// one, it marks a break instead. The records must have their topics, and starts holds the lowest offsets that those have left.
func (p *Plan) Schedule(starts kafka.Offsets, now time.Time) {
	for _, t := range p.Tables {
		s := scheduler{table: t, nextCut: p.in.Checkpoint.Cut + 1, topicStart: starts[t.Record.Topic.Name], now: now}
		skip := p.in.Rules.SkipLoad.Table(t.Record.Name)
		isNew := t.Stored == nil
		// A poll has no past to go on from, and a comparison would publish every row anyway.
		backdated := p.in.Backdated && !t.Origin.Polled()
		skip = skip && !t.Source.KeepsHashes()
		if !t.Record.IsLoading() {
			t.Record.Phase = t.Record.CurrentPhase()
		}
		if t.Gap != nil || t.Returning || t.changesMethod() {
			t.Record.ReadsFrom = nil // the changes that follow do not go on from those rows
		}
		switch {
		case t.Remedy == source.Resync:
			s.resync(cmp.Or(t.reloadCause, "resync"))
		case isNew && (skip || t.Remedy == source.AcceptLoss || backdated):
			s.markBreak("it was never loaded")
		case isNew && slices.Max(t.Record.End) > 0:
			s.resync("new table")
		case isNew:
			s.load("new table")
		case t.NewTopic && t.Record.IsLoading():
			s.resync("new topic")
		case t.filterChanged():
			s.resync("filter changed")
		default:
			s.goOn(skip, p.in.StreamNewColumns)
		}
	}
}

// scheduler writes one table's load or break into its record.
type scheduler struct {
	table      *Table
	nextCut    int64
	topicStart []int64
	now        time.Time
}

func (s scheduler) goOn(skipLoad, streamNewColumns bool) {
	if s.table.masksChanged() {
		s.load("redaction changed")
	} else if change := s.table.compareColumns(); change != valuesKept {
		if skipLoad || (change == columnAdded && streamNewColumns) {
			s.markBreak("its columns changed, and it was not loaded again")
		} else {
			s.load("columns changed")
		}
	}
	if s.table.Remedy == source.AcceptLoss {
		s.markBreak("a loss of changes was accepted")
	} else if why := s.table.skippedReload; why != "" {
		s.markBreak("it was not loaded again (" + why + ")")
	} else if s.table.Record.LoadBegin == nil && s.table.Record.Break == nil {
		s.markBreak("it was never loaded")
	}
}

func (s scheduler) markBreak(cause string) { s.table.Record.Break = control.NewBreak(s.nextCut, cause) }

// resync loads a table, and then has the rows that it has lost deleted: from the topic by the producer's sweep, and
// from each destination, which may have rows that the topic never held, by its own.
func (s scheduler) resync(why string) {
	record := s.table.Record
	if slices.Max(record.End) > 0 && !record.Keyless {
		record.Sweep = make([]int64, record.Topic.Partitions)
	}
	s.load(why)
	s.markBreak("a resync is under way")
	record.Break.Resync = true
}

// load has the table read from its first key. A sweep that is due starts again too.
func (s scheduler) load(why string) {
	s.table.Load = why
	record := s.table.Record
	record.Phase = control.Loading
	record.SetBookmark(nil, source.Bookmark{})
	record.Parked = nil
	record.LoadedRows = 0
	record.EstimatedRows = s.table.Origin.Rows
	record.LoadStarted = s.now.UTC()
	if record.Polling != nil {
		record.Polling.Comparison = nil
		record.Polling.ComparedAt = record.LoadStarted
	}
	clear(record.Sweep)
	record.LoadBegin = slices.Clone(record.End)
	// A purge may have taken the markers after End, and a load that began there would look purged itself.
	for partition, start := range s.topicStart {
		record.LoadBegin[partition] = max(record.LoadBegin[partition], start)
	}
}
