package cdc

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// browser is a source.Query under way.
type browser struct {
	source.Query
	method *Method
	server source.Server
	table  *changeTable
	zone   zone
}

// Browse implements source.History.
func (m *Method) Browse(ctx context.Context, query source.Query, handle func(*source.Table, *source.Change) error) (err error) {
	b := browser{Query: query, method: m}
	if b.server, err = m.db.Server(ctx); err != nil {
		return err
	}
	if b.From != nil && b.To != nil && b.From.After(*b.To, b.server) {
		return fault.Settings("--from lies after --to").Fix("swap them")
	}
	if _, err := b.findTable(ctx); err != nil {
		return err
	}
	last, err := b.lastLSN(ctx)
	if err != nil {
		return err
	}
	// The wait may have let capture begin, or cleanup move on.
	origin, err := b.findTable(ctx)
	if err != nil {
		return err
	}
	first, err := b.chooseInstance(ctx, origin)
	if err == nil {
		b.zone, err = m.zoneFrom(ctx, first)
	}
	for err == nil && first.Compare(last) <= 0 {
		first, err = b.readWindow(ctx, first, last, handle)
	}
	return err
}

func (b *browser) findTable(ctx context.Context) (*source.Origin, error) {
	catalog, err := b.method.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return b.Find(catalog)
}

// lastLSN waits for capture only if it has not yet passed the end of the range.
func (b *browser) lastLSN(ctx context.Context) (schema.LSN, error) {
	m := b.method
	if b.To != nil {
		captured, err := m.Latest(ctx)
		if err != nil {
			return schema.LSN{}, err
		}
		end, err := m.commitThroughPoint(ctx, *b.To, b.server)
		if err != nil || end.LSN.Compare(captured) < 0 || end.LSN == b.To.LSN && !end.LSN.IsZero() {
			return end.LSN, err
		}
	}
	if b.Wait == nil {
		wait, err := m.IdleBarrierTime(ctx)
		if err != nil {
			return schema.LSN{}, err
		}
		b.Wait = &wait
	}
	captured, passed, err := m.Await(ctx, *b.Wait, func() {
		b.Logger.Info("waiting for capture to reach the present; --wait 0 skips this", "at_most", *b.Wait)
	})
	if err == nil && !passed {
		b.Logger.Warn("capture is not known to have reached the present, so the latest changes may be missing", "captured_lsn", captured)
	}
	if err != nil || b.To == nil {
		return captured, err
	}
	end, err := m.commitThroughPoint(ctx, *b.To, b.server)
	return end.LSN, err
}

// chooseInstance takes the newest capture instance that serves the whole range, and returns the first LSN to read.
func (b *browser) chooseInstance(ctx context.Context, origin *source.Origin) (first schema.LSN, err error) {
	instances := feedOf(origin).started()
	if len(instances) == 0 {
		return first, fault.New(fault.Unavailable, "capture of %s has not begun", origin.Name).Fix("check that the capture job runs (`lsnflow doctor`)")
	}
	if b.From != nil {
		before, err := b.method.commitBeforePoint(ctx, *b.From, b.server)
		if err != nil {
			return first, err
		}
		first = slices.MaxFunc([]schema.LSN{before.LSN.Next(), b.From.LSN}, schema.LSN.Compare)
	}
	instance, newest := instances[0], instances[len(instances)-1]
	if newest.Start.Compare(first) <= 0 || newest.Start.Compare(instance.Start) <= 0 {
		instance = newest
	} else {
		b.Logger.Warn("reading the older capture instance; for the newer one's columns, give --from its start", "start", newest.Start)
	}
	if first.Compare(instance.Start) < 0 {
		first = instance.Start
		if b.From != nil {
			b.Logger.Warn("--from lies before the captured history, so this starts at its beginning", "lsn", first)
		}
	}
	table, err := b.Choose(origin, instance)
	if err == nil {
		b.table = bind(table)
	}
	return first, err
}

// readWindow reads the changes of some commits from first on, and returns where to go on.
func (b *browser) readWindow(ctx context.Context, first, last schema.LSN, handle func(*source.Table, *source.Change) error) (schema.LSN, error) {
	commits, err := b.method.commits(ctx, first, mostWindowCommits)
	if err != nil {
		return first, err
	}
	w := window{commits: commits}
	if len(commits) == mostWindowCommits && w.last().LSN.Compare(last) < 0 {
		last = w.last().LSN
	}
	read := b.method.newChangeRead(ctx, b.table, source.Position{LSN: first}, last, func(c *change) error {
		c.SourceTime = time.Time{}
		if at := w.search(c.CommitLSN); at < len(commits) && commits[at].LSN == c.CommitLSN {
			c.SourceTime = b.zone.time(commits[at])
		}
		return handle(b.table.Table, &c.Change)
	})
	err = b.method.changes(ctx, read)
	// Cleanup can also leave half of an update, so it is looked for even after an error.
	marks, marksErr := b.method.marks(ctx)
	if start := marks.starts[b.table.instance.ID]; marksErr == nil && (start.IsZero() || start.Compare(first) > 0) {
		return first, fault.New(fault.Unavailable, "changes of %s from LSN %s on were removed while they were being read, so the output "+
			"is incomplete", b.table.Name, first).Fix("run the command again")
	}
	return last.Next(), cmp.Or(err, marksErr)
}
