package value

import (
	"fmt"
	"strings"
	"time"
)

// Spans of time, in ticks of 100 ns.
const (
	Second = 10_000_000
	Minute = 60 * Second
	Day    = 24 * 60 * Minute

	// Year1900 is the day from which datetime counts.
	Year1900 = 693595 * Day

	unixSeconds = 62135596800
	year1753    = 639905 * Day
	year10000   = 3652059 * Day
)

// OfTime returns t as a datetimeoffset(7).
func OfTime(t time.Time) Value {
	_, offset := t.Zone()
	return Value{N: (t.Unix()+unixSeconds)*Second + int64(t.Nanosecond()/100), Zone: int16(offset / 60), Valid: true}
}

// Unit returns the ticks in the last digit of a time with the given scale.
func Unit(scale int) int64 { return [...]int64{1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1}[scale] }

// ToThreeHundredths rounds ticks within a day to datetime's 1/300 s.
func ToThreeHundredths(ticks int64) int64 { return (ticks*3 + 50_000) / 100_000 }

// FromThreeHundredths is the inverse of ToThreeHundredths.
func FromThreeHundredths(n int64) int64 { return (n*100_000 + 1) / 3 }

func roundTo(n, unit int64) int64 { return (n + unit/2) / unit * unit }

// fitTime rounds a moment to what the type can hold.
func fitTime(v Value, to Type) Value {
	if to.Kind != DateTimeOffset {
		v = OfInt(v.N + int64(v.Zone)*Minute)
	}
	first, end := int64(0), int64(year10000)
	switch to.Kind {
	case Date:
		v.N -= v.N % Day
	case Time:
		v.N = roundTo(v.N, Unit(to.Scale)) % Day
	case SmallDateTime:
		v.N, first, end = roundTo(v.N, Minute), Year1900, Year1900+65536*Day
	case DateTime:
		v.N, first = v.N-v.N%Day+FromThreeHundredths(ToThreeHundredths(v.N%Day)), year1753
	default:
		v.N = roundTo(v.N, Unit(to.Scale))
	}
	if v.N < first || v.N >= end {
		Raise(242, "The conversion to a %s data type resulted in an out-of-range value.", to.Name())
	}
	return v
}

func formatTime(v Value, t Type) string {
	moment := time.Unix(v.N/Second-unixSeconds, v.N%Second*100).In(time.FixedZone("", 60*int(v.Zone)))
	fraction := strings.TrimSuffix(".0000000"[:t.Scale+1], ".")
	switch t.Kind {
	case Date:
		return moment.Format(time.DateOnly)
	case Time:
		return moment.Format(time.TimeOnly + fraction)
	case DateTime2:
		return moment.Format(time.DateTime + fraction)
	case DateTimeOffset:
		return moment.Format(time.DateTime + fraction + " -07:00")
	}
	return fmt.Sprintf("%s %7s", moment.Format("Jan _2 2006"), moment.Format("3:04PM"))
}

// AddTime is DATEADD.
func AddTime(part string, n int64, v Value, t Type) Value {
	v.N += n * partTicks(part)
	return fitTime(v, t)
}

// TimeBetween is DATEDIFF: the boundaries crossed from a to b.
func TimeBetween(part string, a, b Value) int64 {
	unit := partTicks(part)
	return b.N/unit - a.N/unit
}

func partTicks(part string) int64 {
	ticks, ok := map[string]int64{
		"day": Day, "hour": 60 * Minute, "minute": Minute, "second": Second, "millisecond": 10_000, "microsecond": 10,
	}[strings.ToLower(part)]
	if !ok {
		Refuse("the datepart %s", part)
	}
	return ticks
}
