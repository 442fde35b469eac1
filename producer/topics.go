package producer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// eventTopics checks the planned tables' topics and schemas, and then creates what is missing.
type eventTopics struct {
	worker *worker
	plan   *reconcile.Plan
	// ends holds those of the topics that exist, aborted records included.
	ends kafka.Offsets
}

// check changes nothing in Kafka. The problems that it finds go into the plan.
func (e *eventTopics) check(ctx context.Context) error {
	cluster := e.worker.cluster
	topics, err := cluster.Describe(ctx, e.plan.Topics()...)
	if err != nil {
		return err
	}
	if e.ends, err = cluster.EndOffsets(ctx, slices.Collect(maps.Keys(topics))...); err != nil {
		return err
	}
	e.plan.CompareTopics(topics, e.ends)
	for _, t := range e.plan.Tables {
		if err := e.checkWriters(ctx, t); fault.Permanent(err) {
			t.Fail(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// prepare creates the missing topics, registers every table's schemas, and schedules the loads.
func (e *eventTopics) prepare(ctx context.Context, tx *transaction) ([]*table, error) {
	w := e.worker
	if err := e.create(ctx); err != nil {
		return nil, err
	}
	starts, err := w.cluster.StartOffsets(ctx, e.plan.Topics()...)
	if err != nil {
		return nil, err
	}
	policies, err := w.cluster.Policies(ctx, e.plan.Topics()...)
	if err != nil {
		return nil, err
	}
	var (
		tables   []*table
		refusals []error
	)
	for _, t := range e.plan.Tables {
		record, name := t.Record, t.Record.Topic.Name
		partitions := int(record.Topic.Partitions)
		if len(record.End) != partitions || len(e.ends[name]) != partitions || len(starts[name]) != partitions {
			return nil, fmt.Errorf("the brokers disagree about the partitions of topic %s", name)
		}
		if record.Deletes == nil {
			record.Deletes = make([]int64, partitions)
		}
		t.Source.RowLimit = max(min(w.config.MaxEventBytes, policies[name].MaxMessageBytes-control.BatchOverhead), 1)
		t.Source.DebeziumMode = w.config.SchemaMode == schema.Debezium
		tx.allowEvents(name, t.Source.RowLimit, policies[name].MaxMessageBytes)
		refusals = append(refusals, w.pipeline.CheckTopic(record.Topic, policies[name]))
		refusals = append(refusals, checkKeepsRows(t.Source, name, policies[name]))
		published := &table{
			record: record, source: t.Source, layout: w.layout(t), keysMayOverlap: t.Source.KeysMayOverlap(),
			foundEnd: e.ends[name], committedEnd: slices.Clone(record.End),
		}
		if record.Phase != control.Loading {
			published.checkedLoad = record.LoadStarted
		}
		tables = append(tables, published)
	}
	if err := errors.Join(refusals...); err != nil {
		return nil, err
	}
	if err := kafka.AskRegistry(ctx, e.plan.Tables, w.registerSchemas); err != nil {
		return nil, err
	}
	e.plan.Schedule(starts, time.Now())
	for _, t := range tables {
		if t.record.Polling == nil {
			continue
		}
		if err := t.beginPolls(starts[t.record.Topic.Name], w.config.Once); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// checkKeepsRows refuses a topic that forgets unchanged rows, if a table's hashes come from it.
func checkKeepsRows(t *source.Table, topic string, policy kafka.Policy) error {
	if !t.KeepsHashes() || !policy.Deletes || policy.Retention < 0 {
		return nil
	}
	return fault.New(fault.Topic, "topic %s deletes old records, so a comparison of %s would miss the deletes of their rows", topic, t.Name).
		Fix("set cleanup.policy=compact on it")
}

func (e *eventTopics) create(ctx context.Context) error {
	w := e.worker
	var names []string
	for _, t := range e.plan.Tables {
		if t.NewTopic {
			names = append(names, t.Record.Topic.Name)
		}
	}
	topics, err := w.cluster.Ensure(ctx, control.EventSpec(int32(w.config.TopicPartitions), w.config.MaxEventBytes), names...)
	if err != nil {
		return err
	}
	ends, err := w.cluster.EndOffsets(ctx, names...)
	if err != nil {
		return err
	}
	for _, t := range e.plan.Tables {
		if name := t.Record.Topic.Name; t.NewTopic {
			e.ends[name] = ends[name]
			beginIn(t.Record, topics[name], ends[name])
		}
	}
	return nil
}

// beginIn forgets all that was recorded of the table's earlier topic.
func beginIn(t *control.Table, topic kafka.Topic, ends []int64) {
	t.Topic = topic
	t.Begin = slices.Clone(ends)
	t.End = slices.Clone(ends)
	t.LoadBegin = nil
	t.ReadsFrom = nil
	t.Sweep = nil
	t.Deletes = nil
	t.Schemas = nil
	t.Break = nil
}
