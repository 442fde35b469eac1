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
	if r == nil && (err == nil || errors.Is(err, binlog.ErrUnserved) || errors.Is(err, binlog.ErrDiverged)) {
		r, purged, err = c.openFileOf(ctx, to, h)
	}
	if err != nil {
		return nil, false, err
	}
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
			return nil, false, err
		}
		passed = true
	}
	if passed {
		m.landmarks.add(landmark{at: progressOf(r, 0)})
	}
	return r, purged, nil
}

// openFileOf begins at the last file that leads through a transaction before a target, or else at the first.
func (c *logConn) openFileOf(ctx context.Context, to target, h binlog.Horizon) (r *binlog.Reader, purged bool, err error) {
	files, err := c.files(ctx)
	if err != nil {
		return nil, false, err
	}
	var failure error
	beginsLate := func(i int) bool {
		r, err := c.openFile(ctx, files[i])
		var first *binlog.Transaction
		if err == nil {
			first, err = r.Next(ctx, h)
			r.Close()
		}
		failure = errors.Join(failure, err)
		return first == nil || to.isReachedBy(first)
	}
	late := len(files)
	if beginsLate(late - 1) {
		late = sort.Search(late-1, beginsLate)
	}
	if failure != nil {
		return nil, false, failure
	}
	if r, err = c.openFile(ctx, files[max(0, late-1)]); err != nil {
		return nil, false, err
	}
	lacksAny := late == 0 && r.LSN() != binlog.Number(0)
	return r, lacksAny && (!to.moment.IsZero() || !to.lsn.IsZero() && r.LSN().Compare(to.lsn) >= 0), nil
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
