package demo

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
)

// method is how the story goes with one way to capture changes.
type method struct {
	// gets ends the sentence "A customer table", and finds says how a run learns of changes.
	gets, finds string
	// column is one that the table needs besides the customer's own.
	column string
	// options go into the table's entry for the story, and keptOptions while the workers are left running.
	options, keptOptions string
}

var methods = map[rules.Method]method{
	rules.CDC: {gets: "gets CDC enabled", finds: "read from CDC's change table"},
	rules.Tracking: {
		gets:  "gets Change Tracking enabled",
		finds: "Change Tracking names the keys, and their rows are looked up",
	},
	rules.Trigger: {
		gets:  "gets a trigger that logs the key of each write",
		finds: "the trigger's log names the keys, and their rows are looked up",
	},
	rules.Column: {
		gets:   "has a rowversion column, and needs nothing set up",
		finds:  "rows with a later rowversion are read, and a comparison finds the deletes",
		column: ", Version rowversion",
		// The story's second run must find a comparison due.
		options:     ", column: Version, compare_every: 1ms",
		keptOptions: ", column: Version, compare_every: 10s",
	},
	rules.Compare: {
		gets:        "is only ever read, and needs nothing set up",
		finds:       "the whole table is read, and each row's hash is compared with that of its last event",
		keptOptions: ", every: 5s",
	},
}

func (d *demo) chooseMethod() error {
	d.Capture = cmp.Or(d.Capture, rules.CDC)
	var known bool
	if d.method, known = methods[d.Capture]; !known {
		return fault.Settings("--capture %s is no capture method", d.Capture).Fix("name cdc, tracking, trigger, column or compare")
	}
	return nil
}

func (d *demo) polls() bool { return d.Capture != rules.CDC }

func (d *demo) tableFilePath() string { return filepath.Join(d.folder, "tables.yaml") }

func (d *demo) entry(options string) string {
	return "{match: dbo.Customer, capture: " + string(d.Capture) + options + "}"
}

func (d *demo) writeTableFile(options string) error {
	return os.WriteFile(d.tableFilePath(), []byte("tables:\n  - "+d.entry(options)+"\n"), 0o600)
}
