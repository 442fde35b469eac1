package producer

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/schema"
)

// No row of a keyless table can be looked up, and no load of one can resume. Each change is published as it was
// captured, and a load is one scan that stays open from turn to turn.

func (s *session) publishKeyless(ctx context.Context, t *table, change *source.Change) error {
	event := change.Event
	if view := t.source.View; view.Filters() {
		passage := view.Cross(&event)
		if passage.Incomplete && event.After == nil {
			t.record.Break = control.NewBreak(s.out.checkpoint.Cut+1, "a change lacked the value that its filter tests")
			s.out.checkpoint.Generation++
		}
		if !passage.Shown {
			s.passHidden(t, change)
			return nil
		}
	}
	name := source.ChangeName(&event)
	event.Before, event.After = named(event.Before, name), named(event.After, name)
	err := s.out.publish(ctx, t, &event, nil)
	change.PublishTime = event.PublishTime
	return err
}

// named returns a copy of a row, which may be nil, with its event's name.
func named(row schema.Row, name schema.Value) schema.Row {
	if row == nil {
		return nil
	}
	return append(slices.Clip(row), name)
}

// scan is the load of a keyless table. Only one read at a time may use it.
type scan struct {
	table   *table
	started time.Time
	ctx     context.Context //nolint:containedctx // the statement outlives each read
	cancel  func()
	// next is nil until the first read.
	next func() (schema.Row, error, bool)
	stop func()
	rows int64
}

// beginScanStep reads on in the table's scan, or begins a new load. It waits its turn behind another table's scan, so
// that only one statement stays open.
func (l *loader) beginScanStep(ctx context.Context, t *table, limit int) {
	if l.scan == nil {
		l.scan = &scan{table: t, started: time.Now().UTC()}
		l.scan.ctx, l.scan.cancel = context.WithCancel(stall.With(ctx, l.worker.tableReaders[0].watch))
	}
	s := l.scan
	if s.table != t {
		return
	}
	l.begin(ctx, t, func(_ context.Context, from *source.Source) (tableRead, error) {
		chunk, err := s.read(from.Database, limit)
		return tableRead{rows: chunk.Rows, keys: len(chunk.Rows), bytes: chunk.Bytes, advance: func() { l.passScanned(s, chunk) }}, err
	})
}

func (s *scan) read(db source.Database, limit int) (chunk source.Chunk, err error) {
	if s.next == nil {
		s.next, s.stop = iter.Pull2(func(yield func(schema.Row, error) bool) {
			err := db.Scan(s.ctx, s.table.source, func(row schema.Row) error {
				if !yield(row, nil) {
					return source.ErrEnough
				}
				return nil
			})
			if err != nil && s.ctx.Err() == nil {
				yield(nil, err)
			}
		})
	}
	for len(chunk.Rows) < limit && chunk.Bytes < source.ChunkBytes {
		row, err, more := s.next()
		if err != nil || !more {
			chunk.Last = true
			return chunk, cmp.Or(err, s.ctx.Err())
		}
		s.rows++
		chunk.Rows = append(chunk.Rows, named(row, source.ReadName(s.started, s.rows)))
		chunk.Bytes += source.RowBytes(row)
	}
	return chunk, nil
}

func (l *loader) passScanned(s *scan, chunk source.Chunk) {
	if record := s.table.record; !record.LoadStarted.Equal(s.started) {
		if record.LoadedRows > 0 {
			l.worker.log.Info("loading from the first row again, as the table has no key to go on from", "table", record.Name)
		}
		record.LoadStarted, record.LoadedRows = s.started, 0
	}
	l.passLoadedChunk(s.table, chunk)
	if chunk.Last {
		l.endScan()
	}
}

// endScan closes the open scan, if there is one, once no read is using it.
func (l *loader) endScan() {
	s := l.scan
	if s == nil {
		return
	}
	l.scan = nil
	s.cancel()
	if r := l.running; r != nil && r.table == s.table {
		<-r.done
	}
	if s.stop != nil {
		s.stop()
	}
}
