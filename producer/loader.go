package producer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/stall"
)

const (
	// readTime bounds how long a turn's table reads hold the stream back.
	readTime = 250 * time.Millisecond
	// polledReadTime is how long the stream waits for a read of a polled table. It overtakes none, and they go on for good.
	polledReadTime = 20 * time.Millisecond
	// slowRead is how long a read may take before its table is given a rest.
	slowRead = 5 * time.Second
	// longestRest bounds that rest, which is otherwise as long as the read.
	longestRest = 30 * time.Second
)

// loader reads the tables themselves, beside the stream: for loads, repairs, sweeps, polls and comparisons. Apart
// from the chunks of loads, it runs one read at a time, and publishes them in that order, so that no row lands after a later read
// of its key.
type loader struct {
	worker   *worker
	out      *publisher
	commands *commandQueue
	capture  source.Capture
	cascades *cascades
	// began is when the session did.
	began time.Time
	// lead is the kind of step that went first in the last turn.
	lead int

	// ended holds the reads to publish in this turn. running is the one that is under way, or nil.
	ended   []*pendingRead
	running *pendingRead
	// ahead holds the chunks of loads that are read before their turn, in its order. chunks counts all that were.
	ahead  []chunkRead
	chunks int
	// scan is nil unless a keyless table is being read.
	scan *scan
}

func (l *loader) close() {
	if l.running != nil {
		l.running.cancel()
	}
	for _, read := range l.ahead {
		read.cancel()
	}
	l.endScan()
}

// read does a turn's share of repairs and other reads, and reports whether it has any to publish. A read
// that is slow is left to a later turn.
func (l *loader) read(ctx context.Context) (bool, error) {
	began, throttle := time.Now(), l.worker.throttle
	limit := throttle.Batch(l.worker.config.LoadChunkRows)
	var (
		waiting     []step
		repairs     []*repairRequest
		keys, bytes int
	)
	if l.running == nil && throttle.Ready() {
		waiting, repairs = l.dueSteps(began), l.commands.repairs
	}
	// The oldest repair goes first. The others get what the loads leave, as a commit for each would take quadratic time.
	for first := true; keys < limit && bytes < source.ChunkBytes && time.Since(began) < readTime; first = false {
		if l.running == nil && len(repairs) > 0 && (first || len(waiting) == 0) {
			if !repairs[0].done && !l.beginRepair(ctx, repairs[0]) {
				repairs = nil
			} else {
				repairs = repairs[1:]
			}
			continue
		}
		if l.running == nil && len(waiting) > 0 {
			if err := waiting[0](ctx, limit); err != nil {
				return false, err
			}
			waiting = waiting[1:]
			continue
		}
		r := l.running
		if r == nil || !r.endsSoon(ctx) {
			break
		}
		l.running = nil
		l.ended = append(l.ended, r)
		if r.err != nil {
			break
		}
		keys += r.read.keys
		bytes += r.read.bytes
	}
	throttle.Count(keys)
	return len(l.ended) > 0, nil
}

// readEnds is closed once the running read has ended. It is nil if there is none.
func (l *loader) readEnds() <-chan struct{} {
	if l.running == nil {
		return nil
	}
	return l.running.done
}

// beginLoadStep serves the first of the tables that load in this turn.
func (l *loader) beginLoadStep(ctx context.Context, loading []*table, limit int) error {
	t := loading[0]
	switch {
	case t.source.Keyless():
		l.beginScanStep(ctx, t, limit)
	case t.record.Phase == control.Sweeping:
		l.beginSweep(ctx, t, limit)
	case l.readsAhead(t):
		return l.beginChunkAhead(ctx, loading, limit)
	default:
		return l.beginChunk(ctx, t, limit)
	}
	return nil
}

func (l *loader) passLoadedChunk(t *table, chunk source.Chunk) {
	record := t.record
	if chunk.Restarted {
		l.worker.log.Info("loading from the first row again, as the order of the table's index or partitions is not the one so far", "table", record.Name)
		record.LoadedRows = 0
	}
	record.LoadedRows += int64(len(chunk.Rows))
	record.SetBookmark(t.source.Table, chunk.Next)
	if !chunk.Last {
		return
	}
	record.Phase = control.Fencing
	if record.Sweep != nil {
		record.Phase = control.Sweeping
	}
	if p := t.polls; p != nil {
		p.polled = false
		// Only a load that began in this session has seen all that a comparison would, and only with a sweep or on a new topic.
		p.compared = !record.LoadStarted.Before(l.began) && (record.Sweep != nil || slices.Equal(record.LoadBegin, record.Begin))
	}
}

func (l *loader) begin(ctx context.Context, t *table, job readJob) {
	l.running = beginRead(ctx, t, l.worker.tableReaders[0], job)
}

// publish moves the session past the reads that have ended, and past one more chunk if that is ready by then.
func (l *loader) publish(ctx context.Context) error {
	if len(l.ended) == 0 {
		return nil
	}
	return inOrder(ctx, l.publishEnded, l.takeReadyChunk, l.publishEnded)
}

// publishEnded leaves a read that failed for a passing cause to be tried again later.
func (l *loader) publishEnded(ctx context.Context) error {
	ended := l.ended
	l.ended = nil
	// Each is newer than those before it, so they do not overtake one another. Only a chunk may have been read ahead.
	for _, r := range ended {
		if !r.isChunk {
			r.finish()
		}
	}
	for _, r := range ended {
		r.finish()
		t, err := r.table, r.err
		if err != nil {
			l.dropAheadOf(t)
		}
		if err != nil && t.source.Keyless() {
			l.endScan()
		}
		if l.worker.postponeIfBlocked(t, err) {
			continue
		}
		if errors.Is(err, errOvertaken) || errors.Is(err, stall.ErrStalled) {
			l.backOff(r, t.chunkRows)
			continue
		}
		if err != nil {
			return err
		}
		asked := t.chunkRows
		r.read.advance()
		// A scan that rested would hold its locks for longer.
		if r.took > slowRead && !t.source.Keyless() {
			l.backOff(r, asked)
		}
		if err := l.publishResult(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// publishResult publishes the part of a read that is still news to the topic.
func (l *loader) publishResult(ctx context.Context, r *pendingRead) error {
	t := r.table
	l.out.overtaken += int64(r.dropOvertaken())
	if r.read.isPublished != nil {
		r.read.rows = slices.DeleteFunc(r.read.rows, r.read.isPublished)
	}
	if !r.read.net {
		l.out.save(t)
		return l.out.publishRead(ctx, t, r.read, r.began, r.rivals())
	}
	before := l.out.pending
	err := l.out.publishNet(ctx, t, r.read, r.began)
	if r.read.compared {
		t.polls.noteFound(before, l.out.pending)
	}
	return err
}

// postponeIfBlocked puts a table's reads off if the application has it locked, so that the stream goes on.
func (w *worker) postponeIfBlocked(t *table, err error) bool {
	const pause = 5 * time.Second
	if !errors.Is(err, source.ErrBlocked) {
		return false
	}
	t.blockedUntil = time.Now().Add(pause)
	w.log.Warn("a read gave way to the application's locks, and will be tried again", "table", t.record.Name)
	return true
}

// backOff leaves the source alone for as long as a read has kept it busy, and halves the next chunk.
func (l *loader) backOff(r *pendingRead, askedRows int) {
	l.dropAheadOf(r.table)
	rest := min(r.took, longestRest)
	r.table.restsUntil = time.Now().Add(rest)
	r.table.chunkRows = (askedRows + 1) / 2
	log := l.worker.log.With("table", r.table.record.Name, "took", r.took.Round(time.Millisecond), "pause", rest.Round(time.Millisecond))
	if r.err != nil {
		log = log.With("error", r.err)
	}
	log.Warn(stall.SlowReads)
}

// passBarriers ends the loads that the stream has caught up with. A barrier taken later than a table's last read serves
// as well, so barriers are not stored, and tables that finish together share one.
func (l *loader) passBarriers(ctx context.Context) error {
	round := source.Round{Capture: l.capture}
	for _, t := range l.out.tables {
		if t.record.Phase != control.Fencing || t.awaitsCheck() {
			t.barrier = nil
			continue
		}
		passed, err := t.hasPassedLoad(ctx, &round)
		if err != nil {
			return err
		}
		if passed {
			l.worker.log.Info("table is current", "table", t.record.Name, "loaded_rows", t.record.LoadedRows, "lsn", l.out.checkpoint.LSN)
			t.record.Phase = t.record.CurrentPhase()
			t.record.ReadsFrom = nil
			l.out.save(t)
		}
	}
	return nil
}

func (t *table) hasPassedLoad(ctx context.Context, round *source.Round) (bool, error) {
	if t.polls != nil {
		return t.isCurrent(), nil
	}
	return round.Passed(ctx, &t.barrier)
}
