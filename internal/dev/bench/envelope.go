package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/lsnflow/lsnflow/producer"
)

// measureEnvelope has the producer and Debezium's MySQL connector load the same tables and read the same binlog. It fails
// if their schemas or records differ in any way that knownDifferences lacks, or if one of those does not show.
func (l *lab) measureEnvelope(ctx context.Context) error {
	err := l.withMySQL(ctx, mysqlColumns, func(t *trial) error {
		ours, theirs, err := t.publishTwice(ctx)
		if err != nil {
			return err
		}
		return t.compareEnvelopes(ctx, ours, theirs)
	})
	return l.report.excusePeer(err, "envelope_unlisted_differences")
}

// lenient lets in zero dates, and a value that is no member of its ENUM.
const lenient = "SET sql_mode = '';"

// publishTwice returns the prefixes of each side's topics.
func (t *trial) publishTwice(ctx context.Context) (ours, theirs string, err error) {
	for _, table := range edgeTables {
		if err := errors.Join(t.createAs(ctx, table.name, table.definitions), t.exec(ctx, lenient+table.rows)); err != nil {
			return "", "", err
		}
	}
	if err := errors.Join(t.writeInserts(ctx, numbers), t.createAs(ctx, "marker", "id int PRIMARY KEY")); err != nil {
		return "", "", err
	}
	t.restartMix()
	t.Source += "?text_dates=dbo.*.zero_day"
	p, err := t.newPipeline(ctx, "LSNFLOW_SCHEMA_MODE=debezium", "LSNFLOW_TOPIC_PARTITIONS=1")
	if err != nil {
		return "", "", err
	}
	if _, err := p.once(ctx, "produce", new(producer.Summary)); err != nil {
		return "", "", err
	}
	c, err := t.startConnect(ctx)
	if err != nil {
		return "", "", peerError{err}
	}
	defer c.stop()
	theirs = uniqueName()
	if err := c.add(ctx, theirs, t.mysqlConnectorSettings(theirs)); err != nil {
		return "", "", peerError{err}
	}
	if err := c.awaitStreaming(ctx, theirs); err != nil {
		return "", "", peerError{err}
	}
	// Debezium takes this table's definition from the binlog. The producer must find it empty, or it would load the rows.
	if err := t.createAs(ctx, lateTable.name, lateTable.definitions); err != nil {
		return "", "", err
	}
	if _, err := p.once(ctx, "produce", new(producer.Summary)); err != nil {
		return "", "", err
	}
	for _, table := range append(edgeTables, lateTable) {
		if err := t.exec(ctx, lenient+table.changes); err != nil {
			return "", "", err
		}
	}
	if err := errors.Join(t.writeMix(ctx, t.sourceChanges), t.exec(ctx, "INSERT marker VALUES (1)")); err != nil {
		return "", "", err
	}
	if _, err := p.once(ctx, "produce", new(producer.Summary)); err != nil {
		return "", "", err
	}
	// Once the connector has read the marker and stopped, its topics are whole.
	if err := errors.Join(t.awaitRecord(ctx, c, theirs, theirs+".dbo.marker"), c.halt(ctx, theirs)); err != nil {
		return "", "", peerError{err}
	}
	return p.name, theirs, nil
}

func (t *trial) compareEnvelopes(ctx context.Context, ours, theirs string) error {
	tables := []string{"orders"}
	for _, table := range append(edgeTables, lateTable) {
		tables = append(tables, table.name)
	}
	verdict, compared := newVerdict(), 0
	for _, table := range tables {
		records, err := t.compareTopics(ctx, ours+".dbo."+table, theirs+".dbo."+table, func(found []mismatch) {
			for _, m := range found {
				verdict.judge(table, m)
			}
		})
		if err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
		compared += records
	}
	for _, known := range knownDifferences {
		log.Printf("  listed, and seen %d times: %s", verdict.seen[known.row], known.row)
	}
	t.report.add("envelope_records_compared", float64(compared))
	t.report.add("envelope_unlisted_differences", float64(len(verdict.unlisted)))
	return verdict.err()
}
