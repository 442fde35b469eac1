package control

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Command is a request to the producer. One of its fields is set.
type Command struct {
	Resync    *Resync    `json:"resync,omitempty"`
	Republish *Republish `json:"republish,omitempty"`
}

// Resync asks for tables to be loaded again, which also clears a gap.
type Resync struct {
	// Tables holds patterns.
	Tables []string `json:"tables"`
	// AcceptLoss clears a gap without a load.
	AcceptLoss bool `json:"accept_loss,omitempty"`
	// Reveal names withheld or redacted columns of those tables that are to be published.
	Reveal []string `json:"reveal,omitempty"`
	// Widen lifts the tables' recorded filters.
	Widen bool `json:"widen,omitempty"`
	// Clauses holds the sender's masks for the columns in Reveal.
	Clauses []rules.Clause `json:"clauses,omitempty"`
	// HashKey, if it is set, is the fingerprint of the key that is to replace the tables' own.
	HashKey string `json:"hash_key,omitempty"`
}

// Republish asks for keys to be read at the source, and published as rows or as deletes.
type Republish struct {
	Table schema.TableName `json:"table"`
	Keys  []Key            `json:"keys"`
}

func (c Command) valid() bool {
	if c.Resync == nil {
		return c.Republish != nil
	}
	_, err := match.Tables("", c.Resync.Tables)
	_, clausesValid := rules.ReadClauses(c.Resync.Clauses)
	return err == nil && clausesValid && c.Republish == nil
}

func (c Command) holdsRule() bool { return c.Resync != nil && len(c.Resync.Clauses) > 0 }

// Send queues commands for the producer, whether it runs or not, and returns their offsets.
func (p Pipeline) Send(ctx context.Context, cluster *kafka.Cluster, commands ...Command) (offsets []int64, err error) {
	if _, err := cluster.Ensure(ctx, LogSpec(), p.CommandsTopic()); err != nil {
		return nil, err
	}
	client, err := cluster.Client(kgo.RecordDeliveryTimeout(kafka.TransactionTimeout))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	records := make([]*kgo.Record, len(commands))
	for i, command := range commands {
		records[i] = &kgo.Record{Topic: p.CommandsTopic(), Value: encode(command)}
	}
	err = client.ProduceSync(ctx, records...).FirstErr()
	if errors.Is(err, kerr.MessageTooLarge) {
		return nil, fault.New(fault.Oversize, "a request is too large for topic %s: %w", p.CommandsTopic(), err).
			Fix("give `lsnflow resync` fewer patterns at a time, or use it in place of a repair of so large a key")
	}
	if err != nil {
		return nil, kafka.Explain("write to topic "+p.CommandsTopic(), err)
	}
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets, nil
}

// DecodeCommand reads a record of the commands topic.
func DecodeCommand(record *kgo.Record) (Command, error) {
	command, err := decode[Command](record.Value)
	if err != nil {
		return Command{}, unreadable(record, err, "delete that topic, and repeat any resync or repair that had not begun")
	}
	return command, nil
}

// OffsetRange is the offsets from first up to end.
type OffsetRange struct{ first, end int64 }

// Add extends the range, which begins again after a hole.
func (r *OffsetRange) Add(offsets []int64) {
	for _, offset := range offsets {
		if offset != r.end {
			r.first = offset
		}
		r.end = offset + 1
	}
}

// EachCommand reads the commands from one of the state's offsets on, apart from a range of them.
func (p Pipeline) EachCommand(ctx context.Context, cluster *kafka.Cluster, state *State, from int64, skip OffsetRange, handle func(Command)) error {
	name := p.CommandsTopic()
	topics, err := cluster.Describe(ctx, name)
	if err != nil || len(topics) == 0 {
		return err
	}
	if topics[name].ID != state.CommandsTopicID {
		from = 0
	}
	ends, err := cluster.EndOffsets(ctx, name)
	if err != nil {
		return err
	}
	decode := func(record *kgo.Record) error {
		command, err := DecodeCommand(record)
		if err == nil {
			handle(command)
		}
		return err
	}
	end := ends[name][0]
	if err := cluster.Each(ctx, name, 0, from, min(end, skip.first), decode); err != nil {
		return err
	}
	return cluster.Each(ctx, name, 0, max(from, skip.end), end, decode)
}
