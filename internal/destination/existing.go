package destination

import (
	"slices"
	"strings"
)

// Name names a destination table.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// String returns the name quoted for SQL.
func (n Name) String() string {
	if n.Schema == "" {
		return Quote(n.Table)
	}
	return Quote(n.Schema) + "." + Quote(n.Table)
}

func (n Name) folded() string { return strings.ToLower(n.String()) }

// Existing describes a table in the destination.
type Existing struct {
	Name Name
	// ObjectID is for a dialect that finds the table's state by it.
	ObjectID int64
	// State is not filled in by Describe.
	State   State
	Columns []ExistingColumn
	Uniques []Unique
	// References holds the enforced foreign keys that point at this table.
	References []ForeignKey
	// RowID holds expressions that identify a row, for a dialect that needs them and has no default.
	RowID []string
	// Captured is set if the database's own change data capture follows the table.
	Captured bool
	// TakesLoads is set if a Load into the table does all that an insert would.
	TakesLoads bool
}

// State is what a commit relies on, of a table. It is zero for a name that no table has.
type State struct {
	// ID tells the table from any other that has had its name.
	ID string
	// Storage changes when the table is truncated or rewritten. It is empty if the database does not tell.
	Storage string
	// UniqueIndexes changes when one comes or goes. It is set for a table that TakesLoads, since a load counts on its key's.
	UniqueIndexes string
	// Intercepts is set if a trigger, a rule or a child table may change what a write does.
	Intercepts bool
	// Suppressed names a trigger or rule that Traits.Relax would turn off, if there is any.
	Suppressed string
	// HidesRows is set if row-level security may hide rows from the user.
	HidesRows bool
}

// ExistingColumn describes a column in the destination.
type ExistingColumn struct {
	Name, Type string
	// ID tells the column from an earlier one of its name. It is zero if the database has none.
	ID int64
	// Required is set if an insert must give a value.
	Required bool
	// Generated is set if the database computes the value.
	Generated bool
	// Folds is set if different strings can count as equal, whatever the source does.
	Folds bool
	// Identity is set if an insert may give the value, but an update may not.
	Identity bool
	// Enum is set if the type is a list of labels, to which text can be cast.
	Enum bool
	// NotNull is set by a dialect whose Retype must repeat it.
	NotNull bool
}

// Unique is a primary key, a unique index, or any other rule that compares rows with each other.
type Unique struct {
	Name    string
	Columns []string
	// Plain is set if it covers every row and just Columns, and is checked at once.
	Plain bool
	// Discards is set if it drops a duplicate row without an error.
	Discards bool
}

// ForeignKey is a foreign key as the referenced table sees it.
type ForeignKey struct {
	Name       string
	From       Name
	Deferrable bool
	// Acts is set unless the rule is NO ACTION, for both deletes and updates.
	Acts bool
}

// column returns the column of that name, as indexOfName finds it, or nil.
func (e *Existing) column(name string) *ExistingColumn {
	if i := indexOfName(e.Columns, name, func(c ExistingColumn) string { return c.Name }); i >= 0 {
		return &e.Columns[i]
	}
	return nil
}

// indexOfName finds an element by its exact name, or else in any letter case. It returns -1 if there is none.
func indexOfName[T any](elements []T, name string, nameOf func(T) string) int {
	if i := slices.IndexFunc(elements, func(e T) bool { return nameOf(e) == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(elements, func(e T) bool { return strings.EqualFold(nameOf(e), name) })
}
