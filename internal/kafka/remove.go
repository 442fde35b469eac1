package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// TopicNames lists, in order, the topics that the login may see.
func (c *Cluster) TopicNames(ctx context.Context) ([]string, error) {
	// Not through kadm, which may answer from a cache.
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.client)
	if err != nil {
		return nil, Explain("list topics", err)
	}
	var names []string
	for _, topic := range response.Topics {
		if topic.Topic != nil {
			names = append(names, *topic.Topic)
		}
	}
	slices.Sort(names)
	return names, nil
}

// GroupNames lists the consumer groups that the login may see.
func (c *Cluster) GroupNames(ctx context.Context) ([]string, error) {
	listed, err := c.admin.ListGroups(ctx)
	return listed.Groups(), Explain("list groups", err)
}

// Group is a consumer group, with the address of each member.
type Group struct {
	Name    string
	Members []string
}

// DescribeGroups returns those of the named groups that exist, in order. It fails for one that the login may not see.
func (c *Cluster) DescribeGroups(ctx context.Context, names ...string) (groups []Group, err error) {
	err = settle(ctx, func(int) error {
		groups = nil
		described, err := c.admin.DescribeGroups(ctx, names...)
		if err != nil {
			return explainRemoval("describe groups", err)
		}
		for _, found := range described.Sorted() {
			if errors.Is(found.Err, kerr.GroupIDNotFound) || found.Err == nil && found.State == "Dead" {
				continue
			}
			if found.Err != nil {
				return explainRemoval("describe group "+found.Group, found.Err)
			}
			group := Group{Name: found.Group}
			for _, member := range found.Members {
				group.Members = append(group.Members, strings.TrimPrefix(member.ClientHost, "/"))
			}
			groups = append(groups, group)
		}
		return nil
	})
	return groups, err
}

// ErrGroupInUse matches the error for a group that cannot be deleted, as it has a member.
var ErrGroupInUse = kerr.NonEmptyGroup

// DeleteGroup deletes a group, if it exists.
func (c *Cluster) DeleteGroup(ctx context.Context, name string) error {
	return settle(ctx, func(int) error {
		_, err := c.admin.DeleteGroup(ctx, name)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return explainRemoval("delete group "+name, err)
	})
}

// DeleteTopics deletes those of the topics that exist, and waits until the brokers no longer tell of them.
func (c *Cluster) DeleteTopics(ctx context.Context, names ...string) error {
	const topicsPerRequest = 100
	for batch := range slices.Chunk(names, topicsPerRequest) {
		responses, err := c.admin.DeleteTopics(ctx, batch...)
		if err != nil {
			return explainRemoval("delete topics", err)
		}
		for _, response := range responses.Sorted() {
			if response.Err != nil && !errors.Is(response.Err, kerr.UnknownTopicOrPartition) {
				return explainRemoval("delete topic "+response.Topic, response.Err)
			}
		}
	}
	return settle(ctx, func(int) error {
		left, err := c.Describe(ctx, names...)
		if err != nil || len(left) == 0 {
			return err
		}
		return fmt.Errorf("wait for the deletion of %s: %w", fault.Few(slices.Sorted(maps.Keys(left))), kerr.RequestTimedOut)
	})
}

// explainRemoval is Explain for the rights that no worker has, and that plan therefore leaves out.
func explainRemoval(step string, err error) error {
	if errors.Is(err, kerr.TopicDeletionDisabled) {
		return fault.New(fault.KafkaRights, "%s: %w", step, err).Fix("set delete.topic.enable=true on the brokers")
	}
	explained := Explain(step, err)
	if problem, denied := errors.AsType[*fault.Problem](explained); denied {
		return problem.Fix("use a login with Describe and Delete on the pipeline's topics and groups")
	}
	return explained
}

// DeleteSubject deletes a subject, if it exists. The deletion is the registry's soft one, which keeps the schemas under
// their ids for any copy of the events.
func (r *Registry) DeleteSubject(ctx context.Context, subject string) error {
	_, err := r.client.DeleteSubject(ctx, subject, sr.SoftDelete)
	if status(err) == http.StatusNotFound {
		return nil
	}
	return r.explain("delete subject "+subject, err)
}
