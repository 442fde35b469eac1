package producer

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// beginRecall reads a piece of a table's topic into its hashes. The topic holds each key's last published row, so the
// hashes need no store of their own.
func (l *loader) beginRecall(ctx context.Context, t *table) error {
	p := t.polls
	partition := nextPartition(p.recalled, t.record.End)
	if partition < 0 {
		return l.endRecall(t)
	}
	piece := topicPiece{t.record.Topic.Name, int32(partition), p.recalled[partition], t.record.End[partition]}
	l.begin(ctx, t, func(ctx context.Context, _ *source.Source) (tableRead, error) {
		r := &recaller{worker: l.worker, table: t, layouts: map[int]*recalledLayout{}}
		next, err := l.worker.readTopic(ctx, piece, func(record *kgo.Record) (bool, error) { return true, r.recall(ctx, record) })
		if err == nil {
			err = t.source.CheckSize(p.hashes.count())
		}
		return tableRead{net: true, advance: func() { p.recalled[partition] = next }}, err
	})
	return nil
}

// endRecall compares the hashes with their recorded count. A key that the topic has lost could never be deleted.
func (l *loader) endRecall(t *table) error {
	p, stored := t.polls, t.record.Polling
	count := p.hashes.count()
	if count < stored.Rows {
		return source.LostPolls(t.record.Name, fmt.Sprintf("topic %s has lost the records of %d rows, whose deletes would go unseen",
			t.record.Topic.Name, stored.Rows-count))
	}
	stored.Rows = count
	p.recalled = nil
	if stored.Comparison != nil {
		p.hashes.beginRound()
	}
	return nil
}

// recaller hashes old events as their rows would be published now, so a dropped or widened column changes no hash.
type recaller struct {
	worker *worker
	table  *table
	// layouts is by schema id, and has nil for one that is not the table's.
	layouts map[int]*recalledLayout
}

type recalledLayout struct {
	decoder *schema.Decoder
	// current is true if events are written so now, and their bytes can be hashed as they are.
	current bool
	// places holds, for each present column, its place in was.
	places  []int
	was, is schema.Row
}

func (r *recaller) recall(ctx context.Context, record *kgo.Record) error {
	p := r.table.polls
	if id, err := schema.SchemaID(record.Key); err != nil || id != r.table.record.KeySchemaID {
		return nil // no destination has a row of it
	}
	if record.Value == nil {
		p.hashes.remove(hashKey(record.Key))
		return nil
	}
	layout, err := r.layoutOf(ctx, record.Value)
	if err != nil {
		return err
	}
	row := unknownRow
	if layout != nil {
		row = layout.hash(record.Value, p.hasher)
	}
	p.hashes.put(hashKey(record.Key), row)
	return nil
}

func (l *recalledLayout) hash(event []byte, hasher *hasher) rowHash {
	if l.current {
		if image := l.decoder.AfterImage(event); image != nil {
			return hashRow(image)
		}
	}
	if op, _, err := l.decoder.DecodeRow(event, l.was); err != nil || op == schema.OpDelete {
		return unknownRow
	}
	for i, place := range l.places {
		l.is[i] = l.was[place]
	}
	return hasher.row(l.is)
}

// layoutOf returns nil for an event that cannot give the present columns.
func (r *recaller) layoutOf(ctx context.Context, value []byte) (*recalledLayout, error) {
	id, _ := schema.SchemaID(value) // zero without a frame
	layout, known := r.layouts[id]
	record := r.table.record
	if known {
		return layout, nil
	}
	decoder, err := r.worker.pinnedDecoder(ctx, record, id)
	if err != nil {
		return nil, err
	}
	if decoder == nil {
		r.layouts[id] = nil
		return nil, nil
	}
	was, is := decoder.Table().Columns, r.table.layout.Table.Columns
	layout = &recalledLayout{decoder: decoder, current: id == record.ValueSchemaID, was: make(schema.Row, len(was)), is: make(schema.Row, len(is))}
	for _, column := range is {
		layout.places = append(layout.places, slices.IndexFunc(was, func(old schema.Column) bool {
			return old.Name == column.Name && old.Type.Kind() == column.Type.Kind()
		}))
	}
	if slices.Contains(layout.places, -1) {
		layout = nil
	}
	r.layouts[id] = layout
	return layout, nil
}
