package polled

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// trigger polls the log that a trigger fills with the keys of each write's old and new rows.
//
// Pruning always leaves the last entry that it has passed, and a new log begins with one. So no entry after a watermark
// is gone while the log's first entry is at or below it.
type trigger struct {
	db     *sqlserver.Database
	origin *source.Origin
}

// The gaps of a trigger.
const (
	triggerChanged = "its trigger was dropped, disabled or altered"
	logPruned      = "entries were removed from its trigger's log before they were read"
)

// mark is the zero value without a log.
func (g trigger) mark() source.Column {
	found := FeedOf(g.origin).Trigger
	if found == nil || found.Log == nil {
		return source.Column{}
	}
	return logMark(found.Log)
}

func logMark(log *source.Origin) source.Column {
	if version := findColumn(log, sqlserver.LogVersion); version.Name != "" {
		return version
	}
	return findColumn(log, sqlserver.LogTime)
}

func (g trigger) marks() marks {
	m := marksOf(g.db, FeedOf(g.origin).Trigger.Log.Name, g.mark(), g.origin.Capture)
	m.inUTC = true
	return m
}

func (g trigger) pin() source.Pin {
	found := FeedOf(g.origin).Trigger
	if found == nil {
		return source.Pin{}
	}
	return source.Pin{Name: found.Name, ID: found.ID, Created: found.Modified}
}

func (g trigger) unready() *fault.Problem {
	name, found := g.origin.Name, FeedOf(g.origin).Trigger
	switch {
	case g.origin.View:
		return viewError(g.origin)
	case found == nil:
		return fault.New(fault.NotCaptured, "table %s has no trigger of lsnflow's", name).Fix("run `lsnflow enable %s`", name)
	case found.Disabled:
		return fault.New(fault.NotCaptured, "trigger %s of table %s is disabled", found.Name, name).Fix("run `lsnflow enable %s`", name)
	case !isRowversion(g.mark().Type) && !isTime(g.mark().Type):
		log, _ := sqlserver.LogOf(found.Name)
		return fault.New(fault.SourceRights, "the source login cannot see table %s, the log of the trigger on %s", log, name).
			Fix("run `lsnflow enable %s --user LOGIN`, which grants the rights, and makes the log again if it was dropped", name)
	}
	return nil
}

func viewError(view *source.Origin) *fault.Problem {
	return fault.Settings("%s is a view, which cannot have `capture: %s`", view.Name, view.Capture.Method).
		Fix("give it `capture: compare` or `capture: column`")
}

// LogsKey reports whether a trigger's log has just the columns of a table's key, in their present types.
func LogsKey(log *source.Origin, t *source.Table) bool {
	logged := slices.DeleteFunc(slices.Clone(log.Columns), func(c source.Column) bool {
		return c.Name == sqlserver.LogVersion || c.Name == sqlserver.LogTime
	})
	return len(logged) == len(t.Key) && !slices.ContainsFunc(t.Key, func(i int) bool {
		c := findColumn(log, t.Columns[i].Name)
		return c.Type != t.Columns[i].Type || c.Collation != t.Columns[i].Collation
	})
}

func (g trigger) check(ctx context.Context, t *source.Table) error {
	log := FeedOf(g.origin).Trigger.Log
	if !LogsKey(log, t) {
		return fault.New(fault.NotCaptured, "the trigger on %s logs other columns or types than its key now has, and may make writes fail", g.origin.Name).
			Fix("run `lsnflow enable %s` and then `lsnflow resync %s`", g.origin.Name, t.Name)
	}
	if slices.ContainsFunc(t.Key, func(i int) bool { return slices.Contains(g.origin.Visibility.Masked, t.Columns[i].Name) }) {
		return fault.New(fault.HiddenValues, "the key of %s is masked, so a writer without UNMASK would log the mask", t.Name).
			Fix("give the table another capture")
	}
	if isTime(g.mark().Type) {
		return nil
	}
	return checkPrimary(ctx, g.db, t)
}

// firstEntry returns the mark of the log's first entry, or zero if it has none.
func (g trigger) firstEntry(ctx context.Context) (int64, error) {
	return g.marks().edge(ctx, "ASC", "1 = 1", nil)
}

func (g trigger) begin(ctx context.Context) (source.Watermark, error) {
	at, err := g.marks().begin(ctx)
	if err != nil {
		return at, err
	}
	first, err := g.firstEntry(ctx)
	if err == nil && first == 0 {
		err = fault.New(fault.NotCaptured, "the log of the trigger on %s has been emptied", g.origin.Name).
			Fix("run `lsnflow enable %[1]s`, and then `lsnflow resync %[1]s` if the table was published", g.origin.Name)
	}
	at.Mark = max(at.Mark, first)
	return at, err
}

func (g trigger) judge(ctx context.Context, standing *source.Standing) (err error) {
	at := standing.Cursor.Polling.Watermark
	if !standing.Cursor.Recording.Is(g.pin()) {
		standing.Gap = triggerChanged
		return nil
	}
	if rewound, err := g.marks().rewound(ctx, at); rewound || err != nil {
		standing.Gap = rewoundCause
		return err
	}
	if pruned, err := g.prunedPast(ctx, at); pruned || err != nil {
		standing.Gap = logPruned
		return err
	}
	return nil
}

func (g trigger) prunedPast(ctx context.Context, at source.Watermark) (bool, error) {
	first, err := g.firstEntry(ctx)
	// A clock that was set back takes the Mark below entries that have been read.
	return first == 0 || first > at.Mark && at.Overlap.HeldUntil.IsZero(), err
}

func (g trigger) poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	// The log's first entry has NULL for a key, which the table's own may not allow.
	entries := t.Narrowed()
	for i := range entries.Columns {
		entries.Columns[i].Nullable = true
	}
	poll, err := g.marks().poll(ctx, entries, from, limit)
	if err != nil {
		return poll, err
	}
	if len(poll.Rows) > 0 || poll.Next.Mark != from.Mark {
		pruned, err := g.prunedPast(ctx, from)
		if err != nil {
			return poll, err
		}
		if pruned {
			return poll, source.LostPolls(t.Name, logPruned)
		}
	}
	keys := t.Narrowed().Table
	for _, entry := range poll.Rows {
		if key := entry[:len(t.Key)]; sqlserver.RequireKey(keys, key) == nil {
			poll.Keys = append(poll.Keys, source.PolledKey{Key: key})
		}
	}
	poll.Rows = nil
	return poll, g.confirm(ctx, t)
}

// confirm checks that the trigger is as it was. A dropped table takes its trigger along, which is no gap.
func (g trigger) confirm(ctx context.Context, t *source.Table) error {
	var (
		was      = FeedOf(g.origin).Trigger
		disabled bool
		modified sql.NullTime
	)
	err := g.db.One(ctx, "read the trigger on "+g.origin.Name.String(), "SELECT is_disabled, modify_date FROM sys.triggers WHERE object_id = @p1",
		[]any{was.ID}, &disabled, &modified)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return source.ErrCatalogChanged
	case err == nil && (disabled || !modified.Time.Equal(was.Modified)):
		return source.LostPolls(t.Name, triggerChanged)
	}
	return err
}
