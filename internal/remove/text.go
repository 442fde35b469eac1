package remove

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// WriteText lists what would be deleted, what is left, and what to know first.
func (r *Removal) WriteText(out io.Writer) error {
	var text strings.Builder
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&text, "\n%s\n  %s\n", title, strings.Join(lines, "\n  "))
		}
	}
	var groups, rows []string
	for _, group := range r.groups {
		groups = append(groups, group.Name)
	}
	for _, own := range r.rows {
		rows = append(rows, fmt.Sprintf("%s: %d", own.Table, own.Count))
	}
	if r.IsEmpty() {
		fmt.Fprintf(&text, "Pipeline %s has nothing to remove.\n", r.Pipeline)
	} else {
		fmt.Fprintf(&text, "Pipeline %s owns:\n", r.Pipeline)
	}
	section("Topics", slices.Concat(r.eventTopics, r.ownTopics))
	section("Subjects", r.subjects)
	section("Groups", groups)
	section("Bookkeeping rows at the destination", rows)
	section("Left alone", r.left)
	section("Before you delete", r.warnings)
	_, err := io.WriteString(out, text.String())
	return err
}
