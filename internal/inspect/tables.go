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
	"github.com/lsnflow/lsnflow/schema"
)

// Table is one table, as far as the servers that answered know it. Any pointer may be nil.
type Table struct {
	Name  schema.TableName
	Topic string
	// Partitions is how many the topic has, or would be created with.
	Partitions int32
	// Stored and Published are the producer's record, and the definition in the topic, while the table is published.
	Stored    *control.Table
	Published *schema.Table
	// Origin is the table at the source, and Source how its newest recording would be read.
	Origin *source.Origin
	Source *source.Table
	// Problem is what would stop the producer at this table, with the remedy.
	Problem error
	// HashKeyProblem would stop a producer that has these settings' hash key.
	HashKeyProblem error
	// Method is the one that the producer's next start would capture the table by.
	Method rules.Method
	// Reload says why that start would load the table again without being asked, if it would.
	Reload string
	// Mode is the one that the settings give the table at a destination.
	Mode rules.Mode
}

// Definition returns the table as consumers will get it, or nil if that is not known.
func (t *Table) Definition() *schema.Table {
	if t.Source != nil {
		return t.Source.Published()
	}
	return t.Published
}

// Stream needs Source.
func (t *Table) Stream() *source.Stream {
	return &source.Stream{Table: t.Source, Cursor: &cmp.Or(t.Stored, new(control.Table)).Cursor}
}

// WithheldColumns names the columns that the producer's next start would keep back, or without the source those that
// its last one did.
func (t *Table) WithheldColumns() []string {
	if t.Source == nil {
		return t.Stored.WithheldNames()
	}
	var names []string
	for _, column := range t.Source.Withheld {
		names = append(names, column.Name)
	}
	return names
}

// Rule returns the one that the producer's next start would apply, or without the source StoredRule.
func (t *Table) Rule() *rules.Rule {
	if t.Source == nil {
		return t.StoredRule()
	}
	return t.Source.View.Rule()
}

// StoredRule returns the one that the table is published under, or nil.
func (t *Table) StoredRule() *rules.Rule {
	if t.Stored == nil {
		return nil
	}
	return t.Stored.Rule
}

// MissingColumns names the columns that the source has, and that the topic lacks without anyone having asked for that.
func (t *Table) MissingColumns() []string {
	if t.Source == nil {
		return t.Stored.MissingColumns()
	}
	return t.Source.Missing
}

// AcceptsRowSecurity reports whether the settings let a table be published under a security policy. It needs Origin.
func (s *Survey) AcceptsRowSecurity(t *Table) bool {
	return s.Rules.AcceptRowSecurity.Table(t.Name) || s.Rules.AcceptRowSecurity.Table(t.Origin.Name)
}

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
