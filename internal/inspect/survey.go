// Package inspect looks at a pipeline from outside, for plan, doctor, status, the status page and verify. It changes
// nothing, and goes on without a server that is not configured or does not answer.
package inspect

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
	"github.com/lsnflow/lsnflow/schema"
)

// Config holds the settings, already checked. A server whose URL is empty is left out.
type Config struct {
	Pipeline  control.Pipeline
	Namer     control.TopicNamer
	Rules     *rules.Set
	Mode      schema.Mode
	EventSpec kafka.TopicSpec
	// TopicReplicas is zero unless it is set.
	TopicReplicas int

	SourceURL string
	// Kafka is nil if no setting for it is given.
	Kafka       func() (kafka.Config, error)
	DestURL     string
	Destination destination.Config
}

// Survey holds the servers that answered. Each of the others is nil, with an error unless it is not configured.
type Survey struct {
	Config

	Source *source.Source
	// Catalog is nil without a Source. With a Source and a SourceErr, it holds the tables' names at most.
	Catalog   *source.Catalog
	SourceErr error

	Cluster *kafka.Cluster
	// State is nil if it could not be read.
	State *control.State
	// StateRead is when it was read. With thousands of tables, the rest of a survey can take longer than a stall.
	StateRead time.Time
	KafkaErr  error

	Dest       *destination.Destination
	Checkpoint destination.Checkpoint
	DestErr    error

	// Tables holds those that the settings choose, in name order.
	Tables []*Table
	Plan   *reconcile.Plan
	// GapErr says what the source has lost of what follows the checkpoint, with the remedy.
	GapErr error
	// ExclusionsErr names the exclusions that match nothing, for which the producer would not start.
	ExclusionsErr error
}

// Take connects to the servers side by side. Close the result.
func Take(ctx context.Context, config Config) *Survey {
	s := &Survey{Config: config}
	var connecting sync.WaitGroup
	if s.SourceURL != "" {
		connecting.Go(func() { s.SourceErr = s.readSource(ctx) })
	}
	if s.Kafka != nil {
		connecting.Go(func() { s.KafkaErr = s.connectKafka(ctx) })
	}
	if s.DestURL != "" {
		connecting.Go(func() { s.DestErr = s.readDestination(ctx) })
	}
	connecting.Wait()
	// Read last, the state is no older than the cleanup or the checkpoint that it is compared with.
	s.readState(ctx)
	// The state also says which tables are polled, so it is read both before and after their catalog.
	if choice := reconcile.Captures(cmp.Or(s.State, new(control.State)), s.Rules); choice != nil && s.Source != nil {
		s.SourceErr = s.readChosen(ctx, choice)
		s.readState(ctx)
	}
	s.planTables(ctx)
	return s
}

func (s *Survey) readState(ctx context.Context) {
	if s.Cluster == nil || s.KafkaErr != nil {
		return
	}
	s.State = nil
	if state, err := s.Pipeline.ReadSettledState(ctx, s.Cluster); err != nil {
		s.KafkaErr = err
	} else {
		s.State, s.StateRead = state, time.Now()
	}
}

func (s *Survey) readChosen(ctx context.Context, choice source.Choice) (err error) {
	if s.Source, err = s.Source.Choosing(ctx, choice); err != nil {
		s.Catalog = new(source.Catalog)
		return err
	}
	s.Catalog, err = s.Source.CatalogOrNames(ctx)
	return err
}

// readSource leaves the catalog to readChosen if the settings poll a table.
func (s *Survey) readSource(ctx context.Context) (err error) {
	if s.Source, err = drivers.Connect(ctx, s.SourceURL, drivers.Options{}); err != nil || s.Rules.HasPolledTables() {
		return err
	}
	s.Catalog, err = s.Source.CatalogOrNames(ctx)
	return err
}

func (s *Survey) connectKafka(ctx context.Context) error {
	config, err := s.Kafka()
	if err == nil {
		s.Cluster, err = kafka.Connect(ctx, config)
	}
	return err
}

func (s *Survey) readDestination(ctx context.Context) error {
	dest, err := dialects.Open(ctx, s.DestURL, s.Destination)
	if err != nil {
		return err
	}
	if s.Checkpoint, err = dest.Checkpoint(ctx); err != nil {
		_ = dest.Close()
		return err
	}
	s.Dest = dest
	return nil
}

// Captures reports whether the Catalog describes the captured tables.
func (s *Survey) Captures() bool {
	return s.Source != nil && s.Source.Unready == nil && s.SourceErr == nil
}

// HasPublished reports whether the pipeline is known to have a checkpoint.
func (s *Survey) HasPublished() bool { return s.State != nil && s.State.Cut > 0 }

// FollowsLog reports whether the checkpoint is a place in the source's log, and the next start goes on from there.
func (s *Survey) FollowsLog() bool {
	return s.Captures() && s.HasPublished() && !s.Source.Unlogged && !s.State.Unlogged
}

// Close ends the connections.
func (s *Survey) Close() {
	if s.Source != nil {
		s.Source.Database.Close()
	}
	if s.Cluster != nil {
		s.Cluster.Close()
	}
	if s.Dest != nil {
		_ = s.Dest.Close() // nothing was written
	}
}
