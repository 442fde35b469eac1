package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// measureConnector has the producer and Debezium's SQL Server connector read the same backlogs from a real server,
// and compares their events. The stand-in does not know Debezium's statements.
func (l *lab) measureConnector(ctx context.Context) error {
	if l.source == "" {
		l.report.addNull("producer_rate_vs_debezium", errors.New("--source names no server"))
		return nil
	}
	server, err := url.Parse(l.source)
	if err != nil || server.Scheme != "sqlserver" {
		return errors.New("--source is not a sqlserver://user:password@host:port URL")
	}
	admin, err := sql.Open("sqlserver", l.source)
	if err != nil {
		return err
	}
	defer admin.Close()
	database := uniqueName()
	if _, err := admin.ExecContext(ctx, "CREATE DATABASE "+database); err != nil {
		return err
	}
	defer func() {
		if _, err := admin.ExecContext(context.WithoutCancel(ctx), "DROP DATABASE "+database); err != nil {
			log.Printf("drop database %s yourself: %v", database, err)
		}
	}()
	query := server.Query()
	query.Set("database", database)
	server.RawQuery = query.Encode()
	err = l.withSource(ctx, origin{dialect: sqlServerDialect, columns: sqlServerColumns, url: server.String()}, orders,
		func(t *trial) error { return t.raceConnector(ctx, server) })
	return l.report.excusePeer(err, "producer_rate_vs_debezium")
}

// connector is Debezium's SQL Server connector.
type connector struct {
	*lab
	*connect
	name, topic string
	admin       *kadm.Client
}

func (t *trial) raceConnector(ctx context.Context, server *url.URL) error {
	p, err := t.caughtUp(ctx, "LSNFLOW_SCHEMA_MODE=debezium")
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(t.brokers, ",")...))
	if err != nil {
		return err
	}
	defer client.Close()
	suffix := "." + server.Query().Get("database") + ".dbo.orders"
	c := &connector{lab: t.lab, name: uniqueName(), admin: kadm.NewClient(client)}
	c.topic = c.name + suffix
	if c.connect, err = t.startConnect(ctx); err != nil {
		return peerError{err}
	}
	defer c.stop()
	if err := c.add(ctx, c.name, c.settings(server)); err != nil {
		return peerError{err}
	}
	if err := c.awaitStreaming(ctx, c.name); err != nil {
		return peerError{err}
	}
	// The first round warms the JVM up.
	for round := range t.repeats + 1 {
		if err := c.halt(ctx, c.name); err != nil {
			return peerError{err}
		}
		want, err := t.written(ctx, (*workload).writeMix, t.sourceChanges)
		if err != nil {
			return err
		}
		ours, _, err := p.sync(ctx, t.sourceChanges)
		if err == nil {
			err = p.check(ctx, "orders", want)
		}
		if err != nil {
			return err
		}
		theirs, err := c.catchUp(ctx, int64(round+1)*int64(t.sourceChanges)*11/10) // a tombstone follows each delete
		if err != nil {
			return peerError{err}
		}
		if round > 0 {
			t.report.addCost("source_producer", ours, t.sourceChanges)
			t.report.addCost("debezium_connector", theirs, t.sourceChanges)
		}
	}
	t.report.addRatio("producer_rate_vs_debezium", "source_producer_per_second", "debezium_connector_per_second")
	return t.countDiffering(ctx, p.name+suffix, c.topic)
}

// countDiffering counts the records that differ in their key's bytes or in any field but ownFields.
func (t *trial) countDiffering(ctx context.Context, ours, theirs string) error {
	differing, byField := 0, map[string]int{}
	records, err := t.compareTopics(ctx, ours, theirs, func(found []mismatch) {
		found = slices.DeleteFunc(found, func(m mismatch) bool {
			return slices.Contains(ownFields, m.path) || strings.HasPrefix(m.path, "schema.") || strings.HasPrefix(m.path, "header.")
		})
		for _, m := range found {
			if byField[m.path]++; byField[m.path] == 1 {
				log.Printf("  %s first differs: %s", m.path, m)
			}
		}
		if len(found) > 0 {
			differing++
		}
	})
	if err != nil {
		return err
	}
	t.report.add("records_compared", float64(records))
	t.report.add("records_that_differ", float64(differing))
	for _, name := range slices.Sorted(maps.Keys(byField)) {
		t.report.add("records_that_differ_in_"+name, float64(byField[name]))
	}
	return nil
}

// catchUp resumes the connector, and times it from when its task runs until its topic has so many records.
func (c *connector) catchUp(ctx context.Context, records int64) (cost, error) {
	if err := c.resume(ctx, c.name); err != nil {
		return cost{}, err
	}
	return c.awaitResult(ctx, func() (bool, error) {
		ends, _ := c.admin.ListEndOffsets(ctx, c.topic) // the topic appears with its first record
		end, _ := ends.Lookup(c.topic, 0)
		if end.Offset > records {
			return false, fmt.Errorf("topic %s has %d records, not %d", c.topic, end.Offset, records)
		}
		return end.Offset == records, nil
	}, c.name)
}

func (c *connector) settings(server *url.URL) map[string]string {
	password, _ := server.User.Password()
	settings := map[string]string{
		"connector.class":                           "io.debezium.connector.sqlserver.SqlServerConnector",
		"database.hostname":                         server.Hostname(),
		"database.port":                             server.Port(),
		"database.user":                             server.User.Username(),
		"database.password":                         password,
		"database.names":                            server.Query().Get("database"),
		"driver.encrypt":                            fmt.Sprint(server.Query().Get("encrypt") != "disable"),
		"driver.trustServerCertificate":             fmt.Sprint(strings.EqualFold(server.Query().Get("TrustServerCertificate"), "true")),
		"topic.prefix":                              c.name,
		"table.include.list":                        "dbo.orders",
		"snapshot.mode":                             "no_data",
		"snapshot.isolation.mode":                   "read_committed",
		"errors.max.retries":                        "0",
		"include.schema.changes":                    "false",
		"schema.history.internal":                   "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename":     c.scratch + "/" + c.name + ".history",
		"topic.creation.default.partitions":         "1",
		"topic.creation.default.replication.factor": "1",
		"heartbeat.interval.ms":                     "1000",

		"data.query.mode":            "direct",
		"max.iteration.transactions": "5000",
		"streaming.fetch.size":       "10000",
	}
	maps.Copy(settings, forRate)
	return settings
}
