package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/internal/source"
)

// planTables decides as the producer's next start would.
func (s *Survey) planTables(ctx context.Context) {
	state := cmp.Or(s.State, new(control.State))
	in := reconcile.Input{
		State: state, Checkpoint: state.Checkpoint, Catalog: s.Catalog, Rules: s.Rules, Guard: withhold.New(state, s.Rules),
		Pipeline: s.Pipeline, Namer: s.Namer, Preview: true,
	}
	if s.Source != nil && s.SourceErr == nil {
		s.ExclusionsErr = in.Guard.Examine(ctx, s.Source.Database, s.Catalog)
	}
	if s.State != nil {
		var err error
		in.Resyncs, err = WaitingResyncs(ctx, s.Cluster, s.Pipeline, state)
		s.KafkaErr = cmp.Or(s.KafkaErr, err)
	}
	s.Plan = reconcile.Pair(in)
	if s.HasPublished() {
		s.readPublished(ctx)
	}
	var standings []source.Standing
	if s.Captures() && s.HasPublished() {
		standings, s.GapErr = Assess(ctx, s.Source, s.Pipeline, state, s.Plan)
	}
	if s.SourceErr == nil {
		s.Plan.Decide(standings)
	}
	topics := s.compareTopics(ctx)
	for _, t := range s.Plan.Tables {
		if t.Gap != nil {
			s.GapErr = errors.Join(s.GapErr, Gap(t.Gap.Table, t.Gap.Cause))
		}
		s.addTable(t, topics)
	}
	for _, t := range s.Plan.Others {
		// A table that was dropped is shown until the producer has retired it.
		if t.WasPublished() && s.Rules.Filter.Takes(t.Names()...) {
			s.addTable(t, topics)
		}
	}
	slices.SortFunc(s.Tables, func(a, b *Table) int { return a.Name.Compare(b.Name) })
}

func (s *Survey) readPublished(ctx context.Context) {
	// Each table keeps its own error.
	_ = kafka.AskRegistry(ctx, s.Plan.Tables, func(ctx context.Context, t *reconcile.Table) error {
		if t.Stored == nil || t.Returning {
			return nil
		}
		decoder, err := t.Stored.Decoder(ctx, s.Cluster.Registry)
		if err == nil {
			t.Published = decoder.Table()
		}
		t.Fail(err)
		return nil
	})
}

func (s *Survey) addTable(planned *reconcile.Table, topics map[string]kafka.Topic) {
	record := planned.Record
	t := &Table{
		Name: record.Name, Topic: record.Topic.Name,
		Partitions: cmp.Or(record.Topic.Partitions, topics[record.Topic.Name].Partitions, s.EventSpec.Partitions),
		Published:  planned.Published, Origin: planned.Origin, Source: planned.Source, Problem: planned.Problem,
		HashKeyProblem: planned.HashKeyProblem, Method: s.methodOf(planned), Mode: s.Rules.Layout(record.Name).Mode,
	}
	if planned.WasPublished() {
		t.Stored = planned.Stored
		t.Reload = planned.ReloadCause()
		if was := t.Stored.Method(); was != t.Method {
			t.Reload = fmt.Sprintf("its capture changes from %s to %s", was, t.Method)
		}
	}
	s.Tables = append(s.Tables, t)
}

// methodOf goes by the settings and the record, unless the source has described the table.
func (s *Survey) methodOf(planned *reconcile.Table) rules.Method {
	if planned.Origin != nil && s.Captures() {
		return planned.Origin.Method()
	}
	return cmp.Or(s.Rules.Capture(planned.Names()...).Method, planned.Record.Method())
}

// compareTopics returns those that exist. If they cannot be described, the plan takes them as they were.
func (s *Survey) compareTopics(ctx context.Context) map[string]kafka.Topic {
	if s.Cluster == nil {
		return nil
	}
	topics, err := s.Cluster.Describe(ctx, s.Plan.Topics()...)
	if err != nil || !s.HasPublished() {
		return topics
	}
	if ends, err := s.Cluster.EndOffsets(ctx, slices.Collect(maps.Keys(topics))...); err == nil {
		s.Plan.CompareTopics(topics, ends)
	}
	return topics
}

// WaitingResyncs returns those that the producer has yet to carry out.
func WaitingResyncs(ctx context.Context, cluster *kafka.Cluster, pipeline control.Pipeline, state *control.State) (resyncs reconcile.Resyncs, err error) {
	err = pipeline.EachCommand(ctx, cluster, state, state.ResyncOffset, control.OffsetRange{}, func(command control.Command) {
		if command.Resync != nil {
			resyncs.Add(*command.Resync)
		}
	})
	return resyncs, err
}
