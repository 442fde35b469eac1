package reconcile

import (
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Captures returns how the producer's next start captures each table, or nil if CDC serves them all.
func Captures(state *control.State, set *rules.Set) source.Choice {
	return newCaptures(state, set, false)
}

// RecordedCaptures is like Captures, but leaves each published table with the method that it has.
func RecordedCaptures(state *control.State, set *rules.Set) source.Choice {
	return newCaptures(state, set, true)
}

// captures implements source.Choice.
type captures struct {
	rules *rules.Set
	// byID and byName hold the tables that are published or paused.
	byID         map[int64]*control.Table
	byName       map[schema.TableName]*control.Table
	keepRecorded bool
}

func newCaptures(state *control.State, set *rules.Set, keepRecorded bool) source.Choice {
	c := &captures{rules: set, byID: map[int64]*control.Table{}, byName: map[schema.TableName]*control.Table{}, keepRecorded: keepRecorded}
	onlyCDC := !set.HasPolledTables()
	for _, t := range state.Tables {
		onlyCDC = onlyCDC && t.Method() == rules.CDC
		if t.Phase != control.Retired || t.Pause != nil {
			c.byID[t.SourceID] = t
			c.byName[t.Name] = t
		}
	}
	if onlyCDC {
		return nil
	}
	return c
}

// recordOf returns nil for a table that is neither published nor paused.
func (c *captures) recordOf(origin *source.Origin) *control.Table {
	if record := c.byID[origin.ID]; record != nil {
		return record
	}
	return c.byName[origin.Name]
}

func (c *captures) names(origin *source.Origin) []schema.TableName {
	if record := c.byID[origin.ID]; record != nil {
		return []schema.TableName{record.Name, origin.Name}
	}
	return []schema.TableName{origin.Name}
}

// Capture goes on polling a table that has lost its entry, as with a lost file, until the log has its changes.
func (c *captures) Capture(origin *source.Origin) rules.Capture {
	record, names := c.recordOf(origin), c.names(origin)
	var recorded rules.Capture
	if record != nil && record.Polling != nil {
		recorded = record.Polling.Capture
	}
	wanted := c.rules.Capture(names...)
	switch {
	case record != nil && c.keepRecorded:
		return recorded
	case origin.View && !c.rules.NamesView(names...):
		return recorded
	case wanted.Method == "" && !origin.Tracked:
		return recorded
	}
	return wanted
}

func (c *captures) NeedsLog(catalog *source.Catalog) bool {
	moved := map[*control.Table]bool{}
	for _, origin := range catalog.Tables {
		capture := c.Capture(origin)
		if capture.Polls() {
			moved[c.recordOf(origin)] = true
		} else if (origin.Tracked || capture.Method != "") && c.rules.Filter.Takes(c.names(origin)...) {
			return true
		}
	}
	for _, record := range c.byName {
		if record.Polling == nil && !moved[record] {
			return true
		}
	}
	return false
}

func (c *captures) Missing(catalog *source.Catalog) (names []schema.TableName) {
	found := map[*control.Table]bool{}
	for _, origin := range catalog.Tables {
		found[c.recordOf(origin)] = true
	}
	for name, record := range c.byName {
		if record.Method() != rules.CDC && !found[record] {
			names = append(names, name)
		}
	}
	return names
}

// changesMethod reports whether a table's cursor is of another method than the one that it now has.
func (t *Table) changesMethod() bool {
	return t.Stored != nil && t.Origin != nil && t.Stored.Method() != t.Origin.Method()
}

// isPolled reports whether a stored table is polled, or is about to be.
func (p *Plan) isPolled(record *control.Table) bool {
	return record.Polling != nil || slices.ContainsFunc(p.in.Catalog.Tables, func(origin *source.Origin) bool {
		return origin.Polled() && (origin.ID == record.SourceID || origin.Name == record.Name)
	})
}
