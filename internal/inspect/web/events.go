package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	shownEvents = 20
	// offsetsPerEvent allows for a tombstone and a transaction marker after each event.
	offsetsPerEvent = 3
	eventsTimeout   = 15 * time.Second
	// eventReaders is how many topics are read at once, however many viewers ask.
	eventReaders = 2
	// longestKey is in characters.
	longestKey = 200
)

// event has no field for a row's other values, so none can reach the page.
type event struct {
	Op  string `json:"op"`
	Key string `json:"key"`
	// At is when the change was committed, or the row was read.
	At int64 `json:"at"`

	published time.Time
}

// recentEvents reads a topic's end when a viewer asks, and again only once a survey shows that it has grown.
type recentEvents struct {
	readers *semaphore.Weighted

	mu      sync.Mutex
	byTopic map[kafka.Topic]*reading
}

// reading is one read of a topic, which all who ask share.
type reading struct {
	end    []int64
	result func() ([]event, error)
	// taken is that of the snapshot for which it was made. A failure stands only until the next.
	taken  time.Time
	failed bool
}

func newRecentEvents() *recentEvents {
	return &recentEvents{readers: semaphore.NewWeighted(eventReaders), byTopic: map[kafka.Topic]*reading{}}
}

// of returns a table's latest events, the newest first. stored is nil for a table that is not known to be published.
func (r *recentEvents) of(ctx context.Context, latest *snapshot, stored *control.Table) ([]event, error) {
	if stored == nil || slices.Equal(stored.End, stored.Begin) {
		return nil, nil
	}
	r.mu.Lock()
	read := r.byTopic[stored.Topic]
	if read == nil || read.taken.Before(latest.taken) && (read.failed || !slices.Equal(read.end, stored.End)) {
		read = &reading{end: stored.End, taken: latest.taken}
		read.result = sync.OnceValues(func() ([]event, error) { return r.read(ctx, latest.kafka, stored) })
		r.byTopic[stored.Topic] = read
	}
	r.mu.Unlock()

	events, err := read.result()
	r.mu.Lock()
	defer r.mu.Unlock()
	read.failed = err != nil
	return events, err
}

func (r *recentEvents) read(ctx context.Context, settings func() (kafka.Config, error), stored *control.Table) ([]event, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, eventsTimeout, fmt.Errorf("the brokers did not send them within %s", eventsTimeout))
	defer cancel()
	if err := r.readers.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer r.readers.Release(1)
	config, err := settings()
	if err != nil {
		return nil, err
	}
	cluster, err := kafka.Connect(ctx, config)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()

	var events []event
	decoders := eventDecoders{stored: stored, registry: cluster.Registry, byID: map[int]*schema.Decoder{}}
	for partition, end := range stored.End {
		from := max(end-shownEvents*offsetsPerEvent, stored.Begin[partition])
		err := cluster.Each(ctx, stored.Topic.Name, int32(partition), from, end, func(record *kgo.Record) error {
			if record.Value == nil {
				return nil
			}
			decoded, err := decoders.decode(ctx, record)
			events = append(events, decoded)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	// Events of one moment keep their partition's order.
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Or(a.published.Compare(b.published), cmp.Compare(a.At, b.At)) })
	slices.Reverse(events)
	return slices.Clone(events[:min(len(events), shownEvents)]), nil
}

// eventDecoders reads the events of one table, in each of its schemas.
type eventDecoders struct {
	stored   *control.Table
	registry *kafka.Registry
	byID     map[int]*schema.Decoder
}

// errUndecodable takes the place of a decoder's own error, which could quote the record.
var errUndecodable = errors.New("it cannot be decoded")

func (d eventDecoders) decode(ctx context.Context, record *kgo.Record) (event, error) {
	id, err := schema.SchemaID(record.Value)
	if err != nil {
		return event{}, d.stored.ForeignRecordError(record, errUndecodable)
	}
	if d.byID[id] == nil {
		if d.byID[id], err = d.stored.DecoderFor(ctx, d.registry, id); err != nil {
			return event{}, err
		}
	}
	decoder := d.byID[id]
	table := decoder.Table()
	change, changeErr := decoder.DecodeChange(record.Value, make(schema.Row, len(table.Columns)), nil)
	key, keyErr := decoder.DecodeKey(record.Key)
	if changeErr != nil || keyErr != nil {
		return event{}, d.stored.ForeignRecordError(record, errUndecodable)
	}
	return event{Op: inspect.OpWord(change.Op), Key: keyText(control.NewKey(table, key)), At: change.SourceTime.UnixMilli(), published: record.Timestamp}, nil
}

func keyText(key control.Key) string {
	text := []rune(strings.Join(key.Labels(), ", "))
	if len(text) > longestKey {
		return string(text[:longestKey]) + "…"
	}
	return string(text)
}
