// Package sqlscript runs T-SQL scripts in a sandbox, as Management Studio would run them on a server.
package sqlscript

import (
	"cmp"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/internal/config/textfile"
	"github.com/lsnflow/lsnflow/internal/fault"
)

const (
	largestFile = 128 << 20
	mostRepeats = 1_000_000
)

// Script is T-SQL that has been parted at its GO lines.
type Script struct {
	name    string // for messages
	isFile  bool
	batches []batch
}

type batch struct {
	text    string
	line    int // of the text's start, from 1
	code    int // the offset of what follows the leading comments
	repeats int
}

// Read reads a script in UTF-8, or in UTF-16 with its byte-order mark.
func Read(path string) (*Script, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > largestFile {
		return nil, fault.Settings("%s is over %d MiB, and a sandbox holds its data in memory", path, largestFile>>20).Fix("script fewer rows")
	}
	text, err := textfile.Read(path, largestFile)
	if err != nil {
		return nil, fault.Settings("cannot read %s: %w", path, err)
	}
	script, err := Parse(path, text)
	if err == nil {
		script.isFile = true
	}
	return script, err
}

var (
	goLine    = regexp.MustCompile(`(?i)^[\s\pZ]*GO(?:[\s\pZ]+(\d+))?[\s\pZ;]*(?:--.*|/\*.*\*/)?[\s\pZ]*$`)
	directive = regexp.MustCompile(`^\s*(:[A-Za-z]+|!!)`)
)

// Parse parts a script at the GO lines that are outside strings, names and comments. name is for messages.
func Parse(name, text string) (*Script, error) {
	script := &Script{name: name}
	var scan scanner
	var pending strings.Builder
	current := batch{line: 1, code: -1}
	finish := func(repeats, nextLine int) {
		if current.code >= 0 {
			current.text, current.repeats = pending.String(), repeats
			script.batches = append(script.batches, current)
		}
		pending.Reset()
		current = batch{line: nextLine, code: -1}
	}
	for number := 1; text != ""; number++ {
		var line, end string
		line, end, text = cutLine(text)
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, script.problem(number, "this is neither UTF-8 nor UTF-16 with a byte-order mark").Fix("save the script as UTF-8")
		}
		if scan.inCode() {
			line = strings.TrimPrefix(line, "\uFEFF") // files that were joined keep a mark at each seam
			if found := directive.FindStringSubmatch(line); found != nil {
				return nil, script.problem(number, "the sandbox cannot run the SQLCMD command %s", found[1]).Fix("put what it stands for in its place")
			}
			if found := goLine.FindStringSubmatch(line); found != nil {
				repeats, err := strconv.Atoi(cmp.Or(found[1], "1"))
				if err != nil || repeats < 1 || repeats > mostRepeats {
					return nil, script.problem(number, "GO takes a count from 1 to %d", mostRepeats)
				}
				finish(repeats, number+1)
				continue
			}
		}
		if code := scan.line(line, number); code >= 0 && current.code < 0 {
			current.code = pending.Len() + code
		}
		if scan.quote == 0 { // inside a string, the line's end is data
			end = "\n"
		}
		pending.WriteString(line)
		pending.WriteString(end)
	}
	if !scan.inCode() {
		return nil, script.problem(scan.opened, "a string, a name or a comment begins here and never ends")
	}
	if finish(1, 0); script.batches == nil {
		return nil, fault.Settings("%s holds no statement", name)
	}
	return script, nil
}

// cutLine takes a lone carriage return for a line's end too.
func cutLine(text string) (line, end, rest string) {
	at := strings.IndexAny(text, "\r\n")
	switch {
	case at < 0:
		return text, "", ""
	case strings.HasPrefix(text[at:], "\r\n"):
		return text[:at], "\r\n", text[at+2:]
	}
	return text[:at], text[at : at+1], text[at+1:]
}

func (s *Script) problem(line int, format string, args ...any) *fault.Problem {
	return fault.Settings("%s line %d: "+format, append([]any{s.name, line}, args...)...)
}
