package producer

import (
	"context"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/telemetry"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// holdPatience is how long the end of a load, or of a run, waits for an open transaction that keeps a table's polls back.
	// Meanwhile they are at least heldInterval apart.
	holdPatience, heldInterval = 5 * time.Second, 100 * time.Millisecond
	// longHold is when a producer that runs on tells of such a transaction.
	longHold = time.Minute
)

// polls is what a session keeps of a polled table.
type polls struct {
	// hashes is nil for a table that does without. recalled is the next offset to read into it in each partition, or nil
	// once it equals the topic. Until then, nothing of the table is published.
	hashes   *hashes
	hasher   *hasher
	recalled []int64

	// page is the one whose keys are being looked up, or nil. began is when the first page of its poll was asked for, and
	// zero between polls.
	page  *polledPage
	began time.Time
	// awaited is the source.Poll's Awaited of the poll that began at heldSince, until the watermark has reached it.
	awaited   int64
	heldSince time.Time
	// polled and compared are true once a poll, and a comparison or a load, have begun and ended in this session.
	polled, compared bool
	// owesComparison is true if the table was due for one when the session began.
	owesComparison bool
	// checked is true once the comparison that is under way may delete.
	checked bool
	// found counts the uncommitted events that comparisons have given.
	found telemetry.Events

	// lastStep is when the table last had its turn.
	lastStep, lastPoll, savedAt, prunedAt time.Time
}

// polledPage is what is left of a source.Poll.
type polledPage struct {
	keys     []schema.Row
	inserted map[string]bool
	next     source.Watermark
	more     bool
	awaited  int64
}

// beginPolls prepares a table whose load, if it gets one, has been scheduled. starts holds its topic's lowest offsets.
func (t *table) beginPolls(starts []int64, once bool) (err error) {
	now := time.Now()
	p := &polls{savedAt: now}
	t.polls, t.committedWatermark = p, t.record.Polling.Watermark
	p.owesComparison = t.comparisonIsDue(now) || once && t.record.Method() == rules.Compare
	if t.source.KeepsHashes() {
		p.hashes, p.recalled = new(hashes), starts
		p.hasher, err = newHasher(t)
	}
	return err
}

// isDue takes a time that lies ahead for one from before the producer's clock was set back.
func isDue(last time.Time, interval time.Duration, now time.Time) bool {
	return now.Sub(last) >= interval || last.After(now)
}

func (t *table) pollIsDue(now time.Time, once bool) bool {
	capture := t.record.Polling.Capture
	switch {
	case capture.Method == rules.Compare:
		return false
	// A column keeps its changes for good, and a poll would only take rows from the load.
	case capture.Method == rules.Column && t.record.Phase == control.Loading:
		return false
	case !t.polls.began.IsZero():
		return true
	case !t.polls.polled:
		return t.polls.awaited == 0 || isDue(t.polls.lastPoll, heldInterval, now)
	}
	return !once && isDue(t.polls.lastPoll, capture.Interval(), now)
}

// isCurrent reports whether a polled table has been read as its method promises, since the session began or a load ended.
func (t *table) isCurrent() bool {
	p := t.polls
	return p.recalled == nil && (p.polled || t.record.Method() == rules.Compare)
}

// owesReads reports whether a producer that runs once must go on for a polled table's sake.
func (t *table) owesReads() bool {
	p := t.polls
	return p != nil && (!t.isCurrent() || p.owesComparison && !p.compared || t.pruneIsDue(time.Now()))
}

// beginPoll reads a page of changes, or goes on with the lookups of the last one.
func (l *loader) beginPoll(ctx context.Context, t *table, limit int) {
	p, from := t.polls, t.record.Polling.Watermark
	if p.began.IsZero() {
		p.began = time.Now()
	}
	waiting := p.page
	l.begin(ctx, t, func(ctx context.Context, reader *source.Source) (read tableRead, err error) {
		var page polledPage
		if waiting != nil {
			page = *waiting
		} else if read, page, err = readPage(ctx, reader, t.source, from, limit); err != nil {
			return read, err
		}
		if len(page.keys) > 0 {
			if read, page.keys, err = lookUpPolled(ctx, reader.Database, t.source, page.keys); err != nil {
				return read, err
			}
		}
		read.net, read.inserted = true, page.inserted
		read.advance = func() { l.passPage(t, &page) }
		return read, nil
	})
}

func readPage(ctx context.Context, from *source.Source, table *source.Table, at source.Watermark, limit int) (tableRead, polledPage, error) {
	poll, err := from.Poller.Poll(ctx, table, at, limit)
	if err != nil {
		return tableRead{}, polledPage{}, err
	}
	page := polledPage{inserted: map[string]bool{}, next: poll.Next, more: poll.More, awaited: poll.Awaited}
	for _, named := range poll.Keys {
		page.keys = append(page.keys, named.Key)
		if named.Inserted {
			page.inserted[identityOf(table, named.Key)] = true
		}
	}
	if !table.HasUniqueKey() {
		keys := page.keys
		for _, row := range poll.Rows {
			keys = append(keys, table.KeyOf(row))
		}
		err = from.Database.CheckKeys(ctx, table, keys)
	}
	return tableRead{rows: poll.Rows, keys: len(poll.Rows), bytes: poll.Bytes}, page, err
}

// passPage moves the watermark only once all of a page's keys have been looked up.
func (l *loader) passPage(t *table, page *polledPage) {
	p, stored := t.polls, t.record.Polling
	if len(page.keys) > 0 {
		p.page = page
		return
	}
	p.page = nil
	stored.Watermark = page.next
	if !page.more {
		l.endPoll(t, page.awaited)
	}
	l.saveSeldom(t)
}

// endPoll counts a poll only once the watermark has passed all that was committed when it began.
func (l *loader) endPoll(t *table, awaited int64) {
	p, stored := t.polls, t.record.Polling
	p.lastPoll, p.began = p.began, time.Time{}
	if awaited == 0 {
		p.awaited = 0
		p.polled, stored.PolledAt = true, p.lastPoll.UTC()
		return
	}
	if p.awaited != 0 && stored.Watermark.Mark >= p.awaited {
		p.awaited = 0
		p.polled, stored.PolledAt = true, p.heldSince.UTC()
	}
	if p.awaited == 0 {
		p.awaited, p.heldSince = awaited, p.lastPoll
	}
	held := time.Since(p.heldSince)
	p.polled = p.polled || held > holdPatience
	if held > longHold || held > holdPatience && l.worker.config.Once {
		l.worker.warnOnce(fault.New(fault.Advice, "an open transaction holds MIN_ACTIVE_ROWVERSION() back, so later changes of %s wait for it", t.record.Name).
			Fix("end it (DBCC OPENTRAN names it); nothing is lost meanwhile"))
	}
}

// saveSeldom stores the progress of a table without changes often enough that cleanup does not look like a gap.
func (l *loader) saveSeldom(t *table) {
	if l.worker.config.Once || time.Since(t.polls.savedAt) >= source.IdleSaveInterval {
		l.out.save(t)
	}
}
