package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
)

func (d *doctor) examineKafka(ctx context.Context) {
	d.report.Area = "kafka"
	switch {
	case d.Kafka == nil:
		d.report.Add("connection", fault.Skipped, "Kafka is not configured, and both workers need it", "set LSNFLOW_KAFKA_BROKERS and LSNFLOW_REGISTRY_URL")
		return
	case d.Cluster == nil:
		d.report.Tell("connection", fault.Failure, d.KafkaErr)
		return
	}
	d.report.Okay("connection", "the brokers and the registry answer")
	switch {
	case d.KafkaErr != nil:
		d.report.Tell("state", fault.Failure, d.KafkaErr)
	case d.HasPublished():
		d.report.Okay("state", "pipeline %s is at cut %d", d.Pipeline, d.State.Cut)
	default:
		d.report.Okay("state", "pipeline %s has published nothing yet", d.Pipeline)
	}
	if d.Source == nil { // otherwise the source's checks have told
		for _, t := range d.Tables {
			d.report.Passed("tables", t.Problem)
		}
	}
	if !d.Captures() { // otherwise the source's checks have told
		d.report.Passed("topics", d.GapErr)
	}
	d.report.Passed("topics", d.checkTopics(ctx))
}

func (d *doctor) checkTopics(ctx context.Context) error {
	names := []string{d.Pipeline.StateTopic(), d.Pipeline.CutsTopic(), d.Pipeline.CommandsTopic()}
	for _, t := range d.Tables {
		if t.Topic != "" && !slices.Contains(names, t.Topic) {
			names = append(names, t.Topic)
		}
	}
	topics, err := d.Cluster.Describe(ctx, names...)
	if err != nil {
		return err
	}
	existing := slices.Sorted(maps.Keys(topics))
	policies, err := d.Cluster.Policies(ctx, existing...)
	if err != nil {
		return err
	}
	var problems error
	for _, name := range existing {
		problems = errors.Join(problems, d.Pipeline.CheckTopic(topics[name], policies[name]))
	}
	if problems == nil && len(existing) > 0 {
		d.report.Okay("topics", "%d exist, and keep each record long enough to be read", len(existing))
	}
	if missing := len(names) - len(existing); problems == nil && missing > 0 {
		d.report.Okay("topics", "the producer will create %d, or `lsnflow plan` lists them for whoever does", missing)
	}
	d.report.Passed("replicas", d.checkReplicas(ctx, existing, policies))
	return problems
}

// checkReplicas tells what the loss of one broker would do to the existing topics.
func (d *doctor) checkReplicas(ctx context.Context, names []string, policies map[string]kafka.Policy) error {
	const check = "replicas"
	wanted, err := d.Cluster.TopicReplicas(ctx)
	if err != nil {
		return err
	}
	replications, err := d.Cluster.Replications(ctx, names...)
	if err != nil {
		return err
	}
	var unwritable, tooFew, behind, ackedByOne []string
	for _, name := range slices.Sorted(maps.Keys(replications)) {
		replication := replications[name]
		minInSync := policies[name].MinInSync
		if replication.InSync < max(minInSync, 1) {
			unwritable = append(unwritable, name)
		} else if replication.InSync < replication.Replicas {
			behind = append(behind, name)
		}
		if replication.Replicas < wanted {
			tooFew = append(tooFew, name)
		} else if replication.Replicas > 1 && minInSync == 1 {
			ackedByOne = append(ackedByOne, name)
		}
	}
	before := len(d.report.Findings)
	report := func(topics []string, result fault.Result, message, fix string) {
		if len(topics) > 0 {
			d.report.Add(check, result, message+": "+fault.Few(topics), fix)
		}
	}
	report(unwritable, fault.Failure, "nothing can be written to topics with fewer replicas in sync than min.insync.replicas",
		"start the brokers that are down, or give the topics that many replicas")
	report(tooFew, fault.Warning, fmt.Sprintf("a lost disk can lose the records of topics with fewer than %d replicas", wanted),
		"add replicas with kafka-reassign-partitions, which keeps the records")
	report(behind, fault.Warning, "some replicas are out of sync", "start the brokers that are down, or let them catch up")
	report(ackedByOne, fault.Warning, "one broker alone can acknowledge a record, and then lose it",
		"set min.insync.replicas=2 on the topics, with three replicas so that a broker can restart")
	switch {
	case len(d.report.Findings) > before:
		return nil
	case wanted == 1:
		d.report.Okay(check, "new topics get one replica, as the cluster or LSNFLOW_TOPIC_REPLICAS allows no more: a lost disk loses their records")
	case len(replications) == 0:
		d.report.Okay(check, "new topics get %d replicas", wanted)
	default:
		d.report.Okay(check, "new topics get %d replicas, and the %d that exist have as many in sync", wanted, len(replications))
	}
	return nil
}

// examineCoordinators finds brokers that answer, and yet cannot run a group or a transaction.
func (d *doctor) examineCoordinators(ctx context.Context) {
	const check = "coordinators"
	if d.Cluster == nil {
		return
	}
	id := d.Pipeline.ProducerID()
	sound := true
	for _, err := range []error{d.Cluster.CheckGroupCoordinator(ctx, id), d.Cluster.CheckTransactionCoordinator(ctx, id)} {
		sound = sound && err == nil
		if fault.Permanent(err) {
			d.report.Add(check, fault.Skipped, "this login may not ask for the producer's coordinators", "run doctor with the producer's login")
			return
		}
		if err != nil {
			d.report.Tell(check, fault.Failure, err)
		}
	}
	if sound {
		d.report.Okay(check, "the brokers can run groups and transactions")
	}
}
