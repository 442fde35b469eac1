package cdc

import (
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Changes are handled in runs. The driver parses only five rows ahead, and would otherwise be woken for nearly each one.
const runChanges, runBytes = 256, 256 << 10

// heldChanges has copies of the changes that were read and are not yet handled. It reuses its memory.
type heldChanges struct {
	changes []change
	values  []schema.Value
	bytes   int
}

func (h *heldChanges) add(c *change) {
	h.changes = append(h.changes, *c)
	held := &h.changes[len(h.changes)-1]
	held.Before, held.After = h.copyOf(c.Before), h.copyOf(c.After)
}

func (h *heldChanges) copyOf(row schema.Row) schema.Row {
	if row == nil {
		return nil
	}
	h.bytes += source.RowBytes(row)
	h.values = append(h.values, row...)
	return h.values[len(h.values)-len(row) : len(h.values) : len(h.values)]
}

// isFull waits for more if the changes are to share a lookup.
func (h *heldChanges) isFull(needsLookup bool) bool {
	if needsLookup {
		return len(h.changes) >= textBatch || h.bytes >= source.ChunkBytes
	}
	return len(h.changes) >= runChanges || h.bytes >= runBytes
}

func (h *heldChanges) reset() {
	clear(h.changes)
	clear(h.values)
	*h = heldChanges{changes: h.changes[:0], values: h.values[:0]}
}
