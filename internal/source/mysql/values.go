package mysql

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

const (
	zeroDate       = "0000-00-00"
	dateTimeLayout = "2006-01-02 15:04:05.999999"
)

// selected returns the expression that reads a column.
//
// The server turns text into UTF-8, and puts a question mark or U+FFFD for a character that has no place in Unicode. Such
// a text is read as a byte that no text has. So is a key that would not lead back to its row, as where a character set has
// one character twice.
func (c declaration) selected(inKey bool) string {
	ref := Quote(c.name)
	if !c.isText() || slices.Contains([]string{"utf8mb4", "utf8mb3", "utf8", "latin1"}, c.charset) {
		return ref
	}
	utf8 := func(text string) string { return "CAST(CONVERT(" + text + " USING utf8mb4) AS BINARY)" }
	exact := fmt.Sprintf("CAST(CONVERT(CONVERT(%[1]s USING utf8mb4) USING %[2]s) AS BINARY) <=> CAST(%[1]s AS BINARY)", ref, c.charset)
	if !inKey {
		exact += fmt.Sprintf(" OR LOCATE(X'3F', %s) + LOCATE(X'EFBFBD', %s) = 0", utf8("REPLACE("+ref+", '?', '')"), utf8(ref))
	}
	return fmt.Sprintf("IF(%s, %s, X'FF')", exact, utf8(ref))
}

// reader returns what turns the driver's values into those of a type. It reports false for one of another type. The
// caller still checks that the type holds the result.
func reader(t schema.Type) func(any) (schema.Value, bool) {
	kind := t.Kind()
	return func(scanned any) (schema.Value, bool) {
		switch v := scanned.(type) {
		case nil:
			return schema.Value{}, true
		case int64:
			if kind == schema.KindDecimal {
				return schema.TextValue(strconv.FormatInt(v, 10)), true
			}
			return schema.IntValue(v), kind == schema.KindInt
		case float32:
			return schema.FloatValue(float64(v)), kind == schema.KindReal
		case float64:
			return schema.FloatValue(v), kind == schema.KindFloat
		case []byte:
			return fromBytes(string(v), kind)
		}
		return schema.Value{}, false
	}
}

func fromBytes(text string, kind schema.Kind) (schema.Value, bool) {
	switch kind {
	case schema.KindString, schema.KindBinary:
		return schema.TextValue(text), true
	case schema.KindBool:
		return schema.IntValue(int64(bigEndian(text))), len(text) == 1
	case schema.KindDecimal:
		return schema.TextValue(canonicalDecimal(text)), true
	case schema.KindGUID:
		return schema.TextValue(strings.ToUpper(text)), true
	case schema.KindDate:
		return parseDateTime(text + " 00:00:00")
	case schema.KindDateTime, schema.KindDateTimeOffset:
		return parseDateTime(text)
	}
	return schema.Value{}, false
}

// parseDateTime reads dateTimeLayout by way of RFC 3339, with which package time is several times faster.
func parseDateTime(text string) (schema.Value, bool) {
	date, clock, _ := strings.Cut(text, " ")
	var moment time.Time
	err := moment.UnmarshalText([]byte(date + "T" + clock + "Z"))
	return schema.TimeValue(moment), err == nil
}

// canonicalDecimal drops what ZEROFILL adds, and the sign of a zero.
func canonicalDecimal(text string) string {
	if strings.Trim(text, "-0.") == "" {
		text = strings.TrimPrefix(text, "-")
	}
	for len(text) > 1 && text[0] == '0' && text[1] != '.' {
		text = text[1:]
	}
	return text
}

// bigEndian takes a text's last eight bytes.
func bigEndian(text string) uint64 {
	padded := append(make([]byte, 8), text...)
	return binary.BigEndian.Uint64(padded[len(padded)-8:])
}

// operand returns an expression and its argument for a present value. The server compares the column with it in the
// order of the column's index, and rounds neither.
func (c declaration) operand(column schema.Column, v schema.Value) (expression string, argument any) {
	switch kind := column.Type.Kind(); {
	case c.hasMembers():
		return "?", c.numberOf(column.Members(), v.Text())
	case c.isText():
		return c.textOperand(v)
	case kind == schema.KindInt, kind == schema.KindBool:
		return "?", v.Int()
	case kind == schema.KindReal, kind == schema.KindFloat:
		return "?", v.Float()
	case c.is("bit"):
		return "?", bigEndian(v.Text())
	case c.is("bigint"):
		number, _ := strconv.ParseUint(v.Text(), 10, 64)
		return "?", number
	case c.is("decimal"):
		return castText(fmt.Sprintf("DECIMAL(%d, %d)", c.precision, c.scale)), v.Text()
	case kind == schema.KindBinary:
		return "UNHEX(?)", hex.EncodeToString([]byte(v.Text()))
	case c.is("time"):
		return castText("TIME(6)"), v.Text()
	case c.asText:
		return castText("DATETIME(6)"), v.Text()
	case c.hasDate():
		return timeOperand(v.Time())
	}
	return "?", v.Text()
}

func (c declaration) textOperand(v schema.Value) (expression string, argument any) {
	return fmt.Sprintf("CONVERT(CONVERT(UNHEX(?) USING utf8mb4) USING %s) COLLATE %s", c.charset, Quote(c.collation)), hex.EncodeToString([]byte(v.Text()))
}

// castText keeps its argument a text until the cast. MySQL would convert a bare one by other rules, and change a long TIME.
func castText(to string) string { return "CAST(CONCAT(?) AS " + to + ")" }

func timeOperand(moment time.Time) (expression string, argument any) {
	return castText("DATETIME(6)"), moment.UTC().Format(dateTimeLayout)
}

// numberOf returns what an ENUM or a SET is sorted by: its member's place, or a bit for each of its members. It is zero
// for the empty text, which the server stores for a value that is no member.
func (c declaration) numberOf(members []string, text string) (number int64) {
	if c.is("enum") {
		return int64(slices.Index(members, text) + 1)
	}
	for label := range strings.SplitSeq(text, ",") {
		if at := slices.Index(members, label); at >= 0 {
			number |= 1 << at
		}
	}
	return number
}
