//go:build unix

package main

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	pipelineName = "campaign"
	partitions   = 3
	// patience bounds every wait. It outlasts the brokers' transaction timeout and the workers' own stall timeout.
	patience = 150 * time.Second
)

// campaign is one run.
type campaign struct {
	options
	dir   string
	tally *tally
	// fail ends the run with its first cause.
	fail context.CancelCauseFunc

	servers              *servers
	workload             *workload
	dest                 *destination
	producers, consumers *team
	archive              *archive
	stops                stops
	// consistency is the consumers' mode. It changes only between rounds.
	consistency string
	// brokerBack is done once a killed broker is in sync again.
	brokerBack sync.WaitGroup
}

func newCampaign(o options, dir string) *campaign {
	return &campaign{options: o, dir: dir, tally: newTally(o)}
}

func (c *campaign) run(ctx context.Context) (err error) {
	ctx, c.fail = context.WithCancelCause(ctx)
	c.servers = &servers{dir: c.dir, binary: c.binary}
	defer func() {
		if cause := context.Cause(ctx); cause != nil {
			err = cause
		}
		c.fail(nil)
		c.producers.close()
		c.consumers.close()
		c.brokerBack.Wait()
		c.dest.close()
		err = errors.Join(err, c.servers.close())
	}()

	rounds := plan(c.options)
	if err := c.setUp(ctx, rounds[0].consistency); err != nil {
		return err
	}
	stopWriting := c.workload.start(ctx, c.fail)
	defer stopWriting()
	if err := c.playAll(ctx, rounds); err != nil {
		return err
	}
	// A slow machine makes fewer commits between faults, so the writes go on until there are enough to check.
	if err := await(ctx, "enough consistent commits", func() error {
		return c.dest.hasConsistentCommits(ctx, c.tally.consistentCommitsWanted())
	}); err != nil {
		return err
	}
	stopWriting()
	if err := c.workload.drain(ctx); err != nil {
		return err
	}

	log.Print("waiting for the end states to agree")
	c.brokerBack.Wait()
	unequal := await(ctx, "the end state", func() error { return c.dest.equals(ctx, c.workload.model, c.consistency) })
	c.producers.stop()
	c.consumers.stop()
	log.Print("checking the topics and the destination's history")
	return errors.Join(unequal, c.check(ctx))
}

func (c *campaign) setUp(ctx context.Context, consistency string) (err error) {
	log.Print("building lsnflow and starting the servers")
	if err := c.servers.start(ctx); err != nil {
		return err
	}
	if c.servers.source, err = c.kind.start(ctx, c); err != nil {
		return err
	}
	if c.workload, err = openWorkload(ctx, c.servers.source, c.options); err != nil {
		return err
	}
	if c.dest, err = openDestination(ctx, c.servers.postgresURL); err != nil {
		return err
	}
	if err := os.WriteFile(c.tableFilePath(), []byte(tableFile+polledEntries(c.kind.polled)), 0o600); err != nil {
		return err
	}
	if err := c.enablePolled(ctx); err != nil {
		return err
	}
	if c.producers, err = c.newTeam("produce", "publishing"); err != nil {
		return err
	}
	if c.consumers, err = c.newTeam("consume", "applying"); err != nil {
		return err
	}
	c.archive = newArchive(c.servers)
	c.producers.start(ctx)
	c.startConsumers(ctx, consistency)
	// A first run loads what came before it, so the model's changes begin only now.
	return await(ctx, "the first load", func() error { return c.dest.equals(ctx, c.workload.model, consistency) })
}

func (c *campaign) tableFilePath() string { return filepath.Join(c.dir, "tables.yaml") }

func (c *campaign) startConsumers(ctx context.Context, consistency string) {
	c.consistency = consistency
	c.consumers.settings = []string{"LSNFLOW_CONSISTENCY=" + consistency}
	c.consumers.start(ctx)
}
