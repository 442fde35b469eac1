package remove

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
)

// readers is how many topics are read at once.
const readers = 8

// candidate is a topic that the state records, or whose name begins as the pipeline's do.
type candidate struct {
	name string
	// record is nil if the state lacks the topic, and found is zero if the brokers do.
	record *control.Table
	found  kafka.Topic
	// owner is the pipeline that its last events name, or else another one whose state has it. It may be empty.
	owner control.Pipeline
}

// findTopics never goes by a name alone: two pipelines can have one template, and one's name can begin with another's.
func (r *Removal) findTopics(ctx context.Context) error {
	visible, err := r.Cluster.TopicNames(ctx)
	if err != nil {
		return err
	}
	candidates := r.candidates(visible)
	names := r.Pipeline.OwnTopics()
	for _, c := range candidates {
		names = append(names, c.name)
	}
	found, err := r.Cluster.Describe(ctx, names...)
	if err != nil {
		return err
	}
	r.ownTopics = slices.DeleteFunc(r.Pipeline.OwnTopics(), func(name string) bool { return found[name].Name == "" })
	for _, c := range candidates {
		c.found = found[c.name]
	}
	if err := inParallel(ctx, candidates, r.readOwner); err != nil {
		return err
	}
	if err := r.askOtherPipelines(ctx, visible, candidates); err != nil {
		return err
	}
	var subjects []string
	for _, c := range candidates {
		if !r.judge(c) {
			continue
		}
		subjects = append(subjects, c.name+"-key", c.name+"-value")
		if c.found.Name != "" {
			r.eventTopics = append(r.eventTopics, c.name)
		}
	}
	return r.findSubjects(ctx, subjects)
}

func (r *Removal) candidates(visible []string) (all []*candidate) {
	taken := map[string]bool{}
	for _, t := range r.state.Tables {
		if !taken[t.Topic.Name] {
			all = append(all, &candidate{name: t.Topic.Name, record: t})
		}
		taken[t.Topic.Name] = true
	}
	for _, pipeline := range append(r.otherPipelines(visible), r.Pipeline) {
		for _, name := range pipeline.OwnTopics() {
			taken[name] = true
		}
	}
	for _, name := range visible {
		if !taken[name] && strings.HasPrefix(name, string(r.Pipeline)+".") {
			all = append(all, &candidate{name: name})
		}
	}
	return all
}

func (r *Removal) otherPipelines(topics []string) (others []control.Pipeline) {
	for _, name := range topics {
		if pipeline, found := control.PipelineOf(name); found && pipeline != r.Pipeline {
			others = append(others, pipeline)
		}
	}
	return others
}

// readOwner takes one event of another pipeline for enough.
func (r *Removal) readOwner(ctx context.Context, c *candidate) error {
	if c.record == nil || c.found.Name == "" {
		return nil
	}
	events, err := control.LastEvents(ctx, r.Cluster, c.name)
	for _, event := range events {
		if owner := event.Pipeline(); owner != "" && (c.owner == "" || owner != r.Pipeline) {
			c.owner = owner
		}
	}
	return err
}

// askOtherPipelines finds the owners of the topics that have no event to tell.
func (r *Removal) askOtherPipelines(ctx context.Context, visible []string, candidates []*candidate) error {
	unowned := map[string]*candidate{}
	for _, c := range candidates {
		if c.owner == "" {
			unowned[c.name] = c
		}
	}
	if len(unowned) == 0 {
		return nil
	}
	type other struct {
		pipeline control.Pipeline
		state    *control.State
	}
	var others []*other
	for _, pipeline := range r.otherPipelines(visible) {
		others = append(others, &other{pipeline: pipeline})
	}
	err := inParallel(ctx, others, func(ctx context.Context, o *other) (err error) {
		o.state, err = o.pipeline.ReadSettledState(ctx, r.Cluster)
		switch {
		case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
			o.state = new(control.State) // it has just been removed
		case !fault.Permanent(err):
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, o := range others {
		if o.state == nil {
			r.warn("The state of pipeline %s cannot be read, so check that none of the topics above is its own.", o.pipeline)
			continue
		}
		for _, t := range o.state.Tables {
			if c := unowned[t.Topic.Name]; c != nil {
				c.owner = o.pipeline
			}
		}
	}
	return nil
}

// judge reports whether a topic and its subjects are the pipeline's, and otherwise says why they are left.
func (r *Removal) judge(c *candidate) bool {
	isOthers := c.owner != "" && c.owner != r.Pipeline
	switch {
	case c.record == nil && isOthers:
	case c.record == nil:
		r.leave("topic %s, which the pipeline's state does not record", c.name)
	case isOthers:
		r.leave("topic %s and its subjects, which pipeline %s uses", c.name, c.owner)
	case c.found.Name == "":
		return true
	case c.found.ID != c.record.Topic.ID && c.owner == "":
		r.leave("topic %s and its subjects, since it was created again after this pipeline wrote to it", c.name)
	default:
		if slices.Max(c.record.Begin) > 0 {
			r.warn("Topic %s had records before this pipeline took it up, and they go with it.", c.name)
		}
		return true
	}
	return false
}

func (r *Removal) findSubjects(ctx context.Context, names []string) error {
	type subject struct {
		name   string
		exists bool
	}
	subjects := make([]*subject, len(names))
	for i, name := range names {
		subjects[i] = &subject{name: name}
	}
	err := kafka.AskRegistry(ctx, subjects, func(ctx context.Context, s *subject) error {
		_, _, err := r.Cluster.Registry.Latest(ctx, s.name)
		if errors.Is(err, kafka.ErrNoSchema) {
			return nil
		}
		s.exists = true
		return err
	})
	for _, s := range subjects {
		if s.exists {
			r.subjects = append(r.subjects, s.name)
		}
	}
	return err
}

func inParallel[T any](ctx context.Context, items []T, read func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for _, item := range items {
		group.Go(func() error { return read(ctx, item) })
	}
	return group.Wait()
}
