package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Selection is the user's choice of columns and keys.
type Selection struct {
	rules  *rules.Set
	memory Memory
}

// NewSelection goes by the rules alone.
func NewSelection(set *rules.Set) Selection { return Selection{rules: set} }

// Table is a table as one Recording and a Selection show it: all that is needed to read it. It bears the name that it is
// published under, which a rename at the source does not change.
type Table struct {
	*schema.Table
	// IDs holds the source's id for each of Columns.
	IDs       []int64
	Origin    *Origin
	Recording Recording
	// Withheld holds the columns that are never read, and Missing names those that the Recording cannot give.
	Withheld []ColumnRef
	Missing  []string
	// Warnings names each column that is left out unasked, with the fix.
	Warnings []error
	// RowLimit, unless it is zero, is the size in bytes above which a row's large values are left unread.
	RowLimit int
	// DebeziumMode is set if the events are in Debezium's format, which has no room for some values, such as half of a
	// surrogate pair.
	DebeziumMode bool
	// View redacts and filters the rows that are read. It is nil for a table without a rule.
	View *rules.View
}

// Published returns the table as its events have it.
func (t *Table) Published() *schema.Table {
	if t.Keyless() {
		return withEventKey(t.Redacted())
	}
	return t.Redacted()
}

// Redacted returns the definition of the rows that the View lets out.
func (t *Table) Redacted() *schema.Table {
	if t.View == nil {
		return t.Table
	}
	return t.View.Published()
}

// Choose picks the columns and key of a table. published is the table as it was published so far, if it was:
// its name stays, and its key does while that is still unique.
func (s Selection) Choose(database string, origin *Origin, recording Recording, published *schema.Table) (*Table, error) {
	if !slices.ContainsFunc(origin.Columns, recording.Records) {
		return nil, fmt.Errorf("%s has no captured columns: %w", origin.Name, ErrCatalogChanged)
	}
	t := &Table{Table: &schema.Table{Engine: origin.Engine, Database: database, Name: origin.Name}, Origin: origin, Recording: recording}
	if published != nil {
		t.Name = published.Name
	}
	key, err := s.key(t, published)
	if err != nil {
		return nil, err
	}
	names := []schema.TableName{t.Name, origin.Name}
	t.Key = make([]int, len(key))
	t.Columns = make([]schema.Column, 0, len(origin.Columns))
	var unsupported []string
	for _, col := range origin.Columns {
		keyPart := slices.Index(key, col.ID)
		listed := s.rules.Columns.Withhold(names, col.Name, keyPart >= 0)
		remembered := !listed && s.stillWithholds(names, col, keyPart >= 0, published)
		switch {
		case listed && keyPart >= 0:
			return nil, fault.Settings("%s leaves out %s.%s, which is part of the key",
				s.rules.Columns.Place(names, col.Name), t.Name, col.Name).
				Fix("take it off the list")
		case remembered && keyPart >= 0:
			return nil, fault.New(fault.Key, "column %s.%s is withheld, and is part of the key", t.Name, col.Name).
				Fix("run `lsnflow resync %s --reveal %s`, or list the table in LSNFLOW_EXCLUDE_TABLES", t.Name, col.Name)
		case listed || remembered:
			t.Withheld = append(t.Withheld, col.Ref())
			if remembered && origin.HasColumnIDsOfNames() {
				t.warn(col, "stays withheld, as it was left out before, or may be a withheld or redacted column under a new name",
					"list it in LSNFLOW_EXCLUDE_COLUMNS, or publish it with `lsnflow resync %s --reveal %s`", t.Name, col.Name)
			} else if remembered {
				t.warn(col, "stays withheld, although the settings no longer leave it out",
					"put the setting back, or publish it with `lsnflow resync %s --reveal %s`", t.Name, col.Name)
			}
		case col.Computed:
			t.Missing = append(t.Missing, col.Name)
			cause := "is computed, and CDC does not record it, so it is left out"
			if origin.Method() != rules.CDC {
				cause = "is computed, so it is left out"
			}
			t.warn(col, cause,
				"compute it at the destination, and list it in LSNFLOW_EXCLUDE_COLUMNS")
		case !recording.Records(col):
			t.Missing = append(t.Missing, col.Name)
			if recording == origin.Feed.Newest() {
				t.warn(col, "is not captured, so it is left out",
					"run `lsnflow enable %s --column %s` to add a capture instance that has it, or list it in LSNFLOW_EXCLUDE_COLUMNS",
					origin.Name, col.Name)
			}
		case col.Type.Kind() == schema.KindUnsupported:
			unsupported = append(unsupported, fmt.Sprintf("%s.%s (%s)", t.Name, col.Name, col.Type))
		default:
			if keyPart >= 0 {
				t.Key[keyPart] = len(t.Columns)
			}
			t.add(col)
		}
	}
	if len(unsupported) > 0 {
		return nil, fault.New(fault.Value, "lsnflow cannot carry the type of %s exactly", strings.Join(unsupported, ", ")).
			Fix("list the column in LSNFLOW_EXCLUDE_COLUMNS")
	}
	if t.Keyless() {
		return t, t.checkKeylessCodePage()
	}
	return t, nil
}

// AsPublished returns the Table that reads just the columns of a definition. The error matches ErrCatalogChanged if the
// recording no longer has them in those types.
func AsPublished(published *schema.Table, origin *Origin, recording Recording) (*Table, error) {
	t := &Table{Table: &schema.Table{Database: published.Database, Name: published.Name, Key: published.Key}, Origin: origin, Recording: recording}
	t.Engine = published.Engine
	for _, wanted := range published.Columns {
		at := slices.IndexFunc(origin.Columns, func(col Column) bool { return col.Name == wanted.Name && col.Type == wanted.Type })
		if at < 0 || !recording.Records(origin.Columns[at]) {
			return nil, fmt.Errorf("%s has no captured column %s %s: %w", origin.Name, wanted.Name, wanted.Type, ErrCatalogChanged)
		}
		t.add(origin.Columns[at])
	}
	return t, nil
}

func (t *Table) add(col Column) {
	t.Columns = append(t.Columns, col.Column)
	t.IDs = append(t.IDs, col.ID)
}

// Narrowed returns a Table of the key columns, followed by some others.
func (t *Table) Narrowed(others ...int) *Table {
	narrow := &Table{Table: &schema.Table{Database: t.Database, Name: t.Name}, Origin: t.Origin, Recording: t.Recording, RowLimit: t.RowLimit}
	narrow.DebeziumMode = t.DebeziumMode
	for part := range t.Key {
		narrow.Key = append(narrow.Key, part)
	}
	for _, i := range slices.Concat(t.Key, others) {
		narrow.add(Column{Column: t.Columns[i], ID: t.IDs[i]})
	}
	return narrow
}

// OrderedBy returns a table whose key begins with a column. If t lacks that column, it comes last among the columns.
func (t *Table) OrderedBy(column Column) *Table {
	ordered, definition := *t, *t.Table
	ordered.Table = &definition
	at := slices.IndexFunc(t.Columns, func(c schema.Column) bool { return c.Name == column.Name })
	if at < 0 {
		at = len(t.Columns)
		definition.Columns = append(slices.Clone(t.Columns), column.Column)
		ordered.IDs = append(slices.Clone(t.IDs), column.ID)
	}
	definition.Key = append([]int{at}, slices.DeleteFunc(slices.Clone(t.Key), func(i int) bool { return i == at })...)
	return &ordered
}

// KeysAndFilter is like Narrowed, and adds the columns that tell which rows are published. Its View only judges.
func (t *Table) KeysAndFilter(first ...int) *Table {
	view, others := t.View.Narrowed(first)
	narrow := t.Narrowed(others...)
	narrow.View = view
	return narrow
}

func (t *Table) warn(about Column, cause, remedyFormat string, args ...any) {
	t.Warnings = append(t.Warnings, fault.New(fault.Advice, "column %s.%s %s", t.Name, about.Name, cause).Fix(remedyFormat, args...))
}
