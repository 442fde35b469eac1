package rules

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// Mask is a redaction as the table file spells it: blank, hash, first:N or last:N. The zero value leaves a value as it is.
type Mask string

// The masks that take no number.
const (
	Clear Mask = ""
	Blank Mask = "blank"
	Hash  Mask = "hash"
)

const (
	// drop is the table file's word for a column that is withheld, and so needs no mask.
	drop = "drop"
	// redactionForm matches the table file's values of redact.
	redactionForm = `^(drop|blank|hash|(first|last):[1-9][0-9]{0,3})$`

	// shortText holds a hash, and the text of any number, time or GUID.
	shortText = 64
	// longestVarchar is SQL Server's limit below varchar(max).
	longestVarchar = 8000
)

var redactionPattern = regexp.MustCompile(redactionForm)

func (m Mask) valid() bool { return m != drop && redactionPattern.MatchString(string(m)) }

// shown returns the end of a value that stays readable, first or last, and how many characters that has.
func (m Mask) shown() (end string, count int) {
	end, digits, _ := strings.Cut(string(m), ":")
	count, _ = strconv.Atoi(digits) // zero for blank and hash
	return end, count
}

// Within reports whether m shows no character of a value that other hides. A hash counts as more than a blank.
func (m Mask) Within(other Mask) bool {
	switch {
	case m == other || m == Blank || other == Clear:
		return true
	case m == Clear || other == Blank:
		return false
	case m == Hash:
		return true
	}
	end, count := m.shown()
	otherEnd, otherCount := other.shown()
	return end == otherEnd && count <= otherCount
}

// And returns the most telling mask that is within both.
func (m Mask) And(other Mask) Mask {
	switch {
	case m.Within(other):
		return m
	case other.Within(m):
		return other
	}
	return Blank
}

// publish returns a column as its masked values need it. The default goes, since it is a value that most rows may have.
func (m Mask) publish(column schema.Column) schema.Column {
	column.Redaction = string(m)
	column.Default = ""
	if m == Blank {
		column.Nullable = true
		return column
	}
	name, length := "varchar", column.Type.Length
	switch kind := column.Type.Kind(); {
	case m == Hash:
		length = shortText
		column.Collation = ""
	case kind != schema.KindString && kind != schema.KindBinary:
		length = max(shortText, column.Type.Precision+len("-0."))
		column.Collation = ""
	case kind == schema.KindBinary && length != schema.Unbounded:
		length = len("0x") + 2*length
	case strings.HasPrefix(column.Type.Name, "n") || column.Type.Name == "xml":
		name = "nvarchar"
	}
	if length > longestVarchar {
		length = schema.Unbounded
	}
	column.Type = schema.NewType(name, length, 0, 0)
	return column
}

// masker returns the function that masks the values of a type. It may keep state between calls.
func (m Mask) masker(of schema.Type, key HashKey) func(schema.Value) schema.Value {
	if m == Blank {
		return func(schema.Value) schema.Value { return schema.Value{} }
	}
	hide := m.starrer()
	if m == Hash {
		hide = key.hasher()
	}
	padded := isPadded(of)
	return func(value schema.Value) schema.Value {
		if !value.IsPresent() {
			return value
		}
		text := of.Format(value)
		if padded {
			text = strings.TrimRight(text, " ")
		}
		return schema.TextValue(hide(text))
	}
}

func isPadded(t schema.Type) bool { return t.Name == "char" || t.Name == "nchar" }

// starrer hides all of a text that is so short that it would otherwise be published whole.
func (m Mask) starrer() func(string) string {
	end, count := m.shown()
	return func(text string) string {
		characters := []rune(strings.ToValidUTF8(text, "*")) // half of a surrogate pair is hidden too
		hidden := len(characters) - count
		switch {
		case hidden <= 0:
			return strings.Repeat("*", len(characters))
		case end == "first":
			return string(characters[:count]) + strings.Repeat("*", hidden)
		}
		return strings.Repeat("*", hidden) + string(characters[hidden:])
	}
}
