package reconcile

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// chooseColumns settles which of a table's columns are published, which are withheld, and under what rule.
func (p *Plan) chooseColumns(t *Table, standing source.Standing) error {
	guarded := withhold.Table{
		Origin: t.Origin, Stored: t.Stored, Published: cmp.Or(t.Published, p.in.BeforeLoss[t.Origin]), Lift: p.in.Resyncs.lift(t.Names()...),
	}
	chosen, err := p.in.Guard.Selection(guarded).Choose(p.in.Catalog.Database, t.Origin, standing.Recording, t.Published)
	if problem, ok := errors.AsType[*fault.Problem](err); ok && problem.Doubt == source.LostKey && (t.Record.NamedKey || t.Origin.View) {
		// A named key that the settings no longer name was checked for as long as it was used.
		problem.Doubt = ""
	}
	if err != nil {
		return err
	}
	chosen.Name = t.Record.Name
	for _, column := range chosen.Withheld {
		if slices.ContainsFunc(guarded.Revealed, func(name string) bool { return strings.EqualFold(name, column.Name) }) {
			p.advise(fault.New(fault.Advice, "did not reveal a column, since this producer's settings leave it out: %s.%s", chosen.Name, column.Name).
				Fix("change them, then ask again"))
		}
	}
	if err := p.in.Guard.Restrict(guarded, chosen); err != nil {
		return err
	}
	t.Source = chosen
	t.HashKeyProblem = p.in.Guard.CheckHashKey(guarded, chosen)
	t.Record.Rule = chosen.View.Rule()
	t.Record.Keyless = chosen.Keyless()
	t.Record.Columns = &control.Columns{IDs: chosen.IDs, Withheld: p.in.Guard.Chosen(guarded, chosen), Missing: chosen.Missing}
	t.noteAlterations(standing.Alterations)
	return nil
}

// storedColumns returns nil if the table's columns have never been recorded.
func (t *Table) storedColumns() *control.Columns {
	if t.Stored == nil {
		return nil
	}
	return t.Stored.Columns
}

// noteAlterations finds the new ones. A resync starts the record afresh, since it may follow a restore.
func (t *Table) noteAlterations(history []source.Alteration) {
	stored, now := t.storedColumns(), t.Record.Columns
	recorded := stored != nil && t.Remedy != source.Resync
	if recorded {
		now.LastAltered = stored.LastAltered
	}
	for _, alteration := range history {
		if recorded && alteration.LSN.Compare(stored.LastAltered) > 0 {
			t.altered = append(t.altered, alteration)
		}
		if alteration.LSN.Compare(now.LastAltered) > 0 {
			now.LastAltered = alteration.LSN
		}
	}
}

// columnChange says what a change of columns means for the rows that are already published.
type columnChange int

const (
	valuesKept columnChange = iota
	// columnAdded and valuesChanged both leave rows with values that no event has brought.
	columnAdded
	valuesChanged
)

// compareColumns finds the values that CDC does not record: those of a new column, of one that has replaced another of
// its name, and those that an ALTER COLUMN converts.
func (t *Table) compareColumns() columnChange {
	if t.Published == nil {
		return valuesKept
	}
	change, stored := valuesKept, t.storedColumns()
	before := t.Stored.Rule.Unredacted(t.Published)
	for i, column := range t.Source.Columns {
		was := slices.IndexFunc(before.Columns, func(old schema.Column) bool { return old.Name == column.Name })
		if was < 0 {
			change = columnAdded
			continue
		}
		replaced := stored != nil && was < len(stored.IDs) && stored.IDs[was] != t.Source.IDs[i]
		if replaced || t.converted(before.Columns[was], column) {
			return valuesChanged
		}
	}
	return change
}

// masksChanged reports whether a published column gets another mask, its hash another key, or its mask another text.
func (t *Table) masksChanged() bool {
	was, is := t.Stored.Rule, t.Record.Rule
	if was.Hashes() && is.Hashes() && was.HashKey != is.HashKey {
		return true
	}
	if is.TrimsOtherwise(was) {
		return true
	}
	return t.Published != nil && slices.ContainsFunc(t.Published.Columns, func(old schema.Column) bool {
		stays := slices.ContainsFunc(t.Source.Columns, func(c schema.Column) bool { return c.Name == old.Name })
		return stays && rules.Mask(old.Redaction) != is.MaskOf(0, old.Name)
	})
}

// filterChanged reports whether rows may have entered or left the filter without a change that says so.
func (t *Table) filterChanged() bool {
	return !t.Record.Rule.SameFilter(t.Stored.Rule) || (t.Source.View.Filters() && t.compareColumns() == valuesChanged)
}

// converted reports whether a column's values may have changed on its way from one definition to another.
func (t *Table) converted(was, is schema.Column) bool {
	// Another collation may have another code page, which lacks some of the letters.
	recoded := func(collation string) bool {
		return slices.Contains([]string{"char", "varchar", "text"}, is.Type.Name) && collation != "" && !strings.EqualFold(collation, is.Collation)
	}
	return !keepsValues(was.Type, is.Type) || !keepsSourceType(was, is) || recoded(was.Collation) || slices.ContainsFunc(t.altered, func(step source.Alteration) bool {
		harmless := keepsValues(was.Type, step.Type) && keepsValues(step.Type, is.Type) && !recoded(step.Collation)
		return strings.EqualFold(step.Column, is.Name) && !harmless
	})
}

// keepsSourceType reports whether a column has the source type that it had, or only further members at its end.
func keepsSourceType(was, is schema.Column) bool {
	return was.SourceType == is.SourceType || strings.HasPrefix(is.SourceType, strings.TrimSuffix(was.SourceType, ")")+",")
}

// keepsValues reports whether an ALTER COLUMN between two types leaves every value as it was.
func keepsValues(from, to schema.Type) bool {
	padded := slices.Contains([]string{"char", "nchar", "binary"}, to.Name)
	return from == to || (to.Widens(from) && from.Kind() == to.Kind() && from.Scale == to.Scale && !padded)
}
