package consumer

import (
	"context"
	"errors"
	"time"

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
