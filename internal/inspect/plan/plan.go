// Package plan lists what a pipeline needs in Kafka, in the registry and at the destination.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/rules"
)

// Plan is all that others must provide, or allow lsnflow to create.
type Plan struct {
	Pipeline        string   `json:"pipeline"`
	Tables          []Table  `json:"tables"`
	Topics          []Topic  `json:"topics"`
	Subjects        []string `json:"subjects"`
	Groups          []Group  `json:"groups"`
	TransactionalID string   `json:"transactional_id"`
	ACLs            []ACL    `json:"acls"`
	// Withheld lists the captured tables, and the columns of the others, that stay out of Kafka.
	Withheld []Withheld `json:"withheld"`
	// Rules lists the tables that are redacted or filtered.
	Rules []Rule `json:"rules"`
	// Destination is nil if none is configured, or it could not be read.
	Destination *Destination `json:"destination"`
	// Notes says what the plan leaves out, and why.
	Notes []string `json:"notes"`
}

// Table says how a table is captured, and how a destination keeps it.
type Table struct {
	Name   string       `json:"name"`
	Method rules.Method `json:"method"`
	Mode   string       `json:"mode"`
	// Reload says why the producer's next start would load the table again without being asked.
	Reload string `json:"reload,omitempty"`
}

// Topic is a topic as lsnflow would create it.
type Topic struct {
	Name string `json:"name"`
	// Table is empty for the pipeline's own topics.
	Table string `json:"table,omitempty"`
	kafka.TopicSpec
}

// Withheld is a whole table if it has no Columns.
type Withheld struct {
	Table   string   `json:"table"`
	Columns []string `json:"columns,omitempty"`
}

// Rule is what is done to a table's rows before they are published.
type Rule struct {
	Table string `json:"table"`
	*rules.Summary
}

// Group is a consumer group. A destination's group ends in an id that is made at its first run, so it is a prefix.
type Group struct {
	Role    Role    `json:"role"`
	Name    string  `json:"name"`
	Pattern Pattern `json:"pattern"`
}

// Destination is the DDL that the consumer's next start would run.
type Destination struct {
	// Schemas are created first, unless they exist.
	Schemas []string `json:"schemas"`
	DDL     []string `json:"ddl"`
}

// New takes the tables from the source, or without one from the pipeline's state. It needs no other server, since a
// plan is what one shows to be given access to them.
func New(ctx context.Context, s *inspect.Survey) (*Plan, error) {
	switch {
	case s.SourceErr != nil:
		return nil, s.SourceErr
	case s.Source == nil && s.KafkaErr != nil:
		return nil, s.KafkaErr
	case s.Source != nil && s.Source.Log == rules.Binlog && s.Source.Unready != nil:
		return nil, s.Source.Unready
	}
	pipeline := s.Pipeline
	p := &Plan{
		Pipeline: string(pipeline), TransactionalID: pipeline.ProducerID(), Subjects: []string{}, Withheld: []Withheld{}, Rules: []Rule{}, Notes: []string{},
		Tables: []Table{},
		Groups: []Group{{Producer, pipeline.ProducerID(), Literal}, {Consumer, pipeline.ConsumerGroup(""), Prefixed}},
		Topics: []Topic{
			{Name: pipeline.StateTopic(), TopicSpec: control.StateSpec()},
			{Name: pipeline.CutsTopic(), TopicSpec: control.LogSpec()},
			{Name: pipeline.CommandsTopic(), TopicSpec: control.LogSpec()},
			{Name: pipeline.StopsTopic(), TopicSpec: control.StateSpec()},
		},
	}
	if s.KafkaErr != nil {
		p.note("every table is planned as new, since the pipeline's state could not be read: %v", s.KafkaErr)
	}
	if len(s.Tables) == 0 {
		p.note("no table is planned; run `lsnflow enable TABLE...`, or name the tables in LSNFLOW_TABLES")
	}
	for _, pattern := range s.Rules.Filter.Include {
		if !slices.ContainsFunc(s.Tables, func(t *inspect.Table) bool { return pattern.Table(t.Name) }) {
			p.note("LSNFLOW_TABLES: %s adds no table to the plan; `lsnflow doctor` says why", pattern)
		}
	}
	for _, t := range s.Tables {
		p.addTable(t, s.EventSpec)
		if t.Source == nil || !t.Origin.Polled() {
			continue
		}
		if err := s.Source.Method.Check(ctx, t.Source, s.AcceptsRowSecurity(t)); err != nil {
			p.note("%v", err)
		}
	}
	if s.GapErr != nil {
		p.note("%v", s.GapErr)
	}
	p.addReplicas(ctx, s)
	p.addWithheld(s)
	p.grant(pipeline)
	p.addDestination(ctx, s)
	return p, nil
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, strings.Split(fmt.Sprintf(format, args...), "\n")...)
}

func (p *Plan) addTable(t *inspect.Table, spec kafka.TopicSpec) {
	p.Tables = append(p.Tables, Table{t.Name.String(), t.Method, t.Mode.String(), t.Reload})
	if t.Problem != nil {
		p.note("%v", t.Problem)
	}
	if t.HashKeyProblem != nil {
		p.note("%v", t.HashKeyProblem)
	}
	if summary := t.Rule().Summary(); summary != nil {
		p.Rules = append(p.Rules, Rule{t.Name.String(), summary})
	}
	if t.Topic == "" || slices.ContainsFunc(p.Topics, func(other Topic) bool { return other.Name == t.Topic }) {
		return
	}
	spec.Partitions = t.Partitions
	p.Topics = append(p.Topics, Topic{t.Topic, t.Name.String(), spec})
	p.Subjects = append(p.Subjects, t.Topic+"-key", t.Topic+"-value")
}

// addReplicas goes by the cluster's size, if that can be read.
func (p *Plan) addReplicas(ctx context.Context, s *inspect.Survey) {
	replicas := cmp.Or(s.TopicReplicas, kafka.DefaultReplicas)
	if s.Cluster != nil {
		if fitting, err := s.Cluster.TopicReplicas(ctx); err != nil {
			p.note("%v", err)
		} else {
			replicas = fitting
		}
	}
	for i, topic := range p.Topics {
		p.Topics[i].TopicSpec = topic.WithReplicas(replicas)
	}
}

func (p *Plan) addWithheld(s *inspect.Survey) {
	if s.ExclusionsErr != nil {
		p.note("%v", s.ExclusionsErr)
	}
	for _, table := range s.Plan.Withheld {
		p.Withheld = append(p.Withheld, Withheld{Table: table.Name.String()})
	}
	for _, t := range s.Tables {
		if columns := t.WithheldColumns(); len(columns) > 0 {
			p.Withheld = append(p.Withheld, Withheld{Table: t.Name.String(), Columns: columns})
		}
	}
}

func (p *Plan) addDestination(ctx context.Context, s *inspect.Survey) {
	const noDDL = "there is no destination DDL: %v"
	if s.DestErr != nil {
		p.note(noDDL, s.DestErr)
	}
	if s.Dest == nil {
		return
	}
	planned, err := s.PlanDestination(ctx)
	if err != nil {
		p.note(noDDL, err)
		return
	}
	p.Destination = &Destination{append([]string{}, planned.Schemas...), append([]string{}, planned.Statements...)}
	for _, problem := range planned.Problems {
		p.note("%v", problem)
	}
}
