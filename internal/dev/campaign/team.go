//go:build unix

package main

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// team is the producers or the consumers, with their supervisor.
type team struct {
	traps
	binary, command string
	// readyMessage is what a worker logs when it has taken the work.
	readyMessage string
	fail         context.CancelCauseFunc
	tally        *tally
	stops        *stops
	workers      []*worker
	// settings are added to each worker's own.
	settings []string

	// state guards these, and the workers' processes.
	state       sync.Mutex
	leader      *worker
	leaderSince time.Time
	// loaded holds when each table's last load ended.
	loaded map[string]time.Time
}

// newTeam prepares two workers, each with proxies of its own before every server.
func (c *campaign) newTeam(command, readyMessage string) (*team, error) {
	t := &team{
		binary: c.servers.binary, command: command, readyMessage: readyMessage,
		fail: c.fail, tally: c.tally, stops: &c.stops, loaded: map[string]time.Time{},
	}
	for number := range 2 {
		w := &worker{team: t, name: fmt.Sprint(t.role(), number+1), proxies: map[service][]*proxy{}}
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

// role is what one of the workers is called.
func (t *team) role() string { return t.command + "r" }

func (t *team) start(ctx context.Context) {
	for _, w := range t.workers {
		w.start(ctx)
	}
}

func (t *team) stop() {
	var stopping sync.WaitGroup
	for _, w := range t.workers {
		stopping.Go(w.stop)
	}
	stopping.Wait()
}

func (t *team) close() {
	if t == nil {
		return
	}
	t.stop()
	for _, w := range t.workers {
		for _, proxies := range w.proxies {
			for _, p := range proxies {
				p.close()
			}
		}
	}
}

// hasLoaded returns nil if a table's load has ended since a time.
func (t *team) hasLoaded(table string, since time.Time) error {
	t.state.Lock()
	defer t.state.Unlock()
	if t.loaded[table].Before(since) {
		return fmt.Errorf("%s is not loaded yet", table)
	}
	return nil
}

// active returns the worker that took the work last, and when it did.
func (t *team) active() (*worker, time.Time) {
	t.state.Lock()
	defer t.state.Unlock()
	return t.leader, t.leaderSince
}
