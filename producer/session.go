package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// session publishes under one fence, with one view of the source's tables. Its state runs ahead of what is committed,
// so it never outlives an error: the next session reads the state back from Kafka. Whatever changes the view
// (a new table, DDL, a resync) ends the session too, and is dealt with in one place, its start.
type session struct {
	worker     *worker
	topics     control.Topics
	progressed func()

	out      *publisher
	commands *commandQueue
	capture  source.Capture
	loader   *loader
	checker  *checker
	cascades *cascades
	// filtersBeforeLoss holds the last cut's, if the state is lost.
	filtersBeforeLoss []control.FilterPin
	// news holds a token once the capture has said that changes may be waiting.
	news chan struct{}
	// catchUpWaits is true if paused tables can catch up once the checkpoint is whole.
	catchUpWaits bool

	audits    int
	lastAudit time.Time
}

func (s *session) run(ctx context.Context) (err error) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	defer s.close()
	if err := s.start(ctx); err != nil {
		return err
	}
	var goal *source.Barrier
	if s.worker.config.Once && s.out.catchUp == nil {
		if goal, err = s.capture.Barrier(ctx); err != nil {
			return err
		}
	}
	for {
		began := time.Now()
		busy, err := s.turn(ctx)
		if errors.Is(err, source.ErrReopen) {
			return cmp.Or(inOrder(ctx, s.confirm, s.out.commit), err)
		}
		if err != nil {
			return err
		}
		s.progressed()
		if done, err := s.reached(ctx, goal); done || err != nil {
			return err
		}
		if !busy {
			if err := s.rest(ctx, began); err != nil {
				return err
			}
		}
	}
}

func (s *session) close() {
	if s.loader != nil {
		s.loader.close()
	}
	if s.commands != nil {
		s.commands.close()
	}
	if s.out != nil {
		s.out.tx.close()
	}
}

// turn publishes one window and one round of table reads. It reports whether more work is waiting.
func (s *session) turn(ctx context.Context) (busy bool, err error) {
	if s.out.catchUp != nil {
		return true, s.catchUpTurn(ctx)
	}
	if err := s.audit(ctx); err != nil {
		return false, err
	}
	if err := s.commands.poll(); err != nil {
		return false, err
	}
	more, err := s.next(ctx)
	if err != nil {
		return false, err
	}
	// The tables are read before the Kafka transaction opens. A read sees everything up to the window's end, and is
	// published before any later change.
	read, err := s.loader.read(ctx)
	if err != nil {
		return false, err
	}
	if err := inOrder(ctx, s.stream, s.loader.publish, s.cascades.settle, s.checker.check, s.loader.passBarriers); err != nil {
		return false, err
	}
	if s.catchUpWaits {
		return false, fmt.Errorf("paused tables can catch up: %w", source.ErrReopen)
	}
	if s.out.commitDue() {
		err = s.out.commit(ctx)
	}
	return more || read, err
}

func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// next aims a window at half of what a cut may hold. A consumer can commit only where a window ends, so in a backlog
// this keeps its transactions short and their rows in memory.
func (s *session) next(ctx context.Context) (more bool, err error) {
	return s.capture.Next(ctx, s.worker.config.CutEvents/2)
}

// stream publishes the window's changes. Where a cut is full, it makes one that is not whole.
func (s *session) stream(ctx context.Context) error {
	err := s.capture.Read(ctx, func(index int, change *source.Change) error {
		if err := s.publishChange(ctx, s.out.tables[index], change); err != nil {
			return err
		}
		if !s.out.isFull(change.PublishTime) {
			return nil
		}
		if err := inOrder(ctx, s.confirm, s.out.commit); err != nil {
			return err
		}
		s.progressed()
		return nil
	})
	if err != nil {
		return err
	}
	return s.confirm(ctx)
}

// publishChange turns an update of the key into a delete and a create.
func (s *session) publishChange(ctx context.Context, t *table, change *source.Change) error {
	if t.source.Keyless() {
		return s.publishKeyless(ctx, t, change)
	}
	s.checker.note(t, change)
	if t.source.View.Filters() && !s.filter(t, change) {
		return nil
	}
	event := &change.Event
	if event.Op == schema.OpUpdate && keyMoved(t.source.Table, change) {
		deleted := *event
		deleted.Op, deleted.After = schema.OpDelete, nil
		if err := s.out.publish(ctx, t, &deleted, t.reads); err != nil {
			return err
		}
		event.Op, event.Before = schema.OpCreate, nil
	}
	return s.out.publish(ctx, t, event, t.reads)
}

// keyMoved compares bytes, as Kafka does: a server may take an update of 'a' to 'A' to leave the key alone.
func keyMoved(table *schema.Table, change *source.Change) bool {
	return slices.ContainsFunc(table.Key, func(column int) bool { return change.Before[column] != change.After[column] })
}

func (s *session) confirm(ctx context.Context) error {
	progress, err := s.capture.Confirm(ctx)
	if err == nil {
		s.out.moveTo(progress)
	}
	return err
}

// reached commits and reports true once nothing that came before the goal is left to publish. The goal may be nil.
func (s *session) reached(ctx context.Context, goal *source.Barrier) (bool, error) {
	if goal == nil || s.commands.hasRepairs() || slices.ContainsFunc(s.out.tables, func(t *table) bool { return t.record.IsLoading() || t.owesReads() }) {
		return false, nil
	}
	passed, err := goal.Passed(ctx)
	if passed && s.out.hasMoved() {
		err = s.out.commit(ctx)
	}
	return passed, err
}
