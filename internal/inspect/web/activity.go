package web

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/internal/kafka"
)

// keptSamples is an hour's worth at the default pace.
const keptSamples = 720

// sample is one point of the charts. What could not be measured is nil, and shows as a hole.
type sample struct {
	// At is in Unix milliseconds, as are all times that the page gets.
	At int64 `json:"at"`
	// Rate is the events published in a second, since the sample before.
	Rate       *float64        `json:"rate"`
	PublishLag *status.Seconds `json:"publish_lag"`
	ApplyLag   *status.Seconds `json:"apply_lag"`
}

// activity is what shows only between one survey and the next.
type activity struct {
	samples []sample
	// lastChange holds when each topic got its latest event.
	lastChange map[string]time.Time
	// dated holds the end offsets for which lastChange was read, by topic.
	dated kafka.Offsets

	// state is the last that was read, at stateRead, or nil.
	state     *control.State
	stateRead time.Time
}

// note adds a survey's sample, whether or not it fails.
func (a *activity) note(ctx context.Context, seen *inspect.Survey, report *status.Status) (err error) {
	now := cmp.Or(seen.StateRead, time.Now())
	point := sample{At: now.UnixMilli(), PublishLag: publishLag(report), ApplyLag: applyLag(report)}
	if seen.State != nil {
		point.Rate, err = a.rate(ctx, seen, now)
		err = errors.Join(err, a.dateChanges(ctx, seen))
	}
	a.state, a.stateRead = seen.State, now
	a.samples = append(a.samples[max(len(a.samples)+1-keptSamples, 0):], point)
	return err
}

// rate counts by the cuts. Offsets would also count transaction markers, which outnumber a quiet table's events.
func (a *activity) rate(ctx context.Context, seen *inspect.Survey, now time.Time) (*float64, error) {
	was, is := a.state, seen.State
	if was == nil || was.CutsTopicID != is.CutsTopicID || was.Cut > is.Cut {
		return nil, nil
	}
	if was.Cut == is.Cut {
		return new(0.0), nil
	}
	topic := seen.Pipeline.CutsTopic()
	ends, err := seen.Cluster.StableOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	var records int64
	err = seen.Cluster.Each(ctx, topic, 0, was.CutsOffset, ends[topic][0], func(record *kgo.Record) error {
		cut, err := control.DecodeCut(record)
		if cut.Number > was.Cut && cut.Number <= is.Cut {
			for _, end := range cut.Offsets {
				records += end.Records
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// A delete is two records: its event and a tombstone.
	events := max(records-newTombstones(was, is), 0)
	return new(float64(events) / now.Sub(a.stateRead).Seconds()), nil
}

func newTombstones(was, is *control.State) (count int64) {
	for _, t := range is.Tables {
		var before []int64
		if earlier := was.Table(t.Name); earlier != nil && earlier.Topic == t.Topic {
			before = earlier.Deletes
		}
		for partition, deletes := range t.Deletes {
			if partition < len(before) {
				deletes -= before[partition]
			}
			count += max(deletes, 0)
		}
	}
	return count
}

// dateChanges asks only about the topics that have grown.
func (a *activity) dateChanges(ctx context.Context, seen *inspect.Survey) error {
	if a.dated == nil {
		a.dated, a.lastChange = kafka.Offsets{}, map[string]time.Time{}
	}
	grown := kafka.Offsets{}
	for _, t := range seen.Tables {
		if t.Stored != nil && !slices.Equal(t.Stored.End, t.Stored.Begin) && !slices.Equal(t.Stored.End, a.dated[t.Topic]) {
			grown[t.Topic] = t.Stored.End
		}
	}
	written, err := seen.Cluster.LastWritten(ctx, slices.Collect(maps.Keys(grown))...)
	for topic, at := range written {
		a.lastChange[topic], a.dated[topic] = at, grown[topic]
	}
	return err
}
