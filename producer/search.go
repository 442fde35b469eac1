package producer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// search reads a table's topic for the suspects of cascades, and repairs those that the table no longer has as they are.
type search struct {
	suspects suspects
	began    time.Time
	// next and end hold an offset for each partition.
	next, end []int64
	// found holds the suspects that are alive so far, by their keys in the topic. They are looked up at the end of their
	// partition, or once they take too much memory. unread holds those that a lookup had no room for.
	found      map[string]suspect
	foundBytes int
	unread     []suspect
}

type suspect struct {
	key schema.Row
	// row is as the topic has it, or nil if that is not in the present columns.
	row schema.Row
}

// beginSearch takes the next step of a table's search, or the first of a new one.
func (l *loader) beginSearch(ctx context.Context, t *child) {
	if t.search == nil {
		t.search = &search{suspects: t.waiting, began: time.Now(), next: slices.Clone(t.record.Begin), end: slices.Clone(t.committedEnd)}
		t.waiting = suspects{}
	}
	// The step works on a copy, so one that fails can be taken again.
	step := &searchStep{search: *t.search, worker: l.worker, keys: l.cascades.keys, table: t.source, record: t.record.Clone()}
	step.next, step.found = slices.Clone(step.next), maps.Clone(step.found)
	l.begin(ctx, t.table, func(ctx context.Context, from *source.Source) (tableRead, error) {
		read, err := step.take(ctx, from.Database)
		read.advance = func() {
			for r := range step.leadsTo {
				l.cascades.trace(r)
			}
			l.out.readAhead(t.table)
			if *t.search = step.search; nextPartition(step.next, step.end) < 0 && len(step.unread) == 0 {
				t.search, t.restsUntil = nil, time.Now().Add(min(time.Since(step.began), longestRest))
			}
		}
		return read, err
	})
}

// searchStep runs outside the session's goroutine.
type searchStep struct {
	search
	worker *worker
	keys   source.ForeignKeys
	table  *source.Table
	record *control.Table
	// layouts holds one for each schema id that has been met, which is nil if its events cannot be read.
	layouts map[int]*searchLayout
	// leadsTo holds the references to the suspects that were met.
	leadsTo map[reference]bool
}

// searchLayout finds the columns of foreign keys in the events of one schema.
type searchLayout struct {
	decoder *schema.Decoder
	row     schema.Row
	// referring has the columns for each of the suspects' cascades, and referred those for each that can follow.
	referring, referred map[source.Cascade]keyColumns
}

func (s *searchStep) take(ctx context.Context, db source.Database) (tableRead, error) {
	if partition := nextPartition(s.next, s.end); partition >= 0 && len(s.unread) == 0 {
		if err := s.readPartition(ctx, partition); err != nil {
			return tableRead{}, err
		}
		if s.next[partition] >= s.end[partition] || s.foundBytes >= source.ChunkBytes {
			s.unread = slices.Collect(maps.Values(s.found))
			s.found, s.foundBytes = nil, 0
		}
	}
	return s.lookUp(ctx, db)
}

func (s *searchStep) readPartition(ctx context.Context, partition int) error {
	keys, err := s.record.Decoder(ctx, s.worker.cluster.Registry)
	if err != nil {
		return err
	}
	if s.found == nil {
		s.found = map[string]suspect{}
	}
	s.layouts, s.leadsTo = map[int]*searchLayout{}, map[reference]bool{}
	piece := topicPiece{s.record.Topic.Name, int32(partition), s.next[partition], s.end[partition]}
	s.next[partition], err = s.worker.readTopic(ctx, piece, func(record *kgo.Record) (bool, error) {
		delete(s.found, string(record.Key))
		row, isSuspect, err := s.examine(ctx, record.Value)
		if !isSuspect {
			return true, err
		}
		// A key that is not the table's cannot be at any destination.
		if key, err := keys.DecodeKeyByName(record.Key); err == nil {
			s.found[string(record.Key)] = suspect{key, row}
			s.foundBytes += len(record.Key) + source.RowBytes(key) + source.RowBytes(row)
		}
		return s.foundBytes < source.ChunkBytes, nil
	})
	return err
}

// examine takes an event that cannot be read as a suspect. Even one that a later event replaces may have had children.
func (s *searchStep) examine(ctx context.Context, value []byte) (row schema.Row, isSuspect bool, err error) {
	if value == nil {
		return nil, false, nil
	}
	id, _ := schema.SchemaID(value) // zero without a frame
	layout, err := s.layoutOf(ctx, id)
	if err != nil {
		return nil, false, err
	}
	op, _, err := layout.decode(value)
	if op == schema.OpDelete {
		return nil, false, nil
	}
	if err != nil {
		layout = new(searchLayout)
	}
	isSuspect = s.suspects.all
	for _, cascade := range s.suspects.cascades {
		columns := layout.referring[cascade]
		if digest := columns.digest(columns.valuesIn(layout.row)); digest != anyValues && !s.suspects.references[reference{cascade, digest}] {
			continue
		}
		isSuspect = true
		if cascade.Deletes() {
			s.noteChildren(layout, cascade)
		}
	}
	if isSuspect && id == s.record.ValueSchemaID {
		row = slices.Clone(layout.row)
	}
	return row, isSuspect, nil
}

func (s *searchStep) noteChildren(layout *searchLayout, cascade source.Cascade) {
	for _, next := range s.keys.Next(cascade) {
		columns := layout.referred[next]
		s.leadsTo[reference{next, columns.digest(columns.valuesIn(layout.row))}] = true
	}
}

var errUnknownSchema = errors.New("the event has a schema that is not the table's")

func (l *searchLayout) decode(value []byte) (schema.Op, schema.LSN, error) {
	if l == nil {
		return 0, schema.LSN{}, errUnknownSchema
	}
	return l.decoder.DecodeRow(value, l.row)
}

func (s *searchStep) layoutOf(ctx context.Context, id int) (*searchLayout, error) {
	layout, known := s.layouts[id]
	if known {
		return layout, nil
	}
	decoder, err := s.worker.pinnedDecoder(ctx, s.record, id)
	if err != nil {
		return nil, err
	}
	if decoder == nil {
		s.layouts[id] = nil
		return nil, nil
	}
	table := decoder.Table()
	layout = &searchLayout{decoder, make(schema.Row, len(table.Columns)), map[source.Cascade]keyColumns{}, map[source.Cascade]keyColumns{}}
	for _, cascade := range s.suspects.cascades {
		layout.referring[cascade] = columnsOf(table, cascade.Key.Columns)
		for _, next := range s.keys.Next(cascade) {
			layout.referred[next] = columnsOf(table, next.Key.Referenced)
		}
	}
	s.layouts[id] = layout
	return layout, nil
}

// lookUp leaves out the rows that are as the topic has them.
func (s *searchStep) lookUp(ctx context.Context, db source.Database) (tableRead, error) {
	if len(s.unread) == 0 {
		return tableRead{}, nil
	}
	batch := s.unread[:min(len(s.unread), recheckKeys)]
	keys, byIdentity := make([]schema.Row, len(batch)), map[string]suspect{}
	for i, suspect := range batch {
		keys[i], byIdentity[identityOf(s.table, suspect.key)] = suspect.key, suspect
	}
	read, rest, err := lookUp(ctx, db, s.table, keys)
	s.unread = slices.Clip(s.unread[len(batch):])
	for _, key := range rest {
		s.unread = append(s.unread, byIdentity[identityOf(s.table, key)])
	}
	read.isPublished = func(row schema.Row) bool {
		shown := slices.Clone(row)
		s.table.View.Redact(shown)
		return slices.Equal(shown, byIdentity[identityOf(s.table, s.table.KeyOf(row))].row)
	}
	return read, err
}
