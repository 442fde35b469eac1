package sqlite

import (
	"strings"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

func (d *dialect) ColumnType(column schema.Column) string {
	switch column.Type.Kind() {
	case schema.KindBool, schema.KindInt:
		return "INTEGER"
	case schema.KindReal, schema.KindFloat:
		return "REAL"
	case schema.KindDecimal:
		// Not NUMERIC, which stores 100.00 as an integer, and then divides it as one.
		if isWhole(column.Type) {
			return "INTEGER"
		}
		return "REAL"
	case schema.KindBinary:
		return "BLOB"
	}
	return "TEXT"
}

// isWhole reports whether an integer of 64 bits holds every value of a decimal type.
func isWhole(t schema.Type) bool {
	const digits = 18
	return t.Scale == 0 && t.Precision <= digits
}

var forms = map[string]destination.Form{
	"INTEGER": destination.FormInteger, "REAL": destination.FormDouble, "BLOB": destination.FormBinary, "TEXT": destination.FormText,
}

// Storage follows SQLite's rules of affinity, under which a numeric column turns text that looks like a number into one.
func (d *dialect) Storage(declared string, source schema.Type) destination.Storage {
	has := func(word string) bool { return strings.Contains(declared, word) }
	staged, kind := d.ColumnType(schema.Column{Type: source}), source.Kind()
	isText := !has("INT") && (has("CHAR") || has("CLOB") || has("TEXT"))
	isUntyped := !has("INT") && (has("BLOB") || declared == "")
	isReal := !has("INT") && (has("REAL") || has("FLOA") || has("DOUB"))
	form := forms[staged]
	switch {
	case kind == schema.KindBinary: // no affinity changes a blob
	case isText, isUntyped && kind == schema.KindDecimal:
		form, staged = destination.FormText, "TEXT"
	case isUntyped:
	case kind == schema.KindDecimal && isWhole(source) && !isReal:
		form = destination.FormWhole
	case kind == schema.KindDecimal:
		form, staged = destination.FormFloating, "REAL"
	case kind == schema.KindString, staged == "INTEGER" && isReal:
		return destination.Storage{}
	}
	// Read drops the column's affinity, which would keep a comparison from using a staging table's index.
	return destination.Storage{Form: form, Staged: staged, Read: "+{}"}
}

// Keeps is false, because a column gets another type only by being replaced.
func (d *dialect) Keeps(string, string) bool { return false }

func (d *dialect) Widen(value string, from, to destination.Column) string {
	if to.Storage.Form != destination.FormText {
		return value
	}
	if from.Type.Kind() == schema.KindDate && to.Type.Kind() == schema.KindDateTime {
		value += " || 'T00:00:00'"
	}
	return destination.PadFraction(value, from.Type, to.Type)
}
