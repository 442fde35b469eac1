package producer

import (
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// A poll or a comparison says what a table has for some keys, and not what has happened to them. The publisher makes net
// changes of that, and leaves out what the topic has already.

// hasher hashes one table's rows as they are published. It serves one goroutine.
type hasher struct {
	encoder *schema.Encoder
	buffer  []byte
}

func newHasher(t *table) (*hasher, error) {
	encoder, err := schema.NewEncoder(t.layout, t.record.KeySchemaID, t.record.ValueSchemaID)
	return &hasher{encoder: encoder}, err
}

// key gives the zero hash for a key that cannot be encoded, and so was never published.
func (h *hasher) key(row schema.Row) keyHash {
	var err error
	if h.buffer, err = h.encoder.AppendKey(h.buffer[:0], row); err != nil {
		return keyHash{}
	}
	return hashKey(h.buffer)
}

// row takes one that has been redacted.
func (h *hasher) row(row schema.Row) rowHash {
	var err error
	if h.buffer, err = h.encoder.AppendRow(h.buffer[:0], row); err != nil || slices.ContainsFunc(row, schema.Value.IsUnavailable) {
		return unknownRow
	}
	return hashRow(h.buffer)
}

// remember keeps a table's hashes equal to its topic. It is given every event that is published, however that came about.
func (t *table) remember(event *schema.Event) error {
	p := t.polls
	if p == nil || p.hashes == nil {
		return nil
	}
	if key := p.hasher.key(event.Row()); event.Op == schema.OpDelete {
		p.hashes.remove(key)
	} else {
		p.hashes.put(key, p.hasher.row(event.After))
	}
	t.record.Polling.Rows = p.hashes.count()
	return t.source.CheckSize(t.record.Polling.Rows)
}

// publishNet publishes the rows that differ from the topic's, and the deletes.
func (p *publisher) publishNet(ctx context.Context, t *table, read tableRead, at time.Time) error {
	for _, key := range read.absent {
		if err := p.publishAbsence(ctx, t, key, at); err != nil {
			return err
		}
	}
	for _, row := range read.rows {
		if err := p.publishPresence(ctx, t, row, read.inserted, at); err != nil {
			return err
		}
	}
	return nil
}

// publishAbsence does not give away the key of a row that was never published.
func (p *publisher) publishAbsence(ctx context.Context, t *table, key schema.Row, at time.Time) error {
	event := schema.Event{Op: schema.OpDelete, Before: t.source.RowOf(key), CommitLSN: p.checkpoint.LSN, SourceTime: at}
	if hashes := t.polls.hashes; hashes != nil {
		if _, published := hashes.see(t.polls.hasher.key(event.Before)); !published && !t.isParked(event.Before) {
			return nil
		}
	}
	return p.send(ctx, t, &event)
}

func (p *publisher) publishPresence(ctx context.Context, t *table, row schema.Row, inserted map[string]bool, at time.Time) error {
	view := t.source.View
	if !view.Admits(row) {
		return p.publishAbsence(ctx, t, t.source.KeyOf(row), at)
	}
	if view != nil {
		view.Redact(row)
	}
	var existed bool
	if hashes, hasher := t.polls.hashes, t.polls.hasher; hashes == nil {
		existed = !inserted[t.keyOf(row).Identity()]
	} else {
		var published rowHash
		published, existed = hashes.see(hasher.key(row))
		if published != unknownRow && published == hasher.row(row) && !t.isParked(row) {
			return nil
		}
	}
	if source.UnreadBytes(row) > 0 && t.isParked(row) {
		return nil
	}
	event := schema.Event{Op: schema.OpCreate, After: row, CommitLSN: p.checkpoint.LSN, SourceTime: at}
	if existed {
		event.Op, event.Before = schema.OpUpdate, t.source.RowOf(t.source.KeyOf(row))
	}
	return p.send(ctx, t, &event)
}
