package web

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/inspect/status"
)

// span is a piece of a remedy. The page offers to copy one that is Code.
type span struct {
	Text string `json:"text"`
	Code bool   `json:"code,omitempty"`
}

var plainWord = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_.-]*$`)

// remedyReader splits remedies at their backticks, and makes their commands safe to paste into a shell.
type remedyReader struct {
	// hide puts a mark in the place of each table's name that a shell would misread, as such a name may hold backticks.
	// The other two put the name back.
	hide, asText, asWord *strings.Replacer
}

func newRemedyReader(tables []*status.Table) *remedyReader {
	var odd []string
	for _, t := range tables {
		if !plainWord.MatchString(t.Name) {
			odd = append(odd, t.Name)
		}
	}
	// One name may begin with another.
	slices.SortFunc(odd, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var hide, asText, asWord []string
	for i, name := range odd {
		mark := fmt.Sprintf("\x00%d\x01", i)
		word := "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
		hide = append(hide, name, mark)
		asText = append(asText, mark, name)
		asWord = append(asWord, "'"+mark+"'", word, mark, word)
	}
	return &remedyReader{strings.NewReplacer(hide...), strings.NewReplacer(asText...), strings.NewReplacer(asWord...)}
}

func (r *remedyReader) read(remedy string) []span {
	var spans []span
	for i, piece := range strings.Split(r.hide.Replace(remedy), "`") {
		isCode, restore := i%2 == 1, r.asText
		if isCode && strings.HasPrefix(piece, "lsnflow ") {
			restore = r.asWord
		}
		if piece != "" {
			spans = append(spans, span{Text: restore.Replace(piece), Code: isCode})
		}
	}
	return spans
}
