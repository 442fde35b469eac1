package destination

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// recordedName returns the name that the destination had for a source column when the record was written. The settings
// may have changed since.
func (n namer) recordedName(r record, column string) string {
	if r.Shape != nil {
		if at := r.Shape.holder(column); at >= 0 {
			return r.Shape.Columns[at].Name
		}
	}
	if name, renamed := r.Renamed[strings.ToLower(column)]; renamed {
		return name
	}
	return n.derived(column)
}

// nextRenamed returns the record's Renamed for the present definition. Columns that have left it keep their entries.
func (n namer) nextRenamed(m *mapping) map[string]string {
	renamed := map[string]string{}
	maps.Copy(renamed, m.record.Renamed)
	for _, column := range m.source.Columns {
		delete(renamed, strings.ToLower(column.Name))
		if given := n.given(m.source.Name, column.Name); given != nil {
			renamed[strings.ToLower(column.Name)] = given.To
		}
	}
	return renamed
}

// HasRenamed reports whether the table file has ever renamed that column here. The source may have dropped it since.
func (d *Destination) HasRenamed(ctx context.Context, table schema.TableName, column string) (bool, error) {
	stored, err := d.books.readRecord(ctx, table)
	_, renamed := stored.Renamed[strings.ToLower(column)]
	return renamed, failed("read "+recordsTable, err)
}

// departed names the source columns that have left the definition, and whose values the table may still hold.
func (m *mapping) departed() []string {
	names := slices.Clone(m.record.Former)
	for _, column := range m.record.Source.Columns {
		names = append(names, column.Name)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, present := sourceColumn(m.source, name)
		return present
	})
}

// successor returns the source column that the settings now put where a departed one was kept, or "".
func (n namer) successor(m *mapping, departed string) string {
	held := m.existing.column(n.recordedName(m.record, departed))
	for _, column := range m.source.Columns {
		if held != nil && held == m.existing.column(n.column(m.source.Name, column.Name)) {
			return column.Name
		}
	}
	return ""
}

// renameColumns gives the columns the names that the settings now have, where those are free.
func (d *definer) renameColumns(ctx context.Context, m *mapping) error {
	renames := d.namer.renamedColumns(m)
	// A column whose name passes to another steps aside first, so that two can trade names.
	var aside []rename
	for i, r := range renames {
		if slices.ContainsFunc(renames, func(other rename) bool { return strings.EqualFold(other.to, r.from) }) {
			renames[i].from = "lsnflow_renamed_" + strconv.Itoa(i)
			aside = append(aside, rename{r.from, renames[i].from})
		}
	}
	for _, r := range slices.Concat(aside, renames) {
		if m.existing.column(r.to) != nil {
			continue
		}
		if err := d.db.run(ctx, d.db.dialect.RenameColumn(m.existing.Name, r.from, r.to)); err != nil {
			return err
		}
		m.existing.column(r.from).Name = r.to
	}
	return nil
}

// rename is a column that the naming settings have moved.
type rename struct{ from, to string }

func (n namer) renamedColumns(m *mapping) (renames []rename) {
	for _, column := range m.source.Columns {
		if _, written := sourceColumn(m.record.Source, column.Name); !written {
			continue
		}
		wanted := n.column(m.source.Name, column.Name)
		if old := m.existing.column(n.recordedName(m.record, column.Name)); old != nil && old != m.existing.column(wanted) {
			renames = append(renames, rename{old.Name, wanted})
			if companion := m.existing.column(m.record.Treatments.of(column.Name).Companion); companion != nil {
				renames = append(renames, rename{companion.Name, n.suffixed(wanted, companionSuffix)})
			}
		}
	}
	return renames
}
