package producer

import (
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// A comparison is a load that leaves out the rows whose hashes are the topic's. Then it sweeps the topic for the keys that
// it has not seen, which it can skip if there are none.

func (t *table) comparisonIsDue(now time.Time) bool {
	stored, interval := t.record.Polling, t.source.ComparisonInterval()
	return interval != rules.Never && (stored.Comparison != nil || isDue(stored.ComparedAt, interval, now))
}

// wantsComparison leaves a table to its load. A producer that runs once does not begin those that fall due meanwhile.
func (t *table) wantsComparison(now time.Time, once bool) bool {
	p := t.polls
	return !t.record.IsLoading() && (p.owesComparison && !p.compared || !once && t.comparisonIsDue(now))
}

// beginComparison reads the next piece of a table's comparison, which it starts if none is under way.
func (l *loader) beginComparison(ctx context.Context, t *table, limit int) error {
	stored := t.record.Polling
	if stored.Comparison == nil {
		stored.Comparison = &source.Comparison{Started: time.Now().UTC()}
		t.record.SetBookmark(nil, source.Bookmark{})
		t.polls.hashes.beginRound()
		t.polls.checked = false
	}
	switch {
	case stored.Comparison.Sweep == nil:
		return l.beginChunk(ctx, t, limit)
	case !t.polls.checked:
		l.beginComparisonCheck(ctx, t)
	default:
		l.beginComparisonSweep(ctx, t, limit)
	}
	return nil
}

// passComparedChunk stores the bookmark of each chunk but the last, so that a long comparison resumes.
func (l *loader) passComparedChunk(t *table, chunk source.Chunk) {
	t.record.SetBookmark(t.source.Table, chunk.Next)
	if !chunk.Last {
		l.out.save(t)
		return
	}
	// The events of the open transaction are of keys that have been seen, so the committed end is bound enough.
	comparison := t.record.Polling.Comparison
	comparison.Sweep = make([]int64, len(t.committedEnd))
	comparison.SweepEnd = slices.Clone(t.committedEnd)
}

// beginComparisonCheck looks, before anything is deleted, for what no hash shows: a key that has come to repeat, and rows
// that are only hidden. It also finds the parked rows that are gone, which may never have had a hash.
func (l *loader) beginComparisonCheck(ctx context.Context, t *table) {
	parked, seen, accepted := l.parseKeys(t, t.record.Parked), t.polls.hashes.countSeen(), t.record.RowSecurityAccepted
	l.begin(ctx, t, func(ctx context.Context, from *source.Source) (tableRead, error) {
		err := from.Database.CheckKey(ctx, t.source)
		if err == nil && !accepted {
			err = from.Database.CheckHiddenRows(ctx, t.source, seen)
		}
		if err != nil {
			return tableRead{}, err
		}
		absent, err := findAbsent(ctx, from.Database, t.source, parked)
		return tableRead{absent: absent, keys: len(parked), net: true, compared: true, advance: func() { t.polls.checked = true }}, err
	})
}

func (l *loader) beginComparisonSweep(ctx context.Context, t *table, limit int) {
	p, comparison := t.polls, t.record.Polling.Comparison
	partition := nextPartition(comparison.Sweep, comparison.SweepEnd)
	if partition < 0 || p.hashes.countSeen() == p.hashes.count() {
		l.endComparison(t)
		return
	}
	piece := topicPiece{t.record.Topic.Name, int32(partition), comparison.Sweep[partition], comparison.SweepEnd[partition]}
	l.begin(ctx, t, func(ctx context.Context, from *source.Source) (tableRead, error) {
		keys, next, err := l.topicKeys(ctx, t, piece, limit, func(key []byte) bool { return p.hashes.isUnseen(hashKey(key)) })
		if err != nil {
			return tableRead{}, err
		}
		absent, err := findAbsent(ctx, from.Database, t.source, keys)
		return tableRead{absent: absent, keys: len(keys), net: true, compared: true, advance: func() {
			for _, key := range keys {
				p.hashes.see(p.hasher.key(t.source.RowOf(key)))
			}
			comparison.Sweep[partition] = next
			l.out.save(t)
		}}, err
	})
}

func (l *loader) endComparison(t *table) {
	stored := t.record.Polling
	started := stored.Comparison.Started
	stored.Comparison, stored.ComparedAt = nil, started
	if stored.Capture.Method == rules.Compare {
		stored.PolledAt = started
	}
	// One that was resumed has not seen what changed before its bookmark meanwhile, which only `compare` must make up for.
	t.polls.compared = !started.Before(l.began) || !l.worker.config.Once || stored.Capture.Method != rules.Compare
	if t.polls.savedAt.After(started) {
		l.out.save(t)
	}
	l.saveSeldom(t)
}
