//go:build unix

package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	topicPrefix = pipelineName + "."
	cutsTopic   = topicPrefix + "lsnflow.cuts"
)

// event is a record of a table's topic.
type event struct {
	// incarnation counts the deletions of the topic before the event.
	incarnation int
	partition   int32
	offset      int64
	// op is empty for a tombstone.
	op                  string
	before, after       row
	sequence, commitLSN string
	// streamed is false for what a load or a repair published.
	streamed bool
}

// archive holds every event that the topics have ever had. It is brought up to date before anything removes records,
// so compaction, a purge or a deletion hides nothing from the checks. It uses only a plain read_committed client and
// an Avro library.
type archive struct {
	servers *servers
	topics  map[string]*archivedTopic
	// events are by table and key.
	events map[string]map[int64][]event
	// deletions is by topic.
	deletions         map[string]int
	cuts, partialCuts int
}

type archivedTopic struct {
	// next holds the offset up to which each partition has been read.
	next map[int32]int64
	// decoder keeps the registry that the topic began with, whose ids its records have.
	decoder *decoder
}

func newArchive(s *servers) *archive {
	return &archive{servers: s, topics: map[string]*archivedTopic{}, events: map[string]map[int64][]event{}, deletions: map[string]int{}}
}

// read adds what has been committed since the last call. It fails at a withheld value.
func (a *archive) read(ctx context.Context) error {
	ends, err := a.servers.stableOffsets(ctx)
	if err != nil {
		return err
	}
	from := map[string]map[int32]int64{}
	for name := range ends {
		if a.topics[name] == nil {
			d := &decoder{registry: a.servers.registry.current.Load().client, codecs: map[int]*goavro.Codec{}}
			a.topics[name] = &archivedTopic{next: map[int32]int64{}, decoder: d}
		}
		from[name] = a.topics[name].next
	}
	if err := a.servers.eachRecord(ctx, from, ends, func(record *kgo.Record) error { return a.add(ctx, record) }); err != nil {
		return err
	}
	ends.Each(func(end kadm.ListedOffset) {
		next := a.topics[end.Topic].next
		next[end.Partition] = max(next[end.Partition], end.Offset)
	})
	return nil
}

func (a *archive) add(ctx context.Context, record *kgo.Record) error {
	content := slices.Concat(record.Key, record.Value)
	for _, header := range record.Headers {
		content = append(content, header.Value...)
	}
	if err := findSecret("the record", content); err != nil {
		return err
	}
	if record.Topic == cutsTopic {
		var cut struct{ Record struct{ Whole bool } }
		err := json.Unmarshal(record.Value, &cut)
		a.cuts++
		if !cut.Record.Whole {
			a.partialCuts++
		}
		return err
	}
	table := strings.TrimPrefix(record.Topic, topicPrefix)
	if strings.HasPrefix(table, "lsnflow.") {
		return nil
	}
	id, e, err := a.topics[record.Topic].decoder.event(ctx, record)
	e.incarnation = a.deletions[record.Topic]
	if a.events[table] == nil {
		a.events[table] = map[int64][]event{}
	}
	a.events[table][id] = append(a.events[table][id], e)
	return err
}

// changeCount returns how many of a table's events came from the stream.
func (a *archive) changeCount(table string) (count int) {
	for _, events := range a.events[table] {
		for _, e := range events {
			if e.streamed {
				count++
			}
		}
	}
	return count
}

// noteDeleted makes the next read begin a topic again.
func (a *archive) noteDeleted(topic string) {
	delete(a.topics, topic)
	a.deletions[topic]++
}
