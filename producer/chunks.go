package producer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
)

// Several connections read a load's chunks at once, and those of the tables that come next. A read may first ask the server
// where its range ends, so that the next can begin there at once. The chunks are still published in order, so the state needs one
// bookmark for each table. A chunk that does not end where it was to has those that follow it dropped and read again.
//
// Only a table of the log is read ahead. Its stream corrects a row that is published late, and a poll would not.

const (
	// firstChunkRows is asked of a table whose rows' size is not yet known.
	firstChunkRows = 1024
	// rangeReaders is the fewest that split a table, which has the server pass over its keys twice. Fewer read a chunk while the
	// one before it is published.
	rangeReaders = 3
)

// chunkRead is a read of a load's or a comparison's chunk.
type chunkRead struct {
	*pendingRead
	// end follows the chunk. reach is about how many of the table's rows precede that.
	end   *boundary
	reach int64
}

// boundary is a place in a table that a read is to find. at is set once found is closed, and is nil if no chunk follows.
type boundary struct {
	found chan struct{}
	at    *source.Bookmark
}

func newBoundary() *boundary { return &boundary{found: make(chan struct{})} }

// set counts only the first time.
func (b *boundary) set(at *source.Bookmark) {
	select {
	case <-b.found:
	default:
		b.at = at
		close(b.found)
	}
}

// beginChunk reads the rows that follow a table's bookmark, for its load or for its comparison.
func (l *loader) beginChunk(ctx context.Context, t *table, limit int) error {
	read, err := l.startChunk(ctx, t, nil, limit)
	l.running = read.pendingRead
	return err
}

// beginChunkAhead is beginChunk for the first of some loads, with the other readers on the chunks that follow.
func (l *loader) beginChunkAhead(ctx context.Context, loading []*table, limit int) error {
	for len(l.ahead) > 0 && !l.ahead[0].table.mayBeRead(time.Now()) {
		l.dropAheadOf(l.ahead[0].table)
	}
	if len(l.ahead) > 0 && l.ahead[0].table != loading[0] {
		return nil // that table's step comes first
	}
	err := l.readAhead(ctx, loading, limit)
	if err == nil {
		l.running = l.ahead[0].pendingRead
		l.ahead = slices.Delete(l.ahead, 0, 1)
	}
	return err
}

// takeReadyChunk lets a second chunk share a turn's commit, whose round trips would otherwise set the pace of many readers.
func (l *loader) takeReadyChunk(ctx context.Context) error {
	if len(l.worker.tableReaders) < rangeReaders || l.running != nil || len(l.ahead) == 0 || !l.ahead[0].hasEnded() {
		return nil
	}
	t := l.ahead[0].table
	if !l.readsAhead(t) || !t.mayBeRead(time.Now()) {
		return nil
	}
	err := l.beginChunkAhead(ctx, []*table{t}, l.worker.config.LoadChunkRows)
	if err == nil {
		l.ended, l.running = append(l.ended, l.running), nil
	}
	return err
}

// readsAhead is false under a cap on the rate, which one reader keeps to more evenly.
func (l *loader) readsAhead(t *table) bool {
	config := l.worker.config
	return t.polls == nil && !t.source.Keyless() && t.record.Phase == control.Loading && config.LoadReaders > 1 && config.LoadRowsPerSecond == 0
}

// readAhead gives each reader a chunk, going through some tables in order.
func (l *loader) readAhead(ctx context.Context, tables []*table, limit int) error {
	for _, t := range tables {
		var last *chunkRead
		for i, read := range l.ahead {
			if read.table == t {
				last = &l.ahead[i]
			}
		}
		for l.readsAhead(t) && len(l.ahead) < len(l.worker.tableReaders) && (last == nil || t.expectsRowsAfter(last.reach)) {
			read, err := l.startChunk(ctx, t, last, limit)
			if err != nil {
				return err
			}
			l.ahead, last = append(l.ahead, read), &read
		}
		if len(l.ahead) == len(l.worker.tableReaders) {
			break
		}
	}
	return nil
}

// expectsRowsAfter goes by the server's estimate, until the load has proved that too low.
func (t *table) expectsRowsAfter(rows int64) bool {
	return rows < t.record.EstimatedRows || t.record.LoadedRows > t.record.EstimatedRows
}

// dropAheadOf ends the reads of a table's chunks that have begun ahead of their turn.
func (l *loader) dropAheadOf(t *table) {
	l.ahead = slices.DeleteFunc(l.ahead, func(read chunkRead) bool {
		if read.table == t {
			read.finish()
		}
		return read.table == t
	})
}

// startChunk begins after another read, or at the table's bookmark if that is nil.
func (l *loader) startChunk(ctx context.Context, t *table, previous *chunkRead, limit int) (chunkRead, error) {
	if previous == nil {
		bookmark, err := t.record.Bookmark(t.source.Table)
		if err != nil {
			return chunkRead{}, err
		}
		previous = &chunkRead{end: newBoundary(), reach: t.record.LoadedRows}
		previous.end.set(&bookmark)
	}
	t.chunkRows = min(limit, cmp.Or(t.chunkRows, firstChunkRows))
	read := chunkRead{end: newBoundary(), reach: previous.reach + int64(t.chunkRows)}
	job := chunkJob{loader: l, table: t, start: previous.end, end: read.end, rows: t.chunkRows, compared: t.record.Phase != control.Loading}
	reader := l.worker.tableReaders[0]
	if l.readsAhead(t) {
		job.skips = len(l.worker.tableReaders) >= rangeReaders && t.chunksFit && t.expectsRowsAfter(read.reach)
		reader = l.worker.tableReaders[l.chunks%len(l.worker.tableReaders)]
		l.chunks++
	}
	read.pendingRead = beginRead(ctx, t, reader, job.run)
	read.isChunk = true
	return read, nil
}

// chunkJob reads so many rows after start, and sets end.
type chunkJob struct {
	loader     *loader
	table      *table
	start, end *boundary
	rows       int
	// skips is true if the end is to be found before the rows are read.
	skips, compared bool
}

func (j chunkJob) run(ctx context.Context, from *source.Source) (tableRead, error) {
	defer j.end.set(nil)
	began := time.Now()
	select {
	case <-j.start.found:
	case <-ctx.Done():
	}
	if ctx.Err() != nil || j.start.at == nil {
		return tableRead{}, context.Canceled // the chunk before it has the loader drop this one
	}
	read := tableRead{net: j.compared, compared: j.compared, queued: time.Since(began)}
	chunk, leadsOn, err := j.read(ctx, from.Database, *j.start.at)
	read.rows, read.keys, read.bytes = chunk.Rows, len(chunk.Rows), chunk.Bytes
	read.advance = func() { j.pass(chunk, leadsOn) }
	return read, err
}

// pass runs in the session's goroutine.
func (j chunkJob) pass(chunk source.Chunk, leadsOn bool) {
	l, t := j.loader, j.table
	t.chunkRows, t.chunksFit = chunk.NextLimit(j.rows), chunk.Bytes < source.ChunkBytes
	if !leadsOn {
		l.dropAheadOf(t)
	}
	if j.compared {
		l.passComparedChunk(t, chunk)
	} else {
		l.passLoadedChunk(t, chunk)
	}
}

// read reports whether a chunk that begins at the end is the next one.
func (j chunkJob) read(ctx context.Context, db source.Database, start source.Bookmark) (chunk source.Chunk, leadsOn bool, err error) {
	if j.skips {
		end, err := db.Skip(ctx, j.table.source, start, j.rows)
		if err != nil {
			return chunk, false, err
		}
		if end.After != nil {
			j.end.set(&end)
			return source.ChunkUpTo(ctx, db, j.table.source, start, end, j.rows)
		}
	}
	if chunk, err = db.Chunk(ctx, j.table.source, start, j.rows); err != nil || chunk.Last {
		return chunk, false, err
	}
	j.end.set(new(chunk.Next))
	return chunk, true, nil
}
