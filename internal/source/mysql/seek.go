package mysql

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/schema"
)

// An LSN counts transactions, and does not say where they are. So a reader begins at a known position or at a file's
// start, and counts on from there.

// mostLandmarks covers the turns between two cuts of a quiet producer.
const mostLandmarks = 64

// landmark is a known position. Unless current is zero, nothing followed it at that moment.
type landmark struct {
	at      source.Progress
	current time.Time
}

// landmarks holds the latest ones. It is safe for concurrent use.
type landmarks struct {
	mutex sync.Mutex
	all   []landmark
}

func (l *landmarks) add(mark landmark) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.all = slices.DeleteFunc(l.all, func(other landmark) bool { return other.at.LSN == mark.at.LSN })
	l.all = append(l.all[max(0, len(l.all)+1-mostLandmarks):], mark)
}

// before returns the nearest below an LSN, or the zero value.
func (l *landmarks) before(lsn schema.LSN) (nearest landmark) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, mark := range l.all {
		if mark.at.LSN.Compare(lsn) < 0 && mark.at.LSN.Compare(nearest.at.LSN) > 0 {
			nearest = mark
		}
	}
	return nearest
}

// target is the first transaction at an LSN or a moment, or after it. The zero value lies beyond all.
type target struct {
	lsn    schema.LSN
	moment time.Time
}

func targetOf(point *source.Point, server source.Server) target {
	switch {
	case point == nil:
		return target{}
	case point.Moment.IsZero():
		return target{lsn: slices.MaxFunc([]schema.LSN{point.LSN, binlog.Number(0)}, schema.LSN.Compare)}
	}
	return target{moment: point.Clock(server).Add(-server.UTCOffset)}
}

func (to target) isReachedBy(t *binlog.Transaction) bool {
	return !to.lsn.IsZero() && t.LSN.Compare(to.lsn) >= 0 || !to.moment.IsZero() && !t.Time.Before(to.moment)
}

// seek returns a reader that is just before a target, or at the horizon. It reports whether the log begins too late.
func (m *method) seek(ctx context.Context, c *logConn, to target) (r *binlog.Reader, purged bool, err error) {
	h, err := c.horizon(ctx)
	if err != nil {
		return nil, false, err
	}
	if nearest := m.landmarks.before(to.lsn); nearest.at.Binlog != nil {
		r, err = c.server.Resume(ctx, *nearest.at.Binlog, h)
	}
	if r != nil {
		return r, false, m.advance(ctx, r, to, h)
	}
	if err != nil && !errors.Is(err, binlog.ErrUnserved) && !errors.Is(err, binlog.ErrDiverged) {
		return nil, false, err
	}
	files, err := c.files(ctx)
	if err != nil {
		return nil, false, err
	}
	// The log counts as beginning after any file that has a transaction without a GTID.
	for skipped := false; ; skipped = true {
		at, beginsLate, err := c.findFileOf(ctx, files, to, h)
		if err == nil {
			r, err = c.openFile(ctx, files[at])
		}
		if err != nil {
			return nil, false, err
		}
		lacksAny := beginsLate && (skipped || r.LSN() != binlog.Number(0))
		purged = lacksAny && (!to.moment.IsZero() || !to.lsn.IsZero() && r.LSN().Compare(to.lsn) >= 0)
		err = m.advance(ctx, r, to, h)
		if files = files[at+1:]; !errors.Is(err, binlog.ErrAnonymous) || len(files) == 0 {
			return r, purged, err
		}
	}
}

// advance reads up to a target. It closes the reader if it fails.
func (m *method) advance(ctx context.Context, r *binlog.Reader, to target, h binlog.Horizon) error {
	passed := false
	for t, err := range r.Transactions(ctx, h) {
		if err == nil && to.isReachedBy(t) {
			break
		}
		if err == nil {
			err = r.Read(ctx, binlog.Visitor{})
		}
		if err != nil {
			r.Close()
			return err
		}
		passed = true
	}
	if passed {
		m.landmarks.add(landmark{at: progressOf(r, 0)})
	}
	return nil
}

// findFileOf returns the last file that leads through a transaction before a target. It reports whether none does, and
// then returns the first.
func (c *logConn) findFileOf(ctx context.Context, files []string, to target, h binlog.Horizon) (at int, none bool, err error) {
	var failure error
	beginsLate := func(i int) bool {
		r, err := c.openFile(ctx, files[i])
		var first *binlog.Transaction
		if err == nil {
			first, err = r.Next(ctx, h)
			r.Close()
		}
		if errors.Is(err, binlog.ErrAnonymous) {
			return false
		}
		failure = errors.Join(failure, err)
		return first == nil || to.isReachedBy(first)
	}
	late := len(files)
	if beginsLate(late - 1) {
		late = sort.Search(late-1, beginsLate)
	}
	return max(0, late-1), late == 0, failure
}

func (c *logConn) openFile(ctx context.Context, file string) (*binlog.Reader, error) {
	before, err := c.before(ctx, file)
	if err != nil {
		return nil, err
	}
	return c.server.Open(ctx, source.BinlogOffset{File: file, Byte: firstEvent}, before)
}

// progressOf returns a reader's place, on the clock of a server with some offset from UTC.
func progressOf(r *binlog.Reader, utcOffset time.Duration) source.Progress {
	at := source.Progress{LSN: r.LSN(), Binlog: new(r.Position())}
	if last := at.Binlog.Last; last != nil {
		at.SourceTime, at.Clock = last.Time, last.Time.Add(utcOffset)
	}
	return at
}
