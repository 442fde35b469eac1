// Package overlap polls rows by the time at which they were written, on any engine.
//
// A time is taken before its row is committed, so a poll cannot pass it at once. Most polls skim what follows the latest
// time that was read. Once the overlap has gone by, one reads all that follows the Mark again, and moves the Mark up to
// what was the latest before. The Mark thus comes from the column's own values, and needs no time zone.
package overlap

import (
	"context"
	"time"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Column is a column of times.
type Column struct {
	Server func(context.Context) (source.Server, error)
	// MayBeLocal is true if the times may be those of the server's wall clock. Otherwise they are in UTC.
	MayBeLocal bool
	// Overlap is how late a row may be committed. Step is the time for which writes get one and the same value.
	Overlap, Step time.Duration
}

func (c Column) settleTime() time.Duration { return c.Overlap + c.Step }

// Rows reads the rows that a Column orders.
type Rows struct {
	// ReadPage reads those that follow a page, or nil, with marks above one and up to another. Zero is below all. Of
	// Next, it sets only Page.
	ReadPage func(above, through int64, after schema.Row) (source.Poll, error)
	MarkOf   func(schema.Row) int64
}

// furthestAhead is how far a writer's wall clock can be ahead of UTC. Later rows wait for their time, or for a comparison.
const furthestAhead = 15 * time.Hour

// A time's mark counts 100 ns ticks from the year 1, as a schema.Value does.
const tick = 100 * time.Nanosecond

func markOf(moment time.Time) int64 { return schema.TimeValue(moment).Int() }

// TimeOf returns the time that a mark stands for.
func TimeOf(mark int64) time.Time {
	const perSecond = int64(time.Second / tick)
	return time.Unix(time.Time{}.Unix()+mark/perSecond, mark%perSecond*int64(tick)).UTC()
}

// earlier leaves a mark alone that is near the start of some type's range, and so is no time of a write.
func earlier(mark int64, by time.Duration) int64 {
	if TimeOf(mark).Year() <= 1900 {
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

func (c Column) readClock(ctx context.Context) (clock, error) {
	server, err := c.Server(ctx)
	now := clock{utc: server.Clock.Add(-server.UTCOffset)}
	if c.MayBeLocal {
		now.offset = server.UTCOffset
	}
	return now, err
}

// Begin returns the watermark of all that is committed now. highest returns the highest mark up to a bound, or zero.
func (c Column) Begin(ctx context.Context, highest func(through int64) (int64, error)) (source.Watermark, error) {
	asked := time.Now()
	now, err := c.readClock(ctx)
	if err != nil {
		return source.Watermark{}, err
	}
	latest, err := highest(now.present())
	return source.Watermark{Mark: earlier(latest, c.settleTime()), Overlap: source.Overlap{
		Latest: latest, LatestSince: now.utc, Pending: latest, PendingSince: now.utc.Add(time.Since(asked)),
		Began: now.utc, UTCOffset: now.offset,
	}}, err
}

// Poll returns the page of rows that follows a watermark.
func (c Column) Poll(ctx context.Context, rows Rows, at source.Watermark) (source.Poll, error) {
	asked := time.Now()
	now, err := c.readClock(ctx)
	if err != nil {
		return source.Poll{}, err
	}
	above := at.Mark
	// On later pages, Page leads past all that has been read.
	if at.Page == nil {
		above = c.beginPass(&at, now)
	}
	poll, err := rows.ReadPage(above, markOf(now.utc.Add(furthestAhead)), at.Page)
	if err != nil {
		return poll, err
	}
	for _, row := range poll.Rows {
		if mark := rows.MarkOf(row); mark > at.Overlap.Latest && mark <= now.present() {
			at.Overlap.Latest, at.Overlap.LatestSince = mark, now.utc
		}
	}
	at.Page = poll.Next.Page
	if !poll.More {
		endPass(&at, now.utc.Add(time.Since(asked)), c.settleTime())
	}
	poll.Next = at
	return poll, nil
}

// beginPass returns the mark above which a poll reads. After a clock was set back, the Mark goes back as far, and stays
// there until the clock has regained that time.
func (c Column) beginPass(at *source.Watermark, now clock) (above int64) {
	o, settle := &at.Overlap, c.settleTime()
	// jitter covers the rounding of the server's clock.
	const jitter = 10 * time.Millisecond
	if step := max(o.Began.Sub(now.utc), 0) + max(o.UTCOffset-now.offset, 0); step > jitter {
		at.Mark = earlier(at.Mark, step+settle)
		o.HeldUntil = now.utc.Add(step + settle)
		o.PendingSince = now.utc
		o.Reread = false
	}
	// Writes go on getting the latest time for a step, and most commit within a second.
	mayShareLatest := o.Began.Sub(o.LatestSince) < c.Step+time.Second
	o.Began, o.UTCOffset = now.utc, now.offset
	switch {
	case !o.Reread || o.Began.Sub(o.PendingSince) >= settle:
		return at.Mark
	case mayShareLatest:
		return max(at.Mark, earlier(o.Latest, c.Step))
	}
	return max(at.Mark, o.Latest)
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
