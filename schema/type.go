package schema

import (
	"fmt"
	"strconv"
	"strings"
)

// Kind is the form that a type's values take in a Row.
type Kind uint8

// The kinds, each with the method of Value that reads it.
const (
	KindUnsupported    Kind = iota
	KindBool                // Int: 0 or 1
	KindInt                 // Int
	KindReal                // Float, holding a float32 exactly
	KindFloat               // Float
	KindDecimal             // Text: plain digits at the type's full scale, such as -0.0500
	KindString              // Text: UTF-8
	KindBinary              // Text: the raw bytes
	KindGUID                // Text: 36 characters, upper case
	KindDate                // Time: midnight, labelled UTC
	KindTime                // Time: on 0001-01-01, labelled UTC
	KindDateTime            // Time: the wall clock, labelled UTC; datetime is rounded to .000, .003 or .007
	KindDateTimeOffset      // Time: the instant, at its own offset
)

// Unbounded is the Length of a (max) type, and of the large-object types that take no length.
const Unbounded = -1

const (
	// maxPrecision is SQL Server's, and widestPrecision MySQL's.
	maxPrecision    = 38
	widestPrecision = 65
	maxTimeScale    = 7
)

// Type is a SQL Server type, or the one that holds the values of another engine's, whose decimals may have 65 digits.
// Build one with NewType, so that equal types compare equal.
type Type struct {
	// Name is the base type in lower case; rowversion stands for timestamp.
	Name string `json:"name"`
	// Length is the declared length of a character or binary type, or Unbounded.
	Length int `json:"length,omitempty"`
	// Precision counts the digits of a decimal or money type.
	Precision int `json:"precision,omitempty"`
	// Scale counts the fractional digits of a decimal, money or time type.
	Scale int `json:"scale,omitempty"`
}

// parameters says which of a Type's numbers its declaration chooses.
type parameters uint8

const (
	takesNothing parameters = iota
	takesLength
	takesScale
	takesPrecisionAndScale
)

type typeInfo struct {
	kind  Kind
	takes parameters
	fixed Type
}

var types = map[string]typeInfo{
	"bit":              {kind: KindBool},
	"tinyint":          {kind: KindInt},
	"smallint":         {kind: KindInt},
	"int":              {kind: KindInt},
	"bigint":           {kind: KindInt},
	"real":             {kind: KindReal},
	"float":            {kind: KindFloat},
	"decimal":          {kind: KindDecimal, takes: takesPrecisionAndScale},
	"numeric":          {kind: KindDecimal, takes: takesPrecisionAndScale},
	"money":            {kind: KindDecimal, fixed: Type{Precision: 19, Scale: 4}},
	"smallmoney":       {kind: KindDecimal, fixed: Type{Precision: 10, Scale: 4}},
	"char":             {kind: KindString, takes: takesLength},
	"varchar":          {kind: KindString, takes: takesLength},
	"nchar":            {kind: KindString, takes: takesLength},
	"nvarchar":         {kind: KindString, takes: takesLength},
	"text":             {kind: KindString, fixed: Type{Length: Unbounded}},
	"ntext":            {kind: KindString, fixed: Type{Length: Unbounded}},
	"xml":              {kind: KindString, fixed: Type{Length: Unbounded}},
	"binary":           {kind: KindBinary, takes: takesLength},
	"varbinary":        {kind: KindBinary, takes: takesLength},
	"image":            {kind: KindBinary, fixed: Type{Length: Unbounded}},
	"rowversion":       {kind: KindBinary, fixed: Type{Length: 8}},
	"hierarchyid":      {kind: KindBinary, fixed: Type{Length: 892}},
	"geography":        {kind: KindBinary, fixed: Type{Length: Unbounded}},
	"geometry":         {kind: KindBinary, fixed: Type{Length: Unbounded}},
	"uniqueidentifier": {kind: KindGUID},
	"date":             {kind: KindDate},
	"time":             {kind: KindTime, takes: takesScale},
	"smalldatetime":    {kind: KindDateTime},
	"datetime":         {kind: KindDateTime, fixed: Type{Scale: 3}},
	"datetime2":        {kind: KindDateTime, takes: takesScale},
	"datetimeoffset":   {kind: KindDateTimeOffset, takes: takesScale},
}

// NewType returns the named type, keeping only the numbers that its declaration takes.
func NewType(name string, length, precision, scale int) Type {
	if name == "timestamp" {
		name = "rowversion"
	}
	info := types[name]
	t := info.fixed
	t.Name = name
	switch info.takes {
	case takesLength:
		t.Length = length
	case takesScale:
		t.Scale = scale
	case takesPrecisionAndScale:
		t.Precision, t.Scale = precision, scale
	}
	return t
}

// Kind returns KindUnsupported for a type that lsnflow cannot carry exactly.
func (t Type) Kind() Kind { return types[t.Name].kind }

// String returns the type as T-SQL declares it, such as decimal(9,2).
func (t Type) String() string {
	switch types[t.Name].takes {
	case takesLength:
		if t.Length == Unbounded {
			return t.Name + "(max)"
		}
		return t.Name + "(" + strconv.Itoa(t.Length) + ")"
	case takesScale:
		return t.Name + "(" + strconv.Itoa(t.Scale) + ")"
	case takesPrecisionAndScale:
		return fmt.Sprintf("%s(%d,%d)", t.Name, t.Precision, t.Scale)
	}
	return t.Name
}

// parseType reads what String wrote.
func parseType(text string) (Type, bool) {
	name, numbers, _ := strings.Cut(strings.TrimSuffix(text, ")"), "(")
	first, second, _ := strings.Cut(numbers, ",")
	// Text that is no number reads as zero, and fails the comparison at the end.
	size, _ := strconv.Atoi(first)
	if first == "max" {
		size = Unbounded
	}
	scale := size
	if second != "" {
		scale, _ = strconv.Atoi(second)
	}
	t := NewType(name, size, size, scale)
	return t, t.String() == text
}

// valid reports whether t is a supported type with numbers that a source allows.
func (t Type) valid() bool {
	info := types[t.Name]
	if info.kind == KindUnsupported || t != NewType(t.Name, t.Length, t.Precision, t.Scale) {
		return false
	}
	switch info.takes {
	case takesLength:
		return t.Length > 0 || t.Length == Unbounded
	case takesScale:
		return 0 <= t.Scale && t.Scale <= maxTimeScale
	case takesPrecisionAndScale:
		return 1 <= t.Precision && t.Precision <= widestPrecision && 0 <= t.Scale && t.Scale <= t.Precision
	}
	return true
}
