package verify

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/lsnflow/lsnflow/internal/inspect"
)

// Text returns the report for a person: a line for the table, and one for each listed difference.
func (t *TableReport) Text() string {
	var parts []string
	if t.Rows > 0 || !t.stopped() {
		parts = append(parts, counted(t.Rows, "row"))
	}
	parts = append(parts, nonZero(
		tally{t.Missing, string(Missing)}, tally{t.Extra, string(Extra)}, tally{t.Differing, string(Differing)}, tally{t.Duplicated, string(Duplicated)},
		tally{t.InFlight, "in flight"}, tally{t.Uncompared, "awaiting comparison"}, tally{t.Unjudged, "not judged"},
		tally{t.Queued, "queued for repair"},
	)...)
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s", inspect.Plain(t.Table), t.Verdict)
	if len(parts) > 0 {
		fmt.Fprintf(&text, " (%s)", strings.Join(parts, ", "))
	}
	line := func(label, detail string) { fmt.Fprintf(&text, "\n  %-10s  %s", label, detail) }
	for _, d := range t.Differences {
		line(string(d.Kind), t.describe(d))
	}
	if more := t.Wrong() - int64(len(t.Differences)); more > 0 {
		line("and", humanize.Comma(more)+" more; --list raises the number that are named")
	}
	if t.Uncompared > 0 {
		line("awaiting", "only a comparison finds these changes, and the next is due at "+t.ComparisonDue.Format(time.RFC3339))
	}
	proved := "it no longer keeps the destination from being marked consistent"
	if t.method.Polls() {
		proved = "it is no longer marked as unproven"
	}
	if t.Proved {
		line("proved", proved)
	}
	if len(t.MissingColumns) > 0 {
		line("not copied", inspect.MissingColumns(t.method)+": "+inspect.Plain(strings.Join(t.MissingColumns, ", ")))
	}
	for _, reason := range t.UnjudgedBecause {
		line("not judged", reason)
	}
	if t.keyless {
		line("not judged", "it has no key")
	}
	if t.Unfinished != "" {
		line("not judged", t.Unfinished)
	}
	if t.Problem != "" {
		line("problem", t.Problem)
	}
	return text.String() + "\n"
}

func (t *TableReport) describe(d Difference) string {
	parts := make([]string, len(d.Key))
	for i, value := range d.Key.Labels() {
		parts[i] = inspect.Plain(t.KeyColumns[i]) + "=" + inspect.Plain(value)
	}
	text := "(" + strings.Join(parts, ", ") + ")"
	if len(d.Columns) > 0 {
		text += " in " + inspect.Plain(strings.Join(d.Columns, ", "))
	}
	if d.Parked {
		text += "; parked, see `lsnflow parked`"
	}
	if d.Manual {
		text += "; no repair can remove it"
	}
	return text
}

// Text returns the line that ends the report for a person.
func (t Total) Text() string {
	tables := counted(t.Tables, "table", tally{t.Equal, string(Equal)}, tally{t.Different, string(Different)},
		tally{t.Incomplete, string(Incomplete)}, tally{t.Skipped, string(Skipped)})
	rows := counted(t.Rows, "row", tally{t.Wrong, "wrong"}, tally{t.Uncompared, "awaiting comparison"},
		tally{t.Unjudged, "not judged"}, tally{t.Queued, "queued for repair"})
	return fmt.Sprintf("Total: %s, %s\n", tables, rows)
}

type tally struct {
	count int64
	what  string
}

func nonZero(tallies ...tally) (texts []string) {
	for _, t := range tallies {
		if t.count > 0 {
			texts = append(texts, humanize.Comma(t.count)+" "+t.what)
		}
	}
	return texts
}

// counted leaves out the parts that are zero.
func counted(count int64, noun string, parts ...tally) string {
	details := nonZero(parts...)
	text := humanize.Comma(count) + " " + english.PluralWord(int(count), noun, "")
	if len(details) == 0 {
		return text
	}
	return text + " (" + strings.Join(details, ", ") + ")"
}
