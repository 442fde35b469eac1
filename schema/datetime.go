package schema

import (
	"strconv"
	"time"
)

// The text of a datetime2(7) is written and read for each row. Package time is several times faster with RFC 3339 than with any
// other layout, and that differs only by its zone and its fraction.

// appendDateTime appends what timeLayout gives for KindDateTime.
func appendDateTime(dst []byte, v Value, scale int) []byte {
	moment := v.Time().UTC()
	dst = moment.AppendFormat(dst, time.RFC3339)
	dst = dst[:len(dst)-len("Z")]
	if scale <= 0 {
		return dst
	}
	// The leading 1 keeps the fraction's zeros, and gives its place to the point.
	point := len(dst)
	dst = strconv.AppendInt(dst, int64(ticksPerSecond+moment.Nanosecond()/nanosPerTick), 10)
	dst[point] = '.'
	return dst[:point+1+min(scale, maxTimeScale)]
}

// dateTimeText is the form of a datetime2(7), which no count of Avro's holds.
func dateTimeText() form {
	const size = len("2006-01-02T15:04:05.0000000")
	return form{
		avro: avroType{Type: "string"},
		encode: func(dst []byte, v Value) ([]byte, bool) {
			return appendBytes(dst, appendDateTime(make([]byte, 0, size), v, maxTimeScale)), true
		},
		decode: func(_ int64, text []byte) (Value, bool) {
			zoned := append(make([]byte, 0, size+len("Z")), text...)
			var moment time.Time
			err := moment.UnmarshalText(append(zoned, 'Z'))
			return TimeValue(moment), err == nil && len(text) == size && moment.Nanosecond()%nanosPerTick == 0
		},
		zero: IntValue(ticksUntil1970),
	}
}
