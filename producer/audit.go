package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source"
)

// auditInterval is how often a session checks what no change would show.
const auditInterval = 10 * time.Second

// audit ends the session if the source, the registry or a topic is no longer as it was at the start.
func (s *session) audit(ctx context.Context) error {
	if time.Since(s.lastAudit) < auditInterval {
		return nil
	}
	s.lastAudit = time.Now()
	s.audits++
	return inOrder(ctx, s.auditLineage, s.capture.Audit, s.auditRegistry, s.auditTopics)
}

func (s *session) auditLineage(ctx context.Context) error {
	lineage, err := s.worker.source.Lineage(ctx)
	if lineage != "" && lineage != s.out.checkpoint.Lineage {
		return source.ErrRestored
	}
	return err
}

// auditRegistry asks for the newest schema, which a restore loses first, and for one other table's in turn.
func (s *session) auditRegistry(ctx context.Context) error {
	// patience bounds how long an answer holds the stream back.
	const patience = time.Second
	tables, registry := s.out.tables, s.worker.cluster.Registry
	if len(tables) == 0 {
		return nil
	}
	newest := slices.MaxFunc(tables, func(a, b *table) int { return a.record.ValueSchemaID - b.record.ValueSchemaID })
	registry.Forget()
	for _, t := range []*table{newest, tables[s.audits%len(tables)]} {
		asking, cancel := context.WithTimeout(ctx, patience)
		_, err := t.record.Decoder(asking, registry)
		cancel()
		// Publishing needs no registry, so one that does not answer is no reason to stop.
		if errors.Is(err, kafka.ErrNoSchema) {
			return fmt.Errorf("the registry has lost a schema of %s: %w", t.record.Name, retry.ErrStartOver)
		}
	}
	return nil
}

func (s *session) auditTopics(ctx context.Context) error {
	pinned := []kafka.Topic{s.topics.State, s.topics.Cuts, s.topics.Commands}
	for _, t := range s.out.tables {
		pinned = append(pinned, t.record.Topic)
	}
	changed, err := s.worker.cluster.FirstChanged(ctx, pinned)
	if changed != "" {
		return fmt.Errorf("topic %s changed: %w", changed, retry.ErrStartOver)
	}
	return err
}
