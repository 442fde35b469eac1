//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	source               *workload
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
	stopWriting := c.source.start(ctx, c.fail)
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
	if err := c.source.drain(ctx); err != nil {
		return err
	}

	log.Print("waiting for the end states to agree")
	c.brokerBack.Wait()
	unequal := await(ctx, "the end state", func() error { return c.dest.equals(ctx, c.source.model, c.consistency) })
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
	if c.source, err = openWorkload(ctx, c.servers.source, c.options); err != nil {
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
	return await(ctx, "the first load", func() error { return c.dest.equals(ctx, c.source.model, consistency) })
}

func (c *campaign) tableFilePath() string { return filepath.Join(c.dir, "tables.yaml") }

func (c *campaign) startConsumers(ctx context.Context, consistency string) {
	c.consistency = consistency
	c.consumers.settings = []string{"LSNFLOW_CONSISTENCY=" + consistency}
	c.consumers.start(ctx)
}

// newTeam prepares two workers, each with proxies of its own before every server.
func (c *campaign) newTeam(command, readyMessage string) (*team, error) {
	t := &team{
		binary: c.servers.binary, command: command, readyMessage: readyMessage,
		fail: c.fail, tally: c.tally, stops: &c.stops, loaded: map[string]time.Time{},
	}
	for number := range 2 {
		w := &worker{team: t, name: fmt.Sprint(command, "r", number+1), proxies: map[service][]*proxy{}}
		w.logPath = filepath.Join(c.dir, w.name+".log")
		t.workers = append(t.workers, w)
		brokers, err := w.proxyBrokers(c.servers.brokers)
		if err != nil {
			return t, err
		}
		w.settings = []string{
			"LSNFLOW_PIPELINE=" + pipelineName, "LSNFLOW_KAFKA_BROKERS=" + strings.Join(brokers, ","),
			"LSNFLOW_LOG_FORMAT=json", "LSNFLOW_LOG_LEVEL=debug", "LSNFLOW_TOPIC={pipeline}.{table}",
			fmt.Sprint("LSNFLOW_TOPIC_PARTITIONS=", partitions), "LSNFLOW_CUT_EVENTS=300", "LSNFLOW_LOAD_CHUNK_ROWS=90",
			"LSNFLOW_EXCLUDE_COLUMNS=*.secret", "LSNFLOW_CONFIG=" + c.tableFilePath(), "LSNFLOW_HASH_KEY=" + hashKey,
		}
		for _, server := range []struct {
			service      service
			setting, url string
		}{
			{sourceService, "LSNFLOW_SOURCE_URL", c.servers.source.url()},
			{destinationService, "LSNFLOW_DEST_URL", c.servers.postgresURL},
			{registryService, "LSNFLOW_REGISTRY_URL", c.servers.registry.URL()},
		} {
			address, err := url.Parse(server.url)
			if err != nil {
				return t, err
			}
			p, err := w.addProxy(server.service, address.Host)
			if err != nil {
				return t, err
			}
			address.Host = p.address()
			w.settings = append(w.settings, server.setting+"="+address.String())
			go p.serve()
		}
	}
	return t, nil
}

func (c *campaign) awaitProgress(ctx context.Context) error {
	return await(ctx, "the pipeline to move on", c.movedOn(ctx))
}

// movedOn returns a check that the destination has a transaction from after this call, and every busy partition has moved.
func (c *campaign) movedOn(ctx context.Context) func() error {
	tick := c.source.lastTick()
	var before []int64
	return func() error {
		reached, offsets, err := c.dest.progress(ctx)
		if err != nil {
			return err
		}
		if before == nil {
			before = offsets
		}
		if reached <= tick {
			return fmt.Errorf("the destination is at transaction %d, and the source is past %d", reached, tick)
		}
		if slices.ContainsFunc(offsetsGained(before, offsets), func(gain int64) bool { return gain <= 0 }) {
			return fmt.Errorf("some partitions stand still: offsets went from %v to %v", before, offsets)
		}
		return nil
	}
}

func offsetsGained(before, after []int64) []int64 {
	gains := make([]int64, len(before))
	for i := range min(len(before), len(after)) {
		gains[i] = after[i] - before[i]
	}
	return gains
}

// check holds the source, the topics and the destination's history to the model.
func (c *campaign) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	m, counts := c.source.model, &c.tally.Checked
	if err := c.source.confirmModel(ctx); err != nil {
		return err
	}
	if err := c.archive.read(ctx); err != nil {
		return err
	}
	if err := c.servers.confirmDurable(ctx, slices.Collect(maps.Keys(c.archive.topics))); err != nil {
		return err
	}
	counts.Cuts, counts.PartialCuts = c.archive.cuts, c.archive.partialCuts
	counts.Overtaken, counts.Cascaded = m.overtaken, m.cascaded
	commits, err := c.dest.commits(ctx)
	if err != nil {
		return err
	}
	var found findings
	for _, t := range m.tables {
		writes, rewinds, err := c.dest.writes(ctx, t.name)
		if err != nil {
			return err
		}
		if c.kind.takesUpLate {
			m.learnStarts(t, c.archive.events[t.name])
		}
		if t.polled == nil {
			checkTopic(m, t, c.archive.events[t.name], counts, &found)
		} else {
			checkPolledTopic(t, c.archive.events[t.name], c.archive.deletions[topicPrefix+t.name], counts, &found)
		}
		if t.name != loans && t.name != cards {
			checkWrites(t.name, c.archive.events[t.name], writes, rewinds, counts, &found)
		}
	}
	if err := c.checkPast(ctx, &found); err != nil {
		return err
	}
	checkCommits(m, commits, counts, &found)
	found.add("leak", c.searchDestination(ctx))
	found.add("leak", c.searchLogs())
	c.tally.checkCoverage(c.kind, &found)
	return found.err()
}

// await polls until check returns nil.
func await(ctx context.Context, what string, check func() error) error {
	return awaitFor(ctx, patience, what, check)
}

func awaitFor(ctx context.Context, limit time.Duration, what string, check func() error) error {
	for deadline := time.Now().Add(limit); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", limit, what, err)
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
