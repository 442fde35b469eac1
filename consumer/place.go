package consumer

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	causeNewTopic  = "its topic was re-created or truncated since the destination last read it"
	causeRetention = "Kafka's retention removed records that the destination had not applied"
	causeAway      = "the destination is further behind than tombstones are kept, so deletes may be lost"
)

// placer finds where each table of a session starts, and has the destination prepare it.
type placer struct {
	cluster *kafka.Cluster
	dest    *destination.Destination
	logger  *slog.Logger
	tables  []*table
	byTopic map[string]*table
	// checkpoint is the destination's cut, and stateTime when the state was published.
	checkpoint       destination.AppliedCut
	stateTime        time.Time
	rebuild, convert match.List
	adopt            bool
	// byCuts is true in transaction consistency, and cutsLost is the session's.
	byCuts, cutsLost bool
}

// extent is what a topic holds now.
type extent struct {
	start, end []int64
	policy     kafka.Policy
}

// placeTables checks that each table can go on from its positions, and gives positions to those that have none.
// It changes nothing at the destination until Kafka is known to hold all that the tables need.
func (pl *placer) placeTables(ctx context.Context) error {
	extents, err := pl.readExtents(ctx)
	if err != nil {
		return err
	}
	if err := pl.checkExtents(extents); err != nil {
		return err
	}
	definitions := make([]*schema.Table, len(pl.tables))
	intents := make(map[schema.TableName]destination.Intent, len(pl.tables))
	for i, t := range pl.tables {
		definitions[i] = t.topic.current.Table()
		intents[t.Name] = pl.intent(t)
	}
	prepared, err := pl.dest.Prepare(ctx, definitions, intents)
	if err != nil {
		return err
	}
	// Tables are enrolled together, which saves round trips, and lets those that are rebuilt refer to each other.
	enrolments := map[destination.Enrolment]map[*destination.Table][]destination.PartitionPosition{
		destination.RequireEmpty: {}, destination.Adopt: {}, destination.Rebuild: {},
	}
	for i, t := range pl.tables {
		t.dest = prepared[i]
		t.dest.FirstProof = firstProof(t.Break)
		if how := pl.enrolment(t); how != destination.RequireEmpty || len(t.partitions) == 0 {
			enrolments[how][t.dest] = t.positionsAt(pl.startOf(t), extents[t.Topic.Name])
		}
	}
	for _, how := range slices.Sorted(maps.Keys(enrolments)) {
		if err := pl.dest.Enrol(ctx, enrolments[how], how); err != nil {
			return err
		}
	}
	for _, t := range pl.tables {
		how := pl.enrolment(t)
		if how == destination.Rebuild {
			pl.logger.Info("filling a table again", "table", t.Name)
		}
		if how == destination.Rebuild || len(t.partitions) == 0 {
			t.startAt(enrolments[how][t.dest])
		}
		for _, p := range t.partitions {
			t.expectNext(p)
		}
	}
	return nil
}

func (pl *placer) intent(t *table) destination.Intent {
	intent := destination.Intent{
		Enrolment: pl.enrolment(t), Withheld: t.WithheldNames(), StateTime: pl.stateTime,
		Topic: destination.Topic{ID: t.Topic.ID, EveryRow: t.EveryRowFrom(), End: t.End, LoadStarted: t.LoadStarted},
	}
	if pl.convert.Table(t.Name) {
		intent.Conversion = pl.conversion(t)
	}
	return intent
}

// conversion says what a table's rows stand for. Without a cut, that is the oldest of its positions.
func (pl *placer) conversion(t *table) *destination.Conversion {
	at := &destination.Conversion{At: time.Now()}
	if !t.matches(t.Topic) {
		return at
	}
	for _, p := range t.partitions {
		at.Next = append(at.Next, p.Next)
		if p.SeenAt.Before(at.At) {
			at.At, at.LSN = p.SeenAt, p.LSN
		}
	}
	if t.follows() && !pl.checkpoint.SourceTime.IsZero() {
		at.At, at.LSN = pl.checkpoint.SourceTime, pl.checkpoint.LSN
	}
	return at
}

func (pl *placer) enrolment(t *table) destination.Enrolment {
	switch {
	case pl.rebuild.Table(t.Name):
		return destination.Rebuild
	case pl.adopt:
		return destination.Adopt
	}
	return destination.RequireEmpty
}

// startOf returns where a table without positions begins. The latest load holds every row, so an empty table starts there.
func (pl *placer) startOf(t *table) []int64 {
	if pl.enrolment(t) == destination.Adopt && !t.dest.KeepsEvents() {
		return t.Begin
	}
	if t.dest.KeepsPast() {
		return t.dest.FirstOffsets()
	}
	return t.EveryRowFrom()
}

// checkExtents names every table whose topic has lost records that it needs.
func (pl *placer) checkExtents(extents map[string]extent) error {
	var errs []error
	lost := map[string][]*table{}
	for _, t := range pl.tables {
		extent := extents[t.Topic.Name]
		if extent.policy.Compacts {
			t.tombstonesKept = extent.policy.TombstoneRetention
		}
		rebuilds := pl.enrolment(t) == destination.Rebuild
		switch {
		case rebuilds && t.LoadBegin == nil:
			errs = append(errs, fault.New(fault.EventsLost, "cannot rebuild %s: it was never loaded, so its topic lacks the rows that "+
				"have not changed", t.Name).Fix("run `lsnflow resync %s` and let the producer run first", t.Name))
		case rebuilds || len(t.partitions) == 0:
			// The latest load also makes up for whatever an adopted table misses before it.
			errs = append(errs, t.checkRetained(extent.start))
		default:
			cause := pl.lossIn(t, extent)
			lost[cause] = append(lost[cause], t)
		}
	}
	for _, cause := range []string{causeNewTopic, causeRetention, causeAway} {
		errs = append(errs, rebuildError(cause, lost[cause]...))
	}
	return errors.Join(errs...)
}

func (pl *placer) readExtents(ctx context.Context) (map[string]extent, error) {
	names, pinned := make([]string, len(pl.tables)), make([]kafka.Topic, len(pl.tables))
	for i, t := range pl.tables {
		names[i], pinned[i] = t.Topic.Name, t.Topic
	}
	changed, err := pl.cluster.FirstChanged(ctx, pinned)
	if err != nil {
		return nil, err
	}
	if changed != "" {
		return nil, fault.New(fault.Topic, "topic %s of %s was deleted, re-created or repartitioned", changed, pl.byTopic[changed].Name).
			Fix("start the producer, and do what it asks")
	}
	starts, err := pl.cluster.StartOffsets(ctx, names...)
	if err != nil {
		return nil, err
	}
	ends, err := pl.cluster.EndOffsets(ctx, names...)
	if err != nil {
		return nil, err
	}
	policies, err := pl.cluster.Policies(ctx, names...)
	extents := make(map[string]extent, len(names))
	for _, t := range pl.tables {
		name := t.Topic.Name
		extents[name] = extent{starts[name], ends[name], policies[name]}
		if min(len(starts[name]), len(ends[name])) < len(t.End) {
			return nil, errors.New("the brokers disagree about the partitions of topic " + name)
		}
	}
	return extents, err
}

// lossIn returns why a table cannot go on from its positions, or "" if it can. A position on a transaction marker that
// retention has removed is moved to the start of the partition.
func (pl *placer) lossIn(t *table, extent extent) string {
	if !t.matches(t.Topic) {
		return causeNewTopic
	}
	// For a table that follows cuts, merge checks each cut's age against the tombstones' retention.
	byCuts := t.follows() && pl.byCuts
	if byCuts && pl.cutsLost && t.hasUnread() {
		return causeRetention
	}
	for i, p := range t.partitions {
		unread := p.Next < t.End[i]
		onMarker := p.Phase.FollowsCuts() && p.Next > t.Begin[i]
		switch {
		case p.Next > extent.end[i]:
			return causeNewTopic
		case unread && p.Next < extent.start[i] && (!onMarker || p.Next+1 < extent.start[i]):
			return causeRetention
		case unread && !byCuts && t.mayHaveLostDeletes(p.SeenAt):
			return causeAway
		}
		p.Next = max(p.Next, extent.start[i])
	}
	return ""
}

func (t *table) mayHaveLostDeletes(unreadSince time.Time) bool {
	return t.tombstonesKept > 0 && time.Since(unreadSince) > t.tombstonesKept
}

// checkRetained refuses a topic that has lost its start since the latest load began. Compaction never moves the start,
// so the topic's present settings say nothing: they may have been put back after a purge.
func (t *table) checkRetained(starts []int64) error {
	for i, offset := range t.EveryRowFrom() {
		if offset < min(starts[i], t.End[i]) {
			return fault.New(fault.EventsLost, "topic %s no longer holds every row of %s", t.Topic.Name, t.Name).
				Fix("run `lsnflow resync %s` and let the producer run first", t.Name)
		}
	}
	return nil
}

func (t *table) positionsAt(from []int64, extent extent) []destination.PartitionPosition {
	positions := make([]destination.PartitionPosition, len(from))
	for i, offset := range from {
		positions[i] = destination.PartitionPosition{
			Table: t.Name, Topic: t.Topic.Name, TopicID: t.Topic.ID, Partition: int32(i),
			Next: max(offset, extent.start[i]), Phase: destination.Behind, SeenAt: time.Now(), Deletes: uncounted,
		}
	}
	return positions
}

func (t *table) startAt(positions []destination.PartitionPosition) {
	t.partitions = nil
	t.sweepDue = t.dest.FirstProof.SweepDue
	for _, position := range positions {
		t.partitions = append(t.partitions, &partition{PartitionPosition: position, stored: position.Next})
	}
}
