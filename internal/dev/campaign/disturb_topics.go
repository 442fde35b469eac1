//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	week = "604800000"
	// backlogEvents is more than a consumer merges into one commit, so that it must commit among the holes.
	backlogEvents = 27_000
)

// compactAhead removes events that the consumers have not read, but no tombstone. They must not stop.
func (i *incident) compactAhead(ctx context.Context) error {
	table := i.busyTable()
	i.consumers.stop()
	backlog := 3 * firstRows
	if i.consistency == transactionMode {
		backlog = backlogEvents
	}
	changes := func() int { return i.workload.changeCount(accounts) + i.workload.changeCount(savings) }
	for goal := changes() + backlog; changes() < goal; {
		if err := i.workload.run(ctx, i.workload.payInterest); err != nil {
			return err
		}
	}
	if err := i.compact(ctx, table, week, func(removed map[int64][]event) bool { return len(removed) > 0 }); err != nil {
		return err
	}
	i.consumers.start(ctx)
	return nil
}

// compactDeletes removes every trace of a key that the destination still holds, and that never comes back.
func (i *incident) compactDeletes(ctx context.Context) error {
	table, id := i.busyTable(), int64(highestKey+1+i.workload.lastTick())
	if err := i.workload.run(ctx, func() { i.workload.insert(i.workload.model.table(table), id, 0) }); err != nil {
		return err
	}
	if err := i.awaitSound(ctx); err != nil {
		return err
	}
	i.consumers.stop()
	if err := i.workload.run(ctx, func() { i.workload.remove(i.workload.model.table(table), id) }); err != nil {
		return err
	}
	if err := i.compact(ctx, table, "0", func(removed map[int64][]event) bool {
		return slices.ContainsFunc(removed[id], func(e event) bool { return e.op == "" })
	}); err != nil {
		return err
	}
	i.stops.allow(i.consumers, exitNeedsPerson, `dbo\.`+table+`\b.*deletes`)
	i.consumers.start(ctx)
	return i.awaitStop(ctx, i.consumers)
}

// compact has the brokers clean a table's topic until enough is gone ahead of the stopped consumers. It puts the topic's
// settings back. A tombstone takes two passes, each over a new segment.
func (i *incident) compact(ctx context.Context, table, tombstoneRetention string, enough func(removed map[int64][]event) bool) error {
	topic := topicPrefix + table
	i.stops.allow(i.producers, exitNeedsPerson, "topic "+topic+" could lose records")
	if err := i.servers.hurryCleaner(ctx); err != nil {
		return err
	}
	var removed map[int64][]event
	for pass := 1; !enough(removed); pass++ {
		if pass > 6 {
			return fmt.Errorf("compaction of %s did not remove what it should", topic)
		}
		if err := i.closeSegments(ctx, table); err != nil {
			return err
		}
		if err := i.archive.read(ctx); err != nil {
			return err
		}
		// Lowering the settings again is a new cause for the same message.
		i.followed = nil
		err := i.servers.configure(ctx, topic, "min.compaction.lag.ms=0", "min.cleanable.dirty.ratio=0", "delete.retention.ms="+tombstoneRetention)
		if err != nil {
			return err
		}
		sleep(ctx, time.Second)
		if err := i.servers.configure(ctx, topic, "min.compaction.lag.ms="+week, "min.cleanable.dirty.ratio=", "delete.retention.ms="+week); err != nil {
			return err
		}
		if removed, err = i.removedAhead(ctx, table); err != nil {
			return err
		}
		log.Printf("  after pass %d, %d keys of %s have lost unread events", pass, len(removed), table)
	}
	return nil
}

// closeSegments makes every partition begin a new segment after the source's changes so far. The cleaner leaves the open
// segment alone, so it can remove nothing that a later read of the archive lacks.
func (i *incident) closeSegments(ctx context.Context, table string) error {
	topic := topicPrefix + table
	if err := i.awaitPublished(ctx, table); err != nil {
		return err
	}
	if err := i.servers.configure(ctx, topic, "segment.ms=1"); err != nil {
		return err
	}
	if err := i.awaitPublished(ctx, table); err != nil {
		return err
	}
	if err := i.servers.configure(ctx, topic, "segment.ms="); err != nil {
		return err
	}
	return i.awaitPublished(ctx, table)
}

// awaitPublished changes every row of a table, which reaches each partition, and waits until the archive has that.
func (i *incident) awaitPublished(ctx context.Context, table string) error {
	if err := i.workload.run(ctx, func() { i.workload.add(i.workload.model.table(table), 1, highestKey, 1) }); err != nil {
		return err
	}
	want := i.workload.changeCount(table)
	return await(ctx, "the producer to publish "+table, func() error {
		// A producer that began a session while the topic's settings were lowered has stopped.
		if err := errors.Join(i.followRemedies(ctx), i.archive.read(ctx)); err != nil {
			i.fail(err)
		}
		if got := i.archive.changeCount(table); got < want {
			return fmt.Errorf("the topic has had %d of %d changes", got, want)
		}
		return nil
	})
}

// removedAhead returns, by key, the archive's events that the destination has not applied and the topic no longer has.
func (i *incident) removedAhead(ctx context.Context, table string) (map[int64][]event, error) {
	topic := topicPrefix + table
	positions, err := i.dest.positions(ctx, table)
	if err != nil {
		return nil, err
	}
	ends, err := i.servers.stableOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	from, left := map[int32]int64{}, map[int32]map[int64]bool{}
	for partition, next := range positions {
		from[int32(partition)] = next
		left[int32(partition)] = map[int64]bool{}
	}
	err = i.servers.eachRecord(ctx, map[string]map[int32]int64{topic: from}, ends, func(record *kgo.Record) error {
		left[record.Partition][record.Offset] = true
		return nil
	})
	removed := map[int64][]event{}
	for id, events := range i.archive.events[table] {
		for _, e := range events {
			if e.incarnation == i.archive.deletions[topic] && e.offset >= from[e.partition] && !left[e.partition][e.offset] {
				removed[id] = append(removed[id], e)
			}
		}
	}
	return removed, err
}

// purge deletes a topic's records, some of them unread, and puts its settings back. Only a resync can fill it again.
func (i *incident) purge(ctx context.Context) error {
	table := i.busyTable()
	topic := topicPrefix + table
	i.consumers.stop()
	if err := i.awaitPublished(ctx, table); err != nil {
		return err
	}
	if err := i.servers.configure(ctx, topic, "cleanup.policy=compact,delete"); err != nil {
		return err
	}
	var upTo kadm.Offsets
	for partition, next := range i.archive.topics[topic].next {
		upTo.AddOffset(topic, partition, next, -1)
	}
	if err := await(ctx, "the purge", func() error {
		deleted, err := i.servers.admin.DeleteRecords(ctx, upTo)
		return errors.Join(err, deleted.Error())
	}); err != nil {
		return err
	}
	if err := i.servers.configure(ctx, topic, "cleanup.policy=compact"); err != nil {
		return err
	}
	i.stops.allow(i.consumers, exitNeedsPerson, `dbo\.`+table+`\b.*removed records|topic `+topic+` no longer holds every row`)
	i.consumers.start(ctx)
	return i.awaitStop(ctx, i.consumers)
}

// deleteTopics archives the topics first, so the producers must be stopped.
func (c *campaign) deleteTopics(ctx context.Context, topics []string) error {
	if err := c.archive.read(ctx); err != nil {
		return err
	}
	deleted, err := c.servers.admin.DeleteTopics(ctx, topics...)
	for _, topic := range topics {
		c.archive.noteDeleted(topic)
	}
	sleep(ctx, propagation)
	return errors.Join(err, deleted.Error())
}
