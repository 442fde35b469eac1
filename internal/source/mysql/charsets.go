package mysql

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// The binlog has text in its column's character set. The server is asked for each character once, so a change has the same
// letters as a load. Other tables of these sets differ from the server's.

const binaryCharset = "binary"

// charsets holds those that have been met, by collation. It is safe for concurrent use.
type charsets struct {
	db          *Database
	mutex       sync.Mutex
	byCollation map[uint64]*charset
}

type charset struct {
	db   *Database
	name string
	// width returns the size of a text's first character. It is nil for UTF-8.
	width   func(string) int
	mutex   sync.Mutex
	letters map[string]letter
}

// letter is a character in Unicode. text is empty if it has no place there, and leadsBack is false if another has the same.
type letter struct {
	text      string
	leadsBack bool
}

func (all *charsets) of(ctx context.Context, collation uint64) (*charset, error) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if known := all.byCollation[collation]; known != nil {
		return known, nil
	}
	c := &charset{db: all.db, letters: map[string]letter{}}
	statement := fmt.Sprintf("SELECT character_set_name FROM information_schema.collations WHERE id = %[1]d"+
		" /*M!101001 UNION SELECT character_set_name FROM information_schema.collation_character_set_applicability WHERE id = %[1]d */", collation)
	if err := all.db.one(ctx, "look up a collation", statement, nil, &c.name); err != nil {
		return nil, err
	}
	c.width = characterWidth(c.name)
	if all.byCollation == nil {
		all.byCollation = map[uint64]*charset{}
	}
	all.byCollation[collation] = c
	return c, nil
}

func characterWidth(charset string) func(string) int {
	width := func(wide bool, ifWide, otherwise int) int {
		if wide {
			return ifWide
		}
		return otherwise
	}
	isHighSurrogate := func(b byte) bool { return b&0xFC == 0xD8 }
	switch charset {
	case "utf8", "utf8mb3", "utf8mb4":
		return nil
	case "ucs2":
		return func(string) int { return 2 }
	case "utf32":
		return func(string) int { return 4 }
	case "utf16":
		return func(s string) int { return width(isHighSurrogate(s[0]), 4, 2) }
	case "utf16le":
		return func(s string) int { return width(len(s) > 1 && isHighSurrogate(s[1]), 4, 2) }
	case "sjis", "cp932":
		return func(s string) int { return width(0x81 <= s[0] && s[0] <= 0x9F || s[0] >= 0xE0, 2, 1) }
	case "ujis", "eucjpms":
		return func(s string) int { return width(s[0] == 0x8F, 3, width(s[0] >= 0x8E, 2, 1)) }
	case "gbk", "gb2312", "big5", "euckr":
		return func(s string) int { return width(s[0] >= 0x81, 2, 1) }
	case "gb18030":
		return func(s string) int { return width(s[0] >= 0x81, width(len(s) > 1 && s[1] <= '9', 4, 2), 1) }
	}
	return func(string) int { return 1 }
}

// decode fails with errUnfit where a load does: for a character outside Unicode, and in a key for one that has a double.
func (c *charset) decode(ctx context.Context, raw string, inKey bool) (string, error) {
	if c.width == nil {
		if !utf8.ValidString(raw) {
			return "", errUnfit
		}
		return raw, nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var text strings.Builder
	text.Grow(len(raw))
	for raw != "" {
		size := min(c.width(raw), len(raw))
		l, known := c.letters[raw[:size]]
		if !known {
			var err error
			if l, err = c.learn(ctx, raw[:size]); err != nil {
				return "", err
			}
		}
		if l.text == "" || inKey && !l.leadsBack {
			return "", errUnfit
		}
		text.WriteString(l.text)
		raw = raw[size:]
	}
	return text.String(), nil
}

func (c *charset) learn(ctx context.Context, character string) (letter, error) {
	unicode := fmt.Sprintf("CONVERT(CONVERT(UNHEX(?) USING %s) USING utf8mb4)", c.name)
	statement := fmt.Sprintf("SELECT CAST(%[1]s AS BINARY), CAST(CONVERT(%[1]s USING %[2]s) AS BINARY)", unicode, c.name)
	var text, back sql.NullString
	digits := hex.EncodeToString([]byte(character))
	if err := c.db.one(ctx, "look up a character of "+c.name, statement, []any{digits, digits}, &text, &back); err != nil {
		return letter{}, err
	}
	l := letter{text: text.String, leadsBack: back.String == character}
	if !l.leadsBack && slices.ContainsFunc([]rune(l.text), func(r rune) bool { return r == '?' || r == utf8.RuneError }) {
		l.text = ""
	}
	c.letters[strings.Clone(character)] = l
	return l, nil
}
