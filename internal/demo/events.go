package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/schema"
)

// showEvents reads the topic as any Go program could, and prints the first event of each kind.
func (d *demo) showEvents(ctx context.Context) error {
	d.step("The events are in Kafka, for any reader; three of them, decoded")
	reader, err := consumer.OpenReader(ctx, consumer.ReaderConfig{
		Kafka: d.consumer.Kafka, Pipeline: d.consumer.Pipeline, FromStart: true, Once: true,
	})
	if err != nil {
		return err
	}
	defer reader.Close()

	unseen := map[schema.Op]string{schema.OpCreate: "insert", schema.OpUpdate: "update", schema.OpDelete: "delete"}
	for len(unseen) > 0 {
		message, err := reader.Next(ctx)
		if errors.Is(err, io.EOF) {
			return errors.New("the topic lacks an insert, an update or a delete")
		}
		if err != nil {
			return err
		}
		event := message.Event
		if event == nil || unseen[event.Op] == "" {
			continue
		}
		if d.polls() {
			d.say(unseen[event.Op], "%s, as a poll or a comparison found it", message.Table.Name)
			d.showKey("  before", message.Table, event.Before)
		} else {
			d.say(unseen[event.Op], "%s, committed at LSN %s", message.Table.Name, event.CommitLSN)
			d.showRow("  before", message.Table, event.Before)
		}
		d.showRow("  after", message.Table, event.After)
		delete(unseen, event.Op)
	}
	return nil
}

func (d *demo) showKey(label string, table *schema.Table, row schema.Row) {
	if row != nil {
		key := table.Columns[table.Key[0]]
		d.say(label, "%s=%s  (old values need CDC)", key.Name, key.Type.Format(row[table.Key[0]]))
	}
}

func (d *demo) showRow(label string, table *schema.Table, row schema.Row) {
	if row == nil {
		return
	}
	values := make([]string, len(row))
	for i, column := range table.Columns {
		values[i] = fmt.Sprintf("%s=%s", column.Name, column.Type.Format(row[i]))
	}
	d.say(label, "%s", strings.Join(values, "  "))
}
