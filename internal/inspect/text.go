package inspect

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Plain returns text as it is, unless it could be misread or could steer a terminal. Then it is quoted as in Go.
func Plain(text string) string {
	if text == "" || text != strings.TrimSpace(text) || text[0] == '"' || strings.Contains(text, "  ") || !utf8.ValidString(text) ||
		strings.ContainsFunc(text, func(r rune) bool { return r == '→' || !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

var opWords = map[schema.Op]string{schema.OpCreate: "insert", schema.OpUpdate: "update", schema.OpDelete: "delete", schema.OpRead: "read"}

// OpWord names an operation for people.
func OpWord(op schema.Op) string { return opWords[op] }

// MissingColumns says, for a sentence, which of a table's columns its capture method leaves out.
func MissingColumns(method rules.Method) string {
	if method == rules.CDC {
		return "columns that CDC does not record"
	}
	return "columns that the producer does not publish"
}
