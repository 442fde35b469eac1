// Package remove finds what a pipeline owns in Kafka, the registry and a destination's bookkeeping, and deletes that.
// What it cannot show to be the pipeline's, it leaves and names.
package remove

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
)

// Config names the pipeline and its servers.
type Config struct {
	Pipeline control.Pipeline
	Cluster  *kafka.Cluster
	// Destination is nil if none is configured.
	Destination *destination.Destination
}

// Removal is what a pipeline owns, as Find saw it.
type Removal struct {
	Config

	groups                           []kafka.Group
	eventTopics, ownTopics, subjects []string
	rows                             []destination.OwnRows
	// left says what stays although its name may suggest the pipeline, and warnings what the removal loses.
	left, warnings []string

	state      *control.State
	checkpoint destination.Checkpoint
	// destinationID is empty unless the destination's bookkeeping is this pipeline's.
	destinationID string
}

// Find changes nothing.
func Find(ctx context.Context, config Config) (_ *Removal, err error) {
	r := &Removal{Config: config}
	if r.state, err = r.Pipeline.ReadState(ctx, r.Cluster); err != nil {
		return nil, err
	}
	for _, find := range []func(context.Context) error{r.findTopics, r.findBookkeeping, r.findGroups} {
		if err := find(ctx); err != nil {
			return nil, err
		}
	}
	r.warnOfRules()
	r.warnOfSource()
	return r, nil
}

// IsEmpty reports whether there is nothing to delete.
func (r *Removal) IsEmpty() bool {
	return len(r.groups)+len(r.eventTopics)+len(r.ownTopics)+len(r.subjects)+len(r.rows) == 0
}

func (r *Removal) leave(format string, args ...any) {
	r.left = append(r.left, fmt.Sprintf(format, args...))
}

func (r *Removal) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// findGroups asks for the groups that it can name, since a list hides those that the login may not see.
func (r *Removal) findGroups(ctx context.Context) error {
	listed, err := r.Cluster.GroupNames(ctx)
	if err != nil {
		return err
	}
	names := []string{r.Pipeline.ProducerID()}
	if r.destinationID != "" {
		names = append(names, r.Pipeline.ConsumerGroup(r.destinationID))
	}
	var others []string
	for _, name := range listed {
		if id, found := r.Pipeline.DestinationOf(name); found && id != r.destinationID {
			names = append(names, name)
			others = append(others, id)
		}
	}
	if len(others) > 0 {
		r.warn("Other destinations have read this pipeline (%s), and only the one in LSNFLOW_DEST_URL is looked at. Let each catch up first. "+
			"Afterwards, run remove with its URL for the statement that clears its bookkeeping.", fault.Few(others))
	}
	r.groups, err = r.Cluster.DescribeGroups(ctx, names...)
	return err
}

// CheckStopped refuses a pipeline that has a worker, active or spare.
func (r *Removal) CheckStopped() error {
	var running []error
	for _, group := range r.groups {
		if len(group.Members) > 0 {
			running = append(running, r.runningError(group.Name+", at "+fault.Few(group.Members)))
		}
	}
	return errors.Join(running...)
}

func (r *Removal) runningError(group string) error {
	return fault.New(fault.CheckFailed, "pipeline %s is running: it has a worker in group %s", r.Pipeline, group).
		Fix("stop every producer and consumer, and run this again; a worker that was killed counts for some seconds more")
}

// Delete deletes what Find has found. The state goes last, since it is what proves the rest to be the pipeline's, so
// another run finishes one that was cut short.
func (r *Removal) Delete(ctx context.Context) error {
	if err := r.CheckStopped(); err != nil {
		return err
	}
	// The brokers refuse to delete the group of a worker that has started meanwhile.
	for _, group := range r.groups {
		if err := r.Cluster.DeleteGroup(ctx, group.Name); errors.Is(err, kafka.ErrGroupInUse) {
			return r.runningError(group.Name)
		} else if err != nil {
			return err
		}
	}
	if len(r.rows) > 0 {
		if err := r.Destination.Forget(ctx); err != nil {
			return err
		}
	}
	if err := r.Cluster.DeleteTopics(ctx, r.eventTopics...); err != nil {
		return err
	}
	for _, subject := range r.subjects {
		if err := r.Cluster.Registry.DeleteSubject(ctx, subject); err != nil {
			return err
		}
	}
	state := r.Pipeline.StateTopic()
	others := slices.DeleteFunc(slices.Clone(r.ownTopics), func(name string) bool { return name == state })
	if err := r.Cluster.DeleteTopics(ctx, others...); err != nil || len(others) == len(r.ownTopics) {
		return err
	}
	return r.Cluster.DeleteTopics(ctx, state)
}
