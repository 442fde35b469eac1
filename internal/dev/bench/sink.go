package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"strconv"
	"time"

	"github.com/lsnflow/lsnflow/internal/sandbox"
)

// sinkTasks is one for each core of the machine that docs/internals/performance.md describes. Each needs a partition.
const sinkTasks = 2

// sinkSession is those of the consumer's PostgreSQL session settings that bear on speed.
const sinkSession = "-c jit=off -c random_page_cost=1.1 -c work_mem=64MB -c temp_buffers=64MB -c default_statistics_target=1"

// sinkWay is one of the sink's two ways to write a batch.
type sinkWay struct {
	figure string
	unnest bool
}

var sinkWays = []sinkWay{{"debezium_sink_unnest", true}, {"debezium_sink_rows", false}}

// sink is Debezium's JDBC sink. It reads the same changes as the consumer, from a topic in Debezium's own schemas,
// into a table that the consumer created.
type sink struct {
	*trial
	feed    *pipeline
	connect *connect
}

// measureSink alternates the consumer with both ways of the sink, of which the faster counts.
func (l *lab) measureSink(ctx context.Context) error {
	err := l.withSource(ctx, origin{dialect: sqlServerDialect, columns: sqlServerUnnestable}, orders, func(t *trial) error {
		pipelines, err := t.severalCaughtUp(ctx, l.repeats)
		if err != nil {
			return err
		}
		s := &sink{trial: t}
		if s.feed, err = t.caughtUp(ctx, "LSNFLOW_SCHEMA_MODE=debezium", "LSNFLOW_TOPIC_PARTITIONS="+strconv.Itoa(sinkTasks)); err != nil {
			return err
		}
		want, err := t.written(ctx, (*workload).writeMix, l.changes)
		if err != nil {
			return err
		}
		if _, err := s.feed.produce(ctx, l.changes); err != nil {
			return err
		}
		if s.connect, err = t.startConnect(ctx); err != nil {
			return peerError{err}
		}
		defer s.connect.stop()
		return s.race(ctx, pipelines, want)
	})
	return l.report.excusePeer(err, "consumer_rate_vs_debezium")
}

func (s *sink) race(ctx context.Context, pipelines []*pipeline, want digest) error {
	if err := s.warmUp(ctx); err != nil {
		return peerError{err}
	}
	for _, p := range pipelines {
		if err := errors.Join(p.measureRun(ctx, "beside_sink", s.changes, want), p.dropDestination(ctx)); err != nil {
			return err
		}
		for _, way := range sinkWays {
			if err := s.timeRun(ctx, way, want); err != nil {
				return peerError{err}
			}
		}
	}
	best := 0.0
	for _, way := range sinkWays {
		best = max(best, s.report.median(way.figure+"_per_second"))
	}
	s.report.add("consumer_rate_vs_debezium", s.report.median("beside_sink_consumer_per_second")/best)
	return nil
}

// warmUp lets the JVM compile each way on the first tenth of the changes.
func (s *sink) warmUp(ctx context.Context) error {
	log.Println("warming up Debezium's sink")
	for _, way := range sinkWays {
		name := uniqueName()
		if _, err := s.applyUpTo(ctx, way, name, s.nextID/10); err != nil {
			return err
		}
		if err := s.connect.remove(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) timeRun(ctx context.Context, way sinkWay, want digest) error {
	name := uniqueName()
	took, err := s.applyUpTo(ctx, way, name, s.nextID)
	if err != nil {
		return err
	}
	if err := s.feed.awaitLastBatch(ctx, name, want); err != nil {
		return err
	}
	s.report.addCost(way.figure, took, s.changes)
	if err := s.connect.remove(ctx, name); err != nil {
		return err
	}
	_, err = s.feed.destination.Exec(ctx, "DROP TABLE dbo."+name)
	return err
}

// applyUpTo runs a new connector into a new table, until it has the ids below end. The clock starts once the tasks run.
func (s *sink) applyUpTo(ctx context.Context, way sinkWay, name string, end int) (cost, error) {
	if _, err := s.feed.destination.Exec(ctx, "CREATE TABLE dbo."+name+" (LIKE dbo.orders INCLUDING ALL)"); err != nil {
		return cost{}, err
	}
	if err := s.settle(ctx); err != nil {
		return cost{}, err
	}
	if err := s.connect.add(ctx, name, s.feed.sinkSettings(s.feed.name+"."+sandbox.Database+".dbo.orders", name, way.unnest)); err != nil {
		return cost{}, err
	}
	return s.connect.awaitResult(ctx, func() (bool, error) { return s.feed.hasMixUpTo(ctx, name, end) }, name)
}

// hasMixUpTo reports whether a table has the mix's last rows below an id. They are enough to come from every partition.
func (p *pipeline) hasMixUpTo(ctx context.Context, table string, end int) (bool, error) {
	const lastRows = 30 // a block's upper half is never deleted
	end -= end % (2 * lastRows)
	var count int
	err := p.destination.QueryRow(ctx, "SELECT COUNT(*) FROM dbo."+table+" WHERE id >= $1 AND id < $2", end-lastRows, end).Scan(&count)
	return count == lastRows, err
}

// awaitLastBatch is check for the sink, whose last updates and deletes may follow in one more batch, which is not timed.
func (p *pipeline) awaitLastBatch(ctx context.Context, table string, want digest) error {
	var differs error
	if err := await(ctx, "the sink's last batch", 200*time.Millisecond, 20*time.Second, func() (bool, error) {
		differs = p.check(ctx, table, want)
		return differs == nil, nil
	}); err != nil {
		return errors.Join(err, differs)
	}
	return nil
}

// sinkSettings have the sink write a topic to a table in the pipeline's database.
func (p *pipeline) sinkSettings(topic, table string, unnest bool) map[string]string {
	const batchSize = "5000"
	server := p.destination.Config()
	return map[string]string{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
		"tasks.max":       strconv.Itoa(sinkTasks),
		"topics":          topic,
		"connection.url": fmt.Sprintf("jdbc:postgresql://%s:%d/%s?reWriteBatchedInserts=%t&stringtype=unspecified&options=%s",
			server.Host, server.Port, server.Database, !unnest, url.QueryEscape(sinkSession)),
		"connection.username":    server.User,
		"connection.password":    server.Password,
		"collection.name.format": "dbo." + table,
		"insert.mode":            "upsert",
		"primary.key.mode":       "record_key",
		"delete.enabled":         "true",
		"schema.evolution":       "none",

		"dialect.postgres.unnest.insert.enabled":      strconv.FormatBool(unnest),
		"batch.size":                                  batchSize,
		"use.reduction.buffer":                        "true",
		"consumer.override.max.poll.records":          batchSize,
		"consumer.override.max.partition.fetch.bytes": "8388608",
		"consumer.override.isolation.level":           "read_committed",
	}
}
