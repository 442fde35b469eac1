package destination

import (
	"errors"
	"slices"
	"strconv"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// bindTable pairs the source's columns with the destination's, and refuses what could not be written exactly.
func (d *Destination) bindTable(m *mapping, nameOf func(table schema.TableName, column string) string) (*Table, error) {
	source, existing := m.source, m.existing
	t := &Table{
		db: d.db, books: d.books, checkpointer: d.checkpointer, tables: d.tables, applier: d.applier,
		layout: m.layout, mode: modeOf(m.layout), own: ownColumns(m.layout), intent: m.intent,
		source: source, record: m.record, existing: existing, target: existing.Name.String(),
	}
	// Thousands of tables would otherwise each keep their columns twice.
	if recorded := t.record.Source; recorded != nil && slices.Equal(recorded.Columns, source.Columns) {
		recorded.Columns = source.Columns
	}
	var problems []error
	var companions []Column
	used := map[string]bool{}
	for i, from := range source.Columns {
		name := nameOf(source.Name, from.Name)
		to := existing.column(name)
		if to == nil || used[to.Name] {
			problems = append(problems, fault.New(fault.DestinationTable, "%s has no column for %s of %s", t.target, from.Name, source.Name).
				Fix("run ALTER TABLE %s ADD %s %s, or list it in LSNFLOW_EXCLUDE_COLUMNS",
					t.target, Quote(name), d.db.columnType(source, from)))
			continue
		}
		used[to.Name] = true
		companion, err := t.bindColumn(m, i, *to)
		problems = append(problems, err)
		if companion != nil {
			used[companion.name] = true
			companions = append(companions, *companion)
		}
	}
	t.columns = slices.Concat(t.columns, companions)
	for _, own := range t.own {
		column, err := t.bindOwn(own)
		if column != nil {
			used[column.Name] = true
		}
		problems = append(problems, err)
	}
	for _, column := range existing.Columns {
		switch {
		case used[column.Name] || column.Generated:
			continue
		case column.Required:
			problems = append(problems, fault.New(fault.DestinationTable, "column %s of %s needs a value, and %s has no such column",
				Quote(column.Name), t.target, source.Name).Fix("give it a default, allow NULL or drop it"))
		default:
			t.extras = append(t.extras, column)
		}
	}
	for _, unique := range existing.Uniques {
		if unique.Discards {
			problems = append(problems, fault.New(fault.DestinationRule, "unique index %s of %s drops duplicate rows without an error",
				Quote(unique.Name), t.target).Fix("rebuild it with IGNORE_DUP_KEY = OFF"))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	for _, index := range source.Key {
		t.key = append(t.key, t.columns[slices.IndexFunc(t.columns, func(c Column) bool { return c.source == index })])
	}
	if err := t.sortUniques(); err != nil {
		return nil, err
	}
	if !t.keyed() {
		key := list(t.key, targetName) + textIf(t.mode.ordinal() != "", ", "+Quote(t.mode.ordinal()))
		m.warn(fault.New(fault.Advice, "%s has no unique index on its key (%s), so a commit may read all of it", t.target, key).
			Fix("add one if the table is large"))
	}
	return t, nil
}

// bindColumn adds a column to the table's, and returns its companion, or nil.
func (t *Table) bindColumn(m *mapping, index int, to ExistingColumn) (*Column, error) {
	from := t.source.Columns[index]
	c := Column{
		Type: from.Type, Storage: t.db.storageOf(to, from.Type),
		name: to.Name, staged: "c" + strconv.Itoa(index), source: index, nullable: from.Nullable, isIdentity: to.Identity,
	}
	if slices.Contains(t.source.Key, index) {
		c = c.asKey()
	}
	if to.Generated && !c.isKey {
		m.warn(fault.New(fault.Advice, "the destination computes column %s of %s, so the source's values are not written", Quote(to.Name), t.target).
			Fix("make it an ordinary column if you need them"))
		return nil, nil
	}
	how := t.record.Treatments.of(from.Name)
	if err := t.checkColumn(c, to, how); err != nil {
		return nil, err
	}
	if c.lacksOffset() && how.Companion == "" && !how.Cut {
		m.warn(fault.New(fault.Advice, "column %s of %s keeps the instant but not the offset", Quote(to.Name), t.target).
			Fix("add a text column %s and rebuild the table to keep both, or set LSNFLOW_DEST_TIMES=microseconds", t.companionName(c)))
	}
	companion, err := t.treat(&c, how)
	t.columns = append(t.columns, c)
	return companion, err
}

func (t *Table) companionName(c Column) string {
	return Quote(namer{traits: &t.db.traits}.suffixed(c.name, companionSuffix))
}

// checkColumn refuses a column that could not be written exactly.
func (t *Table) checkColumn(c Column, to ExistingColumn, how treatment) error {
	from := t.source.Columns[c.source]
	named, wanted := "column "+Quote(to.Name)+" of "+t.target, t.db.columnType(t.source, from)
	switch {
	case to.Generated:
		return fault.New(fault.DestinationTable, "key %s is generated", named).Fix("make it an ordinary column")
	case !c.fits(), c.isKey && (c.Storage.Form == FormInstant || c.Storage.Cast != "" || c.lacksDigits()):
		return fault.New(fault.DestinationTable, "%s is %s, which cannot hold %s exactly", named, to.Type, from.Type).
			Fix("change it to %s, or %s", wanted, t.afreshRemedy())
	case c.lacksDigits() && how.Companion == "":
		return fault.New(fault.DestinationTable, "%s is %s, which keeps %d digits of %s", named, to.Type, floatDigits, from.Type).
			Fix("add a %s column %s for the longer values, or %s", t.db.textType(), t.companionName(c), t.afreshRemedy())
	case c.needsZone() && how.Zone == "":
		return fault.New(fault.DestinationTable, "%s is %s, and the source's %s has no zone", named, to.Type, from.Type).
			Fix("name the zone of the source's times in LSNFLOW_DEST_TIME_ZONE, or change the column to %s", wanted)
	case c.isKey && to.Folds && from.Type.Kind() == schema.KindString:
		return fault.New(fault.DestinationTable, "key %s takes different strings as equal", named).
			Fix("give it and its indexes an exact collation")
	case c.isKey && c.Storage.Merges != nil && c.Storage.Merges(from):
		return fault.New(fault.DestinationTable, "key %s is %s, which takes keys as equal that %s keeps apart", named, to.Type, t.source.Name).
			Fix("change it to %s", wanted)
	}
	return nil
}

func (t *Table) sortUniques() error {
	ordinal := t.mode.ordinal()
	for _, unique := range t.existing.Uniques {
		identifies := len(unique.Columns) == len(t.key)
		if ordinal != "" {
			identifies = slices.Index(unique.Columns, ordinal) == len(t.key) && len(unique.Columns) == len(t.key)+1
		}
		switch {
		case slices.ContainsFunc(t.key, func(c Column) bool { return !slices.Contains(unique.Columns, c.name) }):
			if !t.coversOnlyExtras(unique) {
				t.uniques = append(t.uniques, unique)
			}
		case unique.Plain && ordinal != "" && len(unique.Columns) == len(t.key):
			return fault.New(fault.DestinationRule, "unique index %s of %s allows a key one row, and mode %s needs many", Quote(unique.Name), t.target, t.layout.Mode).
				Fix("add %s to its columns", Quote(ordinal))
		case unique.Plain && identifies:
			if !t.keyed() {
				place := func(c Column) int { return slices.Index(unique.Columns, c.name) }
				t.index = slices.SortedFunc(slices.Values(t.key), func(a, b Column) int { return place(a) - place(b) })
			}
			t.leads = t.leads || unique.Columns[0] == t.key[0].name
		}
	}
	return nil
}

// coversOnlyExtras reports whether a rule covers only columns that the destination fills, such as a surrogate key.
func (t *Table) coversOnlyExtras(unique Unique) bool {
	return unique.Plain && !slices.ContainsFunc(unique.Columns, func(name string) bool {
		return !slices.ContainsFunc(t.extras, func(extra ExistingColumn) bool { return extra.Name == name })
	})
}
