package sqlserver

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/schema"
)

const maxPrecision = 38

var declaration = regexp.MustCompile(`^(\w+)(?:\((\w+)(?:,(\d+))?\))?(?:` + collate + `(\w+))?$`)

// ColumnType is the source's own type and collation. Text of no known code page gets a type that holds any.
func (d *dialect) ColumnType(column schema.Column) string {
	switch t := column.Type; {
	case t.Name == "rowversion":
		return "binary(8)" // a rowversion column would number the rows itself
	case t.Precision > maxPrecision:
		return unicodeType(t.Precision+len("-0.")) + collate + exactCollation
	case t.Kind() != schema.KindString || t.Name == "xml":
		return t.String()
	case collationName.MatchString(column.Collation):
		return t.String() + collate + column.Collation
	case isUnicode(t):
		return t.String() + collate + exactCollation
	}
	return unicodeType(column.Type.Length) + collate + exactCollation
}

// parseDeclared reads what ColumnType and Describe write. An unknown type has no kind.
func parseDeclared(declared string) (t schema.Type, collation string) {
	parts := declaration.FindStringSubmatch(declared)
	if parts == nil {
		return schema.Type{}, ""
	}
	size, _ := strconv.Atoi(parts[2]) // zero if absent
	if parts[2] == "max" {
		size = schema.Unbounded
	}
	scale := size
	if parts[3] != "" {
		scale, _ = strconv.Atoi(parts[3])
	}
	return schema.NewType(parts[1], size, size, scale), parts[4]
}

var forms = map[schema.Kind]destination.Form{
	schema.KindBool:           destination.FormBoolean,
	schema.KindInt:            destination.FormInteger,
	schema.KindReal:           destination.FormReal,
	schema.KindFloat:          destination.FormDouble,
	schema.KindDecimal:        destination.FormDecimal,
	schema.KindGUID:           destination.FormUUID,
	schema.KindDate:           destination.FormDate,
	schema.KindTime:           destination.FormTime,
	schema.KindDateTime:       destination.FormTimestamp,
	schema.KindDateTimeOffset: destination.FormZoned,
}

func (d *dialect) Storage(declared string, source schema.Type) destination.Storage {
	t, collation := parseDeclared(declared)
	switch {
	case isStructured(t) && t != source:
		return destination.Storage{} // the server would rewrite or refuse the content
	case t.Kind() == schema.KindString:
		return textStorage(t, collation, source)
	case t.Kind() == schema.KindBinary:
		return binaryStorage(t, source)
	}
	storage := destination.Storage{Form: forms[t.Kind()], Scale: t.Scale, Staged: t.String(), Decode: decoder(t, source)}
	holdsAll := t.Widens(source)
	storage.Check = func(v schema.Value) string {
		if holdsAll {
			return ""
		}
		if _, exact := t.Convert(v, source); !exact {
			return "is out of range or would be rounded"
		}
		return ""
	}
	if t.Name == "decimal" || t.Name == "numeric" {
		// The driver sends fewer bytes for a lower precision, and Babelfish reads past them.
		storage.Staged = schema.NewType(t.Name, 0, maxPrecision, t.Scale).String()
	}
	if t.Kind() == schema.KindDateTimeOffset {
		storage.Exact = "CAST({} AS datetime2(7))" // equal instants can have different offsets
	}
	return storage
}

func binaryStorage(t, source schema.Type) destination.Storage {
	storage := destination.Storage{
		Form: destination.FormBinary, Staged: schema.NewType("varbinary", t.Length, 0, 0).String(),
		Check: func(v schema.Value) string { return checkLength(len(v.Text()), t.Length, pads(t, source)) },
	}
	if isStructured(t) || t.Name == "image" {
		storage.Read = destination.Pattern("CAST({} AS " + storage.Staged + ")")
		storage.Match = destination.Pattern("CAST({} AS " + t.Name + ")")
	}
	if isSpatial(t) {
		storage.Cast = t.Name
	}
	if t.Name == "varbinary" || t.Name == "image" || isSpatial(t) {
		storage.Exact = "DATALENGTH({})" // trailing zeros do not count in a comparison
	}
	return storage
}

// decoder returns the Decode of a staged type that is neither text nor binary.
func decoder(staged, source schema.Type) func(any) (schema.Value, error) {
	convert := mssql.Converter(staged)
	return func(scanned any) (schema.Value, error) {
		v, ok := convert(scanned)
		if ok {
			v, ok = source.Convert(v, staged)
		}
		if !ok {
			return schema.Value{}, fmt.Errorf("a value of type %s is not a %s", staged, source)
		}
		return v, nil
	}
}

func checkLength(length, limit int, padded bool) string {
	switch {
	case limit != schema.Unbounded && length > limit:
		return "is too long"
	case padded && length < limit:
		return "would be padded"
	}
	return ""
}

// pads reports whether t would pad a short value that the source does not.
func pads(t, source schema.Type) bool {
	return isPadded(t) && (!isPadded(source) || source.Length != t.Length)
}

func isPadded(t schema.Type) bool  { return t.Name == "char" || t.Name == "nchar" || t.Name == "binary" }
func isSpatial(t schema.Type) bool { return t.Name == "geography" || t.Name == "geometry" }

func isStructured(t schema.Type) bool {
	return isSpatial(t) || t.Name == "hierarchyid" || t.Name == "xml"
}

func (d *dialect) Keeps(from, to string) bool {
	old, oldCollation := parseDeclared(from)
	next, nextCollation := parseDeclared(to)
	keepsText := isUnicode(next) || !isUnicode(old) && oldCollation == nextCollation
	pads := isPadded(next) && !isPadded(old)
	return destination.Widens(old, next) && keepsText && !pads && !isStructured(next)
}

// Widen leaves every conversion to the server, which makes it as it did at the source, except the digits of a
// number or a time in text.
func (d *dialect) Widen(value string, from, to destination.Column) string {
	if to.Storage.Form != destination.FormText || to.Type.Scale <= from.Type.Scale {
		return value
	}
	zeros := strings.Repeat("0", to.Type.Scale-from.Type.Scale)
	if from.Type.Scale == 0 {
		zeros = "." + zeros
	}
	if from.Type.Kind() == schema.KindDateTimeOffset {
		return fmt.Sprintf("STUFF(%[1]s, LEN(%[1]s) - 5, 0, '%[2]s')", value, zeros)
	}
	return value + " + '" + zeros + "'"
}
