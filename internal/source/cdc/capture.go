package cdc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source"
)

// capture implements source.Capture.
type capture struct {
	method  *Method
	options source.Options
	streams []*stream
	// version is that of the catalog which the streams come from.
	version uint64
	// readsMasked is true if a published column has a mask, which the login sees through.
	readsMasked bool
	clock       commitClock
	still       stillLog

	// at is the confirmed progress, and window follows it.
	at     source.Progress
	window window
	// emitting is the stream whose change at position is being emitted, and emitted is true once the whole window has been.
	emitting *stream
	position source.Position
	emitted  bool
	// lastCommits and lastChanges are the size of the last window that had any commit.
	lastCommits, lastChanges int
}

// stream is a table that a capture reads.
type stream struct {
	*source.Stream
	changes *changeTable
	// auditedRows is the server's row count at the last audit.
	auditedRows int64
	recount     *recount
	// outdatedUntil ends the Cursor's Outdated.
	outdatedUntil *source.Barrier
}

// Open implements source.Method.
func (m *Method) Open(ctx context.Context, catalog *source.Catalog, at source.Progress, tables []*source.Stream, options source.Options) (source.Capture, error) {
	server, err := m.db.Server(ctx)
	if err != nil {
		return nil, err
	}
	c := &capture{method: m, options: options, version: catalog.Version, at: at, clock: commitClock{method: m, offset: server.UTCOffset}}
	for _, table := range tables {
		origin := table.Table.Origin
		s := &stream{Stream: table, changes: bind(table.Table), auditedRows: origin.Rows}
		// A load may yet follow an accepted loss, when the evidence is gone.
		if (s.Loads || s.Remedy != source.NoRemedy) && changedUnseen(origin, s.Cursor, at.LSN) {
			s.Cursor.Outdated = true
		}
		if s.Remedy != source.NoRemedy {
			s.Cursor.Size = nil
			s.Cursor.RowsMoved = false
			s.Cursor.Recheck = nil
		}
		if s.Remedy == source.Resync {
			s.Cursor.ResyncedThrough = feedOf(origin).size.CountedAfter
		}
		s.changes.resyncedThrough = s.Cursor.ResyncedThrough
		s.comparePartitions(feedOf(origin).size)
		c.readsMasked = c.readsMasked || len(s.changes.maskedColumns(origin.Visibility)) > 0
		c.streams = append(c.streams, s)
	}
	return c, nil
}

// Next ends the window before any second capture instance starts, so one instance serves each table in it.
func (c *capture) Next(ctx context.Context, changes int) (more bool, err error) {
	if err := c.judgeRecounts(ctx); err != nil {
		return false, err
	}
	if err := c.passOutdated(ctx); err != nil {
		return false, err
	}
	limit := nextWindowCommits(c.lastCommits, c.lastChanges, changes)
	unfinished := c.at.Window
	if unfinished != nil {
		limit = mostWindowCommits // it must hold all commits of that one
	}
	c.window, err = c.method.windowAfter(ctx, c.at, limit)
	if err != nil {
		return false, err
	}
	w := &c.window
	if unfinished != nil {
		w.endBefore(unfinished.Last)
		w.commits = append(w.commits, commit{LSN: unfinished.Last, Clock: unfinished.Clock})
	}
	if until := c.options.Until; until != nil {
		w.endBefore(until.LSN.Next())
		if len(w.commits) == 0 {
			c.at = *until
			return false, fmt.Errorf("the tables have caught up: %w", source.ErrReopen)
		}
	}
	if unfinished != nil || len(w.commits) == 0 {
		return w.more, nil
	}
	for _, s := range c.streams {
		if s.Cursor.Successor != nil {
			w.endBefore(s.Cursor.Successor.Start)
		}
	}
	if len(w.commits) == 0 {
		return false, fmt.Errorf("a second capture instance takes over: %w", source.ErrReopen)
	}
	return w.more, nil
}

// Read goes table by table, in one batch.
func (c *capture) Read(ctx context.Context, emit func(table int, change *source.Change) error) error {
	w := &c.window
	if len(w.commits) == 0 {
		return nil
	}
	if err := c.clock.cover(ctx, c.at, w.commits); err != nil {
		return err
	}
	instances := make([]*Instance, len(c.streams))
	for i, s := range c.streams {
		instances[i] = s.changes.instance
	}
	changed, err := c.method.changed(ctx, instances, c.at.LSN, w.last().LSN)
	if err != nil {
		return err
	}
	slices.Sort(changed)
	c.lastCommits, c.lastChanges = len(w.commits), 0
	var reads []*changeRead
	for _, table := range changed {
		if after, unread := c.resumeAfter(c.streams[table]); unread {
			reads = append(reads, c.method.newChangeRead(ctx, c.streams[table].changes, after, w.last().LSN, c.emitter(table, emit)))
		}
	}
	err = c.method.changes(ctx, reads...)
	if fault.Permanent(err) {
		// Cleanup or DDL during the read would explain it, and has a better remedy.
		return cmp.Or(c.confirmRead(ctx), err)
	}
	if err != nil {
		return err
	}
	c.emitting = nil
	c.emitted = true
	return nil
}

// resumeAfter says where a table's changes in the window begin, unless an earlier session has published all of them.
func (c *capture) resumeAfter(s *stream) (after source.Position, unread bool) {
	after = source.Position{LSN: c.at.LSN.Next()}
	if unfinished := c.at.Window; unfinished != nil {
		switch s.Table.Name.Compare(unfinished.Table) {
		case -1:
			return after, false
		case 0:
			after = unfinished.Position
		}
	}
	// Rows that outlived a cleanup have holes between them, and would undo a resync.
	if start := s.Cursor.Recording.Start; start.Compare(after.LSN) > 0 {
		after = source.Position{LSN: start}
	}
	return after, true
}

// emitter completes each of a table's changes, and notes its place for Confirm.
func (c *capture) emitter(table int, emit func(int, *source.Change) error) func(*change) error {
	s, w := c.streams[table], &c.window
	var (
		current commit
		utc     time.Time
	)
	return func(change *change) error {
		if change.CommitLSN != current.LSN {
			current = w.commits[w.search(change.CommitLSN)]
			utc = c.clock.utc(current)
		}
		change.SourceTime = utc
		change.Outdated = s.Cursor.Outdated
		s.count(change.Op, current)
		c.emitting, c.position = s, change.position
		c.lastChanges++
		return emit(table, &change.Change)
	}
}

func (c *capture) Confirm(ctx context.Context) (source.Progress, error) {
	if c.emitting == nil && !c.emitted {
		return c.at, nil
	}
	if err := c.confirmRead(ctx); err != nil {
		return c.at, err
	}
	last := c.window.last()
	if c.emitted {
		c.at = source.Progress{LSN: last.LSN, Clock: last.Clock, SourceTime: c.clock.utc(last)}
		c.emitted = false
	} else {
		c.at.Window = &source.Window{First: c.window.first, Last: last.LSN, Clock: last.Clock, Table: c.emitting.Table.Name, Position: c.position}
	}
	return c.at, nil
}

// confirmRead checks, after reading, that neither cleanup nor DDL got in the way. It covers idle tables too, since
// a table whose changes were all removed looks idle.
func (c *capture) confirmRead(ctx context.Context) error {
	marks, err := c.method.marks(ctx)
	if err != nil {
		return err
	}
	if marks.version != c.version {
		return source.ErrCatalogChanged
	}
	for _, s := range c.streams {
		if cleanedPast(marks.starts[s.Cursor.Recording.ID], s.Cursor.Recording, c.window.first) {
			return fmt.Errorf("cleanup reached the unread changes of %s: %w", s.Table.Name, retry.ErrStartOver)
		}
	}
	if c.readsMasked {
		return c.method.db.ConfirmUnmasked(ctx)
	}
	return nil
}

func (c *capture) Replay(ctx context.Context, table int, emit func(*source.Change) error) error {
	s := c.streams[table]
	keys := bind(s.Table.Narrowed())
	keys.resyncedThrough = s.changes.resyncedThrough
	from := source.Position{LSN: cmp.Or(s.Cursor.Recheck.From, keys.instance.Start)}
	read := c.method.newChangeRead(ctx, keys, from, c.at.LSN, func(change *change) error { return emit(&change.Change) })
	if err := c.method.changes(ctx, read); err != nil {
		return err
	}
	marks, err := c.method.marks(ctx)
	if err == nil && lostUnchecked(s.Cursor.Recheck, marks.starts[keys.instance.ID]) {
		return fmt.Errorf("cleanup reached the unchecked changes of %s: %w", s.Table.Name, retry.ErrStartOver)
	}
	return err
}

func (c *capture) Barrier(ctx context.Context) (*source.Barrier, error) {
	// slowBarrier is longer than a working capture job takes to pass one.
	const slowBarrier = time.Minute
	b, err := c.method.barrier(ctx)
	return &source.Barrier{Passed: func(ctx context.Context) (bool, error) {
		passed, err := b.passed(ctx, commit{LSN: c.at.LSN, Clock: c.at.Clock})
		if !passed && time.Since(b.taken) > slowBarrier {
			c.options.Warn(fault.New(fault.Advice, "the stream is slow to pass the present moment").
				Fix("check that SQL Server Agent and the capture job run (`lsnflow doctor`), and grant VIEW DATABASE STATE, " +
					"without which an idle database takes five minutes"))
		}
		return passed, err
	}}, err
}
