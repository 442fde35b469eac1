package withhold

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// conditions returns the table file's, in the order of their columns' ids. If it has none, which may be because the file
// has gone missing, the earlier ones hold until a resync lifts them.
func (r restriction) conditions() ([]rules.Condition, error) {
	conditions, err := r.statedConditions()
	if err == nil && len(conditions) == 0 {
		conditions, err = r.heldConditions()
	}
	slices.SortStableFunc(conditions, func(a, b rules.Condition) int { return cmp.Compare(a.ID, b.ID) })
	var distinct rules.Rule
	distinct.Add(&rules.Rule{Where: conditions})
	return distinct.Where, err
}

func (r restriction) statedConditions() (conditions []rules.Condition, err error) {
	for _, condition := range r.wanted.Where {
		condition.ID = r.idOf(condition.Column)
		if err := r.check(condition); err != nil {
			return nil, fault.Settings("%s: the condition on %s.%s %w", condition.Place, r.chosen.Name, condition.Column, err).
				Fix("%s", remedyFor(err))
		}
		conditions = append(conditions, condition)
	}
	return conditions, r.checkNoneTakenOver(conditions)
}

// checkNoneTakenOver refuses a condition whose column has left its name to another, since the file may mean either.
func (r restriction) checkNoneTakenOver(stated []rules.Condition) error {
	for _, was := range r.held.Where {
		old := slices.IndexFunc(r.Origin.Columns, func(c source.Column) bool { return c.ID == was.ID })
		at := slices.IndexFunc(stated, func(c rules.Condition) bool { return strings.EqualFold(c.Column, was.Column) })
		if old < 0 || at < 0 || slices.ContainsFunc(stated, func(c rules.Condition) bool { return c.ID == was.ID }) {
			continue
		}
		renamed := r.Origin.Columns[old].Name
		return fault.Settings("%s: the filter's column %s.%s was renamed to %s, and another has its name", stated[at].Place, r.chosen.Name, was.Column, renamed).
			Fix("name %s in the condition; once the producer has run with that, the condition may move to the new column", renamed)
	}
	return nil
}

func (r restriction) heldConditions() (conditions []rules.Condition, err error) {
	if r.Widened {
		return nil, nil
	}
	table := r.chosen.Name
	remedy := fmt.Sprintf("give it a where in the table file, or publish every row with `lsnflow resync %s --widen`", table)
	if r.held.LostFilter != "" {
		return nil, fault.Settings("table %s had a filter before the state was lost, and the settings have none", table).Fix("%s", remedy)
	}
	for _, condition := range r.held.Where {
		if !slices.ContainsFunc(r.Origin.Columns, func(c source.Column) bool { return c.ID == condition.ID }) {
			condition.ID = r.idOf(condition.Column)
		}
		if err := r.check(condition); err != nil {
			return nil, fault.Settings("the recorded condition on %s.%s %w", table, condition.Column, err).Fix("%s", remedy)
		}
		r.warn(fault.New(fault.Advice, "table %s stays filtered by %s, although the settings have no filter for it", table, condition.Column).
			Fix("%s", remedy))
		conditions = append(conditions, condition)
	}
	return conditions, nil
}

// idOf returns the id of the column of a name, or else of the one that was renamed from it, or zero.
func (r restriction) idOf(name string) int64 {
	if at := slices.IndexFunc(r.Origin.Columns, func(c source.Column) bool { return strings.EqualFold(c.Name, name) }); at >= 0 {
		return r.Origin.Columns[at].ID
	}
	if at := slices.IndexFunc(r.held.Where, func(c rules.Condition) bool { return strings.EqualFold(c.Column, name) }); at >= 0 {
		return r.held.Where[at].ID
	}
	return 0
}

// unfitColumn says why a column cannot decide on rows.
type unfitColumn struct{ cause, remedy string }

func (u unfitColumn) Error() string { return u.cause }

func remedyFor(err error) string {
	if unfit, ok := errors.AsType[unfitColumn](err); ok {
		return unfit.remedy
	}
	return "write values as in 42, 9.50, true, 0x1F, 2026-01-05 or 2026-01-05 09:00 +01:00, and list those of a text"
}

// check refuses a column whose old value a change may lack, since each such change would give a hidden row's key away.
func (r restriction) check(condition rules.Condition) error {
	const another = "filter by another column"
	at := slices.IndexFunc(r.Origin.Columns, func(c source.Column) bool { return c.ID == condition.ID })
	if at < 0 {
		return unfitColumn{"names a column that the table lacks", another + ", or narrow the entry's match"}
	}
	var err error
	column := r.Origin.Columns[at]
	switch {
	case slices.Contains(r.chosen.Withheld, column.Ref()):
		err = unfitColumn{"needs a column that is withheld, and so never read", another + ", or publish this one"}
	case column.Computed:
		err = unfitColumn{"needs a computed column, which is not published", another}
	case !slices.Contains(r.chosen.IDs, column.ID):
		err = unfitColumn{"needs a column that is not captured",
			fmt.Sprintf("run `lsnflow enable %s --column %s`, and add the condition once the producer publishes the column", r.Origin.Name, column.Name)}
	case column.Type.Length == schema.Unbounded:
		err = unfitColumn{"needs a " + column.Type.String() + ", whose values a change may lack", another + ", or give this one a length"}
	case column.SourceType != "" && column.Type.Kind() == schema.KindString && r.Origin.Engine == schema.MySQL:
		err = checkLabels(condition.Test, column)
	case column.ForeignCodePage:
		err = unfitColumn{"needs text that CDC may garble, as its code page is not the database's", another + ", or make this one nvarchar"}
	}
	if err != nil {
		return err
	}
	_, err = rules.NewPredicate(condition.Test, column.Column)
	return err
}

// checkLabels serves a column that is only published as text. A value that is spelt otherwise would match no row, and so
// under `not` let all through.
func checkLabels(test rules.Test, column source.Column) error {
	if !strings.HasPrefix(column.SourceType, "enum(") {
		return unfitColumn{"needs a column whose type is only published as text", "filter by another column, or by a view"}
	}
	for _, value := range test.OneOf {
		matches := func(member string) bool {
			return member == value || rules.IgnoresCase(column.Column) && strings.EqualFold(member, value)
		}
		if !slices.ContainsFunc(column.Members(), matches) {
			return unfitColumn{"has a value that is no member of the ENUM", "correct it"}
		}
	}
	return nil
}
