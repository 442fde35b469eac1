package mssql

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	driver "github.com/microsoft/go-mssqldb"

	"github.com/lsnflow/lsnflow/schema"
)

// longestNVarchar is the largest length that nvarchar takes, short of max.
const longestNVarchar = 4000

// ColumnType reads a type as sys.columns gives it. An alias goes by its base type. CLR types have none, and go
// by their own names. So does vector, whose base type is varbinary though its values arrive as text.
func ColumnType(systemType, userType string, bytes, precision, scale int) schema.Type {
	name := strings.ToLower(cmp.Or(systemType, userType))
	if strings.EqualFold(userType, "vector") {
		name = "vector"
	}
	if (name == "nchar" || name == "nvarchar") && bytes != schema.Unbounded {
		bytes /= 2
	}
	return schema.NewType(name, bytes, precision, scale)
}

// Selected returns the expression that reads a column, named by ref, in a form that the driver returns exactly.
func Selected(ref string, t schema.Type) string {
	switch t.Name {
	case "char", "varchar", "text", "xml":
		// The server knows every code page; the driver does not. The cast is longer than the column, so a column
		// that has grown meanwhile gives a value that its old type does not hold, and never a quietly cut one.
		if t.Length != schema.Unbounded && t.Length < longestNVarchar {
			return fmt.Sprintf("CAST(%s AS nvarchar(%d))", ref, longestNVarchar)
		}
		return "CAST(" + ref + " AS nvarchar(max))"
	case "hierarchyid", "geography", "geometry":
		return "CAST(" + ref + " AS varbinary(max))"
	}
	return ref
}

// Converter returns the function that turns what the driver gives for Selected, other than nil, into a Value.
// That function reports false for a value of another type.
func Converter(t schema.Type) func(any) (schema.Value, bool) {
	switch t.Kind() {
	case schema.KindBool:
		return converter(func(b bool) schema.Value {
			if b {
				return schema.IntValue(1)
			}
			return schema.IntValue(0)
		})
	case schema.KindInt:
		return converter(schema.IntValue)
	case schema.KindReal, schema.KindFloat:
		return converter(schema.FloatValue)
	case schema.KindString:
		return converter(schema.TextValue)
	case schema.KindDecimal, schema.KindBinary:
		return converter(func(b []byte) schema.Value { return schema.TextValue(string(b)) })
	case schema.KindGUID:
		return guid
	}
	return converter(func(moment time.Time) schema.Value { return schema.TimeValue(moment) })
}

func converter[T any](convert func(T) schema.Value) func(any) (schema.Value, bool) {
	return func(driverValue any) (schema.Value, bool) {
		typed, ok := driverValue.(T)
		return convert(typed), ok
	}
}

// guid spells the wire form, whose first three groups are little-endian.
func guid(driverValue any) (schema.Value, bool) {
	wire, ok := driverValue.([]byte)
	if !ok || len(wire) != 16 {
		return schema.Value{}, false
	}
	const digits = "0123456789ABCDEF"
	text := [36]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	for i, at := range [16]uint8{6, 4, 2, 0, 11, 9, 16, 14, 19, 21, 24, 26, 28, 30, 32, 34} {
		text[at], text[at+1] = digits[wire[i]>>4], digits[wire[i]&0xf]
	}
	return schema.TextValue(string(text[:])), true
}

var collationName = regexp.MustCompile(`^\w+$`)

// Typed returns parameter number n cast to the column's own type and collation. Without the cast the server
// converts the column instead, which loses the seek and can change the order.
func Typed(n int, column schema.Column) string {
	parameter, t := fmt.Sprintf("@p%d", n), column.Type.String()
	if collationName.MatchString(column.Collation) {
		parameter += " COLLATE " + column.Collation
	}
	if t == "rowversion" {
		t = "binary(8)"
	}
	return "CAST(" + parameter + " AS " + t + ")"
}

// Argument returns the value to bind to Typed. Text goes as nvarchar(max): the driver would declare a string at its own
// length, and the server compile a plan for each combination of lengths.
func Argument(t schema.Type, v schema.Value) any {
	switch t.Kind() {
	case schema.KindBool, schema.KindInt:
		return v.Int()
	case schema.KindReal, schema.KindFloat:
		return v.Float()
	case schema.KindBinary:
		return []byte(v.Text())
	}
	return driver.NVarCharMax(t.Format(v))
}
