package verify

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Total sums a run. Equal, Different, Incomplete and Skipped count tables, and the fields after them rows.
type Total struct {
	Tables     int64 `json:"tables"`
	Equal      int64 `json:"equal"`
	Different  int64 `json:"different"`
	Incomplete int64 `json:"incomplete"`
	Skipped    int64 `json:"skipped"`

	Rows int64 `json:"rows"`
	// Wrong counts the rows that are missing, extra, differing or duplicated.
	Wrong      int64 `json:"wrong"`
	Uncompared int64 `json:"uncompared"`
	Unjudged   int64 `json:"unjudged"`
	Queued     int64 `json:"queued"`
}

func (t *Total) add(table *TableReport) {
	t.Tables++
	switch table.Verdict {
	case Equal:
		t.Equal++
	case Different:
		t.Different++
	case Incomplete:
		t.Incomplete++
	case Skipped:
		t.Skipped++
	}
	t.Rows += table.Rows
	t.Wrong += table.Wrong()
	t.Uncompared += table.Uncompared
	t.Unjudged += table.Unjudged
	t.Queued += table.Queued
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

// counted leaves out the parts that are zero.
func counted(count int64, noun string, parts ...tally) string {
	var details []string
	for _, part := range parts {
		if part.count > 0 {
			details = append(details, humanize.Comma(part.count)+" "+part.what)
		}
	}
	text := humanize.Comma(count) + " " + english.PluralWord(int(count), noun, "")
	if len(details) == 0 {
		return text
	}
	return text + " (" + strings.Join(details, ", ") + ")"
}
