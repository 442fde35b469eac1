package schema

import (
	"math/big"
	"regexp"
	"strings"
	"time"
)

var (
	stringLiteral = regexp.MustCompile(`^[Nn]?'((?:[^']|'')*)'$`)
	numberLiteral = regexp.MustCompile(`^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$`)
)

// literalDefault returns the column's default, if that is a literal which the type holds exactly.
func (c Column) literalDefault() (Value, bool) {
	// Trimming unbalances an expression such as ((1)+(2)), which then matches no literal.
	text := strings.Trim(c.Default, "() ")
	match := stringLiteral.FindStringSubmatch(text)
	quoted := match != nil
	if quoted {
		text = strings.ReplaceAll(match[1], "''", "'")
	}

	var v Value
	var ok bool
	switch kind := c.Type.Kind(); kind {
	case KindBool, KindInt, KindDecimal:
		v, ok = c.Type.exactLiteral(text)
	case KindReal, KindFloat, KindGUID:
		v, ok = c.Type.parse(text)
	case KindString:
		v, ok = TextValue(text), quoted || isDigits(text) && text != ""
	case KindBinary:
		v, ok = c.Type.parse(text)
		ok = ok && !quoted
	case KindDate, KindTime, KindDateTime, KindDateTimeOffset:
		v, ok = timeLiteral(text, kind)
		ok = ok && quoted
	}
	return v, ok && c.Type.Holds(v)
}

func (t Type) exactLiteral(text string) (Value, bool) {
	text = strings.Replace(text, "$", "", 1)
	switch {
	case t.Kind() == KindBool && strings.EqualFold(text, "true"):
		return IntValue(1), true
	case t.Kind() == KindBool && strings.EqualFold(text, "false"):
		return IntValue(0), true
	case !numberLiteral.MatchString(text):
		return Value{}, false
	}
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return Value{}, false
	}
	return t.fromRat(number)
}

// timeLiteral reads the ISO forms of a date or time; what the others mean depends on the session's language.
func timeLiteral(text string, kind Kind) (Value, bool) {
	text = strings.NewReplacer(" +", "+", " -", "-", " ", "T").Replace(text)
	layouts := []string{time.DateOnly, "20060102", "2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339}
	if kind == KindTime {
		text = "0001-01-01T" + text
	}
	for _, layout := range layouts {
		if moment, err := time.Parse(layout, text); err == nil {
			return TimeValue(moment), true
		}
	}
	return Value{}, false
}

// Filler returns what stands in Debezium's format for a value that a column lacks. That is an unavailable value if the format
// has a placeholder for the column. Otherwise it is what Avro gives a reader of a record that is older than the column: the
// default, NULL or zero.
func (t *Table) Filler(column int) Value {
	f := newField(&t.Columns[column], false, Debezium, t.Engine)
	literal, hasDefault := f.literalDefault()
	switch {
	case f.placeholder:
		return Unavailable()
	case hasDefault:
		return literal
	case f.Nullable:
		return Value{}
	}
	return f.zero
}
