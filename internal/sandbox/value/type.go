// Package value holds the stand-in's SQL types, values, conversions and order.
package value

import (
	"fmt"
	"strings"
)

// Kind is a SQL Server base type. Kinds rise in data type precedence.
type Kind uint8

// The kinds. Untyped belongs to the NULL literal alone.
const (
	Untyped Kind = iota
	Binary
	VarBinary
	Char
	VarChar
	NChar
	NVarChar
	GUID
	RowVersion
	Image
	Text
	NText
	Bit
	TinyInt
	SmallInt
	Int
	BigInt
	SmallMoney
	Money
	Decimal
	Numeric
	Real
	Float
	Time
	Date
	SmallDateTime
	DateTime
	DateTime2
	DateTimeOffset
	Vector
	JSON
	XML
	Variant
	HierarchyID
	Geometry
	Geography
)

// Family groups the kinds that share a representation.
type Family uint8

// The families.
const (
	Other Family = iota
	Bytes
	Characters
	Integers
	Exact
	Floats
	Times
)

var kinds = [...]struct {
	name                       string
	family                     Family
	id, size, precision, scale int
}{
	Untyped:        {"NULL", Other, 0, 4, 0, 0},
	Binary:         {"binary", Bytes, 173, 0, 0, 0},
	VarBinary:      {"varbinary", Bytes, 165, 0, 0, 0},
	Char:           {"char", Characters, 175, 0, 0, 0},
	VarChar:        {"varchar", Characters, 167, 0, 0, 0},
	NChar:          {"nchar", Characters, 239, 0, 0, 0},
	NVarChar:       {"nvarchar", Characters, 231, 0, 0, 0},
	GUID:           {"uniqueidentifier", Other, 36, 16, 0, 0},
	RowVersion:     {"timestamp", Bytes, 189, 8, 0, 0},
	Image:          {"image", Bytes, 34, 16, 0, 0},
	Text:           {"text", Characters, 35, 16, 0, 0},
	NText:          {"ntext", Characters, 99, 16, 0, 0},
	Bit:            {"bit", Integers, 104, 1, 1, 0},
	TinyInt:        {"tinyint", Integers, 48, 1, 3, 0},
	SmallInt:       {"smallint", Integers, 52, 2, 5, 0},
	Int:            {"int", Integers, 56, 4, 10, 0},
	BigInt:         {"bigint", Integers, 127, 8, 19, 0},
	SmallMoney:     {"smallmoney", Exact, 122, 4, 10, 4},
	Money:          {"money", Exact, 60, 8, 19, 4},
	Decimal:        {"decimal", Exact, 106, 0, 18, 0},
	Numeric:        {"numeric", Exact, 108, 0, 18, 0},
	Real:           {"real", Floats, 59, 4, 24, 0},
	Float:          {"float", Floats, 62, 8, 53, 0},
	Time:           {"time", Times, 41, 0, 8, 7},
	Date:           {"date", Times, 40, 3, 10, 0},
	SmallDateTime:  {"smalldatetime", Times, 58, 4, 16, 0},
	DateTime:       {"datetime", Times, 61, 8, 23, 3},
	DateTime2:      {"datetime2", Times, 42, 3, 19, 7},
	DateTimeOffset: {"datetimeoffset", Times, 43, 5, 26, 7},
	Vector:         {"vector", Other, 255, 8, 0, 0},
	JSON:           {"json", Characters, 244, Max, 0, 0},
	XML:            {"xml", Characters, 241, Max, 0, 0},
	Variant:        {"sql_variant", Other, 98, 8016, 0, 0},
	HierarchyID:    {"hierarchyid", Bytes, 128, 892, 0, 0},
	Geometry:       {"geometry", Bytes, 129, Max, 0, 0},
	Geography:      {"geography", Bytes, 130, Max, 0, 0},
}

// Max is the Length of a (max) type, and of any kind that declares no length.
const Max = -1

// Type is a kind with its declared size.
type Type struct {
	Kind      Kind
	Length    int // in bytes, in UTF-16 units for nchar and nvarchar, or in dimensions for vector
	Precision int
	Scale     int
	Collation *Collation // set for the Characters family
}

// Of returns a kind's type with default precision and unbounded length.
func Of(kind Kind) Type {
	t := Type{Kind: kind, Length: Max, Precision: kinds[kind].precision, Scale: kinds[kind].scale}
	if t.Family() == Characters {
		t.Collation = DefaultCollation
	}
	return t
}

// Sized returns a character or binary type of the given length.
func Sized(kind Kind, length int) Type {
	t := Of(kind)
	t.Length = length
	return t
}

var synonyms = map[string]Kind{"sysname": NVarChar, "rowversion": RowVersion, "integer": Int, "dec": Decimal}

// kindNamed returns Untyped for a name that no built-in type has.
func kindNamed(name string) Kind {
	for kind := Binary; kind <= Geography; kind++ {
		if strings.EqualFold(kinds[kind].name, name) {
			return kind
		}
	}
	return synonyms[strings.ToLower(name)]
}

// IsBuiltIn reports whether Named knows a name.
func IsBuiltIn(name string) bool { return kindNamed(name) != Untyped }

// Named resolves a type as written in T-SQL. An omitted length is defaultLength.
func Named(name string, args []int, defaultLength int) Type {
	t := Of(kindNamed(name))
	if strings.EqualFold(name, "sysname") {
		args = []int{128}
	}
	switch {
	case t.Kind == Untyped:
		Raise(2715, "Cannot find data type %s.", strings.ToLower(name))
	case t.HasLength() && len(args) <= 1:
		t.Length = append(args, defaultLength)[0]
		if t.Length == 0 || t.Size() > 8000 || t.Length == Max && t.Padded() {
			Raise(131, "The size (%d) given to the type '%s' is not allowed.", t.Length, t.Name())
		}
	case t.Kind == Vector:
		if len(args) != 1 || args[0] < 1 || args[0] > mostDimensions {
			Raise(2717, "A vector takes from 1 to %d dimensions.", mostDimensions)
		}
		t.Length = args[0]
	case len(args) == 0:
	case t.IsDecimal() && len(args) <= 2:
		t.Precision, t.Scale = args[0], append(args, 0)[1]
		if t.Precision < 1 || t.Precision > 38 || t.Scale < 0 || t.Scale > t.Precision {
			Raise(2750, "Specified precision %d or scale %d is invalid.", t.Precision, t.Scale)
		}
	case t.HasFraction() && len(args) == 1 && args[0] >= 0 && args[0] <= 7:
		t.Scale = args[0]
	case t.Kind == Float && len(args) == 1 && args[0] >= 1 && args[0] <= 53:
		if args[0] <= 24 {
			return Of(Real)
		}
	default:
		Raise(2716, "Cannot specify that column width on data type %s.", t.Name())
	}
	return t
}

// NameOfID returns the name of the type with a user_type_id, or "".
func NameOfID(id int) string {
	for _, kind := range kinds[1:] {
		if kind.id == id {
			return kind.name
		}
	}
	return ""
}

// Name is the type's name without its size.
func (t Type) Name() string { return kinds[t.Kind].name }

// Family is the family of the type's kind.
func (t Type) Family() Family { return kinds[t.Kind].family }

// UserID is sys.columns.user_type_id.
func (t Type) UserID() int { return kinds[t.Kind].id }

// SystemID is sys.columns.system_type_id, which all CLR types share, and a vector with varbinary.
func (t Type) SystemID() int {
	if t.Kind == Vector {
		return kinds[VarBinary].id
	}
	if t.Kind >= HierarchyID {
		return 240
	}
	return t.UserID()
}

// HasLength reports whether the type is declared with a length.
func (t Type) HasLength() bool { return t.Kind >= Binary && t.Kind <= NVarChar }

// HasFraction reports whether the type is declared with digits of a second.
func (t Type) HasFraction() bool {
	return t.Kind == Time || t.Kind == DateTime2 || t.Kind == DateTimeOffset
}

// Padded reports whether values are filled to the type's length.
func (t Type) Padded() bool { return t.Kind == Binary || t.Kind == Char || t.Kind == NChar }

// Unicode reports whether the type holds UTF-16 text.
func (t Type) Unicode() bool {
	return t.Kind == NChar || t.Kind == NVarChar || t.Kind == NText || t.Kind == JSON || t.Kind == XML
}

// IsDecimal reports whether the type is decimal or numeric.
func (t Type) IsDecimal() bool { return t.Kind == Decimal || t.Kind == Numeric }

// IsNumber reports whether the type holds numbers.
func (t Type) IsNumber() bool { return t.Kind >= Bit && t.Kind <= Float }

// IsLegacyLOB reports whether the type is text, ntext or image.
func (t Type) IsLegacyLOB() bool { return t.Kind >= Image && t.Kind <= NText }

// Comparable reports whether values can be compared and sorted.
func (t Type) Comparable() bool {
	return !t.IsLegacyLOB() && (t.Kind < Vector || t.Kind == Variant || t.Kind == HierarchyID)
}

// Size is sys.columns.max_length.
func (t Type) Size() int {
	switch {
	case t.HasLength() && t.Unicode() && t.Length != Max:
		return 2 * t.Length
	case t.HasLength():
		return t.Length
	case t.Kind == Vector:
		return kinds[Vector].size + 4*t.Length
	case t.IsDecimal():
		return [...]int{5, 9, 13, 17}[min(t.Precision/10, 2)+min(t.Precision/29, 1)]
	case t.HasFraction():
		return kinds[t.Kind].size + [...]int{3, 3, 3, 4, 4, 5, 5, 5}[t.Scale]
	}
	return kinds[t.Kind].size
}

// Digits is sys.columns.precision.
func (t Type) Digits() int {
	if t.HasFraction() && t.Scale > 0 {
		return t.Precision + 1 + t.Scale
	}
	return t.Precision
}

func (t Type) String() string {
	if t.HasLength() && t.Length != Max {
		return fmt.Sprintf("%s(%d)", t.Name(), t.Length)
	}
	return t.Name()
}

// Common returns the type to which a and b are converted when they meet. A
// decimal result may exceed 38 digits, so that a comparison loses none.
func Common(a, b Type) Type {
	if a.Kind < b.Kind {
		a, b = b, a
	}
	switch {
	case b.Kind == Untyped || a == b:
	case a.HasLength():
		if a.Padded() {
			a.Kind++ // the varying kind follows the padded one
		}
		unbounded := a.Length == Max || b.Length == Max
		if a.Length = max(a.Length, b.Length); unbounded || a.Size() > 8000 {
			a.Length = Max
		}
	case a.IsDecimal() && b.IsNumber():
		whole := max(a.Precision-a.Scale, b.Precision-b.Scale)
		a.Scale = max(a.Scale, b.Scale)
		a.Precision = whole + a.Scale
	case a.HasFraction() && b.Kind == DateTime:
		a.Scale = 7
	case a.HasFraction() && b.HasFraction():
		a.Scale = max(a.Scale, b.Scale)
	}
	return a
}

// Storable gives up a decimal's scale until its precision is at most 38.
func (t Type) Storable() Type {
	if t.IsDecimal() && t.Precision > 38 {
		t.Precision, t.Scale = 38, max(t.Scale-(t.Precision-38), min(t.Scale, 6))
	}
	return t
}
