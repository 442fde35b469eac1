package destination

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// mapping is a source table on its way to being a Table.
type mapping struct {
	source   *schema.Table
	name     Name
	existing *Existing // nil if the destination has no such table
	record   record    // zero if the table is new to the pipeline
	intent   Intent
	layout   rules.Layout // as the settings give it

	// shape is nil without existing, or without bookkeeping.
	shape   *shape
	hasRows bool
	// treatments and replacesText are what the record must say, once this worker writes to existing.
	treatments   treatments
	replacesText bool
	// enrolled is set if the table has positions, and uncounted if a worker that keeps no has_rows has moved one.
	enrolled, uncounted bool
	doubt               doubt
	// fencesOthers is set once the table has changed so that a worker with its old definition must write no more.
	fencesOthers bool
	// warnings stop nothing. Prepare logs them, and Plan returns them.
	warnings []error
}

func (m *mapping) warn(warning error) { m.warnings = append(m.warnings, warning) }

// mapNames names the tables, and reports every name that cannot be used.
func (d *definer) mapNames(sources []*schema.Table, intents map[schema.TableName]Intent) ([]*mapping, error) {
	reserved := map[string]bool{}
	for _, table := range bookkeepingTables {
		reserved[strings.ToLower(d.books.own(table))] = true
	}
	const remedy = "choose another name with LSNFLOW_DEST_RENAME or LSNFLOW_DEST_TABLE"
	var mappings []*mapping
	var problems []error
	for _, source := range sources {
		name := d.db.dialect.Place(d.namer.table(source))
		owner, taken := d.tables.sources[name.folded()]
		switch {
		case len(source.Key) == 0:
			problems = append(problems, fmt.Errorf("%s has no key", source.Name))
		case taken && owner != source.Name:
			problems = append(problems, fault.Settings("%s and %s both map to the destination table %s", owner, source.Name, name).
				Fix("%s", remedy))
		case reserved[name.folded()]:
			problems = append(problems, fault.Settings("%s maps to %s, which is lsnflow's own table", source.Name, name).Fix("%s", remedy))
		case d.db.tooLong(name.Schema) || d.db.tooLong(name.Table):
			problems = append(problems, fault.Settings("%s maps to %s, and the destination allows %d bytes in a name",
				source.Name, name, d.db.traits.MaxNameBytes).Fix("%s", remedy))
		default:
			d.tables.sources[name.folded()] = source.Name
		}
		layout := d.namer.rules.Layout(source.Name)
		problems = append(problems, d.checkColumnNames(source, layout))
		mappings = append(mappings, &mapping{source: source, name: name, intent: intents[source.Name], layout: layout})
	}
	return mappings, errors.Join(problems...)
}

func (c *connection) tooLong(name string) bool {
	return c.traits.MaxNameBytes > 0 && len(name) > c.traits.MaxNameBytes
}

func (d *definer) checkColumnNames(source *schema.Table, layout rules.Layout) error {
	remedy := func(columns ...string) string {
		for _, column := range columns {
			if given := d.namer.given(source.Name, column); given != nil {
				return "choose another name in " + given.From.Place()
			}
		}
		return "rename the column in a table file, change LSNFLOW_DEST_CASE, or leave it out with LSNFLOW_EXCLUDE_COLUMNS"
	}
	owners := map[string]string{}
	for _, column := range source.Columns {
		name := d.namer.column(source.Name, column.Name)
		if d.db.tooLong(name) {
			return fault.Settings("column %s of %s is longer than the %d bytes that the destination allows in a name",
				name, source.Name, d.db.traits.MaxNameBytes).Fix("%s", remedy(column.Name))
		}
		if slices.Contains(d.db.traits.SystemColumns, name) {
			return fault.Settings("column %s of %s maps to %s, which the destination keeps for itself", column.Name, source.Name, name).
				Fix("%s", remedy(column.Name))
		}
		if slices.ContainsFunc(ownColumns(layout), func(own ownColumn) bool { return strings.EqualFold(own.name, name) }) {
			return fault.Settings("column %s of %s has a name that its mode or its metadata needs", column.Name, source.Name).Fix("%s", remedy(column.Name))
		}
		if d.db.traits.FoldsNames {
			name = strings.ToLower(name)
		}
		if owner, taken := owners[name]; taken {
			return fault.Settings("columns %s and %s of %s have one name in the destination", owner, column.Name, source.Name).
				Fix("%s", remedy(column.Name, owner))
		}
		owners[name] = column.Name
	}
	return nil
}

// isCurrent reports whether the table and its record need no change.
func (m *mapping) isCurrent() bool {
	return m.isDefined() && m.isTreated() && m.record.Shape.equal(m.shape) && m.record.hasRows == m.hasRows && !m.uncounted &&
		m.doubt == doubt{} && !m.record.Doubted && !slices.ContainsFunc(m.record.Former, m.withholds)
}

// isDefined reports whether the table was last made to hold just this definition.
func (m *mapping) isDefined() bool {
	return m.isRecorded() && m.record.Source != nil && sameDefinition(m.record.Source, m.source) && sameLayout(m.record.Layout, m.layout)
}

func sameDefinition(a, b *schema.Table) bool {
	return slices.Equal(a.Columns, b.Columns) && slices.Equal(a.Key, b.Key)
}

func (m *mapping) isRecorded() bool { return m.existing != nil && m.record.Name == m.existing.Name }
