package value

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
)

// Converter returns the conversion between two types, which keeps NULL. An
// explicit one (CAST) allows more pairs, and cuts long strings without an error.
func Converter(from, to Type, explicit bool) func(Value) Value {
	if from == to || from.Kind == Untyped {
		return func(v Value) Value { return v }
	}
	if !explicit && needsCast(from, to) {
		Raise(257, "Implicit conversion from data type %s to %s is not allowed. Use the CONVERT function to run this query.",
			from.Name(), to.Name())
	}
	convert := conversion(from, to)
	if convert == nil && explicit {
		Raise(529, "Explicit conversion from data type %s to %s is not allowed.", from.Name(), to.Name())
	} else if convert == nil {
		Raise(206, "Operand type clash: %s is incompatible with %s", from.Name(), to.Name())
	}
	return func(v Value) Value {
		if !v.Valid {
			return v
		}
		if v = convert(v); to.HasLength() && to.Length != Max {
			v.S = fitLength(v.S, to, explicit)
		}
		return v
	}
}

func needsCast(from, to Type) bool {
	return from.Kind >= XML && from.Kind != to.Kind || from.Family() == Characters && to.Family() == Bytes && to.Kind < XML
}

func conversion(from, to Type) func(Value) Value {
	switch {
	case to.Kind == Variant:
		return toVariant(from)
	case from.Kind == Vector || to.Kind == Vector:
		return vectorConversion(from, to)
	case from.Kind == Variant:
		return fromVariant(to)
	case to.Kind >= HierarchyID && from.Family() == Characters:
		return func(Value) Value {
			Raise(Unsupported, "The stand-in cannot convert %s to %s.", from.Name(), to.Name())
			return Null
		}
	case to.IsNumber():
		return toNumber(from, to)
	case to.Family() == Characters:
		return toCharacters(from, to)
	case to.Family() == Bytes:
		return toBytes(from, to)
	case to.Family() == Times:
		return toTime(from, to)
	case to.Kind == GUID && from.Family() == Characters:
		return parseGUID
	case to.Kind == GUID && from.Family() == Bytes:
		return func(v Value) Value { return OfString(fitLength(v.S, Sized(Binary, 16), true)) }
	}
	return nil
}

// Raw returns a character or binary value's bytes as SQL Server stores them.
func Raw(s string, t Type) string {
	switch {
	case t.Unicode():
		return string(AppendUTF16(nil, s))
	case t.Family() == Characters:
		return t.Collation.Encode(s)
	}
	return s
}

func fromRaw(raw string, t Type) string {
	switch {
	case t.Unicode():
		return DecodeUTF16([]byte(raw + "\x00"))
	case t.Family() == Characters:
		return t.Collation.Decode(raw)
	}
	return raw
}

func fitLength(s string, to Type, mayCut bool) string {
	if len(s) <= to.Length && !to.Padded() {
		return s
	}
	raw, size, pad := Raw(s, to), to.Size(), " "
	if to.Family() == Bytes {
		pad = "\x00"
	}
	if len(raw) > size {
		cut := fromRaw(raw[:size], to)
		if !mayCut && strings.TrimRight(cut, pad) != strings.TrimRight(s, pad) {
			Raise(2628, "String or binary data would be truncated to %s. Truncated value: '%s'.", to, cut)
		}
		return cut
	}
	if to.Padded() {
		return s + strings.Repeat(pad, (size-len(raw))*to.Length/size)
	}
	return s
}

func toCharacters(from, to Type) func(Value) Value {
	switch {
	case from.Family() == Characters && to.Unicode():
		return func(v Value) Value { return v }
	case from.Family() == Characters:
		return func(v Value) Value { return OfString(to.Collation.Decode(to.Collation.Encode(v.S))) }
	case !to.HasLength() || from.Kind == Image || from.Kind >= HierarchyID:
		return nil
	case from.Family() == Bytes:
		return func(v Value) Value { return OfString(fromRaw(v.S, to)) }
	}
	return func(v Value) Value {
		text := Format(v, from)
		if from.Family() != Times && to.Length != Max && len(text) > to.Length {
			if from.Kind >= TinyInt && from.Kind <= Int && !to.Unicode() {
				return OfString("*")
			}
			overflow(to)
		}
		return OfString(text)
	}
}

var shortExponent = regexp.MustCompile(`(e[+-])(\d\d)$`)

// Format returns a value as text, in CAST's default style.
func Format(v Value, t Type) string {
	switch {
	case !v.Valid:
		return "<NULL>"
	case t.Kind == Variant:
		return Format(v.Variant())
	case t.Family() == Characters:
		return v.S
	case t.Family() == Bytes:
		return fmt.Sprintf("0x%x", v.S)
	case t.Family() == Times:
		return formatTime(v, t)
	case t.Family() == Floats:
		return shortExponent.ReplaceAllString(strconv.FormatFloat(v.Float(), 'g', 6, 64), "${1}0$2")
	case t.IsDecimal():
		return v.exact(t).StringFixed(int32(t.Scale))
	case t.Family() == Exact:
		return v.exact(t).StringFixed(2)
	case t.Kind == GUID:
		b := swapGUID([]byte(v.S))
		return fmt.Sprintf("%X-%X-%X-%X-%X", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	}
	return strconv.FormatInt(v.N, 10)
}

func swapGUID(b []byte) []byte {
	slices.Reverse(b[:4])
	slices.Reverse(b[4:6])
	slices.Reverse(b[6:8])
	return b
}

var guidSyntax = regexp.MustCompile(`^\{?([[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})`)

func parseGUID(v Value) Value {
	match := guidSyntax.FindStringSubmatch(v.S)
	if match == nil {
		Raise(8169, "Conversion failed when converting from a character string to uniqueidentifier.")
	}
	b, _ := hex.DecodeString(strings.ReplaceAll(match[1], "-", "")) // the pattern admits only hex
	return OfString(string(swapGUID(b)))
}

func toBytes(from, to Type) func(Value) Value {
	switch {
	case from.Family() == Bytes, from.Kind == GUID:
		return func(v Value) Value { return v }
	case from.Kind == XML:
		return func(v Value) Value { return OfString("\xff\xfe" + Raw(v.S, from)) }
	case from.Family() == Characters && from.HasLength():
		return func(v Value) Value { return OfString(Raw(v.S, from)) }
	case from.Family() == Integers && to.HasLength():
		size := from.Size()
		if to.Padded() || to.Length != Max && to.Length < size {
			size = to.Length
		}
		return func(v Value) Value {
			b := binary.BigEndian.AppendUint64(make([]byte, size), uint64(v.N))
			clear(b[:len(b)-from.Size()])
			return OfString(string(b[8:]))
		}
	}
	return nil
}

func toTime(from, to Type) func(Value) Value {
	switch {
	case from.Family() == Characters:
		return func(v Value) Value { return parseTime(v.S, to) }
	case from.Kind == Time && to.Kind == Date, from.Kind == Date && to.Kind == Time:
		return nil
	case from.Kind == Time:
		return func(v Value) Value { return fitTime(OfInt(Year1900+v.N), to) }
	case from.Family() == Times:
		return func(v Value) Value { return fitTime(v, to) }
	case from.Family() == Integers && (to.Kind == DateTime || to.Kind == SmallDateTime):
		return func(v Value) Value { return fitTime(OfInt(Year1900+v.N*Day), to) }
	case from.Family() == Bytes && from.HasLength():
		return func(v Value) Value { return storedTime(v.S, to) }
	}
	return nil
}

func toNumber(from, to Type) func(Value) Value {
	switch {
	case from.Family() == Characters && from.HasLength():
		return func(v Value) Value { return parseNumber(v.S, from, to) }
	case from.Family() == Bytes && to.Family() == Integers:
		return func(v Value) Value {
			b := append(make([]byte, 8), v.S...)
			n := int64(binary.BigEndian.Uint64(b[len(b)-8:]))
			if unused := 64 - 8*to.Size(); to.Kind > TinyInt {
				return OfInt(n << unused >> unused)
			}
			return fitInteger(n&0xff, to)
		}
	case !from.IsNumber():
		return nil
	case from.Family() == Integers && to.Family() == Integers:
		return func(v Value) Value { return fitInteger(v.N, to) }
	case from.Family() == Floats && to.Family() == Floats:
		return func(v Value) Value { return fitFloat(v.Float(), to) }
	case from.Family() == Exact && !from.IsDecimal() && to.Family() == Integers && to.Kind != Bit:
		return func(v Value) Value { return fitExact(v.exact(from).Round(0), to) }
	}
	return func(v Value) Value { return fitExact(v.exact(from), to) }
}

var numberSyntax = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func parseNumber(text string, from, to Type) Value {
	text = strings.TrimSpace(text)
	if text == "" && !to.IsDecimal() {
		text = "0"
	}
	if to.Kind == Bit && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")) {
		return OfBool(strings.EqualFold(text, "true"))
	}
	if to.Family() == Integers {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			Raise(245, "Conversion failed when converting the %s value '%s' to data type %s.", from.Name(), text, to.Name())
		}
		return fitInteger(n, to)
	}
	match := numberSyntax.FindStringSubmatch(text)
	if match == nil || match[2] != "" && to.Family() != Floats {
		Raise(8114, "Error converting data type %s to %s.", from.Name(), to.Name())
	}
	if to.Family() == Floats {
		f, _ := strconv.ParseFloat(text, 64) // out of range gives an infinity
		return fitFloat(f, to)
	}
	return fitExact(decimal.RequireFromString(text), to)
}

func overflow(to Type) {
	Raise(8115, "Arithmetic overflow error converting expression to data type %s.", to.Name())
}

func fitInteger(n int64, to Type) Value {
	unused := 64 - 8*kinds[to.Kind].size
	switch {
	case to.Kind == Bit:
		return OfBool(n != 0)
	case to.Kind == TinyInt && n>>8 != 0, to.Kind != TinyInt && n<<unused>>unused != n:
		overflow(to)
	}
	return OfInt(n)
}

func fitFloat(f float64, to Type) Value {
	if to.Kind == Real {
		f = float64(float32(f))
	}
	if math.IsInf(f, 0) || math.IsNaN(f) {
		overflow(to)
	}
	return OfFloat(f)
}

func fitExact(d decimal.Decimal, to Type) Value {
	switch {
	case to.Family() == Floats:
		return fitFloat(d.InexactFloat64(), to)
	case to.Kind == Bit:
		return OfBool(!d.IsZero())
	case to.Family() == Exact:
		d = d.Shift(int32(to.Scale)).Round(0)
	}
	n := d.BigInt()
	if to.IsDecimal() && len(strings.TrimPrefix(n.String(), "-")) <= to.Precision {
		return OfUnscaled(n)
	}
	if to.IsDecimal() || !n.IsInt64() {
		overflow(to)
	}
	return fitInteger(n.Int64(), to)
}

// ParseLiteral types and reads a number as T-SQL writes it.
func ParseLiteral(text string) (Value, Type) {
	if n, err := strconv.ParseInt(text, 10, 32); err == nil {
		return OfInt(n), Of(Int)
	}
	t := Of(Float)
	if !strings.ContainsAny(text, "eE") {
		whole, fraction, _ := strings.Cut(text, ".")
		t = Type{Kind: Numeric, Length: Max, Precision: max(1, len(strings.TrimLeft(whole, "0"))+len(fraction)), Scale: len(fraction)}
		if t.Precision > 38 {
			Raise(1007, "The number '%s' is out of the range for numeric representation (maximum precision 38).", text)
		}
	}
	return parseNumber(text, Of(VarChar), t), t
}
