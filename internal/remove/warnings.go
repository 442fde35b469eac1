package remove

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// warnOfRules names all that only the state keeps out of Kafka once a setting is lost.
func (r *Removal) warnOfRules() {
	var kept []string
	note := func(table schema.TableName, columns []string, rule *rules.Rule) {
		if len(columns) > 0 {
			kept = append(kept, table.String()+" withholds "+strings.Join(columns, ", "))
		}
		if summary := rule.Summary(); summary != nil {
			kept = append(kept, table.String()+" "+summary.String())
		}
	}
	for _, t := range r.state.Tables {
		note(t.Name, t.WithheldNames(), t.Rule)
	}
	for _, withheld := range r.state.Withheld {
		if withheld.Whole {
			kept = append(kept, withheld.Name.String()+" is withheld whole")
		}
		var columns []string
		for _, column := range withheld.Columns {
			columns = append(columns, column.Name)
		}
		note(withheld.Name, columns, withheld.Rule)
	}
	if len(kept) > 0 {
		slices.Sort(kept)
		r.warn("The state remembers what is kept out of Kafka. A new pipeline PUBLISHES ALL OF THIS, unless its own settings and table file "+
			"keep it back:\n    %s", strings.Join(slices.Compact(kept), "\n    "))
	}
}

// warnOfSource tells what goes on costing at the source, which a removal never changes.
func (r *Removal) warnOfSource() {
	var triggered []string
	for _, t := range r.state.Tables {
		if t.Phase != control.Retired && t.Method() == rules.Trigger {
			triggered = append(triggered, t.Name.String())
		}
	}
	if len(triggered) > 0 {
		r.warn("The triggers on %s go on filling their logs, which only a producer prunes. `lsnflow disable` removes them.", fault.Few(triggered))
	}
	if len(r.state.Tables) > 0 {
		r.leave("all that is set up at the source; see `lsnflow disable`")
	}
}
