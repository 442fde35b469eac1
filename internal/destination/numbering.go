package destination

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Topic is what a table that keeps its past must know of its topic. Each list has an offset for each partition.
type Topic struct {
	ID string
	// EveryRow is where the latest load began, at LoadStarted. That is zero if there was none.
	EveryRow, End []int64
	LoadStarted   time.Time
}

// numbering gives each event its place, which is what lets a history or a log read a topic again and double nothing.
type numbering struct {
	TopicID string `json:"topic_id"`
	// Base plus an event's offset is its place. It lies above the places of any earlier topic.
	Base int64 `json:"base"`
	// From holds the offsets of the first events that the table has had.
	From []int64 `json:"from"`
	// Refilled is the table's highest place at its last rebuild. Accepted holds the topic's ends then.
	Refilled int64   `json:"refilled,omitempty"`
	Accepted []int64 `json:"accepted,omitempty"`
}

// AcceptsHoles reports whether a rebuild has accepted that the topic may lack events below an offset.
func (t *Table) AcceptsHoles(partition int32, offset int64) bool {
	accepted := t.record.Numbering.Accepted
	return int(partition) < len(accepted) && offset <= accepted[partition]
}

// FirstOffsets returns where a table that keeps its past begins to read when it is enrolled. A rebuild goes back to its
// first events, or it would skip those that it has not had and that come before the latest load.
func (t *Table) FirstOffsets() []int64 {
	first := slices.Clone(t.intent.Topic.EveryRow)
	if known := t.record.Numbering; known.TopicID == t.intent.Topic.ID && len(known.From) == len(first) {
		for i, from := range known.From {
			first[i] = min(first[i], from)
		}
	}
	return first
}

// number records the numbering of a table that is being enrolled.
func (t *Table) number(ctx context.Context, how Enrolment) error {
	topic, next := t.intent.Topic, t.record.Numbering
	if t.KeepsEvents() {
		if err := t.db.queryRow(ctx, []any{&next.Refilled}, `SELECT COALESCE(MAX("_seq"), -1) FROM `+t.target); err != nil {
			return err
		}
		t.record.hasRows = next.Refilled >= 0
		if err := t.checkPast(ctx); err != nil {
			return err
		}
	}
	next.From = t.FirstOffsets()
	if next.TopicID != topic.ID {
		next.TopicID = topic.ID
		next.Base = next.Refilled + 2
	}
	next.Accepted = nil
	if how == Rebuild {
		next.Accepted = topic.End
	}
	t.record.Numbering = next
	return t.books.writeRecord(t.record)
}

// checkPast refuses to add to the table's rows if that would record a stretch of the past again, or if they are no history.
func (t *Table) checkPast(ctx context.Context) error {
	if !t.record.hasRows {
		return nil
	}
	topic, known := t.intent.Topic, t.record.Numbering
	overlaps := known.TopicID == topic.ID && !slices.Equal(known.From, t.FirstOffsets())
	if known.TopicID == "" && !topic.LoadStarted.IsZero() {
		later := `"_committed_at" > %[1]s`
		if t.layout.Mode == rules.History {
			later = `"_valid_from" > %[1]s OR "_valid_to" > %[1]s`
		}
		var err error
		if overlaps, err = t.db.exists(ctx, t.target+" WHERE "+fmt.Sprintf(later, t.db.instantLiteral(topic.LoadStarted))); err != nil {
			return err
		}
	}
	if overlaps {
		return fault.New(fault.DestinationChanged, "%s has rows that are newer than the latest load of %s, so the topic's events would be recorded twice",
			t.target, t.source.Name).Fix("run `lsnflow resync %s` and let the producer run first", t.source.Name)
	}
	if t.layout.Mode != rules.History {
		return nil
	}
	broken, err := t.db.exists(ctx, fmt.Sprintf(`%[1]s a JOIN %[1]s b ON %[2]s AND b."_version" > a."_version" WHERE a.%[3]s`, t.target, t.sameStoredKey("a", "b"), isOpen))
	if broken {
		return fault.New(fault.DestinationChanged, "%s has an open version that is not its key's last", t.target).
			Fix("give each such version its _valid_to, or %s", t.afreshRemedy())
	}
	return err
}

func (c *connection) instantLiteral(at time.Time) string {
	text := instantType.Format(schema.TimeValue(at.UTC().Truncate(time.Millisecond)))
	return "'" + text + textIf(c.traits.Instant != "", "Z") + "'"
}
