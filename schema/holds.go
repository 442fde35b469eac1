package schema

import (
	"math"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The ends of the time types, in ticks since 0001-01-01.
const (
	lastTick           = 3_652_059*ticksPerDay - 1 // 9999-12-31 23:59:59.9999999
	firstDateTime      = 639_905 * ticksPerDay     // 1753-01-01
	firstSmallDateTime = 693_595 * ticksPerDay     // 1900-01-01
	lastSmallDateTime  = firstSmallDateTime + 65_536*ticksPerDay - ticksPerMinute
	maxOffsetMinutes   = 14 * 60
)

// ticksPerDigit gives the smallest step of a time type, by its scale.
var ticksPerDigit = [maxTimeScale + 1]int64{1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1}

// Holds reports whether v is a value of t in canonical form. Every type holds NULL and the unavailable value.
// Character lengths count UTF-16 units and are an upper bound, because the code page decides how many bytes
// a character takes. The Unicode types also hold half of a surrogate pair, as FromUTF16 gives it.
func (t Type) Holds(v Value) bool {
	d := t.domain()
	return d.holds(v)
}

// Checker returns a faster Holds, for many values.
func (t Type) Checker() func(Value) bool { return new(t.domain()).holds }

// domain is the set of a Type's values, worked out once for checking many.
type domain struct {
	kind Kind
	// low and high bound an integer or ticks, and step divides all ticks.
	low, high, step int64
	// thirds is set for datetime, which counts three-hundredths of a second.
	thirds bool
	// halfPairs is set for the types that store UTF-16 unchecked.
	halfPairs bool
	// length bounds a text's UTF-16 units, a binary's bytes, or the digits before a decimal's point.
	length, scale int
	// lowMoney and highMoney are empty for other types.
	lowMoney, highMoney string
}

func (t Type) domain() domain {
	d := domain{kind: t.Kind()}
	switch d.kind {
	case KindBool, KindInt:
		d.low, d.high = t.integerRange()
	case KindDecimal:
		d.length, d.scale = t.Precision-t.Scale, t.Scale
		d.lowMoney, d.highMoney = t.moneyRange()
	case KindString, KindBinary:
		d.length = t.Length
		d.halfPairs = t.Name == "nchar" || t.Name == "nvarchar" || t.Name == "ntext"
		if t.Length == Unbounded {
			d.length = math.MaxInt
		}
	case KindDate, KindTime, KindDateTime, KindDateTimeOffset:
		d.low, d.high, d.step = t.tickRange()
		d.thirds = t.Name == "datetime"
	}
	return d
}

func (d *domain) holds(v Value) bool { return !v.IsPresent() || d.carries(v) || d.isHalfPaired(v) }

// carries reports whether the domain holds a present value, and Avro can too.
func (d *domain) carries(v Value) bool {
	switch d.kind {
	case KindBool, KindInt:
		return v.text == "" && d.low <= v.number && v.number <= d.high
	case KindReal:
		return v.text == "" && math.Abs(v.Float()) <= math.MaxFloat32 && float64(float32(v.Float())) == v.Float()
	case KindFloat:
		return v.text == "" && math.Abs(v.Float()) <= math.MaxFloat64
	case KindDecimal:
		return d.holdsDecimal(v.text)
	case KindString:
		return v.number == 0 && d.holdsText(v.text)
	case KindBinary:
		return v.number == 0 && len(v.text) <= d.length
	case KindGUID:
		return isGUID(v.text)
	case KindDate, KindTime, KindDateTime:
		return v.text == "" && v.offset == 0 && d.holdsTicks(v.number)
	case KindDateTimeOffset:
		return v.text == "" && -maxOffsetMinutes <= v.offset && v.offset <= maxOffsetMinutes &&
			d.holdsTicks(v.number) && d.holdsTicks(v.number+int64(v.offset)*ticksPerMinute)
	}
	return false
}

func (d *domain) holdsText(text string) bool {
	// No character takes fewer bytes than UTF-16 units, so short text needs no counting.
	return utf8.ValidString(text) && (len(text) <= d.length || utf16Length(text) <= d.length)
}

// isHalfPaired reports whether the domain holds a text that has half of a surrogate pair, which no Avro string may.
func (d *domain) isHalfPaired(v Value) bool {
	return d.halfPairs && v.number == 0 && !utf8.ValidString(v.text) && holdsHalfPairs(v.text, d.length)
}

func (t Type) integerRange() (low, high int64) {
	switch t.Name {
	case "bit":
		return 0, 1
	case "tinyint":
		return 0, math.MaxUint8
	case "smallint":
		return math.MinInt16, math.MaxInt16
	case "int":
		return math.MinInt32, math.MaxInt32
	}
	return math.MinInt64, math.MaxInt64
}

// moneyRange returns the ends of a money type, which are not all nines, or empty text for another type.
func (t Type) moneyRange() (low, high string) {
	switch t.Name {
	case "money":
		return "-922337203685477.5808", "922337203685477.5807"
	case "smallmoney":
		return "-214748.3648", "214748.3647"
	}
	return "", ""
}

func (d *domain) holdsDecimal(text string) bool {
	whole, negative := strings.CutPrefix(text, "-")
	var fraction string
	if d.scale > 0 {
		point := len(whole) - d.scale - 1
		if point < 0 || whole[point] != '.' {
			return false
		}
		whole, fraction = whole[:point], whole[point+1:]
	}
	if whole == "" || !isDigits(whole) || !isDigits(fraction) {
		return false
	}
	if whole[0] == '0' {
		return whole == "0" && (!negative || strings.Trim(fraction, "0") != "")
	}
	limit := d.highMoney
	if negative {
		limit = d.lowMoney
	}
	return len(whole) <= d.length && (len(text) != len(limit) || text <= limit)
}

// tickRange returns a time type's first and last values, and a step that divides all of its values.
func (t Type) tickRange() (first, last, step int64) {
	step = ticksPerDigit[min(max(t.Scale, 0), maxTimeScale)]
	switch t.Name {
	case "date":
		step = ticksPerDay
	case "time":
		return 0, ticksPerDay - step, step
	case "smalldatetime":
		return firstSmallDateTime, lastSmallDateTime, ticksPerMinute
	case "datetime":
		return firstDateTime, lastTick + 1 - 3*ticksPerMilli, step
	}
	return 0, lastTick + 1 - step, step
}

func (d *domain) holdsTicks(ticks int64) bool {
	if ticks < d.low || ticks > d.high || ticks%d.step != 0 {
		return false
	}
	if d.thirds {
		digit := ticks / ticksPerMilli % 10
		return digit == 0 || digit == 3 || digit == 7
	}
	return true
}

func utf16Length(text string) int {
	units := 0
	for _, r := range text {
		units += utf16.RuneLen(r)
	}
	return units
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isUpperHex(c byte) bool { return guidShape[c] == '0' }

func isDigits(text string) bool {
	for i := range len(text) {
		if !isDigit(text[i]) {
			return false
		}
	}
	return true
}

const zeroGUID = "00000000-0000-0000-0000-000000000000"

// guidShape maps every upper-case hex digit to zero. A table is several times faster than comparisons, whose outcome
// the processor cannot predict for random digits.
var guidShape = func() (shape [256]byte) {
	for _, digit := range "0123456789ABCDEF" {
		shape[digit] = '0'
	}
	shape['-'] = '-'
	return shape
}()

func isGUID(text string) bool {
	if len(text) != len(zeroGUID) {
		return false
	}
	var differences byte
	for i := range len(zeroGUID) {
		differences |= guidShape[text[i]] ^ zeroGUID[i]
	}
	return differences == 0
}
