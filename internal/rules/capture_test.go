package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
)

func TestEntriesAddUpToATablesCapture(t *testing.T) {
	set := mustCompile(t, `tables:
  - {match: "legacy.*", capture: column, column: ModifiedAt}
  - {match: legacy.Big, every: 500ms, compare_every: never, overlap: 2m, max_rows: 50000000}
  - {match: Plain, capture: compare}
`)
	want := rules.Capture{
		Method: rules.Column, Column: "modifiedat", Every: 500 * time.Millisecond, CompareEvery: rules.Never, Overlap: 2 * time.Minute, MaxRows: 50e6,
	}
	if got := set.Capture(named("legacy", "Big")); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if small, plain := set.Capture(named("legacy", "Small")), set.Capture(named("dbo", "Plain")); small.Interval() != time.Second || plain.Interval() != time.Hour {
		t.Errorf("the default intervals are %s and %s", small.Interval(), plain.Interval())
	}
	if set.Capture(named("other", "Plain")).Polls() {
		t.Error("a name without a schema has chosen a table outside dbo")
	}
	if set.NamesView(named("legacy", "Small")) || !set.NamesView(named("dbo", "Plain")) {
		t.Error("only a full name may take a view")
	}
}

func TestMistakesInACaptureNameTheirLine(t *testing.T) {
	for options, word := range map[string]string{
		"capture: triggers":                                        "tracking, trigger, column, compare",
		"capture: column":                                          "names none",
		"capture: trigger, column: at":                             "whose capture is trigger",
		"every: 5s":                                                "whose capture is the database's log",
		"capture: compare, compare_every: 5s":                      "whose capture is compare",
		"capture: tracking, overlap: 5s":                           "whose capture is tracking",
		"capture: compare, every: 5":                               "such as 30s",
		"capture: compare, every: 0s":                              "such as 30s",
		"capture: compare, every: never":                           "such as 30s",
		"capture: compare, every: 9999999h":                        "such as 30s",
		"capture: compare, max_rows: 1e6":                          "in digits",
		"capture: compare}\n  - {match: 'dbo.*', capture: trigger": "another capture",
	} {
		_, err := compile(t, "tables:\n  - {match: dbo.T, "+options+"}")
		if err == nil || !strings.Contains(err.Error(), word) || !strings.Contains(err.Error(), "t.yaml line 2") {
			t.Errorf("%s: got %v, want line 2 and %q", options, err, word)
		}
	}
}
