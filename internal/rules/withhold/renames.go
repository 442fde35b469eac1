package withhold

import (
	"errors"
	"maps"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Where ids stand for names, a rename looks like a drop and a creation, and the old name may be taken again at once. So
// beside something that is kept back, whatever is new may be it, and stays back until a person names it. If it is gone,
// even a published name may have its values, so the producer stops until the settings say what has become of it.

func hides(record *control.Withheld) bool {
	return record.Whole || len(record.Columns) > 0 || !record.Rule.IsEmpty()
}

// suspectRenamedTables leaves the record of a table that is gone to wait for its name, under a negative id.
func (g *Guard) suspectRenamedTables(catalog *source.Catalog, gone map[schema.TableName]*control.Withheld) {
	if !slices.ContainsFunc(catalog.Tables, (*source.Origin).HasIDOfName) {
		return
	}
	hidesAny := g.state.Cut > 0 && slices.ContainsFunc(slices.Collect(maps.Values(g.withheld)), hides)
	hasJustGone := false
	for name, record := range gone {
		if !hides(record) {
			continue
		}
		if g.namesInFull(name) {
			g.unexplained = errors.Join(g.unexplained, fault.Settings("the settings keep back some or all of %s, which is gone, and may have been renamed", name).
				Fix("give its rules and exclusions to its new name, or take them out if it was dropped"))
		}
		if record.SourceID > 0 {
			hasJustGone = true
			waiting := *record
			waiting.SourceID = -record.SourceID
			*record = control.Withheld{SourceID: record.SourceID}
			g.withheld[waiting.SourceID], gone[name] = &waiting, &waiting
		}
	}
	for _, table := range catalog.Tables {
		record := g.Stored(table)
		isNew := record == nil || record.Phase == control.Retired && record.Pause == nil
		takenByWildcard := g.rules.Filter.Takes(table.Name) && !g.namesInFull(table.Name) && !hasExact(g.rules.Filter.Include, table.Name)
		if isNew && (hasJustGone || hidesAny && takenByWildcard) {
			g.Withhold(table)
		}
	}
}

// namesInFull reports whether an entry of the table file or an exclusion names a table without a wildcard.
func (g *Guard) namesInFull(table schema.TableName) bool {
	return hasExact(slices.Concat(g.rules.Named.Tables, g.rules.Filter.Exclude, g.rules.Columns.Exclude), table)
}

func hasExact(patterns match.List, table schema.TableName) bool {
	return slices.ContainsFunc(patterns, func(p match.Pattern) bool { return p.Exact() && p.Table(table) })
}

// hiddenColumns returns a table's withheld and redacted columns, and those of them that it has lost. A record of one has
// its id only until the table is next published without it.
func (g *Guard) hiddenColumns(t Table) (all, gone []source.ColumnRef) {
	record := g.withheld[t.Origin.ID]
	if record == nil {
		return nil, nil
	}
	for _, column := range record.Columns {
		all = append(all, source.ColumnRef{ID: column.ID, Name: column.Name})
	}
	if record.Rule != nil {
		for _, redaction := range record.Rule.Redactions {
			all = append(all, source.ColumnRef{ID: redaction.ID, Name: redaction.Column})
		}
	}
	return all, slices.DeleteFunc(slices.Clone(all), func(hidden source.ColumnRef) bool {
		return hidden.ID == 0 || slices.ContainsFunc(t.Origin.Columns, func(c source.Column) bool { return c.ID == hidden.ID })
	})
}

// suspectedColumns returns those that may be a withheld or redacted column under another name. A view holds no values, so
// none of its columns gets another's unless that one is gone.
func (g *Guard) suspectedColumns(t Table) (suspects []source.ColumnRef) {
	hidden, gone := g.hiddenColumns(t)
	mayReuseName := len(hidden) > 0 && t.Published != nil && !t.Origin.View
	if !t.Origin.HasColumnIDsOfNames() || len(gone) == 0 && !mayReuseName {
		return nil
	}
	wanted := g.rules.Clauses.For(g.namesOf(t.Origin)...)
	for _, column := range t.Origin.Columns {
		published := t.Published != nil && slices.ContainsFunc(t.Published.Columns, func(c schema.Column) bool { return c.Name == column.Name })
		if !published && wanted.MaskOf(0, column.Name) == rules.Clear {
			suspects = append(suspects, column.Ref())
		}
	}
	return suspects
}

// checkNoneGone refuses a table that has lost a column which the settings name to keep it back.
func (g *Guard) checkNoneGone(t Table, names []schema.TableName) error {
	if !t.Origin.HasIDOfName() {
		return nil
	}
	_, gone := g.hiddenColumns(t)
	for _, column := range gone {
		excluded := slices.ContainsFunc(g.rules.Columns.Exclude, func(p match.Pattern) bool { return p.Exact() && p.Column(t.Origin.Name, column.Name) })
		if excluded || g.rules.Clauses.For(names...).MaskOf(0, column.Name) != rules.Clear {
			return fault.Settings("the settings keep back %s.%s, which is gone, and may have been renamed", t.Origin.Name, column.Name).
				Fix("give its redaction or exclusion to its new name, or take that out if it was dropped")
		}
	}
	return nil
}
