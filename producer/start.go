package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// start fences every earlier producer, and only then reads the state that the last of them left. It finds every problem
// before it creates anything, and ends with a commit of all that it has decided.
func (s *session) start(ctx context.Context) (err error) {
	w, began := s.worker, time.Now()
	if s.out, err = w.newPublisher(ctx); err != nil {
		return err
	}
	state, err := w.pipeline.ReadState(ctx, w.cluster)
	if err != nil {
		return err
	}
	if err := w.chooseSource(ctx, state); err != nil {
		return err
	}
	in := reconcile.Input{
		State: state, Rules: w.rules, Guard: withhold.New(state, w.rules), Pipeline: w.pipeline, Namer: w.namer,
		ResyncOnGap: w.config.ResyncOnGap, StreamNewColumns: w.config.StreamNewColumns,
	}
	if err := s.placeCheckpoint(ctx, &in); err != nil {
		return err
	}
	plan, err := s.plan(ctx, &in)
	if err != nil {
		return err
	}
	topics := &eventTopics{worker: w, plan: plan}
	if err := topics.check(ctx); err != nil {
		return err
	}
	if err := plan.Err(); err != nil {
		return err
	}
	if s.out.tables, err = topics.prepare(ctx, s.out.tx); err != nil {
		return err
	}
	if err := s.follow(ctx, in, plan); err != nil {
		return err
	}
	s.loader = &loader{worker: w, out: s.out, commands: s.commands, capture: s.capture, cascades: s.cascades, began: began}
	s.cascades.capture = s.capture
	s.checker = &checker{worker: w, out: s.out, capture: s.capture}
	for _, record := range in.Guard.Records(w.pipeline) {
		if err := s.out.tx.produce(ctx, record, s.out.tx.record); err != nil {
			return err
		}
	}
	s.commands.resyncs = nil
	s.lastAudit = time.Now()
	if err := s.out.commit(ctx); err != nil {
		return err
	}
	w.log.Info("publishing", "tables", len(s.out.tables), "lsn", s.out.checkpoint.LSN, "cut", s.out.checkpoint.Cut)
	return nil
}

// chooseSource settles which tables are polled, and whether any needs the log.
func (w *worker) chooseSource(ctx context.Context, state *control.State) error {
	chosen, err := w.connected.Choosing(ctx, reconcile.Captures(state, w.rules))
	if err != nil {
		return err
	}
	w.source = chosen
	w.readsLog.Store(!chosen.Unlogged)
	return chosen.Unready
}

// placeCheckpoint takes the stored checkpoint, or makes one: for a first run, or in a new epoch.
func (s *session) placeCheckpoint(ctx context.Context, in *reconcile.Input) error {
	w, state := s.worker, in.State
	cuts := s.topics.Cuts
	if err := w.pipeline.CheckDatabase(state.Checkpoint, w.source.Database.Name()); err != nil {
		return err
	}
	ends, err := w.cluster.EndOffsets(ctx, cuts.Name)
	if err != nil {
		return err
	}
	in.Checkpoint = state.Checkpoint
	at := &in.Checkpoint
	at.Database = w.source.Database.Name()
	at.CutsTopicID, at.CutsOffset = cuts.ID, ends[cuts.Name][0]
	at.Filter = &control.Filter{Tables: w.config.Tables, ExcludeTables: w.config.ExcludeTables}
	if state.Cut > 0 && state.CutsTopicID != cuts.ID {
		w.warnOnce(fault.New(fault.Advice, "topic %s was re-created", cuts.Name).Fix("a consumer that had not read all of it will need a rebuild"))
	}

	var lastCutAt time.Time
	if state.Cut == 0 {
		var last control.Cut
		if last, lastCutAt, err = w.pipeline.LastCut(ctx, w.cluster, at.CutsOffset); err != nil {
			return err
		}
		at.Epoch = last.Epoch
		at.Cut = last.Number
		at.Generation = last.Generation
		s.filtersBeforeLoss = last.Filters
	}
	if s.commands, err = openCommands(ctx, w.cluster, s.topics.Commands, at, lastCutAt); err != nil {
		return err
	}
	in.Resyncs = s.commands.resyncs
	return w.findEpoch(ctx, in)
}

// findEpoch begins a new one if no table can go on from the checkpoint.
func (w *worker) findEpoch(ctx context.Context, in *reconcile.Input) error {
	state, at := in.State, &in.Checkpoint
	lineage, err := w.source.Lineage(ctx)
	if err != nil {
		return err
	}
	at.Lineage = cmp.Or(lineage, at.Lineage)
	at.Unlogged = w.source.Unlogged
	if at.Unlogged {
		at.Window = nil
	} else if state.Unlogged {
		// No table needs the changes since the log was last read.
		if at.Progress, err = w.source.Method.Begin(ctx, nil); err != nil {
			return err
		}
	}
	var from *source.Point
	switch {
	case at.Cut == 0:
		from = w.startFrom
		in.Backdated = from != nil
	case state.Cut == 0:
		in.Broken = "topic " + w.pipeline.StateTopic() + " is empty though the pipeline has published, so its position is lost, and with it the record of what was withheld"
	default:
		_, err := w.source.Method.Assess(ctx, at.Progress, nil)
		if !errors.Is(err, source.ErrRestored) && !state.WasRestored(lineage) {
			return err
		}
		in.Broken = source.BreakCause(err,
			fmt.Sprintf("database %s was restored or replaced, or its capture set up anew, since LSN %s was published", state.Database, state.LSN))
	}
	at.Epoch++
	at.Progress, err = w.source.Method.Begin(ctx, from)
	return err
}

// plan reads the source and the registry, and decides on each table.
func (s *session) plan(ctx context.Context, in *reconcile.Input) (_ *reconcile.Plan, err error) {
	w := s.worker
	if in.Catalog, err = w.source.Method.Catalog(ctx); err != nil {
		return nil, err
	}
	if err := in.Guard.Examine(ctx, w.source.Database, in.Catalog); err != nil {
		return nil, err
	}
	if in.State.Cut == 0 && in.Broken != "" {
		if err := w.recoverWithheld(ctx, in, s.filtersBeforeLoss); err != nil {
			return nil, err
		}
	}
	plan := reconcile.Pair(*in)
	standings, err := w.source.Method.Assess(ctx, plan.At, plan.Subjects())
	if plan.CatchUp && errors.Is(err, source.ErrRestored) {
		plan.LosePause()
		standings, err = w.source.Method.Assess(ctx, plan.At, plan.Subjects())
	}
	if err != nil {
		return nil, err
	}
	w.cluster.Registry.Forget()
	if err := kafka.AskRegistry(ctx, plan.Tables, w.readPublished); err != nil {
		return nil, err
	}
	plan.Decide(standings)
	w.warn(plan)
	for _, t := range plan.Tables {
		if err := w.checkTable(ctx, t); fault.Permanent(err) {
			t.Fail(err)
		} else if err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func (w *worker) warn(plan *reconcile.Plan) {
	for _, advice := range plan.Advice {
		w.warnOnce(advice)
	}
	for _, table := range plan.Withheld {
		if !table.Listed && w.rules.Filter.Takes(table.Name) {
			w.warnOnce(withhold.StaysWithheld(table.Name, table.Suspected))
		}
	}
	for _, t := range plan.Tables {
		if t.Source != nil {
			for _, warning := range t.Source.Warnings {
				w.warnOnce(warning)
			}
		}
	}
}

// follow opens the capture of the planned tables, and has the next commit store each record that has changed.
func (s *session) follow(ctx context.Context, in reconcile.Input, plan *reconcile.Plan) (err error) {
	w, out := s.worker, s.out
	out.checkpoint = in.Checkpoint
	out.checkpoint.Progress = plan.At
	out.filters = control.PinFilters(plan.Records())
	s.cascades = newCascades(in.Catalog.ForeignKeys, out)
	options := source.Options{Warn: w.warnOnce, Takes: func(name schema.TableName) bool { return w.rules.Filter.Takes(name) }, Cascaded: s.cascades.note}
	s.news = make(chan struct{}, 1)
	options.Notify = s.notify
	if plan.CatchUp {
		out.catchUp = &catchUp{pipeline: in.State.Checkpoint}
		options.Until = &in.State.Progress
	}
	s.catchUpWaits = plan.CatchUpWaits
	streams := make([]*source.Stream, len(plan.Tables))
	for i, t := range out.tables {
		planned := plan.Tables[i]
		t.stream = &source.Stream{
			Table: t.source, Cursor: &t.record.Cursor, Remedy: planned.Remedy, Loads: planned.Load != "", Changed: func() { out.noteChange(t) },
		}
		streams[i] = t.stream
	}
	if s.capture, err = w.source.Method.Open(ctx, in.Catalog, plan.At, streams, options); err != nil {
		return err
	}
	for i, t := range slices.Concat(plan.Tables, plan.Others) {
		w.logDecision(t, plan)
		if t.Record.Redefines(t.Stored) {
			out.checkpoint.Generation++
		}
		published := i < len(plan.Tables)
		if plan.CatchUp && !published {
			out.catchUp.waiting = append(out.catchUp.waiting, t.Record)
		}
		switch {
		case reflect.DeepEqual(t.Record, t.Stored):
			continue
		case published:
			out.save(out.tables[i])
		default:
			out.save(&table{record: t.Record})
		}
	}
	return nil
}

func (w *worker) logDecision(t *reconcile.Table, plan *reconcile.Plan) {
	log := w.log.With("table", t.Record.Name)
	if t.Paused() {
		log.Info("no longer publishing a table that the settings leave out")
	}
	if t.Source == nil {
		return
	}
	if plan.CatchUp {
		log.Info("publishing the changes that a table missed while the settings left it out", "after", plan.At.LSN)
	}
	if t.Gap != nil {
		log.Warn("going on past a gap", "cause", t.Gap.Cause, "resync", t.Remedy == source.Resync)
	}
	if t.Stored != nil && t.Stored.ValueSchemaID != t.Record.ValueSchemaID {
		log.Info("following a schema change", "schema_id", t.Record.ValueSchemaID)
	}
	if t.Load != "" {
		log.Info("loading", "why", t.Load, "estimated_rows", t.Record.EstimatedRows)
	}
	// A load refuses such a table.
	if err := w.source.Database.CheckIndex(t.Source); err != nil && t.Record.Phase != control.Loading {
		w.warnOnce(err)
	}
}
