package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/lsnflow/lsnflow/internal/sandbox"
)

// sinkTasks is one for each core of the machine that docs/internals/performance.md describes. Each needs a partition.
const sinkTasks = 2

// sink is Debezium's JDBC sink. It reads the same changes as the consumer, from a topic in Debezium's own schemas,
// into a table that the consumer created.
type sink struct {
	*trial
	feed    *pipeline
	connect *connect
	// stopped is why the sink has no figure.
	stopped error
}

// newSink comes before the changes are written.
func (t *trial) newSink(ctx context.Context) (s *sink, err error) {
	s = &sink{trial: t}
	if t.sinkRepeats < 1 {
		s.stopped = errors.New("--debezium-repeats is 0")
		return s, nil
	}
	s.feed, err = t.caughtUp(ctx, "LSNFLOW_SCHEMA_MODE=debezium", "LSNFLOW_TOPIC_PARTITIONS="+strconv.Itoa(sinkTasks))
	return s, err
}

func (s *sink) close() {
	if s.connect != nil {
		s.connect.stop()
	}
}

func (s *sink) measure(ctx context.Context, want digest) {
	if s.stopped == nil && s.connect == nil {
		s.stopped = s.warmUp(ctx)
	}
	if s.stopped == nil {
		s.stopped = s.timeRun(ctx, want)
	}
}

// warmUp lets the JVM compile the sink on the first tenth of the changes.
func (s *sink) warmUp(ctx context.Context) (err error) {
	if _, err := s.feed.produce(ctx, s.changes); err != nil {
		return err
	}
	log.Println("warming up Debezium's sink")
	if s.connect, err = s.startConnect(ctx); err != nil {
		return err
	}
	name := uniqueName()
	if _, err := s.applyUpTo(ctx, name, s.nextID/10); err != nil {
		return err
	}
	return s.connect.remove(ctx, name)
}

func (s *sink) timeRun(ctx context.Context, want digest) error {
	name := uniqueName()
	took, err := s.applyUpTo(ctx, name, s.nextID)
	if err != nil {
		return err
	}
	// The last updates and deletes may follow in one more batch, which is not timed.
	var differs error
	if err := await(ctx, "the sink's last batch", 200*time.Millisecond, 20*time.Second, func() (bool, error) {
		differs = s.feed.check(ctx, name, want)
		return differs == nil, nil
	}); err != nil {
		return errors.Join(err, differs)
	}
	s.report.addCost("debezium_sink", took, s.changes)
	if err := s.connect.remove(ctx, name); err != nil {
		return err
	}
	_, err = s.feed.destination.Exec(ctx, "DROP TABLE dbo."+name)
	return err
}

// applyUpTo runs a new connector into a new table, until every task has inserted the ids just below end.
// The clock starts once the tasks run.
func (s *sink) applyUpTo(ctx context.Context, name string, end int) (cost, error) {
	const lastRows = 30 // a block's upper half is never deleted
	end -= end % (2 * lastRows)
	if _, err := s.feed.destination.Exec(ctx, "CREATE TABLE dbo."+name+" (LIKE dbo.orders INCLUDING ALL)"); err != nil {
		return cost{}, err
	}
	if err := s.settle(ctx); err != nil {
		return cost{}, err
	}
	if err := s.connect.add(ctx, name, s.settings(name)); err != nil {
		return cost{}, err
	}
	return s.connect.awaitResult(ctx, name, func() (bool, error) {
		var count int
		err := s.feed.destination.QueryRow(ctx, "SELECT COUNT(*) FROM dbo."+name+" WHERE id >= $1 AND id < $2", end-lastRows, end).Scan(&count)
		return count == lastRows, err
	})
}

// settings leave dialect.postgres.unnest.insert.enabled off: with it, the sink sends a date as its count of days, and fails.
func (s *sink) settings(table string) map[string]string {
	const batchSize = "5000"
	server := s.feed.destination.Config()
	return map[string]string{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
		"tasks.max":       strconv.Itoa(sinkTasks),
		"topics":          s.feed.name + "." + sandbox.Database + ".dbo.orders",
		"connection.url": fmt.Sprintf("jdbc:postgresql://%s:%d/%s?reWriteBatchedInserts=true&stringtype=unspecified",
			server.Host, server.Port, server.Database),
		"connection.username":    server.User,
		"connection.password":    server.Password,
		"collection.name.format": "dbo." + table,
		"insert.mode":            "upsert",
		"primary.key.mode":       "record_key",
		"delete.enabled":         "true",
		"schema.evolution":       "none",

		"batch.size":                                  batchSize,
		"use.reduction.buffer":                        "true",
		"consumer.override.max.poll.records":          batchSize,
		"consumer.override.max.partition.fetch.bytes": "8388608",
		"consumer.override.isolation.level":           "read_committed",
	}
}
