package producer

import (
	"cmp"
	"context"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
)

// beginSweep looks, among the next keys that the topic held when the load began, for those that the table or its filter has lost.
func (l *loader) beginSweep(ctx context.Context, t *table, limit int) {
	record := t.record
	partition := nextPartition(record.Sweep, record.LoadBegin)
	if partition < 0 {
		record.Phase = control.Fencing
		record.Sweep = nil
		l.out.save(t)
		return
	}
	t.chunkRows = min(limit, cmp.Or(t.chunkRows, limit))
	piece, count := topicPiece{record.Topic.Name, int32(partition), record.Sweep[partition], record.LoadBegin[partition]}, t.chunkRows
	l.begin(ctx, t, func(ctx context.Context, from *source.Source) (tableRead, error) {
		keys, next, err := l.topicKeys(ctx, t, piece, count, func([]byte) bool { return true })
		if err != nil {
			return tableRead{}, err
		}
		absent, err := findAbsent(ctx, from.Database, t.source, keys)
		return tableRead{absent: absent, keys: len(keys), advance: func() {
			record.Sweep[partition] = next
			t.chunkRows *= 2
		}}, err
	})
}
