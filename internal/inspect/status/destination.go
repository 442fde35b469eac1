package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/schema"
)

// watchFor is how long a consumer that is far behind gets to show that it is catching up.
const watchFor = 3 * time.Second

func (s *Status) readDestination(ctx context.Context, seen *inspect.Survey) error {
	checkpoint := seen.Checkpoint
	s.Destination = &Destination{Cut: checkpoint.Cut.Number, LSN: checkpoint.Cut.LSN, Consistent: checkpoint.Consistent}
	parked := map[schema.TableName]int{}
	err := seen.Dest.EachParked(ctx, func(row destination.ParkedRow) error {
		parked[row.Table]++
		return nil
	})
	if err != nil || seen.State == nil {
		return err
	}
	if err := s.readModes(ctx, seen.Dest); err != nil {
		return err
	}
	logged := slices.ContainsFunc(s.Tables, func(t *Table) bool { return !t.Method.Polls() })
	s.Destination.AllPolled = len(s.Tables) > 0 && !logged && !checkpoint.Consistent
	positions := inspect.Positions(checkpoint)
	waiting := map[string]*Table{}
	for _, t := range s.Tables {
		t.Parked += parked[t.known.Name]
		if t.known.Stored == nil {
			continue
		}
		s.fail(t.place(positions[t.known.Name], checkpoint))
		if t.Applied.Behind > 0 {
			waiting[t.Topic] = t
		}
	}
	s.checkTables(ctx, seen, positions)
	s.findConsumer(ctx, seen)
	if err := measureWaiting(ctx, seen, waiting); err != nil {
		return err
	}
	var longest Seconds
	for _, t := range waiting {
		longest = max(longest, t.Applied.Lag)
	}
	s.Destination.Lag = &longest
	if longest <= Seconds(stallAfter) {
		return nil
	}
	moves, err := consumerMoves(ctx, seen)
	if err == nil && !moves {
		s.Stalled = append(s.Stalled, Stall{Consumer, fmt.Sprintf("an event has waited %s, and nothing was committed in the last %s", longest, watchFor),
			"start `lsnflow consume`, or read its log; a very large transaction looks the same until it commits"})
	}
	return err
}

func (s *Status) readModes(ctx context.Context, dest *destination.Destination) error {
	names := make([]schema.TableName, len(s.Tables))
	for i, t := range s.Tables {
		names[i] = t.known.Name
	}
	modes, err := dest.RecordedModes(ctx, names)
	for _, t := range s.Tables {
		if mode, recorded := modes[t.known.Name]; recorded {
			t.Mode = mode.String()
		}
	}
	return err
}

// place takes a table that the destination has not begun to start where a consumer would.
func (t *Table) place(positions []destination.PartitionPosition, checkpoint destination.Checkpoint) error {
	stored := t.known.Stored
	next, err := t.known.NextOffsets(positions)
	t.Applied = &Applied{Offsets: next}
	if proof := checkpoint.Proofs[stored.Name]; proof.Unproven && !proof.SweepDue {
		t.Applied.Unproven, t.Applied.differed = proof.Cause, proof.Differed()
	}
	if err != nil {
		return err
	}
	for _, position := range positions {
		if position.Phase == destination.Streaming && !checkpoint.Shared {
			position.LSN = checkpoint.Cut.LSN
		}
		if position.LSN.Compare(t.Applied.LSN) > 0 {
			t.Applied.LSN = position.LSN
		}
	}
	for partition, end := range stored.End {
		t.Applied.Behind += max(end-t.Applied.Offsets[partition], 0)
	}
	return nil
}

// measureWaiting reads the first event that waits in each partition. Its timestamp is when it was published.
func measureWaiting(ctx context.Context, seen *inspect.Survey, tables map[string]*Table) error {
	starts, err := seen.Cluster.StartOffsets(ctx, slices.Collect(maps.Keys(tables))...)
	if err != nil {
		return err
	}
	type partition struct {
		topic  string
		number int32
	}
	unread, from := map[partition]bool{}, kafka.ByPartition[kgo.Offset]{}
	for topic, t := range tables {
		if err := t.known.CheckUnread(t.Applied.Offsets, starts[topic]); err != nil {
			return err
		}
		for number, next := range t.Applied.Offsets {
			if next >= t.EndOffsets[number] {
				continue
			}
			unread[partition{topic, int32(number)}] = true
			from.Set(topic, int32(number), kafka.At(max(next, starts[topic][number])))
		}
	}
	if len(unread) == 0 {
		return nil
	}
	client, err := seen.Cluster.Client(append(kafka.ReaderOptions(), kgo.ConsumePartitions(from), kgo.FetchMaxWait(200*time.Millisecond))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches, err := kafka.Poll(ctx, client, true)
		if err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			at, t := partition{record.Topic, record.Partition}, tables[record.Topic]
			if !unread[at] || (record.Attrs.IsControl() && record.Offset < t.EndOffsets[at.number]-1) {
				continue
			}
			t.Applied.Lag = max(t.Applied.Lag, age(seen, record.Timestamp))
			delete(unread, at)
			client.PauseFetchPartitions(map[string][]int32{at.topic: {at.number}})
		}
	}
	return nil
}

// findConsumer leaves ConsumerRunning nil if the brokers will not say. A consumer joins its group only after the first cut.
func (s *Status) findConsumer(ctx context.Context, seen *inspect.Survey) {
	id, err := seen.Dest.ID(ctx)
	if err != nil || !seen.HasPublished() {
		return
	}
	if groups, err := seen.Cluster.DescribeGroups(ctx, seen.Pipeline.ConsumerGroup(id)); err == nil {
		s.Destination.ConsumerRunning = new(len(groups) > 0 && len(groups[0].Members) > 0)
	}
}

// NoConsumer reports whether the destination's group is known to have no member.
func (s *Status) NoConsumer() bool {
	return s.Destination != nil && s.Destination.ConsumerRunning != nil && !*s.Destination.ConsumerRunning
}

func consumerMoves(ctx context.Context, seen *inspect.Survey) (bool, error) {
	sameOffset := func(a, b destination.PartitionPosition) bool { return a.Next == b.Next }
	for end := time.Now().Add(watchFor); time.Now().Before(end); {
		if err := retry.Sleep(ctx, watchFor/10); err != nil {
			return false, err
		}
		now, err := seen.Dest.Checkpoint(ctx)
		if err != nil || !slices.EqualFunc(now.Positions, seen.Checkpoint.Positions, sameOffset) {
			return err == nil, err
		}
	}
	return false, nil
}
