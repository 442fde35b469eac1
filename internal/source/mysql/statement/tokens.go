// Package statement reads what a MySQL or MariaDB statement does to tables. The server has run it, so it is never judged.
package statement

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// token is a word, a name, a string or one character of punctuation.
type token struct {
	text string
	// quote is zero for what had none.
	quote byte
}

func (t token) is(word string) bool { return t.quote == 0 && strings.EqualFold(t.text, word) }

// tokenize leaves out comments, but for those that the server runs.
func tokenize(text string, backslashEscapes bool) (all tokens) {
	for text != "" {
		switch first := text[0]; {
		case first <= ' ':
			text = text[1:]
		case strings.HasPrefix(text, "/*!"), strings.HasPrefix(text, "/*M!"):
			_, text, _ = strings.Cut(text, "!")
			text = strings.TrimLeft(text, "0123456789")
		case strings.HasPrefix(text, "*/"):
			text = text[2:]
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case first == '#', len(text) > 2 && text[:2] == "--" && text[2] <= ' ':
			_, text, _ = strings.Cut(text, "\n")
		case first == '`', first == '"', first == '\'':
			var inner string
			inner, text = cutQuoted(text, backslashEscapes && first != '`')
			all = append(all, token{inner, first})
		default:
			length := max(1, len(text)-len(strings.TrimLeftFunc(text, isWordLetter)))
			all = append(all, token{text: text[:length]})
			text = text[length:]
		}
	}
	return all
}

func isWordLetter(r rune) bool {
	return r >= 0x80 || r == '_' || r == '$' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

// cutQuoted takes a text that begins with a quote.
func cutQuoted(text string, backslashEscapes bool) (inner, rest string) {
	quote := text[:1]
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashEscapes, strings.HasPrefix(text[i:], quote+quote):
			i++
		case text[i] == quote[0]:
			return strings.ReplaceAll(text[1:i], quote+quote, quote), text[i+1:]
		}
	}
	return text[1:], ""
}

// tokens is what is left of a statement.
type tokens []token

// take passes some words if they come next.
func (t *tokens) take(words ...string) bool {
	if len(*t) < len(words) || !slices.EqualFunc((*t)[:len(words)], words, token.is) {
		return false
	}
	*t = (*t)[len(words):]
	return true
}

// takeOne passes one of some words if it comes next.
func (t *tokens) takeOne(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return t.take(word) })
}

// skip passes any number of some words.
func (t *tokens) skip(words ...string) {
	for t.takeOne(words...) {
		continue
	}
}

// seek passes all up to and including some words, and reports whether it found them.
func (t *tokens) seek(words ...string) bool {
	for rest := *t; len(rest) > 0; rest = rest[1:] {
		if rest.take(words...) {
			*t = rest
			return true
		}
	}
	return false
}

// has is seek, but passes nothing.
func (t tokens) has(words ...string) bool { return t.seek(words...) }

func (t *tokens) name() string {
	if len(*t) == 0 {
		return ""
	}
	name := (*t)[0].text
	*t = (*t)[1:]
	return name
}

func (t *tokens) table(database string) schema.TableName {
	t.take("IF", "EXISTS")
	t.take(".")
	first := t.name()
	if t.take(".") {
		return schema.TableName{Schema: first, Name: t.name()}
	}
	return schema.TableName{Schema: database, Name: first}
}

// list splits at the commas outside of parentheses, and ends at a closing one that it did not open.
func (t tokens) list() (items []tokens) {
	depth, start := 0, 0
	for i, token := range t {
		switch {
		case token.is("("):
			depth++
		case token.is(")") && depth == 0:
			return append(items, t[start:i])
		case token.is(")"):
			depth--
		case token.is(",") && depth == 0:
			items = append(items, t[start:i])
			start = i + 1
		}
	}
	return append(items, t[start:])
}

// names reads the next list of names in parentheses.
func (t *tokens) names() (names []string) {
	t.seek("(")
	for _, item := range t.list() {
		names = append(names, item.name())
	}
	t.seek(")")
	return names
}
