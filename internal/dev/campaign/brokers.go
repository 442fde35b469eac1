//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const brokerCount = 3

// inSync returns nil if every partition has all its replicas.
func (s *servers) inSync(ctx context.Context) error {
	metadata, err := s.admin.Metadata(ctx)
	if err != nil {
		return err
	}
	metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
		if len(p.ISR) != brokerCount {
			err = fmt.Errorf("partition %d of %s has %d replicas in sync, not %d", p.Partition, p.Topic, len(p.ISR), brokerCount)
		}
	})
	return err
}

// confirmDurable fails unless each topic has three replicas, and needs two for a write.
func (s *servers) confirmDurable(ctx context.Context, topics []string) error {
	if err := await(ctx, "the replicas", func() error { return s.inSync(ctx) }); err != nil {
		return err
	}
	described, err := s.admin.DescribeTopicConfigs(ctx, topics...)
	for _, topic := range described {
		if !slices.ContainsFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == "min.insync.replicas" && c.MaybeValue() == "2" }) {
			return fmt.Errorf("topic %s does not have min.insync.replicas=2", topic.Name)
		}
	}
	return err
}

// stableOffsets returns the offsets up to which every transaction has ended, in the given topics or else in all.
func (s *servers) stableOffsets(ctx context.Context, topics ...string) (ends kadm.ListedOffsets, err error) {
	err = await(ctx, "the topics' offsets", func() error {
		ends, err = s.admin.ListCommittedOffsets(ctx, topics...)
		return errors.Join(err, ends.Error())
	})
	return ends, err
}

// eachRecord reads the committed records from some offsets, which default to zero, up to others.
func (s *servers) eachRecord(ctx context.Context, from map[string]map[int32]int64, ends kadm.ListedOffsets, visit func(*kgo.Record) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	type partition struct {
		topic  string
		number int32
	}
	starts, unfinished := map[string]map[int32]kgo.Offset{}, map[partition]bool{}
	ends.Each(func(end kadm.ListedOffset) {
		start := from[end.Topic][end.Partition]
		if start >= end.Offset {
			return
		}
		if starts[end.Topic] == nil {
			starts[end.Topic] = map[int32]kgo.Offset{}
		}
		starts[end.Topic][end.Partition] = kgo.NewOffset().At(start)
		unfinished[partition{end.Topic, end.Partition}] = true
	})
	// A partition ends in a transaction marker, so only markers show that its end is reached.
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers...), kgo.ConsumePartitions(starts), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unfinished) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read the topics: %w", err)
		}
		for record := range fetches.RecordsAll() {
			end := ends[record.Topic][record.Partition].Offset
			if record.Offset >= end-1 {
				delete(unfinished, partition{record.Topic, record.Partition})
			}
			if record.Attrs.IsControl() || record.Offset >= end {
				continue
			}
			if err := visit(record); err != nil {
				return fmt.Errorf("offset %d of %s, partition %d: %w", record.Offset, record.Topic, record.Partition, err)
			}
		}
	}
	return nil
}

// propagation is the time that the brokers get to learn of a change to a topic.
const propagation = 300 * time.Millisecond

// configure changes a topic's settings. One without a value goes back to the brokers' default.
func (s *servers) configure(ctx context.Context, topic string, settings ...string) error {
	var changes []kadm.AlterConfig
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		change := kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: &value}
		if value == "" {
			change = kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name}
		}
		changes = append(changes, change)
	}
	err := alterError(s.admin.AlterTopicConfigs(ctx, changes, topic))
	sleep(ctx, propagation)
	return err
}

// hurryCleaner has the brokers look for topics to compact five times a second, and not every 15 seconds.
func (s *servers) hurryCleaner(ctx context.Context) error {
	return alterError(s.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.cleaner.backoff.ms", Value: new("200")}}))
}

func alterError(responses kadm.AlterConfigsResponses, err error) error {
	for _, response := range responses {
		if response.Err != nil {
			return fmt.Errorf("change the settings of %q: %w: %s", response.Name, response.Err, response.ErrMessage)
		}
	}
	return err
}
