package verify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/rules"
)

// Text returns the report for a person: a line for the table, and one for each listed difference.
func (t *TableReport) Text() string {
	var parts []string
	if t.Rows > 0 || !t.stopped() {
		parts = append(parts, humanize.Comma(t.Rows)+" "+english.PluralWord(int(t.Rows), "row", ""))
	}
	for _, count := range []struct {
		n    int64
		what string
	}{
		{t.Missing, "missing"}, {t.Extra, "extra"}, {t.Differing, "differing"}, {t.Duplicated, "duplicated"},
		{t.InFlight, "in flight"}, {t.Uncompared, "awaiting comparison"}, {t.Unjudged, "not judged"},
		{t.Queued, "queued for repair"},
	} {
		if count.n > 0 {
			parts = append(parts, humanize.Comma(count.n)+" "+count.what)
		}
	}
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
	if slices.Contains(rules.PolledMethods, t.method) {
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
