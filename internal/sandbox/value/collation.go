package value

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/unicode/norm"
)

// Collation is a code page and a sort order. The orders have the real ones'
// traits (folded case, accents second, hyphens last), not their exact weights.
type Collation struct {
	Name string
	Wire [5]byte // as TDS sends it

	binary, caseSensitive, ignoreAccents bool
	legacy                               bool // a SQL_ collation, which sorts varchar unlike nvarchar
	gbk                                  bool // code page 936, not 1252
}

var collations = []*Collation{
	{Name: "SQL_Latin1_General_CP1_CI_AS", Wire: [5]byte{0x09, 0x04, 0xd0, 0, 52}, legacy: true},
	{Name: "SQL_Latin1_General_CP1_CS_AS", Wire: [5]byte{0x09, 0x04, 0xc0, 0, 51}, legacy: true, caseSensitive: true},
	{Name: "Latin1_General_CI_AS", Wire: [5]byte{0x09, 0x04, 0xd0, 0, 0}},
	{Name: "Latin1_General_CI_AI", Wire: [5]byte{0x09, 0x04, 0xf0, 0, 0}, ignoreAccents: true},
	{Name: "Latin1_General_CS_AS", Wire: [5]byte{0x09, 0x04, 0xc0, 0, 0}, caseSensitive: true},
	{Name: "Latin1_General_BIN2", Wire: [5]byte{0x09, 0x04, 0, 0x02, 0}, binary: true},
	{Name: "Latin1_General_100_BIN2", Wire: [5]byte{0x09, 0x04, 0, 0x22, 0}, binary: true},
	{Name: "Chinese_PRC_CI_AS", Wire: [5]byte{0x04, 0x08, 0xd0, 0, 0}, gbk: true},
}

// DefaultCollation belongs to the server and to every database.
var DefaultCollation = collations[0]

// CollationNamed resolves a COLLATE clause.
func CollationNamed(name string) *Collation {
	for _, c := range collations {
		if strings.EqualFold(c.Name, name) || strings.EqualFold(name, "database_default") {
			return c
		}
	}
	Refuse("the collation %s", name)
	return nil
}

// CollationOnWire returns the collation that a client sent, or else the default.
func CollationOnWire(wire [5]byte) *Collation {
	return collations[max(0, slices.IndexFunc(collations, func(c *Collation) bool { return c.Wire == wire }))]
}

// CodePage returns the number of the collation's code page.
func (c *Collation) CodePage() int {
	if c.gbk {
		return 936
	}
	return 1252
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Encode returns text in the collation's code page, with ? for what it lacks.
func (c *Collation) Encode(text string) string {
	if isASCII(text) {
		return text
	}
	var encoded []byte
	for _, r := range text {
		b, ok := charmap.Windows1252.EncodeRune(r)
		switch {
		case c.gbk:
			pair, err := simplifiedchinese.GBK.NewEncoder().String(string(r))
			if err != nil {
				pair = "?"
			}
			encoded = append(encoded, pair...)
		case ok:
			encoded = append(encoded, b)
		case r < 0xa0 && charmap.Windows1252.DecodeByte(byte(r)) == utf8.RuneError:
			encoded = append(encoded, byte(r))
		default:
			encoded = append(encoded, "??"[:utf16.RuneLen(r)]...)
		}
	}
	return string(encoded)
}

// Decode reads bytes of the collation's code page.
func (c *Collation) Decode(encoded string) string {
	if isASCII(encoded) {
		return encoded
	}
	if c.gbk {
		text, _ := simplifiedchinese.GBK.NewDecoder().String(encoded) // replaces what is invalid
		return text
	}
	var text []byte
	for _, b := range []byte(encoded) {
		r := charmap.Windows1252.DecodeByte(b)
		if r == utf8.RuneError {
			r = rune(b) // Windows maps its five undefined bytes to control characters
		}
		text = utf8.AppendRune(text, r)
	}
	return string(text)
}

// AppendUTF16 appends text as little-endian UTF-16.
func AppendUTF16(to []byte, text string) []byte {
	for i := 0; i < len(text); {
		if text[i] < utf8.RuneSelf {
			to = append(to, text[i], 0)
			i++
			continue
		}
		r, size := nextRune(text[i:])
		if i += size; r > 0xffff {
			var high rune
			high, r = utf16.EncodeRune(r)
			to = append(to, byte(high), byte(high>>8))
		}
		to = append(to, byte(r), byte(r>>8))
	}
	return to
}

// nextRune is utf8.DecodeRuneInString, but keeps an unpaired surrogate.
func nextRune(text string) (r rune, size int) {
	if len(text) >= 3 && text[0] == 0xed {
		return 0xd000 | rune(text[1]&0x3f)<<6 | rune(text[2]&0x3f), 3
	}
	return utf8.DecodeRuneInString(text)
}

// DecodeUTF16 reads little-endian UTF-16, keeping unpaired surrogates.
func DecodeUTF16(units []byte) string {
	text := make([]byte, 0, len(units)/2)
	unit := func(i int) rune { return rune(units[i]) | rune(units[i+1])<<8 }
	for i := 0; i+1 < len(units); i += 2 {
		switch r := unit(i); {
		case !utf16.IsSurrogate(r):
			text = utf8.AppendRune(text, r)
		case i+3 < len(units) && utf16.DecodeRune(r, unit(i+2)) != utf8.RuneError:
			text = utf8.AppendRune(text, utf16.DecodeRune(r, unit(i+2)))
			i += 2
		default:
			text = append(text, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		}
	}
	return string(text)
}

// appendKey writes one level after another: letters, accents, case, hyphens.
func (c *Collation) appendKey(key []byte, text string, isUnicode bool) []byte {
	if c.binary && !isUnicode {
		return appendTerminated(key, c.Encode(text))
	}
	if c.binary {
		units := AppendUTF16(nil, text)
		for i := 0; i < len(units); i += 2 {
			key = append(key, 1, units[i+1], units[i])
		}
		return append(key, 0)
	}
	if !isASCII(text) {
		text = norm.NFD.String(text)
	}
	var accents, cases, hyphens []byte
	for letters := 0; text != ""; {
		r, size := nextRune(text)
		text = text[size:]
		switch {
		case r >= 0x300 && r < 0x370:
			if !c.ignoreAccents {
				accents = append(accents, 1, ^byte(letters>>8), ^byte(letters), byte(r))
			}
		case (r == '-' || r == '\'') && (isUnicode || !c.legacy):
			hyphens = append(hyphens, 1, byte(letters>>8), byte(letters), byte(r))
		default:
			letters++
			lower := unicode.ToLower(r)
			key = c.appendWeight(key, lower)
			if c.caseSensitive && lower != r {
				cases = append(cases, 1, ^byte(letters>>8), ^byte(letters))
			}
		}
	}
	for _, level := range [...][]byte{accents, cases, hyphens} {
		key = append(append(key, 0), level...)
	}
	return append(key, 0)
}

// appendWeight puts punctuation before digits, and digits before letters.
func (c *Collation) appendWeight(key []byte, r rune) []byte {
	switch {
	case r >= '0' && r <= '9', r >= 'a' && r <= 'z':
		return append(key, byte(r))
	case r < utf8.RuneSelf:
		return append(key, 1, byte(r))
	case c.gbk:
		if pair := c.Encode(string(r)); len(pair) == 2 {
			return append(key, 0x80, pair[0], pair[1]) // common characters are in pinyin order
		}
	}
	return append(key, 0x81, byte(r>>16), byte(r>>8), byte(r))
}
