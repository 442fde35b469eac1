package verify

import (
	"context"
	"reflect"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/schema"
)

// The reasons in Kafka why a row may not yet be as the source had it.
const (
	repairQueued    = "their repair is waiting for the producer"
	rereadUnapplied = "their load or repair is waiting for the consumer"
	eventUnapplied  = "their latest events are waiting for the consumer"
)

// refreshState reads the producer's state again, for the comparisons that need it.
func (b *batch) refreshState(ctx context.Context, needs func(*comparison) bool) error {
	state, err := b.run.config.Pipeline.ReadSettledState(ctx, b.run.config.Cluster)
	if err != nil {
		return err
	}
	return b.each(func(c *comparison, _ context.Context) error {
		if !needs(c) {
			return nil
		}
		return c.follow(state)
	})(ctx)
}

// follow takes a newer state, if that still publishes the table as it is being compared.
func (c *comparison) follow(state *control.State) error {
	now := state.Table(c.table.Name)
	switch {
	case now == nil, state.Epoch != c.state.Epoch:
		return redefined
	case now.Phase == control.Retired, now.ValueSchemaID != c.table.ValueSchemaID, now.Recording.ID != c.table.Recording.ID, now.Topic != c.table.Topic:
		return redefined
	case !reflect.DeepEqual(now.Rule, c.table.Rule), now.Method() != c.table.Method():
		return redefined
	case stillReading(now):
		return loading
	}
	c.state = state
	c.table = now
	return nil
}

// findPending finds the differences that the change table cannot explain, but something on its way through Kafka can.
// The state is read after the destination was, so a repair is either still a command, or an event below the state's
// offsets, or was applied before the rows were read.
func (b *batch) findPending(ctx context.Context) error {
	if err := b.refreshState(ctx, func(*comparison) bool { return true }); err != nil {
		return err
	}
	return b.steps(ctx, b.each((*comparison).checkHistory), b.findQueuedRepairs, b.each((*comparison).findUnappliedEvents))
}

// checkHistory leaves unconfirmed what the change table may lack, at either end.
func (c *comparison) checkHistory(context.Context) error {
	start := c.source.Recording.Pin().Start
	if start.Compare(c.state.LSN.Next()) > 0 && start.Compare(c.table.Recording.Start) > 0 {
		return postponed("cleanup has passed the producer's checkpoint; `lsnflow status` says whether that needs a resync")
	}
	for _, k := range c.candidates {
		if c.run.captureStalled && !k.changed {
			k.pending = "capture has not reached the present (`lsnflow doctor` says why)"
		}
	}
	return nil
}

func (b *batch) findQueuedRepairs(ctx context.Context) error {
	find := b.candidateFinder()
	state := b.open[0].state
	return b.run.config.Pipeline.EachCommand(ctx, b.run.config.Cluster, state, state.RepublishOffset, b.run.ownCommands, func(command control.Command) {
		if command.Republish == nil {
			return
		}
		for _, key := range command.Republish.Keys {
			if k := find(command.Republish.Table, key); k != nil {
				k.pending = repairQueued
			}
		}
	})
}

func (c *comparison) findUnappliedEvents(ctx context.Context) error {
	at := c.before
	historyStart := c.source.Recording.Pin().Start
	var event schema.Event
	for i, partition := range at.partitions {
		err := c.run.config.Cluster.Each(ctx, c.table.Topic.Name, partition.Partition, partition.Next, c.table.End[i], func(record *kgo.Record) error {
			key, err := c.decoder.DecodeKeyByName(record.Key)
			if err != nil {
				return nil // not the table's; the consumer reports it
			}
			k := c.byIdentity[c.identity(key)]
			if k == nil || k.pending != "" || at.atCut && record.Value == nil {
				return nil
			}
			id, _ := schema.SchemaID(record.Value)
			decoded := id == c.table.ValueSchemaID && c.decoder.DecodeValue(record.Value, &event) == nil
			switch {
			case decoded && event.ChangeLSN.IsZero():
				k.pending = rereadUnapplied
			// Off a cut, compaction may have taken earlier events. Below its start, the change table has lost them.
			case !decoded, !at.atCut, event.CommitLSN.Compare(historyStart) < 0:
				k.pending = eventUnapplied
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
