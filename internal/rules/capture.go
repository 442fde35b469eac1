package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// Method is a way to capture a table's changes. The zero value stands for no choice, and so for the database's log.
type Method string

// The methods. All but CDC and Binlog poll.
const (
	CDC      Method = "cdc"
	Binlog   Method = "binlog"
	Tracking Method = "tracking"
	Trigger  Method = "trigger"
	Column   Method = "column"
	Compare  Method = "compare"
)

// Title names a log in a sentence.
func (m Method) Title() string {
	if m == Binlog {
		return "the binlog"
	}
	return "CDC"
}

// PolledMethods lists the methods that do without the database's log.
var PolledMethods = []Method{Tracking, Trigger, Column, Compare}

// Polls reports whether the method does without the database's log.
func (m Method) Polls() bool { return slices.Contains(PolledMethods, m) }

// The defaults of a Capture.
const (
	DefaultEvery        = time.Second
	DefaultCompareEvery = time.Hour
	DefaultOverlap      = 10 * time.Second
	DefaultMaxRows      = 10_000_000
)

// Never is the CompareEvery of a table that is not to be compared.
const Never time.Duration = -1

// The spellings that the table file takes. None is zero, or overflows.
const (
	durationSyntax = `[1-9][0-9]{0,4}(ms|s|m|h)`
	durationForms  = "a whole number of ms, s, m or h, such as 30s"
	neverName      = "never"
)

var (
	durationPattern        = regexp.MustCompile(`^` + durationSyntax + `$`)
	durationOrNeverPattern = regexp.MustCompile(`^(` + neverName + `|` + durationSyntax + `)$`)
	countPattern           = regexp.MustCompile(`^[1-9][0-9]{0,11}$`)
)

// Capture is what the table file says of how a table's changes are found. The state stores it, so its JSON is a format.
// A zero field stands for the default.
type Capture struct {
	Method Method `json:"method"`
	// Column is the rowversion, or the date and time, that the method of that name goes by. It is in lower case.
	Column       string        `json:"column,omitempty"`
	Every        time.Duration `json:"every,omitempty"`
	CompareEvery time.Duration `json:"compare_every,omitempty"`
	// Overlap is how long after its time was taken a row may be committed, and still be found by a poll.
	Overlap time.Duration `json:"overlap,omitempty"`
	MaxRows int64         `json:"max_rows,omitempty"`
}

// Polls reports whether the table is captured without the database's log.
func (c Capture) Polls() bool { return c.Method.Polls() }

// Interval returns the time between polls. For Compare, a poll is a comparison.
func (c Capture) Interval() time.Duration {
	if c.Method == Compare {
		return cmp.Or(c.Every, DefaultCompareEvery)
	}
	return cmp.Or(c.Every, DefaultEvery)
}

// MostRows returns the size of the largest table whose hashes are kept.
func (c Capture) MostRows() int64 { return cmp.Or(c.MaxRows, DefaultMaxRows) }

// HasPolledTables reports whether any entry names a method that polls.
func (s *Set) HasPolledTables() bool {
	return slices.ContainsFunc(s.options, func(o tableOption) bool { return o.name == "capture" && Method(o.value).Polls() })
}

// Capture returns that of the table that has these names.
func (s *Set) Capture(names ...schema.TableName) (capture Capture) {
	// The patterns have let only valid values in.
	for _, option := range s.optionsOf(names) {
		duration, _ := time.ParseDuration(option.value)
		switch option.name {
		case "capture":
			capture.Method = Method(option.value)
		case "column":
			capture.Column = option.value
		case "every":
			capture.Every = duration
		case "compare_every":
			capture.CompareEvery = cmp.Or(duration, Never)
		case "overlap":
			capture.Overlap = duration
		case "max_rows":
			capture.MaxRows, _ = strconv.ParseInt(option.value, 10, 64)
		}
	}
	return capture
}

// PlaceOf returns where the table file sets an option for the table that has these names, if it does.
func (s *Set) PlaceOf(option string, names ...schema.TableName) string {
	for _, o := range s.optionsOf(names) {
		if o.name == option {
			return o.place
		}
	}
	return ""
}

// NamesView reports whether the table file means a view that its patterns match: it names it in full, or gives it a key.
// A wildcard alone takes no view, which could show again what is withheld of a table.
func (s *Set) NamesView(names ...schema.TableName) bool {
	return len(s.fileKeys(names)) > 0 ||
		slices.ContainsFunc(s.optionsOf(names), func(o tableOption) bool { return o.name == "capture" && o.tables.Exact() })
}

// methodOptions lists the options that only some methods have.
var methodOptions = []struct {
	name    string
	methods []Method
}{
	{"column", []Method{Column}},
	{"every", PolledMethods},
	{"compare_every", []Method{Tracking, Trigger, Column}},
	{"overlap", []Method{Trigger, Column}},
	{"max_rows", PolledMethods},
}

// checkCapture takes a table's options by their names.
func checkCapture(table schema.TableName, options map[string]tableOption) error {
	capture := options["capture"]
	method := Method(capture.value)
	for _, only := range methodOptions {
		if option, set := options[only.name]; set && !slices.Contains(only.methods, method) {
			return fault.Settings("%s has %s for %s, whose capture is %s", option.place, only.name, table, cmp.Or(method, "the database's log")).
				Fix("remove it, or give the table one of these as its capture: %s", strings.Trim(fmt.Sprint(only.methods), "[]"))
		}
	}
	if _, set := options["column"]; method == Column && !set {
		return fault.Settings("%s captures %s by a column, and names none", capture.place, table).
			Fix("add `column: NAME`, with a rowversion, or a date and time that every write sets")
	}
	return nil
}
