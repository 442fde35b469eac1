package sqlserver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// The driver turns what is not valid text, such as half of a surrogate pair, into U+FFFD without a word. That changes
// values and can merge keys. So a read that meets the character is repeated with the stored bytes beside each text.
const replacement = "\uFFFD"

// errReplacement asks for a read of the table to be repeated whole, with the stored bytes. A second look at one row
// would not do: the row could change first, and cannot be found by a garbled key.
var errReplacement = errors.New("a text holds U+FFFD")

// TextColumns lists the columns that can hold invalid text. The server refuses it in xml, and a vector has only numbers.
func TextColumns(t *source.Table) []int {
	var columns []int
	for i, column := range t.Columns {
		if column.Type.Kind() == schema.KindString && column.Type.Name != "xml" && column.SourceType != vectorType {
			columns = append(columns, i)
		}
	}
	return columns
}

// HasReplacement reports whether some columns of a row, which may be nil, hold U+FFFD.
func HasReplacement(row schema.Row, columns []int) bool {
	for i := 0; row != nil && i < len(columns); i++ {
		if strings.Contains(row[columns[i]].Text(), replacement) {
			return true
		}
	}
	return false
}

// DecodedText returns the expression that reads the characters whose StoredBytes are to be checked.
func DecodedText(ref string, column schema.Column) string {
	if column.SourceType == variantType {
		return variantCharacters(ref, "nvarchar(max)")
	}
	return Selected(ref, column)
}

// StoredBytes returns the expression that reads a text column without decoding it.
func StoredBytes(ref string, column schema.Column) string {
	if column.SourceType == variantType {
		return variantCharacters(ref, "varbinary(max)")
	}
	switch column.Type.Name {
	case "text":
		ref = "CAST(" + ref + " AS varchar(max))"
	case "ntext":
		ref = "CAST(" + ref + " AS nvarchar(max))"
	}
	return "CAST(" + ref + " AS varbinary(max))"
}

// IsGarbled reports whether text has a U+FFFD that the source does not store. Only UTF-8 and UTF-16 have one.
func IsGarbled(text string, stored []byte) bool {
	return strings.Contains(text, replacement) && text != string(stored) && !slices.Equal(schema.ToUTF16(text), stored)
}

// Mended returns the exact value of a garbled text, if that is for half of a surrogate pair which an event can carry.
func Mended(t *source.Table, column int, text string, stored []byte) (schema.Value, bool) {
	if t.DebeziumMode || slices.Contains(t.Key, column) || t.Columns[column].SourceType != "" {
		return schema.Value{}, false
	}
	units := make([]uint16, len(stored)/2)
	for i := range units {
		units[i] = binary.LittleEndian.Uint16(stored[2*i:])
	}
	exact := schema.TextValue(schema.FromUTF16(stored))
	isUTF16 := len(stored)%2 == 0 && string(utf16.Decode(units)) == text
	return exact, isUTF16 && t.Columns[column].Type.Holds(exact)
}

// GarbledError gives the remedy for a row of the table itself, unless the value is also in a change that must be read.
func GarbledError(t *source.Table, row schema.Row, column int, inChange bool) error {
	isKey, remedy := slices.Contains(t.Key, column), "correct the value at the source"
	if inChange || isKey {
		remedy += fmt.Sprintf(", and run `lsnflow resync %s`, which passes over it in the changes so far", t.Name)
	}
	if !isKey {
		remedy += "; or list the column in LSNFLOW_EXCLUDE_COLUMNS"
	}
	return fault.New(fault.Value, "column %s of row %s of %s is not valid text, such as half of a surrogate pair, and would arrive as "+
		"U+FFFD", t.Columns[column].Name, t.DescribeKey(t.KeyOf(row)), t.Name).Fix("%s", remedy)
}

// rowTextCheck checks and mends the rows of one read of a table. Its cells scan the stored bytes, if those were selected.
type rowTextCheck struct {
	table   *source.Table
	columns []int
	stored  [][]byte
	cells   []any
}

func newRowTextCheck(q rowQuery) *rowTextCheck {
	k := &rowTextCheck{table: q.table, columns: TextColumns(q.table)}
	if q.storedBytes {
		k.stored = make([][]byte, len(k.columns))
	}
	for i := range k.stored {
		k.cells = append(k.cells, &k.stored[i])
	}
	return k
}

func (k *rowTextCheck) check(row schema.Row) error {
	if len(k.stored) == 0 && HasReplacement(row, k.columns) {
		return errReplacement
	}
	for i, stored := range k.stored {
		column := k.columns[i]
		text := row[column].Text()
		if k.table.Columns[column].SourceType == variantType {
			text = variantValue(text)
		}
		if !IsGarbled(text, stored) {
			continue
		}
		exact, ok := Mended(k.table, column, text, stored)
		if !ok {
			return GarbledError(k.table, row, column, false)
		}
		row[column] = exact
	}
	return nil
}
