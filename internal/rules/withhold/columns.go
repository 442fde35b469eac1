package withhold

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// noteColumn records a column that a pattern leaves out. For a published table the earlier patterns wait until its
// columns are chosen, since they do not hold for one that was revealed.
func (g *Guard) noteColumn(table *source.Origin, names []schema.TableName, column source.ColumnRef) {
	lists := []rules.ColumnLists{g.rules.Columns}
	if len(g.publishedAs[table.ID]) == 0 {
		lists = append(lists, g.earlierColumns.Beside(g.rules.Columns, names))
	}
	withholds := func(inKey bool) bool {
		return slices.ContainsFunc(lists, func(l rules.ColumnLists) bool { return l.Withhold(names, column.Name, inKey) })
	}
	if !withholds(false) {
		return
	}
	record := g.recordOf(table)
	now := control.WithheldColumn{ID: column.ID, Name: column.Name, Unlisted: !withholds(true)}
	if !slices.ContainsFunc(record.Columns, func(was control.WithheldColumn) bool { return was == now || (was.ID == now.ID && !was.Unlisted) }) {
		record.Columns = append(record.Columns, now)
	}
}

// Table is a table whose columns are to be chosen.
type Table struct {
	Origin *source.Origin
	// Stored and Published are its record and its definition in the topic, if they are known.
	Stored    *control.Table
	Published *schema.Table
	Lift
}

// Lift is what the waiting resyncs ask to have published of a table.
type Lift struct {
	// Revealed names columns, and Widened is true if the recorded filter is to go.
	Revealed []string
	Widened  bool
	// Asked has the senders' masks for those columns, and the fingerprint of a new hash key.
	Asked rules.Rule
}

// Selection returns the choice of a table's columns: that of the settings, less what was withheld before.
func (g *Guard) Selection(t Table) source.Selection {
	memory := source.Memory{Lists: g.earlierColumns, Revealed: t.Revealed, Unlisted: g.suspectedColumns(t)}
	for _, column := range g.withheldBefore(t) {
		if ref := (source.ColumnRef{ID: column.ID, Name: column.Name}); column.Unlisted {
			memory.Unlisted = append(memory.Unlisted, ref)
		} else {
			memory.Withheld = append(memory.Withheld, ref)
		}
	}
	return source.NewSelection(g.rules).Remembering(memory)
}

// withheldBefore adds what the topic lacks to the source table's own record, as another table may have filled it.
func (g *Guard) withheldBefore(t Table) []control.WithheldColumn {
	var withheld []control.WithheldColumn
	if record := g.withheld[t.Origin.ID]; record != nil {
		withheld = slices.Clone(record.Columns)
	}
	for _, name := range t.Stored.WithheldNames() {
		withheld = append(withheld, control.WithheldColumn{Name: name})
	}
	if t.Published != nil && (t.Stored == nil || t.Stored.Columns == nil) {
		withheld = append(withheld, unpublishedColumns(t)...)
	}
	return append(withheld, uncapturedColumns(t)...)
}

// uncapturedColumns serves a table that moves from CDC to polls, which could read what its capture instance left out on purpose.
func uncapturedColumns(t Table) (withheld []control.WithheldColumn) {
	if t.Stored == nil || t.Stored.Polling != nil || !t.Origin.Polled() {
		return nil
	}
	for _, column := range t.Origin.Columns {
		if !column.Computed && slices.Contains(t.Stored.MissingColumns(), column.Name) {
			withheld = append(withheld, control.WithheldColumn{ID: column.ID, Name: column.Name})
		}
	}
	return withheld
}

// unpublishedColumns serves a table whose columns are not recorded. A column that its capture instance records, and
// that its topic lacks, can only have been withheld.
func unpublishedColumns(t Table) []control.WithheldColumn {
	var recording source.Recording
	if t.Stored != nil {
		recording = t.Origin.Feed.Find(t.Stored.Recording)
	}
	var withheld []control.WithheldColumn
	for _, column := range t.Origin.Columns {
		published := slices.ContainsFunc(t.Published.Columns, func(c schema.Column) bool { return c.Name == column.Name })
		if !published && !column.Computed && (recording == nil || recording.Records(column)) {
			withheld = append(withheld, control.WithheldColumn{ID: column.ID, Name: column.Name})
		}
	}
	return withheld
}

// Chosen records and returns a table's withheld columns: those that were left out, and the names of earlier
// ones that it does not have at present.
func (g *Guard) Chosen(t Table, chosen *source.Table) []control.WithheldColumn {
	var withheld []control.WithheldColumn
	for _, column := range chosen.Withheld {
		withheld = append(withheld, control.WithheldColumn{ID: column.ID, Name: column.Name})
	}
	accounted := slices.Clone(t.Revealed)
	for _, column := range t.Origin.Columns {
		accounted = append(accounted, column.Name)
	}
	for _, was := range g.withheldBefore(t) {
		if !slices.ContainsFunc(accounted, func(name string) bool { return strings.EqualFold(name, was.Name) }) {
			withheld = append(withheld, control.WithheldColumn{Name: was.Name})
			accounted = append(accounted, was.Name)
		}
	}
	g.recordOf(t.Origin).Columns = withheld
	return withheld
}
