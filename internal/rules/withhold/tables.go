package withhold

import (
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// FindTables is the part of Examine that decides on whole tables. It asks the source nothing.
func (g *Guard) FindTables(catalog *source.Catalog) {
	present := catalog.ByID()
	gone := map[schema.TableName]*control.Withheld{}
	for id, record := range g.withheld {
		if table := present[id]; table != nil {
			record.Name = table.Name
		} else {
			gone[record.Name] = record
		}
	}
	for _, table := range catalog.Tables {
		if dropped := gone[table.Name]; dropped != nil {
			g.inherit(table, dropped)
		}
		switch {
		case g.Excludes(table):
			g.Withhold(table)
		case len(g.publishedAs[table.ID]) > 0:
			g.Release(table)
		case g.state.Table(table.Name) == nil && (g.earlierTables.Table(table.Name) || g.wasPassedOver(table)):
			g.Withhold(table)
		}
	}
	g.suspectRenamedTables(catalog, gone)
	// A wildcard stands for the tables that come and go under it, or their records would pile up.
	for _, record := range gone {
		if slices.ContainsFunc(g.rules.Filter.Exclude, func(p match.Pattern) bool { return !p.Exact() && p.Table(record.Name) }) {
			*record = control.Withheld{SourceID: record.SourceID}
		}
	}
}

// inherit passes a dropped table's record to the new table of its name. Its column ids mean nothing there, unless
// they stand for names.
func (g *Guard) inherit(table *source.Origin, dropped *control.Withheld) {
	record := g.recordOf(table)
	record.Whole = record.Whole || dropped.Whole
	rule := dropped.Rule
	for _, column := range dropped.Columns {
		if !table.HasColumnIDsOfNames() {
			column.ID = 0
		}
		record.Columns = append(record.Columns, column)
	}
	if !table.HasColumnIDsOfNames() {
		rule = rule.ByName()
	}
	g.Hold(table, rule)
	*dropped = control.Withheld{SourceID: dropped.SourceID}
}

// wasPassedOver serves a state that records no exclusions. A table that was captured before its checkpoint, and that
// it lacks, was left out on purpose.
func (g *Guard) wasPassedOver(table *source.Origin) bool {
	if g.state.Exclusions != nil || g.state.Cut == 0 || len(g.rules.Filter.Include) > 0 || !table.Started() || table.Polled() {
		return false
	}
	return table.Feed.Start().Compare(g.state.LSN) <= 0
}

// Excludes reports whether the settings exclude a table, under its name or one that it was published under.
func (g *Guard) Excludes(table *source.Origin) bool {
	return slices.ContainsFunc(g.namesOf(table), g.rules.Filter.Exclude.Table)
}

// Withholds reports whether a table is excluded. One that has never been published also stays back if it ever was.
func (g *Guard) Withholds(table *source.Origin) bool {
	record := g.withheld[table.ID]
	return g.Excludes(table) || (record != nil && record.Whole)
}

// Withhold keeps a table back until Release.
func (g *Guard) Withhold(table *source.Origin) { g.recordOf(table).Whole = true }

// Release forgets that a table was withheld. Its withheld columns stay so.
func (g *Guard) Release(table *source.Origin) {
	if record := g.withheld[table.ID]; record != nil {
		record.Whole = false
	}
}

// StaysWithheld is what to tell of a table that is withheld although the settings do not exclude it.
// suspected is true where it may only have been taken for another.
func StaysWithheld(table schema.TableName, suspected bool) error {
	if suspected {
		return fault.New(fault.Advice, "table %s stays withheld, as it was excluded, or may be a renamed table that has an exclusion or a rule", table).
			Fix("give it the rules that it needs, and only then publish it with `lsnflow resync %s`", table)
	}
	return fault.New(fault.Advice, "table %s stays withheld, although LSNFLOW_EXCLUDE_TABLES does not list it", table).
		Fix("put the setting back, or publish it with `lsnflow resync %s`", table)
}
