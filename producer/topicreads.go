package producer

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/schema"
)

// topicStepRecords bounds the records that one step reads of a table's topic, so that other tables get their turns.
const topicStepRecords = 100_000

// topicPiece is a partition's records from one offset up to another.
type topicPiece struct {
	topic     string
	partition int32
	from, end int64
}

// nextPartition returns the first one that has not been read to its end, or -1.
func nextPartition(next, end []int64) int {
	for partition := range next {
		if next[partition] < end[partition] {
			return partition
		}
	}
	return -1
}

// readTopic gives handle a step's worth of records, or fewer if it reports false, and returns the offset after them.
func (w *worker) readTopic(ctx context.Context, piece topicPiece, handle func(*kgo.Record) (goOn bool, err error)) (next int64, err error) {
	tail, err := w.cluster.Tail(ctx, piece.topic, piece.partition, piece.from)
	if err != nil {
		return 0, err
	}
	defer tail.Close()
	count := 0
	for record, err := range tail.Records(ctx, piece.end) {
		if err != nil {
			return 0, err
		}
		goOn, err := handle(record)
		if err != nil {
			return 0, err
		}
		if count++; !goOn || count == topicStepRecords {
			break
		}
	}
	return tail.Next, nil
}

// topicKeys reads up to limit records whose keys are wanted, and returns the keys that they leave alive, and the offset
// after them.
func (l *loader) topicKeys(ctx context.Context, t *table, piece topicPiece, limit int, wanted func(key []byte) bool) (keys []schema.Row, next int64, err error) {
	decoder, err := t.record.Decoder(ctx, l.worker.cluster.Registry)
	if err != nil {
		return nil, 0, err
	}
	var order []string
	alive := map[string]bool{}
	next, err = l.worker.readTopic(ctx, piece, func(record *kgo.Record) (bool, error) {
		if wanted(record.Key) {
			framed := string(record.Key)
			order = append(order, framed)
			alive[framed] = record.Value != nil
		}
		return len(order) < limit, nil
	})
	for _, framed := range order {
		// A key that is not the table's cannot be at any destination, so there is nothing to delete.
		if id, err := schema.SchemaID([]byte(framed)); alive[framed] && err == nil && id == t.record.KeySchemaID {
			if key, err := decoder.DecodeKey([]byte(framed)); err == nil {
				keys = append(keys, key)
			}
		}
		delete(alive, framed)
	}
	return keys, next, err
}
