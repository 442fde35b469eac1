// Package producer publishes a database's changes to Kafka, exactly once.
package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lsnflow/lsnflow/internal/config/defaults"
	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/internal/stops"
	"github.com/lsnflow/lsnflow/internal/telemetry"
	"github.com/lsnflow/lsnflow/schema"
)

var (
	// ErrSettings matches Run's error when the Config is wrong.
	ErrSettings = fault.ErrSettings
	// ErrNeedsPerson matches Run's error when running again cannot help until someone has applied its remedy.
	ErrNeedsPerson = fault.ErrNeedsPerson
)

// Run publishes until ctx ends, which is a clean stop, or with Config.Once until it has caught up. It fails at once
// if it cannot connect; later it rides out every failure that can pass by itself. If another Run has the same
// pipeline, one of them stands by.
func Run(ctx context.Context, config Config) (_ Summary, err error) {
	reporter := stops.NewReporter(control.Producer, config.Pipeline, config.Kafka, config.Logger)
	defer func(ctx context.Context) { reporter.Stopped(ctx, err) }(ctx)
	w, err := newWorker(config)
	if err != nil {
		return Summary{}, err
	}
	w.stops = reporter
	ctx, stop := stall.Start(ctx, w.config.StallTimeout, w.log)
	defer stop()
	telemetry.From(ctx).WatchStalls(stall.From(ctx).Stalled)
	err = w.run(ctx)
	if ctx.Err() != nil && !config.Once && !fault.Permanent(err) {
		err = nil
	}
	return w.summary, err
}

// worker is what lasts through failures: settings, connections and counts. All else belongs to a session.
type worker struct {
	config    Config
	log       *slog.Logger
	pipeline  control.Pipeline
	namer     control.TopicNamer
	rules     *rules.Set
	startFrom *source.Point

	// source is connected as the present session reads it, and readsLog tells other goroutines whether that includes the log.
	connected, source *source.Source
	readsLog          atomic.Bool
	// quietTurn is when the last turn of a quiet session began.
	quietTurn atomic.Pointer[time.Time]

	// tableReaders has one for each of LoadReaders. Only the chunks of loads use more than the first.
	tableReaders []*tableReader
	cluster      *kafka.Cluster
	stops        *stops.Reporter
	warned       map[string]bool
	summary      Summary
	slowness     slowness
	throttle     *source.Throttle
	// lastMisfit is the error that ended the last session, if it was such a one.
	lastMisfit source.MisfitError
}

func newWorker(config Config) (*worker, error) {
	if config.SourceURL == "" {
		return nil, fault.Settings("LSNFLOW_SOURCE_URL is not set").Fix("give sqlserver://user:password@host:1433?database=NAME or mysql://user:password@host:3306/NAME")
	}
	if min(config.TopicPartitions, config.LoadRowsPerSecond, config.MaxEventBytes, config.LoadChunkRows, config.LoadReaders, config.CutEvents,
		int(config.PollInterval), int(config.StallTimeout)) < 0 {
		return nil, fault.Settings("a count, size or interval is negative").Fix("leave it out for the default")
	}
	if config.MaxEventBytes > largestEventLimit {
		return nil, fault.Settings("LSNFLOW_MAX_EVENT_BYTES is more than Kafka's requests hold").
			Fix("use %d MiB or less", largestEventLimit>>20)
	}
	if config.LoadReaders > defaults.MostLoadReaders {
		return nil, fault.Settings("LSNFLOW_LOAD_READERS is more than one producer can keep busy").Fix("use %d or fewer", defaults.MostLoadReaders)
	}
	config.TopicPartitions = cmp.Or(config.TopicPartitions, defaults.TopicPartitions)
	config.SchemaMode = cmp.Or(config.SchemaMode, schema.Lossless)
	config.MaxEventBytes = cmp.Or(config.MaxEventBytes, defaults.MaxEventBytes)
	config.PollInterval = cmp.Or(config.PollInterval, defaults.PollInterval)
	config.LoadChunkRows = cmp.Or(config.LoadChunkRows, defaults.LoadChunkRows)
	config.LoadReaders = cmp.Or(config.LoadReaders, defaults.LoadReaders)
	config.CutEvents = cmp.Or(config.CutEvents, defaults.CutEvents)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Kafka.Logger = cmp.Or(config.Kafka.Logger, config.Logger)

	w := &worker{config: config, log: config.Logger, throttle: source.NewThrottle(config.LoadRowsPerSecond), warned: map[string]bool{}}
	var errs [4]error
	w.pipeline, errs[0] = control.NewPipeline(config.Pipeline)
	w.namer, errs[1] = w.pipeline.TopicNamer(config.Topic, config.SchemaMode)
	w.startFrom, errs[2] = drivers.ParseStart(config.SourceURL, config.StartFrom)
	w.rules, errs[3] = rules.Compile(rules.Settings{
		Tables: config.Tables, ExcludeTables: config.ExcludeTables, SkipLoad: config.SkipLoad, AcceptRowSecurity: config.AcceptRowSecurity,
		Columns: config.Columns, ExcludeColumns: config.ExcludeColumns, KeyColumns: config.KeyColumns, File: config.TableFile,
		HashKey: config.HashKey,
	})
	return w, errors.Join(errs[:]...)
}

func (w *worker) run(ctx context.Context) (err error) {
	if w.connected, err = drivers.Connect(ctx, w.config.SourceURL, drivers.Options{CaptureWaits: w.log}); err != nil {
		return err
	}
	defer w.connected.Database.Close()
	for range w.config.LoadReaders {
		reader := newTableReader(ctx, w.config)
		defer reader.close()
		w.tableReaders = append(w.tableReaders, reader)
	}
	if w.cluster, err = kafka.Connect(ctx, w.config.Kafka); err != nil {
		return err
	}
	defer w.cluster.Close()
	if err := w.checkReady(ctx); err != nil {
		return err
	}
	if _, err := w.pipeline.EnsureTopics(ctx, w.cluster); err != nil {
		return err
	}
	election, err := w.cluster.Join(w.pipeline.ProducerID(), w.pipeline.StateTopic(), w.log)
	if err != nil {
		return err
	}
	defer election.Leave()
	defer w.watchSource(ctx)()

	mayStandBy := w.mayStandBy
	if w.config.Once {
		mayStandBy = election.NoSpare
	}
	return retry.For(w.config.Once, w.log, telemetry.From(ctx)).Do(ctx, func(progressed func()) error {
		// The election needs its topic, which may have been deleted.
		topics, err := w.pipeline.EnsureTopics(ctx, w.cluster)
		if err != nil {
			return err
		}
		return election.Lead(ctx, mayStandBy, func(ctx context.Context) error {
			s := &session{worker: w, topics: topics, progressed: w.stops.Watching(ctx, w.cluster, progressed)}
			stop := w.escalateMisfit(s.run(ctx))
			// A failure here is retried: the next session meets the same stop.
			return cmp.Or(w.publishDoubts(ctx, topics, stop), s.leaveGapToStart(stop))
		})
	})
}

// checkReady refuses a database without the log that the pipeline needs, before anything is created in Kafka.
func (w *worker) checkReady(ctx context.Context) error {
	if w.connected.Unready == nil {
		w.readsLog.Store(!w.rules.HasPolledTables())
		return nil
	}
	state, err := w.pipeline.ReadSettledState(ctx, w.cluster)
	if err != nil {
		return err
	}
	err = w.chooseSource(ctx, state)
	if _, lapsed := errors.AsType[*source.LapseError](err); lapsed && state.Cut > 0 {
		return nil // a session meets the same stop, and stores it
	}
	return err
}

// leaveGapToStart has a gap that a poll has found dealt with as any other, by the next session's start.
func (s *session) leaveGapToStart(stop error) error {
	if problem, ok := errors.AsType[*fault.Problem](stop); ok && s.loader != nil {
		if cause, lost := source.LostPollsCause(problem.Doubt); lost {
			return fmt.Errorf("%s: %s: %w", problem.Table, cause, retry.ErrStartOver)
		}
	}
	return stop
}

// escalateMisfit stops at a value that does not fit its column even by a catalog that was just read again.
func (w *worker) escalateMisfit(err error) error {
	var misfit *source.MisfitError
	if !errors.As(err, &misfit) {
		w.lastMisfit = source.MisfitError{}
		return err
	}
	if *misfit == w.lastMisfit {
		return fault.New(fault.Value, "%s, as happens when the column is encrypted", misfit.Error()).
			Fix("list it in LSNFLOW_EXCLUDE_COLUMNS")
	}
	w.lastMisfit = *misfit
	return err
}

// warnOnce keeps each new session from repeating what the last one said.
func (w *worker) warnOnce(advice error) {
	message := advice.Error()
	if !w.warned[message] {
		w.warned[message] = true
		w.log.Warn(message)
	}
}
