package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// namedTables is how many tables a message lists before it counts the rest.
const namedTables = 20

// Subjects returns what to ask the method about each of Tables.
func (p *Plan) Subjects() []source.Subject {
	subjects := make([]source.Subject, len(p.Tables))
	for i, t := range p.Tables {
		subjects[i] = source.Subject{
			Name: t.Record.Name, Origin: cmp.Or(t.Origin, new(source.Origin)), Cursor: t.Record.Cursor,
			Fresh: t.Stored == nil || t.Returning || p.in.Broken != "", Backdated: p.in.Backdated,
		}
		if t.changesMethod() {
			subjects[i].Cursor, subjects[i].Fresh = source.Cursor{}, true
		}
	}
	return subjects
}

// Decide finds each table's topic, gaps, columns and key. standings answers Subjects, or is nil if the method could not.
func (p *Plan) Decide(standings []source.Standing) {
	p.nameTopics()
	for i, t := range p.Tables {
		if t.Origin == nil {
			continue
		}
		var standing source.Standing
		if standings != nil {
			standing = standings[i]
		}
		if t.changesMethod() {
			t.reload("capture changed")
			p.adviseOfUnaskedMove(t)
		}
		if t.Origin.Polled() {
			p.decidePolled(t, standing)
			continue
		}
		if t.changesMethod() && t.Origin.Feed != nil && !t.Origin.Started() && !p.in.Preview {
			t.Fail(fmt.Errorf("%s moves to CDC, whose capture job has not yet started its instance", t.Origin.Name))
			continue
		}
		// A table that is yet to be published has lost no recording.
		if standing.Problem != nil && (t.Origin.Method() != rules.CDC || t.Stored != nil && !t.changesMethod() && (!p.in.Preview || !t.Returning)) {
			t.Fail(standing.Problem)
			continue
		}
		if t.Origin.Feed == nil {
			t.Fail(fault.New(fault.NotCaptured, "table %s does not have CDC enabled", t.Origin.Name).
				Fix("run `lsnflow enable %s` (sys.sp_cdc_enable_table), or %s", t.Origin.Name, source.WithoutCDC))
			continue
		}
		p.reportGap(t, cmp.Or(p.in.Broken, standing.Gap), standing.Doubt)
		if standing.Reload != "" && t.Gap == nil {
			p.reloadUnlessSkipped(t, standing.Reload)
		}
		t.Record.Cursor = standing.Cursor
		t.Record.SourceID = t.Origin.ID
		if p.in.Preview {
			standing.Recording = t.Origin.Feed.Newest()
		}
		t.Fail(p.chooseColumns(t, standing))
	}
}

// reloadUnlessSkipped leaves a break in a table that LSNFLOW_SKIP_LOAD names, unless a person has asked for its resync.
func (p *Plan) reloadUnlessSkipped(t *Table, why string) {
	if t.Remedy != source.Resync && p.in.Rules.SkipLoad.Table(t.Record.Name) {
		t.skippedReload = why
		return
	}
	t.reload(why)
}

// reportGap stops the producer, unless there is a remedy or the cause is empty.
func (p *Plan) reportGap(t *Table, cause, doubt string) {
	if cause == "" {
		return
	}
	// A table that was left out until its changes were gone is loaded again, as one that is new would be.
	if t.Remedy == source.NoRemedy && (p.in.ResyncOnGap || p.CatchUp) {
		t.Remedy = source.Resync
	}
	if t.Gap == nil {
		t.Gap = &fault.Problem{Code: fault.Gap, Table: t.Record.Name, Cause: cause, Doubt: doubt}
	} else {
		t.Gap.Cause += ", and " + cause
	}
}

// gapReport holds the gaps of any number of tables. Its text names each cause once.
type gapReport []*fault.Problem

func (report gapReport) Unwrap() []error {
	errs := make([]error, len(report))
	for i, gap := range report {
		errs[i] = gap
	}
	return errs
}

func (report gapReport) Error() string {
	tables := map[string][]string{}
	for _, gap := range report {
		tables[gap.Cause] = append(tables[gap.Cause], gap.Table.String())
	}
	var lines []string
	for _, cause := range slices.Sorted(maps.Keys(tables)) {
		arguments := strings.Join(tables[cause], " ")
		if len(tables[cause]) > namedTables {
			arguments = "'*.*'"
		}
		lines = append(lines, fmt.Sprintf("gap in %s: %s; run `lsnflow resync %s` to load again, or add --accept-loss to go on "+
			"without the lost changes, then start the producer", fault.Some(tables[cause], namedTables), cause, arguments))
	}
	return strings.Join(lines, "\n")
}
