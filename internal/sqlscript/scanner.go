package sqlscript

import "strings"

// scanner follows the strings, quoted names and comments of a script from line to line.
type scanner struct {
	quote    byte // what ends the open string or name, or zero
	comments int  // how many are open, since they nest
	opened   int  // the line of the last quote or outermost comment
}

func (s *scanner) inCode() bool { return s.quote == 0 && s.comments == 0 }

// line takes the next line, and returns the offset of its first character that is neither blank nor a comment, or -1.
func (s *scanner) line(text string, number int) (code int) {
	code = -1
	for at := 0; at < len(text); at++ {
		if s.inCode() {
			s.opened = number
		}
		switch rest := text[at:]; {
		case s.quote != 0:
			if rest[0] == s.quote && len(rest) > 1 && rest[1] == s.quote {
				at++
			} else if rest[0] == s.quote {
				s.quote = 0
			}
		case strings.HasPrefix(rest, "/*"):
			s.comments++
			at++
		case s.comments > 0 && strings.HasPrefix(rest, "*/"):
			s.comments--
			at++
		case s.comments > 0, rest[0] <= ' ':
		case strings.HasPrefix(rest, "--"):
			return code
		default:
			if code < 0 {
				code = at
			}
			if kind := strings.IndexByte(`'"[`, rest[0]); kind >= 0 {
				s.quote = `'"]`[kind]
			}
		}
	}
	return code
}
