package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/schema"
)

// event is a change event with its rows as canonical text.
type event struct {
	op                 schema.Op
	key, before, after string
}

// String gives, for example, "u 1|old > 1|new".
func (e event) String() string { return fmt.Sprintf("%s %s > %s", e.op, e.before, e.after) }

// events returns what has been published for dbo.<table>, in order for each key.
func (p *pipeline) events(table string) (events []event) {
	p.t.Helper()
	p.eachMessage(table, func(message consumer.Message) {
		if e, table := message.Event, message.Table; e != nil {
			events = append(events, event{e.Op, table.DescribeKey(table.KeyOf(e.Row())), rowText(table, e.Before), rowText(table, e.After)})
		}
	})
	return events
}

// eachMessage passes on what a Reader gives for dbo.<table>.
func (p *pipeline) eachMessage(table string, each func(consumer.Message)) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	c := p.consumerConfig()
	reader, err := consumer.OpenReader(ctx, consumer.ReaderConfig{
		Kafka: c.Kafka, Pipeline: c.Pipeline, Tables: []string{cmp.Or(p.sourceSchema, "dbo") + ".[" + table + "]"}, FromStart: true, Once: true,
	})
	p.must(err)
	defer reader.Close()
	for {
		message, err := reader.Next(ctx)
		if errors.Is(err, io.EOF) {
			return
		}
		p.must(err)
		each(message)
	}
}

func rowText(table *schema.Table, row schema.Row) string {
	cells := make([]string, len(row))
	for i, value := range row {
		cells[i] = canonical(table.Columns[i].Type.Format(value), "")
	}
	return strings.Join(cells, "|")
}

// records returns the committed records of dbo.<table>, tombstones included, as a client that knows nothing of
// lsnflow sees them. A topic that does not exist yet has none.
func (p *pipeline) records(table string) []*kgo.Record {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	settings, topic := p.settings(), p.topicOf(ctx, table)

	// Transaction markers are kept, since one is the last offset of each partition.
	client, err := kgo.NewClient(kgo.SeedBrokers(settings.KafkaBrokers...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	p.must(err)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListCommittedOffsets(ctx, topic)
	p.must(err)
	unread, starts := map[int32]int64{}, map[int32]kgo.Offset{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unread[partition], starts[partition] = end.Offset, kgo.NewOffset().AtStart()
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts})

	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		p.must(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		})
	}
	return records
}

func (p *pipeline) topicOf(ctx context.Context, table string) string {
	p.t.Helper()
	if p.sourceSchema != "" {
		return p.settings().Pipeline + "." + p.sourceSchema + "." + table
	}
	var database string
	p.must(p.source.QueryRowContext(ctx, "SELECT DB_NAME()").Scan(&database))
	// A polled table has the name that it was created with.
	if p.fromBabelfish() && !p.polls(table) {
		table = strings.ToLower(table)
	}
	return p.settings().Pipeline + "." + database + ".dbo." + table
}

// awaitRecords waits until dbo.<table> has at least count records.
func (p *pipeline) awaitRecords(table string, count int) {
	p.t.Helper()
	p.eventually(func() error {
		if got := len(p.records(table)); got < count {
			return fmt.Errorf("the topic of %s has %d records, not yet %d", table, got, count)
		}
		return nil
	})
}
