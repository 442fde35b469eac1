package schema

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// NullKeyText stands for NULL among the texts of a key's values. It is not UTF-8, so no value of a key has it.
const NullKeyText = "\xfeNULL"

// Format returns v as exact text: binary as 0x and hex digits, and dates and times in ISO 8601 with every
// fractional digit that t has. NULL and an unavailable value give a label for people, which Parse does not read.
func (t Type) Format(v Value) string {
	switch v.state {
	case stateNull:
		return "NULL"
	case stateUnavailable:
		return "(unavailable)"
	}
	switch kind := t.Kind(); kind {
	case KindBool, KindInt:
		return strconv.FormatInt(v.Int(), 10)
	case KindReal:
		return strconv.FormatFloat(v.Float(), 'g', -1, 32)
	case KindFloat:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case KindBinary:
		return "0x" + strings.ToUpper(hex.EncodeToString([]byte(v.text)))
	case KindDateTime:
		return string(appendDateTime(make([]byte, 0, len(time.RFC3339Nano)), v, t.Scale))
	case KindDate, KindTime, KindDateTimeOffset:
		return v.Time().Format(timeLayout(kind, t.Scale))
	}
	return v.text
}

func timeLayout(kind Kind, scale int) string {
	clock := "15:04:05"
	if scale > 0 {
		clock = "15:04:05.0000000"[:len(clock)+1+min(scale, maxTimeScale)]
	}
	switch kind {
	case KindDate:
		return time.DateOnly
	case KindTime:
		return clock
	case KindDateTime:
		return time.DateOnly + "T" + clock
	}
	return time.DateOnly + "T" + clock + "-07:00"
}

// Parse reads what Format wrote for a present value that t holds. Its error does not repeat the text.
func (t Type) Parse(text string) (Value, error) {
	v, ok := t.parse(text)
	if !ok || !t.Holds(v) {
		return Value{}, fmt.Errorf("the text is not a %s", t)
	}
	return v, nil
}

func (t Type) parse(text string) (Value, bool) {
	switch kind := t.Kind(); kind {
	case KindBool, KindInt:
		n, err := strconv.ParseInt(text, 10, 64)
		return IntValue(n), err == nil
	case KindReal, KindFloat:
		bits := 64
		if kind == KindReal {
			bits = 32
		}
		f, err := strconv.ParseFloat(text, bits)
		return FloatValue(f), err == nil
	case KindDecimal, KindString:
		return TextValue(text), true
	case KindBinary:
		digits, prefixed := strings.CutPrefix(text, "0x")
		raw, err := hex.DecodeString(digits)
		return TextValue(string(raw)), prefixed && err == nil
	case KindGUID:
		return TextValue(strings.ToUpper(text)), true
	case KindDate, KindTime, KindDateTime, KindDateTimeOffset:
		// A layout without a fraction accepts one of any length.
		moment, err := time.Parse(timeLayout(kind, 0), text)
		if kind == KindTime {
			moment = moment.AddDate(1, 0, 0)
		}
		return TimeValue(moment), err == nil && moment.Nanosecond()%nanosPerTick == 0
	}
	return Value{}, false
}
