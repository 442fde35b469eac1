package consumer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// auditInterval is how often a worker checks that the destination is still what it left.
const auditInterval = 10 * time.Second

// session applies under one claim on the destination, with one view of the pipeline's tables. It never outlives an
// error or a change to those tables: the next session starts from the destination's checkpoint.
type session struct {
	worker     *consumer
	config     *Config
	dest       *destination.Destination
	progressed func()

	checkpoint destination.Checkpoint
	state      *control.State
	tables     []*table
	byTopic    map[string]*table
	// cutsStart is the lowest offset left in the cuts topic.
	cutsStart int64
	// cutsLost is true if cuts that the destination has not applied are gone.
	cutsLost bool

	stager  *stager
	sweeper *sweeper
	// meter is nil unless metrics are served.
	meter *meter

	lastReport, lastAudit time.Time
}

// table is a table that the session applies.
type table struct {
	*control.Table
	topic      *topic
	dest       *destination.Table
	partitions []*partition
	// tombstonesKept is how long the topic is sure to hold a delete, or zero for as long as it holds anything.
	tombstonesKept time.Duration
	// sweepDue is true from a resync until the rows that its load lacks are deleted.
	sweepDue bool

	changes     []destination.Change
	projections map[*schema.Table]projection
	// lostValues is true once an older event has had a value that the current column cannot hold.
	lostValues bool
}

// partition is one partition of a table. Its position is that after the last staged event.
type partition struct {
	destination.PartitionPosition
	// stored is the offset in the last commit that was started, which the next one compares and sets.
	stored int64
	// showsPolled is true in key consistency if the stored phase is polled. Phase is then behind, as it follows no cuts.
	showsPolled bool
	// moved is true while the partition is in stager.moved.
	moved bool
	// missedDeletes counts the tombstones that were published, and that compaction removed before they were read.
	missedDeletes int64
	// expected is the offset that comes next if nothing is left out. counted is true once the cuts' counts show that instead.
	expected int64
	counted  bool
}

// follows reports whether the table stands exactly at the destination's cut.
func (t *table) follows() bool {
	return !slices.ContainsFunc(t.partitions, func(p *partition) bool { return !p.Phase.FollowsCuts() })
}

func (t *table) hasUnread() bool {
	return slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.Next < t.End[p.Partition] })
}

// open claims the destination, and only then reads the state, which is therefore no older than the checkpoint.
func (s *session) open(ctx context.Context) (err error) {
	id, err := s.dest.Init(ctx)
	if err != nil {
		return err
	}
	if id != s.worker.destinationID {
		s.worker.destinationID = id
		return errReplaced
	}
	s.lastAudit = time.Now()
	if s.checkpoint, err = s.dest.Claim(ctx); err != nil {
		return err
	}
	if err := s.locateCuts(ctx); err != nil {
		return err
	}
	if err := s.noteBreaks(ctx); err != nil {
		return err
	}
	stopped, err := s.chooseTables(ctx)
	if err != nil {
		return err
	}
	start := &placer{
		cluster: s.worker.cluster, dest: s.dest, logger: s.config.Logger, tables: s.tables, byTopic: s.byTopic,
		checkpoint: s.checkpoint.Cut, stateTime: s.state.PublishedAt, convert: s.worker.convert,
		rebuild: s.worker.rebuild, adopt: s.config.Adopt, byCuts: s.config.Consistency == TransactionConsistency, cutsLost: s.cutsLost,
	}
	if err := start.placeTables(ctx); err != nil {
		return start.keepFlags(err)
	}
	s.worker.rebuild, s.worker.convert = nil, nil
	s.sweeper = &sweeper{
		cluster: s.worker.cluster, pipeline: s.worker.pipeline, dest: s.dest, logger: s.config.Logger, stager: s.stager,
		tables: s.tables, generation: s.state.Generation,
	}
	if len(stopped) > 0 {
		if err := s.dest.Commit(ctx, nil, stopped); err != nil {
			return err
		}
	}
	s.config.Logger.Info("applying", "tables", len(s.tables), "consistency", s.config.Consistency, "cut", s.checkpoint.Cut.Number, "group", s.worker.group())
	return s.warnOfUnproven(ctx)
}

// noteCommit runs in the stager's writer. The summary and the checkpoint are not read until that has finished.
func (s *session) noteCommit(cut *destination.AppliedCut, advances []destination.Advance, events int64) {
	s.meter.notePositions(advances)
	if cut != nil {
		s.checkpoint.Cut = *cut
		s.worker.summary.Cut, s.worker.summary.LSN = cut.Number, cut.LSN
	}
	s.worker.summary.Events += events
	s.worker.summary.Commits++
	s.progressed()
}

// audit ends the session if the destination has changed under it. It waits for a moment when nothing is staged.
func (s *session) audit(ctx context.Context) error {
	if time.Since(s.lastAudit) < auditInterval || s.stager.events > 0 {
		return nil
	}
	if err := s.stager.writer.wait(); err != nil {
		return err
	}
	s.lastAudit = time.Now()
	return s.dest.Audit(ctx)
}

func (s *session) locateCuts(ctx context.Context) (err error) {
	at, name := s.checkpoint.Cut, s.worker.pipeline.CutsTopic()
	if s.state, err = s.worker.readState(ctx, max(at.Number, 1)); err != nil {
		return err
	}
	topics, err := s.worker.cluster.Describe(ctx, name)
	if err != nil {
		return err
	}
	if s.state.Cut == 0 || topics[name].ID != s.state.CutsTopicID || (at.TopicID == s.state.CutsTopicID && at.Number > s.state.Cut) {
		return fault.New(fault.Topic, "topic %s or %s was deleted, re-created or truncated", s.worker.pipeline.StateTopic(), name).
			Fix("start the producer, do what it asks, then start the consumer again")
	}
	starts, err := s.worker.cluster.StartOffsets(ctx, name)
	if err != nil {
		return err
	}
	s.cutsStart = starts[name][0]
	// The offset after a cut is its transaction's marker.
	s.cutsLost = at.TopicID != s.state.CutsTopicID || (at.Number < s.state.Cut && s.cutsStart > at.NextOffset+1)
	return nil
}

// chooseTables takes the state's tables that the settings choose. It returns the advances that mark the checkpoint's
// other tables as stopped, so that they catch up if they return.
func (s *session) chooseTables(ctx context.Context) (stopped []destination.Advance, err error) {
	stored := map[schema.TableName][]*partition{}
	for _, position := range s.checkpoint.Positions {
		p := new(partition)
		if s.checkpoint.Shared {
			p.takeShared(position)
			position = p.PartitionPosition
		}
		p.PartitionPosition, p.stored = s.withSeenAt(position), position.Next
		stored[position.Table] = append(stored[position.Table], p)
	}
	for _, state := range s.state.Tables {
		t := &table{Table: state, partitions: stored[state.Name], sweepDue: s.checkpoint.Proofs[state.Name].SweepDue}
		finished := state.Phase == control.Retired && (!t.matches(state.Topic) || !t.hasUnread())
		if finished || !s.worker.rules.Filter.Takes(state.Name) {
			continue
		}
		s.tables = append(s.tables, t)
		s.byTopic[state.Topic.Name] = t
		delete(stored, state.Name)
	}
	err = kafka.AskRegistry(ctx, s.tables, func(ctx context.Context, t *table) (err error) {
		t.topic, err = openTopic(ctx, s.worker.cluster.Registry, t.Table)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, partitions := range stored {
		for _, p := range partitions {
			if p.Phase != destination.Stopped {
				p.Phase = destination.Stopped
				stopped = append(stopped, destination.Advance{From: p.stored, PartitionPosition: p.PartitionPosition})
			}
		}
	}
	return stopped, errors.Join(s.checkPatterns(), s.checkTableFile(ctx))
}

// withSeenAt moves SeenAt up to the last cut's time, for a partition that follows cuts. A commit stores it only for
// the partitions that moved.
func (s *session) withSeenAt(position destination.PartitionPosition) destination.PartitionPosition {
	if at := s.checkpoint.Cut.PublishedAt; position.Phase.FollowsCuts() && at.After(position.SeenAt) {
		position.SeenAt = at
	}
	return position
}

// matches reports whether the table has positions, and has them in that very topic.
func (t *table) matches(topic kafka.Topic) bool {
	return len(t.partitions) == int(topic.Partitions) && t.partitions[0].Topic == topic.Name && t.partitions[0].TopicID == topic.ID
}

func (s *session) checkPatterns() error {
	for _, pattern := range s.worker.rules.Filter.Include {
		if !slices.ContainsFunc(s.state.Tables, func(t *control.Table) bool { return pattern.Table(t.Name) }) {
			s.config.Logger.Warn("LSNFLOW_TABLES names a table that the pipeline does not publish yet", "pattern", pattern.String())
		}
	}
	if err := s.worker.checkExclusions(s.state); err != nil {
		return err
	}
	if len(s.tables) == 0 {
		s.config.Logger.Warn("there is no table to apply, so the destination is not marked consistent; " +
			"compare LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES with the tables that `lsnflow status` lists")
	}
	for _, pattern := range slices.Concat(s.worker.rebuild, s.worker.convert) {
		if !slices.ContainsFunc(s.tables, func(t *table) bool { return pattern.Table(t.Name) }) {
			return fault.Settings("%s %s matches no table that this consumer applies", pattern.Place(), pattern).Fix("`lsnflow status` lists them")
		}
	}
	return nil
}

// rebuildError names the tables that only a rebuild can make right.
func rebuildError(cause string, tables ...*table) error {
	if len(tables) == 0 {
		return nil
	}
	const most = 20
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name.String()
	}
	patterns := names
	if len(names) > most {
		patterns = []string{"'*.*'"}
	}
	problem := fault.New(fault.EventsLost, "cannot go on with %s: %s", fault.Some(names, most), cause)
	problem.Table = tables[0].Name
	return problem.Fix("run `lsnflow consume --rebuild %s` to fill the destination again from Kafka", strings.Join(patterns, " --rebuild "))
}

// storedOffsets returns, for lag tools, the offsets that the destination holds for the partitions that mine picks.
func (s *session) storedOffsets(mine func(*partition) bool) kafka.ByPartition[kgo.EpochOffset] {
	offsets := kafka.ByPartition[kgo.EpochOffset]{}
	for _, t := range s.tables {
		for i, p := range t.partitions {
			if at := p.stored; mine(p) {
				// The marker after a cut's last record is no lag.
				if p.Phase.FollowsCuts() && at > t.Begin[i] {
					at++
				}
				offsets.Set(p.Topic, p.Partition, kgo.EpochOffset{Epoch: -1, Offset: at})
			}
		}
	}
	s.lastReport = time.Now()
	return offsets
}
