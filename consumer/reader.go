package consumer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

// ReaderConfig configures OpenReader.
type ReaderConfig struct {
	Kafka Kafka
	// Pipeline names the pipeline to read. The default is lsnflow.
	Pipeline string
	// Tables holds schema.table patterns. The default is every table.
	Tables []string
	// FromStart reads all that lsnflow has written and the topics still hold. Otherwise reading starts at the last cut.
	FromStart bool
	// From, unless it is empty, resumes at a Reader's Position instead. Pipeline and Tables must be that Reader's.
	From Position
	// Once ends the reading at the last cut made before OpenReader.
	Once bool
}

// Message is an event with its table, or else a cut.
type Message struct {
	// Table describes Event's rows. It is the same pointer until the table's columns change.
	Table *schema.Table
	Event *schema.Event
	Cut   *Cut
}

// Cut marks a producer commit. It comes after all the events up to it, and before any later one.
type Cut struct {
	Epoch, Number int64
	// LSN is the source commit up to which every change has come, and SourceTime its time.
	LSN        schema.LSN
	SourceTime time.Time
	// Whole is false if part of a later source transaction has come too, or if compaction has removed events whose
	// replacements are still to come.
	Whole bool
	// Loading, Parked and Incomplete list the tables whose events do not add up to the source at LSN. An incomplete table
	// was never loaded, lacks a new column's values, has lost changes, or is left out by the producer.
	Loading, Parked, Incomplete []schema.TableName
	// Polled lists the loaded tables that are not read from the source's log. LSN and Whole say nothing about them, and
	// LSN is zero if the pipeline has never had another kind.
	Polled []schema.TableName
}

// Reader reads a pipeline's committed events, in order for each key, and its cuts. Its caller stores its Position.
// It serves one goroutine at a time.
type Reader struct {
	config   ReaderConfig
	pipeline control.Pipeline
	filter   match.Filter
	cluster  *kafka.Cluster

	state  *control.State
	topics map[string]*topic
	// passed holds the ends of the topics that are not followed, because their tables were retired before reading began.
	passed kafka.Offsets
	// policies is nil unless the Reader has resumed.
	policies map[string]kafka.Policy
	feed     *feed
	// closing is the cut that follows the records being read, unless it has been returned.
	closing *publishedCut
	// lastCut is the number of the last cut taken, which lies below cutsOffset or just at it.
	lastCut, cutsOffset int64
	endCut              int64

	// holes holds the tables that compaction has reached ahead of the reader.
	holes holes

	records []*kgo.Record
	event   decoded
}

// OpenReader connects to a pipeline whose producer has run. Its error matches ErrPosition if it cannot resume at From.
func OpenReader(ctx context.Context, config ReaderConfig) (*Reader, error) {
	r := &Reader{config: config, holes: holes{}}
	var pipelineErr, filterErr error
	r.pipeline, pipelineErr = control.NewPipeline(config.Pipeline)
	r.filter, filterErr = match.NewFilter(config.Tables, nil)
	err := errors.Join(pipelineErr, filterErr)
	if err != nil {
		return nil, err
	}
	if r.cluster, err = kafka.Connect(ctx, config.Kafka); err != nil {
		return nil, err
	}
	if err := r.open(ctx); err != nil {
		r.cluster.Close()
		return nil, err
	}
	if len(r.topics) == 0 && len(config.Tables) > 0 {
		r.Close()
		return nil, fault.Settings("pipeline %s publishes no table that matches %q", r.pipeline, config.Tables).
			Fix("`lsnflow status` lists its tables")
	}
	return r, nil
}

// Close ends the Reader's connections.
func (r *Reader) Close() {
	r.feed.close()
	r.cluster.Close()
}

// Next waits for the next message, which the caller may keep. With Once it returns io.EOF after the last cut.
// A tombstone comes as a delete only if compaction has removed the delete before it.
func (r *Reader) Next(ctx context.Context) (message Message, err error) {
	for {
		for len(r.records) > 0 {
			record := r.records[0]
			news, err := r.topics[record.Topic].decode(ctx, record, &r.event)
			if err != nil {
				return Message{}, err
			}
			r.records = r.records[1:]
			if news {
				event := r.event.Event
				return Message{Table: r.event.table, Event: &event}, nil
			}
		}
		if r.records, err = r.feed.nextRecords(ctx); err != nil {
			return Message{}, err
		}
		switch {
		case r.records != nil:
			continue
		case r.closing != nil:
			return r.closeCut(ctx)
		case r.config.Once && r.lastCut >= r.endCut:
			return Message{}, io.EOF
		default:
			if err := r.takeCut(ctx); err != nil {
				return Message{}, fmt.Errorf("read the cut after %d: %w", r.lastCut, err)
			}
		}
	}
}

// closeCut returns the cut whose records have just been read.
func (r *Reader) closeCut(ctx context.Context) (Message, error) {
	cut := r.closing
	if err := r.checkTombstones(); err != nil {
		return Message{}, err
	}
	for _, tally := range r.feed.takeTallies() {
		if tally.missing > 0 {
			r.holes.note(r.topics[tally.Topic].Name)
		}
	}
	if err := r.holes.pass(ctx, cut.Number, r.readState); err != nil {
		return Message{}, err
	}
	r.closing = nil
	return Message{Cut: &Cut{
		Epoch: cut.Epoch, Number: cut.Number, LSN: cut.LSN, SourceTime: cut.SourceTime, Whole: cut.Whole && len(r.holes) == 0,
		Loading: cut.Loading, Parked: cut.Parked, Incomplete: r.incompleteAt(cut.Number), Polled: cut.Polled,
	}}, nil
}

func (r *Reader) incompleteAt(cut int64) []schema.TableName {
	var incomplete []schema.TableName
	for _, t := range r.state.Tables {
		broken := t.Break != nil && (!t.Break.Resync || cut < t.Break.Cut)
		leftOut := t.Phase == control.Retired || cut < t.Resumed
		if r.topics[t.Topic.Name] != nil && (broken || leftOut) {
			incomplete = append(incomplete, t.Name)
		}
	}
	return incomplete
}

func (r *Reader) takeCut(ctx context.Context) error {
	cuts, err := r.feed.awaitCuts(ctx, false)
	if err != nil {
		return err
	}
	cut := cuts[0]
	if cut.Generation > r.state.Generation {
		state, err := r.readState(ctx)
		if err != nil {
			return err
		}
		return r.subscribe(ctx, state, r.bookmark())
	}
	r.feed.takeCuts(1)
	r.closing = &cut
	r.lastCut = cut.Number
	r.cutsOffset = cut.nextOffset
	return nil
}
