package cdc

import (
	"regexp"
	"slices"
	"strings"
)

const (
	identifier    = `\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"|[\pL\pN_@#$]+`
	qualifiedName = `(?:(?:` + identifier + `)?\s*\.\s*)*(` + identifier + `)`
)

var (
	// commentOrQuoted finds quoted text too, since a comment cannot begin inside it.
	commentOrQuoted = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'[^']*'|\[(?:[^\]]|\]\])*\]|"[^"]*"`)
	switchStatement = regexp.MustCompile(`(?is)\bALTER\s+TABLE\b\s*` + qualifiedName + `\s*\bSWITCH\b.*?\bTO\b\s*` + qualifiedName)
)

// switchTarget returns the name, without its schema, of the table that an ALTER TABLE ... SWITCH moves rows to.
func switchTarget(ddl string) (name string, isSwitch bool) {
	found := switchStatement.FindStringSubmatch(withoutComments(ddl))
	if found == nil {
		return "", false
	}
	return unquote(found[2]), true
}

var ddlToken = regexp.MustCompile(identifier + `|[(),.]`)

// alteredColumns returns the names that an ALTER TABLE adds or drops. Those of constraints may be among them.
func alteredColumns(ddl string) (added, dropped []string) {
	var (
		names *[]string
		depth int
		// atItem is true where the list's next name is due.
		atItem bool
	)
	for _, token := range ddlToken.FindAllString(withoutComments(ddl), -1) {
		switch word := strings.ToUpper(token); {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case depth > 0:
			continue
		case word == "ALTER":
			names = nil
		case word == "ADD":
			names, atItem = &added, true
		case word == "DROP":
			names, atItem = &dropped, true
		case word == ",":
			atItem = true
		case names != nil && atItem && !slices.Contains([]string{"COLUMN", "IF", "EXISTS"}, word):
			*names = append(*names, unquote(token))
			atItem = false
		}
	}
	return added, dropped
}

// withoutComments blanks a statement's comments and strings, and keeps its quoted names.
func withoutComments(ddl string) string {
	return commentOrQuoted.ReplaceAllStringFunc(ddl, func(text string) string {
		if isQuoted(text) {
			return text
		}
		return " "
	})
}

func isQuoted(name string) bool { return name[0] == '[' || name[0] == '"' }

func unquote(name string) string {
	if !isQuoted(name) {
		return name
	}
	closer := name[len(name)-1:]
	return strings.ReplaceAll(name[1:len(name)-1], closer+closer, closer)
}
