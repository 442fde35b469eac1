package control

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
)

// Role is the kind of a worker.
type Role string

// The roles.
const (
	Producer Role = "producer"
	Consumer Role = "consumer"
)

// Worker names those that can do each other's work: the producers, or the consumers of one destination.
type Worker struct {
	Role Role `json:"worker"`
	// Destination is empty for a producer, and for a consumer that has not learnt its destination's id.
	Destination string `json:"destination_id,omitempty"`
}

// Covers reports whether a stop of the other worker may be one of this worker's.
func (w Worker) Covers(other Worker) bool {
	return w.Role == other.Role && (other.Destination == "" || other.Destination == w.Destination)
}

func (w Worker) key() string { return string(w.Role) + ":" + w.Destination }

// Stop says why a worker ended with an error.
type Stop struct {
	Worker
	At   time.Time `json:"at"`
	Host string    `json:"host,omitempty"`
	// Reasons has at least one.
	Reasons []Reason `json:"reasons"`
}

// Reason is a fault.Problem, as it is stored.
type Reason struct {
	Code  fault.Code `json:"code"`
	Cause string     `json:"cause"`
	Fix   string     `json:"fix,omitempty"`
	// Table is the first that the cause names, or empty.
	Table string `json:"table,omitempty"`
}

func (s Stop) valid() bool { return (s.Role == Producer || s.Role == Consumer) && len(s.Reasons) > 0 }

// recovery says that a worker has run well since a stop. It has a key of its own, so it cannot replace a newer stop.
type recovery struct {
	StopOffset int64 `json:"stop_offset"`
}

func (r recovery) valid() bool { return r.StopOffset >= 0 }

const recoveryKeyPrefix = "recovered:"

// LastStop is a worker's latest stop.
type LastStop struct {
	Stop
	// Past is true once such a worker has run well again.
	Past bool

	offset int64
}

// ReadStops returns each worker's last stop, the producers' first. It passes over the records that it cannot read,
// since nothing but a report rests on them.
func (p Pipeline) ReadStops(ctx context.Context, cluster *kafka.Cluster) ([]LastStop, error) {
	return p.NewStopLog(cluster).Read(ctx)
}

// StopLog follows the stops topic. One goroutine at a time uses it.
type StopLog struct {
	name    string
	cluster *kafka.Cluster

	topic  kafka.Topic
	next   int64
	latest map[string]LastStop
}

// NewStopLog returns a StopLog that has read nothing.
func (p Pipeline) NewStopLog(cluster *kafka.Cluster) *StopLog {
	return &StopLog{name: p.StopsTopic(), cluster: cluster}
}

// Read is ReadStops, and fetches only what is new since the last call.
func (l *StopLog) Read(ctx context.Context) ([]LastStop, error) {
	topics, err := l.cluster.Describe(ctx, l.name)
	if err != nil || len(topics) == 0 {
		return nil, err
	}
	if topic := topics[l.name]; topic != l.topic {
		l.topic, l.next, l.latest = topic, 0, map[string]LastStop{}
	}
	ends, err := l.cluster.EndOffsets(ctx, l.name)
	if err != nil {
		return nil, err
	}
	err = l.cluster.Each(ctx, l.name, 0, l.next, ends[l.name][0], func(record *kgo.Record) error {
		l.add(record)
		l.next = record.Offset + 1
		return nil
	})
	return slices.SortedFunc(maps.Values(l.latest), func(a, b LastStop) int { return strings.Compare(b.key(), a.key()) }), err
}

func (l *StopLog) add(record *kgo.Record) {
	key, isRecovery := strings.CutPrefix(string(record.Key), recoveryKeyPrefix)
	if !isRecovery {
		delete(l.latest, key)
		if stop, err := decode[Stop](record.Value); err == nil {
			l.latest[key] = LastStop{Stop: stop, offset: record.Offset}
		}
		return
	}
	recovered, err := decode[recovery](record.Value)
	if last, known := l.latest[key]; err == nil && known && last.offset == recovered.StopOffset {
		last.Past = true
		l.latest[key] = last
	}
}

// Add stores a stop, and creates the topic for the first one.
func (l *StopLog) Add(ctx context.Context, stop Stop) error {
	if _, err := l.cluster.Ensure(ctx, StateSpec(), l.name); err != nil {
		return err
	}
	return l.write(ctx, stop.key(), encode(stop))
}

// MarkPast says that a worker has run well since a stop that Read has returned.
func (l *StopLog) MarkPast(ctx context.Context, stop LastStop) error {
	return l.write(ctx, recoveryKeyPrefix+stop.key(), encode(recovery{stop.offset}))
}

func (l *StopLog) write(ctx context.Context, key string, value []byte) error {
	// An idempotent write would outlast ctx, and a repeated record does no harm.
	client, err := l.cluster.Client(kgo.DisableIdempotentWrite(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	err = client.ProduceSync(ctx, &kgo.Record{Topic: l.name, Key: []byte(key), Value: value}).FirstErr()
	return kafka.Explain("write to topic "+l.name, err)
}
