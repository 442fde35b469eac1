package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/schema"
)

// examineWithheld lists all that stays out of Kafka, so that a person can see that nothing is absent from the list.
func (d *doctor) examineWithheld() {
	const check = "withheld"
	if d.Source == nil && d.State == nil {
		return
	}
	d.report.Area = "settings"
	d.report.Passed(check, d.ExclusionsErr)
	count := len(d.Plan.Withheld)
	for _, table := range d.Plan.Withheld {
		if table.Listed {
			d.report.Okay(check, "table %s", table.Name)
		} else {
			d.report.Tell(check, fault.Warning, withhold.StaysWithheld(table.Name, table.Suspected))
		}
	}
	for _, t := range d.Tables {
		if columns := t.WithheldColumns(); len(columns) > 0 {
			count++
			d.report.Okay(check, "columns of %s: %s", t.Name, strings.Join(columns, ", "))
		}
		for _, name := range t.WithheldColumns() {
			if t.Published != nil && slices.ContainsFunc(t.Published.Columns, func(c schema.Column) bool { return c.Name == name }) {
				d.report.Add(check, fault.Warning, fmt.Sprintf("the pipeline still publishes %s.%s", t.Name, name), "restart every producer with these settings")
			}
		}
	}
	if count == 0 {
		d.report.Okay(check, "no table or column is withheld")
	}
}
