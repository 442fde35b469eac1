package source

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// Action is what a foreign key does to a child's rows when their parent changes.
type Action int

// The actions.
const (
	NoAction Action = iota
	// Follow deletes the rows with their parent, or gives them its new values.
	Follow
	// Reset sets their columns to NULL or to the default.
	Reset
)

// ForeignKey is one whose actions change rows that the log does not show.
type ForeignKey struct {
	Child, Parent schema.TableName
	// Columns are the child's, and Referenced the parent's.
	Columns, Referenced []string
	OnDelete, OnUpdate  Action
	// VersionedParent is true if the log shows a delete of the parent's row as an update.
	VersionedParent bool
}

// Cascade is the action that a parent's row sets off, by its delete or else by a change of the referenced values.
type Cascade struct {
	Key      *ForeignKey
	OnDelete bool
}

// Deletes reports whether the child's rows go. Otherwise their Columns change.
func (c Cascade) Deletes() bool { return c.OnDelete && c.Key.OnDelete == Follow }

// MovesKey reports whether the cascade gives rows of its child another key.
func (c Cascade) MovesKey(child *Table) bool {
	return !c.Deletes() && slices.ContainsFunc(child.Key, func(i int) bool { return HasName(c.Key.Columns, child.Columns[i].Name) })
}

// HasName reports whether some columns' names include one, in any letter case.
func HasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// ForeignKeys holds keys by their parents.
type ForeignKeys map[schema.TableName][]*ForeignKey

// Of returns the cascades that a table's deletes, or else its updates, can set off.
func (keys ForeignKeys) Of(parent schema.TableName, onDelete bool) (cascades []Cascade) {
	for _, key := range keys[parent] {
		if onDelete && key.OnDelete != NoAction || !onDelete && key.OnUpdate != NoAction {
			cascades = append(cascades, Cascade{key, onDelete})
		}
	}
	return cascades
}

// From returns the cascades that any change of a table can set off by itself.
func (keys ForeignKeys) From(parent schema.TableName) []Cascade {
	return append(keys.Of(parent, true), keys.Of(parent, false)...)
}

// Next returns the cascades that one sets off in its turn.
func (keys ForeignKeys) Next(c Cascade) []Cascade {
	return slices.DeleteFunc(keys.Of(c.Key.Child, c.Deletes()), func(next Cascade) bool {
		changed := func(column string) bool { return HasName(c.Key.Columns, column) }
		return !c.Deletes() && !slices.ContainsFunc(next.Key.Referenced, changed)
	})
}

// Reach returns some cascades, and all that can follow from them.
func (keys ForeignKeys) Reach(first ...Cascade) []Cascade {
	reached := slices.Clone(first)
	for i := 0; i < len(reached); i++ {
		for _, next := range keys.Next(reached[i]) {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return reached
}

// Below returns all the cascades that can follow from a change of a table.
func (keys ForeignKeys) Below(parent schema.TableName) []Cascade {
	return keys.Reach(keys.From(parent)...)
}

// plainCollation matches MySQL's that follow no one language. Those of some take two letters as one, such as i and y.
var plainCollation = regexp.MustCompile(
	`^mysql:([a-z0-9]+_(general_|unicode_(520_)?|0900_|uca1400_)?(nopad_)?(bin|(a[is]_)?c[is])|latin1_swedish_(nopad_)?ci)$`)

// ComparesASCIIPlainly reports whether a column's texts of printable ASCII are equal only if they are so apart from letter case
// and padding.
func ComparesASCIIPlainly(column schema.Column) bool {
	return column.Collation == "" || plainCollation.MatchString(column.Collation)
}
