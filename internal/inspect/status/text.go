package status

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/schema"
)

const unknown = "-"

// WriteText writes the status for people. The problems are left to Err.
func (s *Status) WriteText(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Pipeline %s\n\nSTAGE\tLSN\tLAG\tSTATE\n", s.Pipeline)
	if source := s.Source; source != nil {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", Capture, lsnText(source.LSN), unknown, source.Capture.Reason)
	}
	if k := s.Kafka; k != nil && k.Cut == 0 {
		fmt.Fprintf(w, "%s\t%s\t%[2]s\tno cut yet\n", Producer, unknown)
	} else if k != nil {
		fmt.Fprintf(w, "%s\t%s\t%s\tcut %d, %s ago\n", Producer, lsnText(k.LSN), lagText(k.Lag), k.Cut, k.SinceCut)
	}
	if d := s.Destination; d != nil && d.Cut == 0 {
		fmt.Fprintf(w, "%s\t%s\t%s\tat no cut\n", Consumer, unknown, lagText(d.Lag))
	} else if d != nil {
		fmt.Fprintf(w, "%s\t%s\t%s\tcut %d, %s\n", Consumer, lsnText(d.LSN), lagText(d.Lag), d.Cut, s.ConsistencyText())
	}
	if len(s.Tables) > 0 {
		fmt.Fprintln(w, "\nTABLE\tPHASE\tPUBLISH LAG\tAPPLY LAG\tOFFSETS BEHIND\tPARKED\tCAPTURE\tMODE")
	}
	for _, t := range s.Tables {
		applied := unknown + "\t" + unknown
		if t.Applied != nil {
			applied = fmt.Sprintf("%s\t%d", t.Applied.Lag, t.Applied.Behind)
		}
		fmt.Fprintf(w, "%s\t%s%s\t%s\t%s\t%d\t%s\t%s\n", t.Name, t.Phase, t.Load.text(), lagText(t.PublishLag), applied, t.Parked, t.Method, t.Mode)
	}
	fmt.Fprintln(w)
	for _, t := range s.Tables {
		if t.Applied != nil && t.Applied.Unproven != "" {
			fmt.Fprintf(w, "%s is unproven: %s\n  fix: %s\n", t.Name, t.Applied.Unproven, t.UnprovenFix())
		}
		if t.Polls != nil {
			fmt.Fprintf(w, "%s %s\n", t.Name, t.Polls.Text())
		}
		if t.Reload != "" {
			fmt.Fprintf(w, "%s will be loaded again by a producer with these settings: %s\n", t.Name, t.Reload)
		}
		if t.Rule != nil {
			fmt.Fprintf(w, "%s %s\n", t.Name, t.Rule)
		}
		if len(t.MissingColumns) > 0 {
			fmt.Fprintf(w, "%s lacks %s: %s\n  fix: `lsnflow doctor` says how to capture or exclude each\n",
				t.Name, inspect.MissingColumns(t.Method), strings.Join(t.MissingColumns, ", "))
		}
	}
	if s.Source != nil && s.Source.Cleanup != nil {
		fmt.Fprintln(w, s.Source.Cleanup.text())
	}
	s.writeDestinationNotes(w)
	for _, stall := range s.Stalled {
		fmt.Fprintf(w, "STALLED at %s: %s\n  fix: %s\n", stall.Stage, stall.Reason, stall.Fix)
	}
	for _, stop := range s.Stops {
		stop.writeText(w)
	}
	if s.StopsUnknown != "" {
		fmt.Fprintf(w, "Why a worker last stopped is not known: %s\n", s.StopsUnknown)
	}
	stopped := slices.ContainsFunc(s.Stops, func(stop Stop) bool { return !stop.Past })
	if !stopped && len(s.Stalled)+len(s.Problems) == 0 {
		fmt.Fprintln(w, "No stall is seen.")
	}
	return w.Flush()
}

func (s *Status) writeDestinationNotes(w io.Writer) {
	d := s.Destination
	if d == nil {
		return
	}
	if len(d.NotApplied) > 0 {
		fmt.Fprintf(w, "The destination does not apply these tables: %s\n  fix: %s\n", fault.Few(d.NotApplied), NotAppliedFix)
	}
	if d.TablesUnchecked != "" {
		fmt.Fprintf(w, "Whether the destination's tables are intact is not known: %s\n", d.TablesUnchecked)
	}
	if s.NoConsumer() {
		fmt.Fprintln(w, "No consumer is running.")
	}
}

// ConsistencyText says how the destination compares with the source. It needs Destination.
func (s *Status) ConsistencyText() string {
	d := s.Destination
	switch {
	case len(d.Damaged) > 0:
		return "not consistent, after a change at the destination to " + fault.Few(d.Damaged)
	case d.AllPolled:
		return "never marked consistent, as every table is polled"
	case !d.Consistent:
		return "not yet consistent"
	}
	var exceptions []string
	if s.somePolled {
		exceptions = append(exceptions, "the polled tables")
	}
	if len(d.NotApplied) > 0 {
		exceptions = append(exceptions, fault.Few(d.NotApplied))
	}
	if len(exceptions) == 0 {
		return "equal to the source at that LSN"
	}
	return "equal to the source at that LSN, apart from " + strings.Join(exceptions, " and ")
}

// UnprovenFix is the remedy for Applied.Unproven.
func (t *Table) UnprovenFix() string {
	if t.Applied.differed {
		return fmt.Sprintf("run `lsnflow verify %[1]s --repair`, let the workers apply the repairs, then run `lsnflow verify %[1]s`", t.Name)
	}
	return fmt.Sprintf("`lsnflow verify %[1]s` can show that it is equal, and `lsnflow resync %[1]s` makes it so", t.Name)
}

func lsnText(lsn schema.LSN) string {
	if lsn.IsZero() {
		return unknown
	}
	return lsn.String()
}

func lagText(lag *Seconds) string {
	if lag == nil {
		return unknown
	}
	return lag.String()
}

func (l *Load) text() string {
	if l == nil {
		return ""
	}
	text := fmt.Sprintf(" %d of ~%d rows", l.Rows, l.EstimatedRows)
	if l.Left != nil {
		text += fmt.Sprintf(", %s left", *l.Left)
	}
	return text
}

func (c *Cleanup) text() string {
	if c.Retention == 0 {
		return "The source removes no change by age."
	}
	retention := "retention " + c.Retention.String()
	if c.Assumed {
		retention += ", assumed"
	}
	if c.Headroom <= 0 {
		return "The source's next cleanup may cause a gap (" + retention + "); run the producer now."
	}
	return fmt.Sprintf("The source's cleanup could cause a gap in %s (%s).", c.Headroom, retention)
}
