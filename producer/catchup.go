package producer

import (
	"context"

	"github.com/lsnflow/lsnflow/internal/control"
)

// catchUp turns a session into one that only publishes what some paused tables have missed. The publisher's checkpoint
// is then those tables' own, so that windows, gaps and schema changes work as they always do. Each commit stores it as
// their pause, and leaves the pipeline's checkpoint where it is.
type catchUp struct {
	pipeline control.Checkpoint
	// waiting holds the pipeline's other tables.
	waiting []*control.Table
}

// catchUpTurn publishes one window of what paused tables have missed. Loads and commands wait for the next session.
func (s *session) catchUpTurn(ctx context.Context) error {
	if _, err := s.next(ctx); err != nil {
		return err
	}
	return inOrder(ctx, s.stream, s.checker.check, s.out.commit)
}

// pipelineCheckpoint returns the checkpoint to store.
func (p *publisher) pipelineCheckpoint() control.Checkpoint {
	if p.catchUp == nil {
		return p.checkpoint
	}
	stored := p.catchUp.pipeline
	stored.Cut = p.checkpoint.Cut
	stored.Filter = p.checkpoint.Filter
	stored.Generation = p.checkpoint.Generation
	stored.CutsTopicID = p.checkpoint.CutsTopicID
	stored.CutsOffset = p.checkpoint.CutsOffset
	return stored
}

// recordOf returns a table's record to store.
func (p *publisher) recordOf(t *table) *control.Table {
	if p.catchUp == nil || t.stream == nil {
		return t.record
	}
	paused := *t.record
	paused.PauseAt(p.checkpoint)
	return &paused
}
