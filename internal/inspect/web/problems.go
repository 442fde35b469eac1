package web

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/schema"
)

// problem is something for a person to do.
type problem struct {
	Level level  `json:"level"`
	Title string `json:"title"`
	// Code is the runbook's, or empty.
	Code fault.Code `json:"code,omitempty"`
	// Table is empty unless the problem is one table's.
	Table  string `json:"table,omitempty"`
	Cause  string `json:"cause"`
	Remedy []span `json:"remedy"`
}

// problemList gathers problems.
type problemList struct {
	problems []problem
	remedies *remedyReader
}

// listProblems puts what stops the pipeline first.
func listProblems(report *status.Status, pageErr error) []problem {
	l := &problemList{problems: []problem{}, remedies: newRemedyReader(report.Tables)}
	l.addFaults(bad, "", report.Err(0))
	for _, stage := range []status.Stage{status.Capture, status.Producer, status.Consumer} {
		l.addStage(report, stage)
	}
	if report.Source != nil {
		l.addCleanup(report.Source.Cleanup)
	}
	if report.Destination != nil {
		l.addDestination(report.Destination)
	}
	for _, t := range report.Tables {
		l.addTable(t)
	}
	l.addFaults(warning, "The page lacks some figures", pageErr)
	return l.problems
}

func (l *problemList) add(p problem, remedy string) {
	p.Remedy = l.remedies.read(remedy)
	l.problems = append(l.problems, p)
}

// addFaults gives each problem a title of its own, if title is empty.
func (l *problemList) addFaults(level level, title string, err error) {
	for _, found := range fault.Problems(err) {
		p, remedy := problem{Level: level, Title: title, Code: found.Code, Cause: found.Cause}, found.Remedy
		if found.Table != (schema.TableName{}) {
			p.Table = found.Table.String()
		}
		if title == "" && fault.Permanent(found) {
			p.Title = "Needs a person"
		} else if title == "" {
			p.Title = "A server does not answer"
		}
		if remedy == "" {
			remedy = "run `lsnflow doctor`, which checks each server"
		}
		l.add(p, remedy)
	}
}

// addStage leaves out a stall that a stop explains, as the stop has the better remedy.
func (l *problemList) addStage(report *status.Status, stage status.Stage) {
	for _, stop := range report.Stops {
		if status.Stage(stop.Role) == stage && !stop.Past {
			l.addStop(stop)
		}
	}
	for _, stall := range report.Stalled {
		if stall.Stage == stage && !hasStopped(report, stage) {
			l.add(problem{Level: bad, Title: "Stalled at the " + string(stage) + " stage", Cause: stall.Reason}, stall.Fix)
		}
	}
}

func (l *problemList) addStop(stop status.Stop) {
	for _, reason := range stop.Reasons {
		l.add(problem{Level: bad, Title: stopText(stop), Code: reason.Code, Cause: reason.Cause}, cmp.Or(reason.Fix, "start the "+string(stop.Role)+" again"))
	}
}

// stopNotes tells of the stops that need nobody any more.
func stopNotes(report *status.Status) []string {
	notes := []string{}
	for _, stop := range report.Stops {
		if first := stop.Reasons[0]; stop.Past {
			notes = append(notes, fmt.Sprintf("%s, and has run well since: [%s] %s", stopText(stop), first.Code, first.Cause))
		}
	}
	if report.StopsUnknown != "" {
		notes = append(notes, "Why a worker last stopped is not known: "+report.StopsUnknown)
	}
	return notes
}

func stopText(stop status.Stop) string {
	worker := string(stop.Role)
	if stop.Host != "" {
		worker += " on " + stop.Host
	}
	return fmt.Sprintf("The %s stopped %s ago", worker, stop.Age)
}

func (l *problemList) addCleanup(c *status.Cleanup) {
	if !c.IsNear() {
		return
	}
	cause := fmt.Sprintf("in %s, the source's cleanup may remove changes that are not published", c.Headroom)
	if c.Headroom <= 0 {
		cause = "the source's next cleanup may remove changes that are not published"
	}
	l.add(problem{Level: warning, Title: "Cleanup is near", Cause: cause}, "run `lsnflow produce` now, or have the source keep its changes longer")
}

func (l *problemList) addDestination(d *status.Destination) {
	if len(d.NotApplied) > 0 {
		l.add(problem{Level: warning, Title: "Tables are not applied", Cause: "the last consumer left out " + fault.Few(d.NotApplied)}, status.NotAppliedFix)
	}
	if d.TablesUnchecked != "" {
		l.add(problem{Level: warning, Title: "The destination's tables were not checked", Cause: d.TablesUnchecked}, "run `lsnflow doctor` if this lasts")
	}
}

func (l *problemList) addTable(t *status.Table) {
	warn := func(title, cause, remedy string) {
		l.add(problem{Level: warning, Title: title, Table: t.Name, Cause: cause}, remedy)
	}
	if t.Applied != nil && t.Applied.Unproven != "" {
		warn("Not proved equal to the source", t.Applied.Unproven, t.UnprovenFix())
	}
	if t.Parked > 0 {
		warn("Rows are parked", english.Plural(t.Parked, "row is", "rows are")+" set aside",
			"mend what `lsnflow parked` gives as the reason, then run `lsnflow parked --retry`")
	}
	if len(t.MissingColumns) > 0 {
		warn("Columns are not captured", "no copy gets "+strings.Join(t.MissingColumns, ", "), "`lsnflow doctor` says how to capture or exclude each")
	}
}
