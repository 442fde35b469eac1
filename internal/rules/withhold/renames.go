package withhold

import (
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Where ids stand for names, a rename looks like a drop and a creation. So when something that was kept back is gone,
// whatever has not been published may be it, and stays back until a resync names it.

// suspectRenamedTables acts once for each table that is gone. Its record then waits for its name under a negative id.
func (g *Guard) suspectRenamedTables(catalog *source.Catalog, gone map[schema.TableName]*control.Withheld) {
	if !slices.ContainsFunc(catalog.Tables, (*source.Origin).HasIDOfName) {
		return
	}
	for name, record := range gone {
		hides := record.Whole || len(record.Columns) > 0 || !record.Rule.IsEmpty()
		if !hides || record.SourceID < 0 {
			continue
		}
		for _, table := range catalog.Tables {
			if len(g.publishedAs[table.ID]) == 0 {
				g.Withhold(table)
			}
		}
		waiting := *record
		waiting.SourceID = -record.SourceID
		*record = control.Withheld{SourceID: record.SourceID}
		g.withheld[waiting.SourceID], gone[name] = &waiting, &waiting
	}
}

// suspectedColumns returns those that may be a withheld or redacted column under another name. A record of one has its id
// only until the table is next published without it.
func (g *Guard) suspectedColumns(t Table) (suspects []source.ColumnRef) {
	record := g.withheld[t.Origin.ID]
	if record == nil || !t.Origin.HasColumnIDsOfNames() {
		return nil
	}
	var hidden []int64
	for _, column := range record.Columns {
		hidden = append(hidden, column.ID)
	}
	if record.Rule != nil {
		for _, redaction := range record.Rule.Redactions {
			hidden = append(hidden, redaction.ID)
		}
	}
	isGone := func(id int64) bool {
		return id != 0 && !slices.ContainsFunc(t.Origin.Columns, func(c source.Column) bool { return c.ID == id })
	}
	if !slices.ContainsFunc(hidden, isGone) {
		return nil
	}
	for _, column := range t.Origin.Columns {
		if t.Published == nil || !slices.ContainsFunc(t.Published.Columns, func(c schema.Column) bool { return c.Name == column.Name }) {
			suspects = append(suspects, column.Ref())
		}
	}
	return suspects
}
