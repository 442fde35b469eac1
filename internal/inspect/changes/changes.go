// Package changes reads a table's changes straight from the source, and prints changes for people and for scripts.
package changes

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Change is what one row went through.
type Change struct {
	Table *schema.Table
	// KeysMayOverlap is as source.Table has it.
	KeysMayOverlap bool
	Op             schema.Op
	Before, After  schema.Row
	// LSN and Time are those of the commit. Either is zero if it is not known.
	LSN  schema.LSN
	Time time.Time
}

func (c Change) key() schema.Row {
	if c.After != nil {
		return c.Table.KeyOf(c.After)
	}
	return c.Table.KeyOf(c.Before)
}

// Read calls handle for each change of a table, named as a user writes it, in source order. The rows are reused once
// handle returns. guard decides which columns and rows are left out, and what is redacted. choice may be nil.
func Read(ctx context.Context, from *source.Source, choice source.Choice, table string, guard *withhold.Guard, query source.Query, handle func(Change) error) error {
	views, err := findPolledViews(ctx, from, choice, table)
	if err != nil || from.Unready != nil {
		return cmp.Or(err, from.Unready)
	}
	query.Find = func(catalog *source.Catalog) (*source.Origin, error) {
		withViews := *catalog
		withViews.Tables = slices.Concat(catalog.Tables, views)
		if err := guard.Examine(ctx, from.Database, &withViews); err != nil {
			return nil, err
		}
		return findTable(catalog, table)
	}
	var mayOverlap bool
	query.Choose = func(origin *source.Origin, recording source.Recording) (*source.Table, error) {
		chosen, err := choose(guard, from.Database.Name(), origin, recording)
		if err != nil {
			return nil, err
		}
		for _, warning := range chosen.Warnings {
			query.Logger.Warn(warning.Error())
		}
		mayOverlap = chosen.KeysMayOverlap()
		return chosen, nil
	}
	return from.History.Browse(ctx, query, func(t *source.Table, c *source.Change) error {
		if t.View.Filters() && !t.View.Cross(&c.Event).Shown {
			return nil
		}
		t.View.Redact(c.Before)
		t.View.Redact(c.After)
		return handle(Change{Table: t.Redacted(), KeysMayOverlap: mayOverlap, Op: c.Op, Before: c.Before, After: c.After, LSN: c.CommitLSN, Time: c.SourceTime})
	})
}

func choose(guard *withhold.Guard, database string, origin *source.Origin, recording source.Recording) (*source.Table, error) {
	guarded := withhold.Table{Origin: origin}
	chosen, err := guard.Selection(guarded).Choose(database, origin, recording, nil)
	if err != nil {
		return nil, err
	}
	guarded.Stored = guard.Stored(origin)
	if err := guard.Restrict(guarded, chosen); err != nil {
		return nil, err
	}
	return chosen, guard.CheckHashKey(guarded, chosen)
}

// findTable prefers a table that has just the letter case that was written.
func findTable(catalog *source.Catalog, name string) (*source.Origin, error) {
	patterns, err := match.Tables("TABLE", []string{name})
	if err != nil {
		return nil, err
	}
	written, _ := match.ParseTable(name) // zero for a wildcard
	found := slices.DeleteFunc(slices.Clone(catalog.Tables), func(t *source.Origin) bool { return !patterns.Table(t.Name) })
	if at := slices.IndexFunc(found, func(t *source.Origin) bool { return t.Name == written }); at >= 0 {
		found = found[at : at+1]
	}
	switch {
	case len(found) == 0:
		return nil, fault.Settings("database %s has no table %s that the login can see", catalog.Database, name).
			Fix("write %s.table, or grant SELECT on it", catalog.Qualifier())
	case len(found) > 1:
		return nil, fault.Settings("%s matches %d tables, such as %s and %s", name, len(found), found[0].Name, found[1].Name).Fix("name one")
	case found[0].Feed == nil && catalog.Engine == schema.MySQL:
		return nil, fault.New(fault.NotCaptured, "%s is named like the copy that an online schema change makes, so its changes are not read", found[0].Name).
			Fix("name the table itself")
	case found[0].Feed == nil:
		return nil, fault.New(fault.NotCaptured, "table %s does not have CDC enabled, so it has no history", found[0].Name).
			Fix("run `lsnflow enable %s` to begin one", found[0].Name)
	}
	return found[0], nil
}

// ReadNet shows one change for each key of those that read gives.
func ReadNet(ctx context.Context, read func(handle func(Change) error) error, show func(Change) error) error {
	net, err := OpenNet(ctx)
	if err != nil {
		return err
	}
	defer net.Close()
	if err := read(net.Add); err != nil {
		return err
	}
	return net.Each(ctx, show)
}
