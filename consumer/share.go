package consumer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	sharePollTime = 250 * time.Millisecond
	// seenInterval is how often idle partitions are marked as read, so that idleness never looks like absence.
	seenInterval = time.Minute
)

// sharer applies in key consistency: the group deals out the partitions, and each commit is guarded by their offsets.
type sharer struct {
	*session
	client *kgo.Client
	// mu guards the destination and the partitions against the group's callbacks.
	mu       sync.Mutex
	owned    map[*partition]bool
	lastSeen time.Time
	// outSince is when the worker began to wait for the group, or zero while it is a member.
	outSince time.Time
	// loading and polled hold the tables that the latest cut lists as such.
	loading, polled map[schema.TableName]bool
	// counts holds the producer's latest count of tombstones for each partition that has not been compared with it.
	counts map[*partition]control.PartitionEnd
}

func (s *session) share(ctx context.Context) error {
	if err := s.markIdleSeen(ctx); err != nil {
		return err
	}
	cuts, err := s.worker.cluster.Tail(ctx, s.worker.pipeline.CutsTopic(), 0, s.state.CutsOffset)
	if err != nil {
		return err
	}
	defer cuts.Close()
	w := &sharer{session: s, owned: map[*partition]bool{}, lastSeen: time.Now(), outSince: time.Now(), counts: map[*partition]control.PartitionEnd{}}
	w.notePhases(stateCut(s.state).Cut)
	for _, t := range s.tables {
		for i, p := range t.partitions {
			if t.Deletes != nil {
				w.counts[p] = t.PartitionEnd(i)
			}
		}
	}
	if err := w.review(ctx, func(*partition) bool { return true }); err != nil {
		return err
	}
	options := slices.Concat(kafka.ReaderOptions(), kafka.GroupOptions(s.worker.group()), []kgo.Opt{
		kgo.FetchMaxWait(sharePollTime), kgo.BlockRebalanceOnPoll(), kgo.AdjustFetchOffsetsFn(w.acquire),
		kgo.OnPartitionsAssigned(w.join), kgo.OnPartitionsRevoked(w.release), kgo.OnPartitionsLost(w.lose),
	})
	topics := slices.Collect(maps.Keys(s.byTopic))
	if w.client, err = s.worker.cluster.Client(append(options, kgo.ConsumeTopics(topics...))...); err != nil {
		return err
	}
	defer w.leave()
	for {
		if done, err := w.applyNext(ctx); done || err != nil {
			return err
		}
		if err := w.watchCuts(cuts); err != nil {
			return err
		}
	}
}

// markIdleSeen marks idle partitions as read at a session's start, since a scheduled run may end before markSeen is
// due. It skips those that were marked lately, which another worker may own.
func (s *session) markIdleSeen(ctx context.Context) error {
	for _, t := range s.tables {
		for i, p := range t.partitions {
			if t.tombstonesKept > 0 && p.Next >= t.End[i] && time.Since(p.SeenAt) > t.tombstonesKept/100 {
				p.SeenAt = time.Now()
				s.stager.move(p)
			}
		}
	}
	return s.stager.commit(ctx)
}

// leave keeps a late callback from using the destination once the session is over.
func (w *sharer) leave() {
	w.client.AllowRebalance()
	kafka.CloseMember(w.client)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.owned = nil
}

// acquire starts newly assigned partitions where the destination has them. The group's own offsets are never used.
func (w *sharer) acquire(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.owned == nil {
		return nil, context.Canceled
	}
	// A rebalance cancels ctx, and a cancelled statement would cost the connection.
	checkpoint, err := w.dest.Checkpoint(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	offsets := kafka.ByPartition[kgo.Offset]{}
	for _, position := range checkpoint.Positions {
		t := w.byTopic[position.Topic]
		if _, mine := assigned[position.Topic][position.Partition]; !mine {
			continue
		}
		if position.TopicID != t.Topic.ID {
			return nil, errRedefined
		}
		p := t.partitions[position.Partition]
		if p.stored != position.Next {
			p.takeShared(position)
			t.expectNext(p)
		}
		w.owned[p] = true
		offsets.Set(p.Topic, p.Partition, kafka.At(p.Next))
	}
	for topic, partitions := range assigned {
		if len(offsets[topic]) != len(partitions) {
			return nil, errRedefined
		}
	}
	return offsets, nil
}

// takeShared takes a position that was stored in key consistency.
func (p *partition) takeShared(position destination.PartitionPosition) {
	p.PartitionPosition, p.stored = position, position.Next
	if p.showsPolled = p.Phase == destination.Polled; p.showsPolled {
		p.Phase = destination.Behind
	}
}

func (w *sharer) join(context.Context, *kgo.Client, map[string][]int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outSince = time.Time{}
}

func (w *sharer) lose(ctx context.Context, client *kgo.Client, lost map[string][]int32) {
	w.release(ctx, client, lost)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.outSince.IsZero() {
		w.outSince = time.Now()
	}
}

// isOut reports whether the worker has tables, and is not in the group that deals them out.
func (w *sharer) isOut() bool { return !w.outSince.IsZero() && len(w.tables) > 0 }

func (w *sharer) release(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for p := range w.owned {
		if slices.Contains(lost[p.Topic], p.Partition) {
			delete(w.owned, p)
			p.missedDeletes = 0 // the next owner finds them again
		}
	}
}

// applyNext commits one poll's records, during which no partition changes hands. It reports whether Once is done.
func (w *sharer) applyNext(ctx context.Context) (done bool, err error) {
	polling, cancel := context.WithTimeout(ctx, sharePollTime)
	defer cancel()
	defer w.client.AllowRebalance()
	fetches, err := kafka.Poll(polling, w.client, false)
	if err != nil && (ctx.Err() != nil || !errors.Is(err, polling.Err())) {
		return false, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isOut() && time.Since(w.outSince) > kafka.JoinPatience {
		return false, w.worker.cluster.ExplainNoGroup(ctx, w.worker.group())
	}
	err = w.apply(ctx, fetches)
	// The group's callbacks use the destination too, so nothing stays in the background.
	err = cmp.Or(w.stager.writer.wait(), err)
	if err == nil {
		err = w.review(ctx, w.owns)
	}
	w.recordShare(ctx)
	if err == nil && w.config.Once {
		done, err = w.caughtUp(ctx)
	}
	if err == nil && len(w.owned) > 0 && (done || time.Since(w.lastReport) >= reportInterval) {
		offsets := w.storedOffsets(w.owns)
		// Committing waits for a rebalance under way, whose callbacks need the lock.
		w.mu.Unlock()
		kafka.ReportOffsets(ctx, w.client, offsets)
		w.mu.Lock()
	}
	return done, err
}

func (w *sharer) owns(p *partition) bool { return w.owned[p] }

func (w *sharer) apply(ctx context.Context, fetches kgo.Fetches) (err error) {
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if err == nil && len(fetched.Records) > 0 {
			err = w.stager.stage(ctx, fetched.Records)
		}
	})
	if err == nil && time.Since(w.lastSeen) >= seenInterval {
		err = w.markSeen(ctx)
	}
	if err != nil {
		return err
	}
	for _, p := range w.stager.moved {
		p.Phase = destination.Behind
	}
	return w.stager.commit(ctx)
}

// review runs the checks that need a committed destination: of the tombstones in the partitions that mine picks, of the
// rows after a resync, and of the destination itself.
func (w *sharer) review(ctx context.Context, mine func(*partition) bool) error {
	for p, published := range w.counts {
		if mine(p) && p.Next >= published.Next {
			w.sweeper.compareDeletes(p, published)
			delete(w.counts, p)
		}
	}
	if _, err := w.sweeper.sweep(ctx, w.loading); err != nil {
		return err
	}
	w.showPolled(mine)
	if err := w.stager.commit(ctx); err != nil {
		return err
	}
	return w.audit(ctx)
}

// showPolled has the next commit store which of the partitions that mine picks are polled.
func (w *sharer) showPolled(mine func(*partition) bool) {
	for _, t := range w.tables {
		for _, p := range t.partitions {
			if polled := w.polled[t.Name]; p.showsPolled != polled && mine(p) {
				p.showsPolled, p.Phase = polled, destination.Behind
				w.stager.move(p)
			}
		}
	}
}

func (w *sharer) markSeen(ctx context.Context) error {
	w.lastSeen = time.Now()
	var topics []string
	for p := range w.owned {
		topics = append(topics, p.Topic)
	}
	slices.Sort(topics)
	ends, err := w.worker.cluster.StableOffsets(ctx, slices.Compact(topics)...)
	if err != nil {
		return err
	}
	for p := range w.owned {
		if int(p.Partition) < len(ends[p.Topic]) && p.Next >= ends[p.Topic][p.Partition] {
			p.SeenAt = w.lastSeen
			w.stager.move(p)
		}
	}
	return nil
}

// caughtUp asks the destination, since other workers may hold some of the partitions.
func (w *sharer) caughtUp(ctx context.Context) (bool, error) {
	checkpoint, err := w.dest.Checkpoint(ctx)
	return err == nil && !slices.ContainsFunc(checkpoint.Positions, func(p destination.PartitionPosition) bool {
		t := w.byTopic[p.Topic]
		return t != nil && int(p.Partition) < len(t.End) && p.Next < t.End[p.Partition]
	}), err
}

// watchCuts takes in what the cuts say of loads and tombstones. It ends the session at a change to the tables.
func (w *sharer) watchCuts(cuts *kafka.Tail) error {
	for {
		record, err := cuts.Ready()
		if record == nil {
			return err
		}
		cut, err := control.DecodeCut(record)
		if err != nil {
			return err
		}
		redefines := cut.Generation > w.state.Generation
		if redefines && !w.config.Once {
			return errRedefined
		}
		if !redefines && cut.Number > w.state.Cut {
			w.noteCut(cut)
		}
	}
}

func (w *sharer) notePhases(cut control.Cut) {
	w.loading, w.polled = setOf(cut.Loading), setOf(cut.Polled)
}

func (w *sharer) noteCut(cut control.Cut) {
	w.notePhases(cut)
	for _, end := range cut.Offsets {
		if t := w.byTopic[end.Topic]; t != nil && end.Records > 0 && int(end.Partition) < len(t.partitions) {
			w.counts[t.partitions[end.Partition]] = end
		}
	}
}
