package consumer

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// uncounted is a position's count of deletes until it is first compared with the producer's.
	uncounted = -1
	// listedKeys and listedBytes bound the keys that go to the destination at a time.
	listedKeys  = 10_000
	listedBytes = 4 << 20
	// horizonLife is far less than a topic's compaction lag, so no key has moved past a horizon that is in use.
	horizonLife = 10 * time.Second
	// movedPause spaces the tries of a sweep that another worker has overtaken.
	movedPause = 25 * time.Millisecond
)

const causeCompaction = "compaction removed deletes that the destination had not applied"

// sweeper finds the rows that the destination has and a topic lacks, after a resync or after missed tombstones.
type sweeper struct {
	cluster  *kafka.Cluster
	pipeline control.Pipeline
	dest     *destination.Destination
	logger   *slog.Logger
	stager   *stager
	tables   []*table
	// generation is as of the session's start.
	generation int64
}

// compareDeletes compares a partition's count of tombstones with the producer's, at an offset that it has reached.
// A partition that has read further may have counted later tombstones, so only a lower count means anything there.
func (s *sweeper) compareDeletes(p *partition, published control.PartitionEnd) {
	if p.Deletes != uncounted && p.Deletes < published.Deletes {
		p.missedDeletes = published.Deletes - p.Deletes
		return
	}
	// The offset at published.Next is a transaction marker.
	if p.Deletes != published.Deletes && p.Next <= published.Next+1 {
		p.Deletes = published.Deletes
		s.stager.move(p)
	}
}

func (t *table) missedDeletes() bool {
	return slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.missedDeletes > 0 })
}

// horizon is how far the topics of a sweep are read. The state covers every table, so reading it for each would take
// quadratic time.
type horizon struct {
	topics []string
	ends   kafka.Offsets
	state  *control.State
	// expires is zero if the horizon must be read before its next use.
	expires time.Time
}

// renewHorizon reads the topics' ends and the state again, if they have expired.
func (s *sweeper) renewHorizon(ctx context.Context, h *horizon) (err error) {
	if time.Now().Before(h.expires) {
		return nil
	}
	if h.ends, err = s.cluster.StableOffsets(ctx, h.topics...); err != nil {
		return err
	}
	// Read after the offsets, the state covers every record below them.
	if h.state, err = s.pipeline.ReadState(ctx, s.cluster); err != nil {
		return err
	}
	h.expires = time.Now().Add(horizonLife)
	return nil
}

// sweep looks for rows whose keys a topic has not had since the latest load began. After a resync it deletes them.
// After missed tombstones such a row stops the worker; without one, those tombstones were of keys that came back.
// It returns the tables that it has cleared. Call it only while nothing is staged.
func (s *sweeper) sweep(ctx context.Context, loading map[schema.TableName]bool) (cleared []*table, err error) {
	due := map[*destination.Table]*table{}
	h := new(horizon)
	for _, t := range s.tables {
		if (t.sweepDue || t.missedDeletes()) && !loading[t.Name] && t.Phase != control.Retired {
			due[t.dest] = t
			h.topics = append(h.topics, t.Topic.Name)
		}
	}
	if len(due) == 0 {
		return nil, nil
	}
	if err := s.stager.writer.wait(); err != nil {
		return nil, err
	}
	var stale []*table
	for _, dest := range s.dest.SweepOrder() {
		t := due[dest]
		if t == nil {
			continue
		}
		left, err := s.sweepTable(ctx, t, h)
		if err != nil {
			return nil, err
		}
		if left > 0 {
			stale = append(stale, t)
			continue
		}
		t.sweepDue = false
		s.forgiveMissedDeletes(t)
		cleared = append(cleared, t)
	}
	return cleared, rebuildError(causeCompaction, stale...)
}

func (s *sweeper) forgiveMissedDeletes(t *table) {
	for _, p := range t.partitions {
		if p.missedDeletes > 0 {
			p.Deletes += p.missedDeletes
			p.missedDeletes = 0
			s.stager.move(p)
		}
	}
}

// sweepTable returns how many rows the table is left with that the topic lacks.
func (s *sweeper) sweepTable(ctx context.Context, t *table, h *horizon) (left int64, err error) {
	starts, err := s.cluster.StartOffsets(ctx, t.Topic.Name)
	if err != nil {
		return 0, err
	}
	if err := t.checkRetained(starts[t.Topic.Name]); err != nil {
		return 0, err
	}
	// A row whose delete is still to be applied is no orphan.
	listed := slices.Clone(t.EveryRowFrom())
	for i, p := range t.partitions {
		listed[i] = min(listed[i], p.stored)
	}
	for {
		if err := s.listKeys(ctx, t, h, listed); err != nil {
			return 0, err
		}
		if t.sweepDue {
			err = s.deleteUnlisted(ctx, t, listed)
		} else {
			left, err = t.dest.CountUnlisted(ctx, listed)
		}
		// Another worker has applied events since the keys were read.
		if !errors.Is(err, destination.ErrMoved) {
			return left, err
		}
		h.expires = time.Time{}
		if err := retry.Sleep(ctx, movedPause); err != nil {
			return 0, err
		}
	}
}

func (s *sweeper) deleteUnlisted(ctx context.Context, t *table, listed []int64) error {
	deleted, err := t.dest.Sweep(ctx, listed, firstProof(t.Break))
	if deleted > 0 {
		s.logger.Info("deleted rows that a resync did not find at the source", "table", t.Name, "rows", deleted)
	}
	return err
}

// listKeys gives the destination the keys of the records from listed on, and of the parked rows, which have none. It
// reads up to the horizon, as compaction may have moved a key towards the topic's end, and moves listed there.
func (s *sweeper) listKeys(ctx context.Context, t *table, h *horizon, listed []int64) error {
	if err := s.renewHorizon(ctx, h); err != nil {
		return err
	}
	present := h.state.Table(t.Name)
	ends := h.ends[t.Topic.Name]
	if h.state.Generation != s.generation || present == nil || len(ends) != len(listed) {
		return errRedefined
	}
	var keys []schema.Row
	for _, text := range present.Parked {
		key, err := text.Values(t.topic.current.Table())
		if err != nil {
			return fault.New(fault.Key, "a parked %w", err).Fix("run `lsnflow resync %s`", t.Name)
		}
		keys = append(keys, key)
	}
	keyBytes := 0
	for i, from := range listed {
		listed[i] = max(from, ends[i], present.End[i])
		err := s.cluster.Each(ctx, t.Topic.Name, int32(i), from, listed[i], func(record *kgo.Record) error {
			key, err := t.topic.current.DecodeKey(record.Key)
			if err != nil {
				return t.topic.foreign(record, err)
			}
			keys = append(keys, key)
			keyBytes += len(record.Key)
			if len(keys) < listedKeys && keyBytes < listedBytes {
				return nil
			}
			err = t.dest.ListKeys(ctx, keys)
			keys = nil
			keyBytes = 0
			return err
		})
		if err != nil {
			return err
		}
	}
	return t.dest.ListKeys(ctx, keys)
}
