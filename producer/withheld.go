package producer

import (
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// recoverWithheld goes by Kafka when the state is lost. A table without a topic or a schema, or a column that its schema
// lacks, was never published, and may have been withheld by a setting that this producer lacks.
func (w *worker) recoverWithheld(ctx context.Context, in *reconcile.Input, filters []control.FilterPin) error {
	in.BeforeLoss = map[*source.Origin]*schema.Table{}
	for _, origin := range in.Catalog.Tables {
		topic, err := w.namer.For(in.Catalog.Engine).Topic(in.Catalog.Database, origin.Name)
		if err != nil || origin.Feed == nil {
			continue
		}
		found, err := w.cluster.Describe(ctx, topic)
		if err != nil {
			return err
		}
		published, err := w.lastPublished(ctx, topic, len(found) > 0)
		if err != nil {
			return err
		}
		in.Guard.Hold(origin, ruleBeforeLoss(origin.Name, published, filters))
		if !w.rules.Filter.Takes(origin.Name) {
			continue
		}
		in.BeforeLoss[origin] = published
		if published == nil && len(found) == 0 {
			in.Guard.Withhold(origin)
		}
	}
	return nil
}

// ruleBeforeLoss has the masks that a table's schema names, and the fingerprint of its filter. published may be nil.
func ruleBeforeLoss(table schema.TableName, published *schema.Table, filters []control.FilterPin) *rules.Rule {
	rule := new(rules.Rule)
	if at := slices.IndexFunc(filters, func(pin control.FilterPin) bool { return pin.Table == table }); at >= 0 {
		rule.LostFilter = filters[at].Fingerprint
	}
	if published == nil {
		return rule
	}
	for _, column := range published.Columns {
		if column.Redaction != "" {
			rule.Redactions = append(rule.Redactions, rules.Redaction{Column: column.Name, Mask: rules.Mask(column.Redaction)})
		}
	}
	return rule
}

// lastPublished returns the columns that both the subject's latest schema and the topic's last events have, each with a
// mask that is within theirs, or nil.
// Neither will do alone: a column may be withheld before any event follows, and a schema may be an old version again.
func (w *worker) lastPublished(ctx context.Context, topic string, topicExists bool) (*schema.Table, error) {
	_, text, err := w.cluster.Registry.Latest(ctx, topic+"-value")
	if err != nil && !errors.Is(err, kafka.ErrNoSchema) {
		return nil, err
	}
	latest, err := schema.NewDecoder(text)
	if err != nil {
		return nil, nil
	}
	published := &schema.Table{Columns: slices.Clone(latest.Table().Columns)}
	if !topicExists {
		return published, nil
	}
	events, err := control.LastEvents(ctx, w.cluster, topic)
	for _, event := range events {
		published.Columns = slices.DeleteFunc(published.Columns, func(column schema.Column) bool {
			return !slices.ContainsFunc(event.Decoder.Table().Columns, func(had schema.Column) bool { return had.Name == column.Name })
		})
		had := ruleBeforeLoss(published.Name, event.Decoder.Table(), nil)
		for i, column := range published.Columns {
			published.Columns[i].Redaction = string(had.MaskOf(0, column.Name).And(rules.Mask(column.Redaction)))
		}
	}
	return published, err
}
