package schema

import (
	"encoding/binary"
	"math"
	"strconv"
	"time"
)

// form is how one SQL Server type travels in Avro.
type form struct {
	avro avroType
	// encode appends a present value that the type holds; false means that the form has no room for it.
	encode func(dst []byte, v Value) ([]byte, bool)
	// decode turns what reader.primitive gives back, and keeps none of content.
	// The caller still checks that the type holds the result.
	decode func(number int64, content []byte) (Value, bool)
	// zero is Debezium's filler for a NOT NULL column without a value.
	zero Value
	// beyond describes the values that encode has no room for.
	beyond string
}

// formOf is the codec's switch on the kind.
func formOf(t Type, mode Mode) form {
	switch t.Kind() {
	case KindBool:
		return form{
			avro:   avroType{Type: "boolean"},
			encode: func(dst []byte, v Value) ([]byte, bool) { return append(dst, byte(v.number)), true },
			decode: decodeNumber,
			zero:   IntValue(0),
		}
	case KindInt:
		return intForm(t)
	case KindReal:
		return realForm()
	case KindFloat:
		return form{
			avro: avroType{Type: "double"},
			encode: func(dst []byte, v Value) ([]byte, bool) {
				return binary.LittleEndian.AppendUint64(dst, uint64(v.number)), true
			},
			decode: decodeNumber,
			zero:   FloatValue(0),
		}
	case KindDecimal:
		return decimalForm(t)
	case KindString:
		return textForm("string", "")
	case KindGUID:
		return textForm("string", zeroGUID)
	case KindBinary:
		return textForm("bytes", "")
	case KindDate:
		return countForm(timeType("int", "Date"), ticksUntil1970, ticksPerDay)
	case KindTime:
		return timeForm(t)
	case KindDateTime:
		return dateTimeForm(t, mode)
	case KindDateTimeOffset:
		return isoForm(timeType("string", "ZonedTimestamp"), time.RFC3339Nano)
	}
	return form{avro: avroType{Type: "null"}}
}

func decodeNumber(number int64, _ []byte) (Value, bool) { return IntValue(number), true }

func realForm() form {
	return form{
		avro: avroType{Type: "float"},
		encode: func(dst []byte, v Value) ([]byte, bool) {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.Float()))), true
		},
		decode: func(bits int64, _ []byte) (Value, bool) {
			return FloatValue(float64(math.Float32frombits(uint32(bits)))), true
		},
		zero: FloatValue(0),
	}
}

func intForm(t Type) form {
	avro := avroType{Type: "int"}
	switch t.Name {
	case "tinyint", "smallint":
		avro.ConnectType = "int16"
	case "bigint":
		avro.Type = "long"
	}
	return form{
		avro:   avro,
		encode: func(dst []byte, v Value) ([]byte, bool) { return appendLong(dst, v.number), true },
		decode: decodeNumber,
		zero:   IntValue(0),
	}
}

func decimalType(precision, scale int) avroType {
	return avroType{
		Type: "bytes", Scale: &scale, Precision: precision, LogicalType: "decimal",
		ConnectName: "org.apache.kafka.connect.data.Decimal", ConnectVersion: 1,
		ConnectParameters: &connectParameters{Scale: strconv.Itoa(scale), Precision: strconv.Itoa(precision)},
	}
}

func decimalForm(t Type) form {
	zero, _ := t.Convert(IntValue(0), Type{Name: "int"})
	unscale, scale := appendUnscaled, scaled
	if t.Precision > maxPrecision {
		unscale, scale = appendWideUnscaled, wideScaled
	}
	return form{
		avro:   decimalType(t.Precision, t.Scale),
		encode: func(dst []byte, v Value) ([]byte, bool) { return unscale(dst, v.text), true },
		decode: func(_ int64, raw []byte) (Value, bool) {
			text, ok := scale(raw, t.Scale)
			return TextValue(text), ok
		},
		zero: zero,
	}
}

func textForm(avro, zero string) form {
	return form{
		avro:   avroType{Type: avro},
		encode: func(dst []byte, v Value) ([]byte, bool) { return appendBytes(dst, v.text), true },
		decode: func(_ int64, text []byte) (Value, bool) { return TextValue(string(text)), true },
		zero:   TextValue(zero),
	}
}

const debeziumTime = "io.debezium.time."

func timeType(wire, name string) avroType {
	return avroType{Type: wire, ConnectName: debeziumTime + name, ConnectVersion: 1}
}

func timeForm(t Type) form {
	switch {
	case t.Scale <= 3:
		return countForm(timeType("int", "Time"), 0, ticksPerMilli)
	case t.Scale <= 6:
		return countForm(timeType("long", "MicroTime"), 0, ticksPerMicro)
	}
	return nanoForm(timeType("long", "NanoTime"), 0)
}

func dateTimeForm(t Type, mode Mode) form {
	switch {
	case t.Scale <= 3:
		return countForm(timeType("long", "Timestamp"), ticksUntil1970, ticksPerMilli)
	case t.Scale <= 6:
		return countForm(timeType("long", "MicroTimestamp"), ticksUntil1970, ticksPerMicro)
	case mode == Debezium:
		return nanoForm(timeType("long", "NanoTimestamp"), ticksUntil1970)
	}
	return dateTimeText()
}

// countForm counts units of so many ticks from origin.
func countForm(avro avroType, origin, unit int64) form {
	limit := lastTick / unit // a larger count could wrap into the type's range
	return form{
		avro:   avro,
		encode: func(dst []byte, v Value) ([]byte, bool) { return appendLong(dst, (v.number-origin)/unit), true },
		decode: func(n int64, _ []byte) (Value, bool) {
			return IntValue(origin + n*unit), -limit <= n && n <= limit
		},
		zero: IntValue(origin),
	}
}

// nanoForm counts nanoseconds from origin, which reaches 292 years each way.
func nanoForm(avro avroType, origin int64) form {
	const limit = math.MaxInt64 / nanosPerTick
	return form{
		avro: avro,
		encode: func(dst []byte, v Value) ([]byte, bool) {
			ticks := v.number - origin
			return appendLong(dst, ticks*nanosPerTick), -limit <= ticks && ticks <= limit
		},
		decode: func(n int64, _ []byte) (Value, bool) {
			return IntValue(origin + n/nanosPerTick), n%nanosPerTick == 0
		},
		zero:   IntValue(origin),
		beyond: "a time outside 1677-09-21 to 2262-04-11, the range of Debezium's datetime2(7)",
	}
}

func isoForm(avro avroType, layout string) form {
	return form{
		avro: avro,
		encode: func(dst []byte, v Value) ([]byte, bool) {
			return appendBytes(dst, v.Time().AppendFormat(make([]byte, 0, len(time.RFC3339Nano)), layout)), true
		},
		decode: func(_ int64, text []byte) (Value, bool) {
			moment, err := time.Parse(layout, string(text))
			return TimeValue(moment), err == nil && moment.Nanosecond()%nanosPerTick == 0
		},
		zero: IntValue(ticksUntil1970),
	}
}
