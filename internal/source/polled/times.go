package polled

import (
	"context"
	"math"
	"time"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// A time is taken before its row is committed, so a poll cannot pass it at once. Most polls skim what follows the latest
// time that was read. Once the overlap has gone by, one reads all that follows the Mark again, and moves the Mark up to
// what was the latest before. The Mark thus comes from the column's own values, and needs no time zone.

// zone says which of the server's clocks a column may go by.
type zone int

const (
	eitherClock zone = iota
	utcClock
)

// furthestAhead is how far a writer's wall clock can be ahead of UTC. Later rows wait for their time, or for a comparison.
const furthestAhead = 15 * time.Hour

// A time's mark counts 100 ns ticks from the year 1, as a schema.Value does.
const tick = 100 * time.Nanosecond

func markOf(moment time.Time) int64 { return schema.TimeValue(moment).Int() }

func timeOf(mark int64) time.Time {
	const perSecond = int64(time.Second / tick)
	return time.Unix(time.Time{}.Unix()+mark/perSecond, mark%perSecond*int64(tick)).UTC()
}

// earlier leaves a mark alone that is near the start of some type's range, and so is no time of a write.
func earlier(mark int64, by time.Duration) int64 {
	if timeOf(mark).Year() <= 1900 {
		return mark
	}
	return mark - int64(by/tick)
}

// clock is the server's, as far as it bears on a column.
type clock struct {
	utc    time.Time
	offset time.Duration
}

// present returns the highest mark that a write can have got by now. The Mark never passes it, whatever a row says.
func (c clock) present() int64 { return markOf(c.utc.Add(max(c.offset, 0))) }

func (m marks) readClock(ctx context.Context) (clock, error) {
	server, err := m.db.Server(ctx)
	now := clock{utc: server.Clock.Add(-server.UTCOffset)}
	if m.zone == eitherClock && m.column.Type.Kind() == schema.KindDateTime {
		now.offset = server.UTCOffset
	}
	return now, err
}

// settleTime adds to the overlap the time for which writes get one and the same value.
func (m marks) settleTime() time.Duration {
	if m.column.Type.Name == "smalldatetime" {
		return m.overlap + time.Minute
	}
	return m.overlap + time.Second/time.Duration(math.Pow10(m.column.Type.Scale))
}

func (m marks) beginTimes(ctx context.Context) (source.Watermark, error) {
	asked := time.Now()
	now, err := m.readClock(ctx)
	if err != nil {
		return source.Watermark{}, err
	}
	var args []any
	condition := m.within(span{through: now.present()}, &args)
	latest, err := m.edge(ctx, "DESC", condition, args)
	return source.Watermark{Mark: earlier(latest, m.settleTime()), Overlap: source.Overlap{
		Latest: latest, Pending: latest, PendingSince: now.utc.Add(time.Since(asked)), Began: now.utc, UTCOffset: now.offset,
	}}, err
}

func (m marks) pollTimes(ctx context.Context, t *source.Table, at source.Watermark, limit int) (source.Poll, error) {
	asked := time.Now()
	now, err := m.readClock(ctx)
	if err != nil {
		return source.Poll{}, err
	}
	if at.Page == nil {
		beginPass(&at, now, m.settleTime())
	}
	marked := span{at.Mark, markOf(now.utc.Add(furthestAhead))}
	// Latest rises from page to page, but Page leads past the rows that share it.
	if at.Overlap.Skims && at.Page == nil {
		marked.above = max(at.Mark, at.Overlap.Latest)
	}
	poll, err := m.readPage(ctx, t, marked, at.Page, limit)
	if err != nil {
		return poll, err
	}
	column := orderedBy(m.column, t).Key[0]
	for _, row := range poll.Rows {
		if mark := m.number(row[column]); mark <= now.present() {
			at.Overlap.Latest = max(at.Overlap.Latest, mark)
		}
	}
	at.Page = poll.Next.Page
	if !poll.More {
		endPass(&at, now.utc.Add(time.Since(asked)), m.settleTime())
	}
	poll.Next = at
	return poll, nil
}

// beginPass decides what a poll reads. After a clock was set back, the Mark goes back as far, and stays there until the
// clock has regained that time.
func beginPass(at *source.Watermark, now clock, settle time.Duration) {
	o := &at.Overlap
	// jitter covers the rounding of the server's clock.
	const jitter = 10 * time.Millisecond
	if step := max(o.Began.Sub(now.utc), 0) + max(o.UTCOffset-now.offset, 0); step > jitter {
		at.Mark = earlier(at.Mark, step+settle)
		o.HeldUntil = now.utc.Add(step + settle)
		o.PendingSince = now.utc
		o.Reread = false
	}
	o.Began, o.UTCOffset = now.utc, now.offset
	o.Skims = o.Reread && o.Began.Sub(o.PendingSince) < settle
}

// endPass moves the Mark up if the poll began after every write up to Pending has had its time.
func endPass(at *source.Watermark, ended time.Time, settle time.Duration) {
	o := &at.Overlap
	o.Reread = true
	if o.Began.Sub(o.PendingSince) < settle {
		return
	}
	if o.Began.After(o.HeldUntil) {
		at.Mark = max(at.Mark, o.Pending)
		o.HeldUntil = time.Time{}
	}
	o.Pending, o.PendingSince = o.Latest, ended
}
