package doctor

import (
	"fmt"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/rules"
)

// foundOnlyByComparison says what each method's polls cannot see.
var foundOnlyByComparison = map[rules.Method]string{
	rules.Column:   "its deletes, and writes that leave its column alone or commit after the overlap",
	rules.Trigger:  "a TRUNCATE, a bulk load that skips triggers, and writes while its trigger was disabled for a moment",
	rules.Tracking: "a key that changes only its letter case or trailing spaces, and UPDATETEXT",
}

// checkPolledTables tells what holds for a polled table on any server.
func (d *doctor) checkPolledTables() {
	byMethod := map[rules.Method][]string{}
	for _, t := range d.Tables {
		if t.Reload != "" {
			d.report.Add("reload", fault.Warning, fmt.Sprintf("%s will be loaded again: %s", t.Name, t.Reload),
				"restart every producer with these settings, or put the table's capture back")
		}
		if t.Source != nil && t.Origin.Polled() {
			byMethod[t.Method] = append(byMethod[t.Method], t.Name.String())
			d.checkComparisons(t)
		}
	}
	for _, method := range rules.PolledMethods {
		if tables := byMethod[method]; len(tables) > 0 {
			d.report.Okay("methods", "`capture: %s` is chosen for %s", method, fault.Few(tables))
		}
	}
}

func (d *doctor) checkComparisons(t *inspect.Table) {
	const check = "comparisons"
	capture := t.Origin.Capture
	if capture.CompareEvery == rules.Never && t.Source.PollsCanMiss() {
		d.report.Add(check, fault.Warning, fmt.Sprintf("%s has `compare_every: never`, so these never arrive: %s", t.Name, foundOnlyByComparison[t.Method]),
			"remove the option, unless the application does none of that")
	}
	// The method's own check refuses a table that is past the limit.
	most := capture.MostRows()
	if rows := t.Origin.Rows; t.Source.KeepsHashes() && rows <= most && rows > most/10*8 {
		d.report.Add(check, fault.Warning, fmt.Sprintf("%s has %d rows, and the producer stops above %d", t.Name, rows, most),
			"raise its max_rows in the table file, and give the producer 48 bytes for each row")
	}
}
