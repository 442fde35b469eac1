// Package consumer applies a pipeline's events to destination tables, exactly once, and reads them for Go programs.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/internal/stops"
	"github.com/lsnflow/lsnflow/internal/telemetry"
)

var (
	// ErrSettings matches an error that is due to a wrong Config.
	ErrSettings = fault.ErrSettings
	// ErrNeedsPerson matches an error that running again cannot clear until someone has applied its remedy.
	ErrNeedsPerson = fault.ErrNeedsPerson
)

// Run applies events until ctx ends, which is a clean stop, or with Config.Once until it has caught up. It fails at
// once if it cannot connect; later it rides out every failure that can pass by itself. Any number of Runs may serve
// one destination.
func Run(ctx context.Context, config Config) (_ Summary, err error) {
	reporter := stops.NewReporter(control.Consumer, config.Pipeline, config.Kafka, config.Logger)
	defer func(ctx context.Context) { reporter.Stopped(ctx, err) }(ctx)
	c, err := newConsumer(config)
	if err != nil {
		return Summary{}, err
	}
	c.stops = reporter
	ctx, stop := stall.Start(ctx, c.config.StallTimeout, c.config.Logger)
	defer stop()
	telemetry.From(ctx).WatchStalls(stall.From(ctx).Stalled)
	err = c.run(ctx)
	if ctx.Err() != nil && !config.Once && !fault.Permanent(err) {
		err = nil
	}
	return c.summary, err
}

// consumer is what lasts through failures: settings, connections to Kafka, and counts. All else belongs to a session.
type consumer struct {
	config   Config
	pipeline control.Pipeline
	rules    *rules.Set
	// rebuild and convert are emptied once they are done.
	rebuild, convert match.List

	cluster *kafka.Cluster
	stops   *stops.Reporter
	// destinationID names the group, so that two destinations never share one.
	destinationID string
	summary       Summary
	// refused is what a session that has ended at a conflict leaves for the next.
	refused refusals
}

func newConsumer(config Config) (*consumer, error) {
	if config.DestURL == "" {
		return nil, fault.Settings("LSNFLOW_DEST_URL is not set").Fix("give postgres://..., sqlserver://... or sqlite:PATH")
	}
	config.Consistency = cmp.Or(config.Consistency, TransactionConsistency)
	if config.Consistency != TransactionConsistency && config.Consistency != KeyConsistency {
		return nil, fault.Settings("LSNFLOW_CONSISTENCY is %q", config.Consistency).Fix("use transaction or key")
	}
	if config.StallTimeout < 0 {
		return nil, fault.Settings("LSNFLOW_STALL_TIMEOUT is negative").Fix("leave it out for the default")
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Kafka.Logger = cmp.Or(config.Kafka.Logger, config.Logger)
	c := &consumer{config: config}
	var errs [4]error
	c.pipeline, errs[0] = control.NewPipeline(config.Pipeline)
	c.rules, errs[1] = rules.Compile(rules.Settings{
		Tables: config.Tables, ExcludeTables: config.ExcludeTables, ExcludeColumns: config.ExcludeColumns,
		DestRename: config.DestRename, File: config.TableFile,
	})
	c.rebuild, errs[2] = match.Tables("--rebuild", config.Rebuild)
	c.convert, errs[3] = match.Tables("--convert", config.Convert)
	return c, errors.Join(errs[:]...)
}

// errReplaced means that the destination now has another id, as a restored or copied database does.
var errReplaced = fmt.Errorf("%w: the destination has a new id", retry.ErrGiveUp)

func (c *consumer) run(ctx context.Context) error {
	dest, err := c.openDestination(ctx)
	if err != nil {
		return err
	}
	c.cluster, err = kafka.Connect(ctx, c.config.Kafka)
	if err == nil {
		defer c.cluster.Close()
		c.destinationID, err = dest.Init(ctx)
	}
	_ = dest.Close()
	if err != nil {
		return err
	}

	telemetry.From(ctx).SetActive(false)
	policy := retry.For(c.config.Once, c.config.Logger, telemetry.From(ctx))
	var exists bool
	err = policy.Do(ctx, func(func()) (err error) {
		exists, err = c.awaitPipeline(ctx)
		return err
	})
	if err != nil || !exists {
		return err
	}
	for {
		c.stops.SetDestination(c.destinationID)
		err := c.serve(ctx, policy)
		if err == nil {
			c.stops.RunsWell(ctx, c.cluster)
		}
		if !errors.Is(err, errReplaced) {
			return err
		}
		c.config.Logger.Info("the destination was restored or replaced; going on from its checkpoint", "group", c.group())
	}
}

// serve runs sessions as a member of the destination's group.
func (c *consumer) serve(ctx context.Context, policy retry.Policy) error {
	if c.config.Consistency == KeyConsistency {
		return policy.Do(ctx, func(progressed func()) error {
			return c.inSession(ctx, progressed, func(s *session) error { return s.share(ctx) })
		})
	}
	election, err := c.cluster.Join(c.group(), c.pipeline.CutsTopic(), c.config.Logger)
	if err != nil {
		return err
	}
	defer election.Leave()
	mayStandBy := c.mayStandBy
	if c.config.Once {
		mayStandBy = election.NoSpare
	}
	return policy.Do(ctx, func(progressed func()) error {
		return election.Lead(ctx, mayStandBy, func(ctx context.Context) error {
			return c.inSession(ctx, progressed, func(s *session) error { return s.follow(ctx, election) })
		})
	})
}

func (c *consumer) group() string { return c.pipeline.ConsumerGroup(c.destinationID) }

func (c *consumer) openDestination(ctx context.Context) (*destination.Destination, error) {
	return dialects.Open(ctx, c.config.DestURL, destination.Config{
		Pipeline: string(c.pipeline), Shared: c.config.Consistency == KeyConsistency, ParkRejected: c.config.ParkRejected,
		SkipTriggers: c.config.SkipTriggers, DropColumns: c.config.DropColumns, Logger: c.config.Logger,
		Values: destination.Values{CutTimes: c.config.CutTimes, TimeZone: c.config.DestTimeZone, BadText: c.config.OnBadText},
		Naming: destination.Naming{Template: c.config.DestTable, Rules: c.rules, Case: c.config.DestCase},
	})
}

// awaitPipeline waits for the producer's first commit. With Once it reports false instead.
func (c *consumer) awaitPipeline(ctx context.Context) (bool, error) {
	for told := false; ; told = true {
		state, err := c.readState(ctx, 1)
		if err != nil || state.Cut > 0 {
			return true, err
		}
		if !told {
			c.config.Logger.Warn("the pipeline has published nothing yet; start its producer, or check LSNFLOW_PIPELINE", "pipeline", c.pipeline)
		}
		if c.config.Once {
			return false, nil
		}
		if err := retry.Sleep(ctx, 250*time.Millisecond); err != nil {
			return false, err
		}
	}
}

// readState returns a state with at least a certain cut, if there is one. It waits for a producer's open transaction
// only if the settled state is older than that, or with Once.
func (c *consumer) readState(ctx context.Context, atLeast int64) (*control.State, error) {
	if !c.config.Once {
		if state, err := c.pipeline.ReadSettledState(ctx, c.cluster); err != nil || state.Cut >= atLeast {
			return state, err
		}
	}
	return c.pipeline.ReadState(ctx, c.cluster)
}

// reopenDestination makes every error one to retry: these settings have worked, and a server that is starting up refuses logins too.
func (c *consumer) reopenDestination(ctx context.Context) (*destination.Destination, error) {
	dest, err := c.openDestination(ctx)
	if err != nil {
		return nil, fmt.Errorf("reconnect to the destination: %s", err.Error())
	}
	return dest, nil
}

func (c *consumer) inSession(ctx context.Context, progressed func(), work func(*session) error) error {
	dest, err := c.reopenDestination(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = dest.Close() }()
	progressed = c.stops.Watching(ctx, c.cluster, progressed)
	s := &session{worker: c, config: &c.config, dest: dest, progressed: progressed, byTopic: map[string]*table{}}
	s.stager = &stager{dest: dest, byTopic: s.byTopic, committed: s.noteCommit}
	err = s.open(ctx)
	if err == nil {
		if !slices.ContainsFunc(s.tables, (*table).hasUnread) {
			c.stops.RunsWell(ctx, c.cluster) // there may be nothing to commit for long
		}
		s.recordCommits(ctx)
		err = work(s)
		// A conflict that the next session will wait out is no failure.
		if failure := s.stager.writer.wait(); c.refused == nil {
			err = cmp.Or(failure, err)
		}
	}
	if errors.Is(err, destination.ErrFenced) {
		// Leave time for the group to say so, or this worker would fence its successor in turn.
		_ = retry.Sleep(ctx, 2*kafka.Heartbeat)
	}
	return err
}
