package consumer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
)

const (
	// heldBudget is how much may be fetched ahead of the cuts before partitions are paused. At twice that, what
	// arrives early is dropped, and fetched again later.
	heldBudget = 8 << 20
	// mostQueuedCuts and queueBudget bound the decoded cuts, each of which can name thousands of partitions.
	mostQueuedCuts = 2000
	queueBudget    = 8 << 20
)

var errRedefined = fmt.Errorf("the pipeline's tables changed: %w", retry.ErrStartOver)

// stream is one partition, as a feed reads it.
type stream struct {
	topic string
	index int32
	// next is the offset after all that was handed out, and target the one to hand out up to.
	next, target int64
	// held is what has been fetched and not handed out.
	held []*kgo.Record
	// dropped is the offset of the first record that was last dropped. All before it has been fetched.
	dropped int64
	paused  bool
	// valueBytes is the size of the largest value in the latest fetch.
	valueBytes int
	// aimed is where the latest cut ends in the partition. due is how many records the cuts have added, less those handed out.
	aimed control.PartitionEnd
	due   int64
	// uncounted is true if a target has come without a count since the last tally.
	uncounted bool
}

// publishedCut is a cut and its place in the cuts topic.
type publishedCut struct {
	control.Cut
	nextOffset  int64
	publishedAt time.Time
	// bytes is the size of its record.
	bytes int
}

// feed hands out event records up to chosen offsets, and the cuts from which to choose them.
type feed struct {
	client  *kgo.Client
	streams map[string][]*stream
	cuts    *stream
	// lastCut is the number of the last cut decoded, and queue those of them that have not been taken.
	lastCut     int64
	queue       []publishedCut
	queuedBytes int
	// wanted lists the streams that are short of their targets.
	wanted []*stream
	// untallied lists the streams that were aimed since the last tally.
	untallied []*stream
	heldBytes int
}

// openFeed starts each partition at its offset in from, and the cuts with the one after lastCut, at cutsOffset or later.
func openFeed(cluster *kafka.Cluster, from kafka.Offsets, cutsTopic string, cutsOffset, lastCut int64) (*feed, error) {
	f := &feed{streams: map[string][]*stream{}, lastCut: lastCut}
	assigned := kafka.ByPartition[kgo.Offset]{}
	add := func(topic string, offsets []int64) {
		for index, offset := range offsets {
			f.streams[topic] = append(f.streams[topic], &stream{topic: topic, index: int32(index), next: offset, target: offset})
			assigned.Set(topic, int32(index), kafka.At(offset))
		}
	}
	for topic, offsets := range from {
		add(topic, offsets)
	}
	add(cutsTopic, []int64{cutsOffset})
	f.cuts = f.streams[cutsTopic][0]
	var err error
	// A resumed partition waits for the fetch that is under way, so that must be short.
	f.client, err = cluster.Client(append(kafka.ReaderOptions(), kgo.ConsumePartitions(assigned), kgo.FetchMaxWait(200*time.Millisecond))...)
	return f, err
}

func (f *feed) close() { f.client.Close() }

// stream returns nil for a partition whose events the feed does not read.
func (f *feed) stream(topic string, index int32) *stream {
	if streams := f.streams[topic]; int(index) < len(streams) && streams[index] != f.cuts {
		return streams[index]
	}
	return nil
}

// aim raises a partition's target.
func (f *feed) aim(end control.PartitionEnd) {
	s := f.stream(end.Topic, end.Partition)
	if s == nil || end.Next <= s.target {
		return
	}
	if s.next >= s.target {
		f.wanted = append(f.wanted, s)
		f.untallied = append(f.untallied, s)
	}
	s.target = end.Next
	s.aimed = end
	s.due += end.Records
	s.uncounted = s.uncounted || end.Records == 0
}

// tally is a partition whose target is reached.
type tally struct {
	control.PartitionEnd
	// missing counts the records that the cuts added and that did not come. It is negative if others came.
	missing int64
}

// takeTallies compares the records that were handed out with the cuts' counts. Call it when all targets are reached.
func (f *feed) takeTallies() []tally {
	tallies := make([]tally, len(f.untallied))
	for i, s := range f.untallied {
		tallies[i].PartitionEnd = s.aimed
		if !s.uncounted {
			tallies[i].missing = s.due
		}
		s.due = 0
		s.uncounted = false
	}
	f.untallied = f.untallied[:0]
	return tallies
}

// nextRecords returns one partition's next records below its target, or nil once all targets are reached.
func (f *feed) nextRecords(ctx context.Context) ([]*kgo.Record, error) {
	for {
		for _, s := range f.wanted {
			if len(s.held) == 0 && s.dropped >= s.target {
				s.next = max(s.next, s.target)
			}
		}
		f.wanted = slices.DeleteFunc(f.wanted, func(s *stream) bool { return s.next >= s.target })
		if len(f.wanted) == 0 {
			return nil, nil
		}
		at := slices.IndexFunc(f.wanted, func(s *stream) bool { return len(s.held) > 0 })
		if at < 0 {
			if err := f.fetch(ctx, f.wanted, true); err != nil {
				return nil, err
			}
		} else if records := f.take(f.wanted[at], f.wanted[at].target); len(records) > 0 {
			return records, nil
		}
	}
}

// take removes a stream's held records below end. A later offset shows that end is reached, as a compacted or aborted
// one never arrives.
func (f *feed) take(s *stream, end int64) []*kgo.Record {
	count := 0
	for count < len(s.held) && s.held[count].Offset < end {
		f.heldBytes -= kafka.RecordBytes(s.held[count])
		if !s.held[count].Attrs.IsControl() {
			s.due--
		}
		count++
	}
	// The array behind held lives on, and must not keep these in memory.
	taken := slices.Clone(s.held[:count])
	clear(s.held[:count])
	if count < len(s.held) {
		s.held = s.held[count:]
		s.next = end
	} else if count > 0 {
		s.held = nil
		s.next = taken[count-1].Offset + 1
	}
	return taken
}

// fetch waits for more records, of which those of the needed streams are awaited.
func (f *feed) fetch(ctx context.Context, needed []*stream, expected bool) error {
	var resume []*stream
	for _, s := range needed {
		if s.paused {
			s.paused = false
			resume = append(resume, s)
		}
	}
	if len(resume) > 0 {
		f.client.ResumeFetchPartitions(partitionsOf(resume))
	}
	f.client.UpdateFetchMaxBytes(kafka.FetchBytes, shareOfFetch(needed))
	fetches, err := kafka.Poll(ctx, f.client, expected)
	if err != nil {
		return err
	}
	var pause []*stream
	rewind := kafka.ByPartition[kgo.EpochOffset]{}
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if len(fetched.Records) == 0 {
			return
		}
		s, records := f.streams[fetched.Topic][fetched.Partition], fetched.Records
		s.valueBytes = 0
		for _, record := range records {
			s.valueBytes = max(s.valueBytes, len(record.Value))
		}
		ahead := records[len(records)-1].Offset >= s.target && (s != f.cuts || len(s.held) > 0)
		if ahead && f.heldBytes > 2*heldBudget && s != f.cuts {
			keep := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Offset >= s.target })
			s.dropped = records[keep].Offset
			records = records[:keep]
			rewind.Set(s.topic, s.index, kgo.EpochOffset{Epoch: -1, Offset: s.dropped})
		}
		s.held = append(s.held, records...)
		for _, record := range records {
			// A marker is not compressed, so its bytes would keep the whole response in memory.
			if record.Attrs.IsControl() {
				record.Key, record.Value = slices.Clone(record.Key), nil
			}
			f.heldBytes += kafka.RecordBytes(record)
		}
		if ahead && f.heldBytes > heldBudget && !s.paused {
			s.paused = true
			pause = append(pause, s)
		}
	})
	if len(pause) > 0 {
		f.client.PauseFetchPartitions(partitionsOf(pause))
	}
	if len(rewind) > 0 {
		f.client.SetOffsets(rewind)
	}
	return nil
}

// shareOfFetch returns how much of a fetch one partition may take: about what each of the needed streams lacks. With more, a
// backlog of many tables would be fetched far ahead, dropped, and fetched again for every commit.
func shareOfFetch(needed []*stream) int32 {
	const usualValueBytes = 200
	var lacking int64
	for _, s := range needed {
		lacking += max(s.target-s.next, 0) * int64(cmp.Or(s.valueBytes, usualValueBytes))
	}
	return int32(min(max(lacking, kafka.FetchBytes)/int64(len(needed)), kafka.PartitionFetchBytes))
}

func partitionsOf(streams []*stream) map[string][]int32 {
	partitions := map[string][]int32{}
	for _, s := range streams {
		partitions[s.topic] = append(partitions[s.topic], s.index)
	}
	return partitions
}

// awaitCuts returns the cuts that have arrived and are not taken, waiting until there is one.
func (f *feed) awaitCuts(ctx context.Context, expected bool) ([]publishedCut, error) {
	for {
		if err := f.decodeCuts(); err != nil || len(f.queue) > 0 {
			return f.queue, err
		}
		if err := f.fetch(ctx, []*stream{f.cuts}, expected); err != nil {
			return nil, err
		}
	}
}

// decodeCuts fills the queue, to a bound. An unreadable cut is reported only after those before it are taken.
func (f *feed) decodeCuts() error {
	for len(f.cuts.held) > 0 && len(f.queue) < mostQueuedCuts && f.queuedBytes < queueBudget {
		record := f.cuts.held[0]
		if !record.Attrs.IsControl() {
			cut, err := control.DecodeCut(record)
			if err == nil && cut.Number > f.lastCut+1 {
				err = fault.New(fault.EventsLost, "topic %s lacks cuts %d to %d", record.Topic, f.lastCut+1, cut.Number-1).
					Fix("run `lsnflow consume --rebuild '*.*'`")
			}
			if err != nil && len(f.queue) > 0 {
				return nil
			}
			if err != nil {
				return err
			}
			if cut.Number > f.lastCut {
				f.lastCut = cut.Number
				f.queue = append(f.queue, publishedCut{cut, record.Offset + 1, record.Timestamp, len(record.Value)})
				f.queuedBytes += len(record.Value)
			}
		}
		f.take(f.cuts, record.Offset+1)
	}
	return nil
}

// takeCuts removes the first count cuts from the queue, and aims at their offsets.
func (f *feed) takeCuts(count int) {
	for _, cut := range f.queue[:count] {
		f.queuedBytes -= cut.bytes
		for _, end := range cut.Offsets {
			f.aim(end)
		}
	}
	f.queue = f.queue[count:]
}

// stateCut returns the cut that a state stands for, without its offsets.
func stateCut(state *control.State) publishedCut {
	return publishedCut{Cut: state.AsCut(state.Tables...), nextOffset: state.CutsOffset, publishedAt: state.PublishedAt}
}
