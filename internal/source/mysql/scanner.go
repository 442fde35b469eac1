package mysql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// scanner turns the columns of a result into a row.
type scanner struct {
	table    *source.Table
	selected string
	cells    []any
	// large lists the columns that the server holds back if their size exceeds the table's RowLimit.
	large []int
	size  int64
	// members holds the labels of each ENUM or SET in the key. A load could not go on from any other.
	members map[int][]string
	row     schema.Row
	// hasMisfit is true if some column's type does not hold its value in the row.
	hasMisfit bool
}

type cell struct {
	scanner *scanner
	column  int
	read    func(any) (schema.Value, bool)
	holds   func(schema.Value) bool
	// unfit is the text of a value that does not fit.
	unfit string
}

func newScanner(t *source.Table) *scanner {
	s := &scanner{table: t, members: map[int][]string{}}
	var selected, lengths []string
	for i, column := range t.Columns {
		declared, inKey := declarationOf(t, i), slices.Contains(t.Key, i)
		selected = append(selected, declared.selected(inKey))
		s.cells = append(s.cells, &cell{scanner: s, column: i, read: reader(column.Type), holds: column.Type.Checker()})
		if inKey {
			s.members[i] = column.Members()
		}
		if t.RowLimit > 0 && column.Type.Length == schema.Unbounded && !inKey {
			s.large = append(s.large, i)
			lengths = append(lengths, "COALESCE("+declared.leastBytes()+", 0)")
		}
	}
	if len(s.large) > 0 {
		size := strings.Join(lengths, " + ")
		for _, i := range s.large {
			selected[i] = fmt.Sprintf("IF(%s <= %d, %s, NULL)", size, t.RowLimit, selected[i])
		}
		selected = append(selected, size)
		s.cells = append(s.cells, &s.size)
	}
	s.selected = strings.Join(selected, ", ")
	return s
}

// leastBytes returns an expression for the least that a value takes in an event.
func (c declaration) leastBytes() string {
	if c.isText() && !strings.HasPrefix(c.charset, "utf8") && c.charset != "latin1" {
		return "CHAR_LENGTH(" + Quote(c.name) + ")"
	}
	return "LENGTH(" + Quote(c.name) + ")"
}

// Scan leaves a misfit to finish, which can name the row's key.
func (c *cell) Scan(scanned any) error {
	value, ok := c.read(scanned)
	if ok && c.holds(value) {
		c.scanner.row[c.column] = value
		return nil
	}
	c.scanner.row[c.column] = schema.Unavailable()
	c.scanner.hasMisfit = true
	raw, _ := scanned.([]byte)
	c.unfit = string(raw)
	return nil
}

func (s *scanner) finish() error {
	t := s.table
	if s.hasMisfit {
		// A value that is never published need not fit, but a load goes on from each key.
		for _, i := range slices.Concat(t.Key, t.View.Lacks(s.row)) {
			if s.row[i].IsUnavailable() {
				return s.explainMisfit(s.cells[i].(*cell))
			}
		}
	}
	for _, i := range t.Key {
		if s.row[i].IsNull() && !t.Columns[i].Nullable {
			return fmt.Errorf("key column %s.%s now has NULL: %w", t.Name, t.Columns[i].Name, source.ErrCatalogChanged)
		}
		if members := s.members[i]; members != nil && !areMembers(s.row[i].Text(), members) {
			return &source.MisfitError{Table: t.Name, Column: t.Columns[i].Name, Type: t.Columns[i].Type}
		}
	}
	if s.size > int64(t.RowLimit) {
		for _, i := range s.large {
			s.row[i] = schema.Unread(s.size)
		}
	}
	return nil
}

func areMembers(text string, members []string) bool {
	isOther := func(label string) bool { return !slices.Contains(members, label) }
	return text == "" || !isOther(text) || !slices.ContainsFunc(strings.Split(text, ","), isOther)
}

var dateShape = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)

// explainMisfit tells a value that no published type holds from one of a column that has been altered.
func (s *scanner) explainMisfit(misfit *cell) error {
	t, at, text := s.table, misfit.column, misfit.unfit
	column, declared := t.Columns[at], declarationOf(t, at)
	key := t.DescribeKey(t.KeyOf(s.row))
	switch {
	case declared.hasDate() && !declared.asText && isOffCalendar(dateShape.FindString(text)):
		return fault.New(fault.Value, "column %s.%s has a date that no calendar has, such as %s, in the row %s", t.Name, column.Name, zeroDate, key).
			Fix("correct the rows, or %s", textDatesRemedy(t.Origin.Name, column.Name))
	case declared.isText() && !schema.NewType("nvarchar", schema.Unbounded, 0, 0).Holds(schema.TextValue(text)):
		return fault.New(fault.Value, "column %s.%s has %s text with no exact equal in Unicode, in the row %s", t.Name, column.Name, declared.charset, key).
			Fix("correct the row, convert the column to utf8mb4 or to a binary type, or list it in LSNFLOW_EXCLUDE_COLUMNS")
	}
	return &source.MisfitError{Table: t.Name, Column: column.Name, Type: column.Type}
}

func isOffCalendar(date string) bool {
	value, ok := fromBytes(date, schema.KindDate)
	return date != "" && (!ok || !schema.NewType("date", 0, 0, 0).Holds(value))
}
