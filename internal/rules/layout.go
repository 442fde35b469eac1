package rules

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// Mode is how a destination table represents its source's changes. The zero value is a mirror.
type Mode string

// The modes.
const (
	Mirror     Mode = ""
	SoftDelete Mode = "soft_delete"
	History    Mode = "history"
	Log        Mode = "log"
)

const mirrorName = "mirror"

// String returns the mode as the table file spells it.
func (m Mode) String() string {
	if m == Mirror {
		return mirrorName
	}
	return string(m)
}

// KeepsPast reports whether a table holds rows that the source no longer has, and so the only copy of them.
func (m Mode) KeepsPast() bool { return m != Mirror }

// KeepsEvents reports whether a later event of a key cannot stand in for an earlier one.
func (m Mode) KeepsEvents() bool { return m == History || m == Log }

// Layout is what the table file says of a destination table's rows. The zero value is a plain mirror.
type Layout struct {
	Mode Mode `json:"mode,omitempty"`
	// Track names the columns whose change begins a version, sorted and in lower case. If it is empty, all do.
	Track    []string `json:"track,omitempty"`
	Metadata bool     `json:"metadata,omitempty"`
}

// IsPlain reports whether the table has just the source's rows and columns.
func (l Layout) IsPlain() bool { return l.Mode == Mirror && !l.Metadata }

// Tracks reports whether a change of a column begins a version.
func (l Layout) Tracks(column string) bool {
	return len(l.Track) == 0 || slices.Contains(l.Track, strings.ToLower(column))
}

// Layout returns that of the table that has these names.
func (s *Set) Layout(names ...schema.TableName) (layout Layout) {
	for _, option := range s.optionsOf(names) {
		switch {
		case option.name == "mode" && option.value != mirrorName:
			layout.Mode = Mode(option.value)
		case option.name == "track":
			layout.Track = strings.Split(option.value, "\n")
		case option.name == "metadata":
			layout.Metadata = option.value == "true"
		}
	}
	return layout
}

// checkLayout takes a table's options by their names.
func checkLayout(table schema.TableName, options map[string]tableOption) error {
	if track, tracks := options["track"]; tracks && options["mode"].value != string(History) {
		return fault.Settings("%s has track for %s, whose mode is not history", track.place, table).
			Fix("add `mode: history`, or remove track")
	}
	return nil
}
