package schema

import (
	"bytes"
	"encoding/hex"
	"fmt"
)

// LSN is a position in SQL Server's transaction log. The zero value precedes every position.
type LSN [10]byte

// lsnTextSize is the length of what String returns.
const lsnTextSize = 22

// ParseLSN reads an LSN as Debezium writes it (0000002a:00000f10:0003) or as SQL Server does
// (0x0000002A00000F100003).
func ParseLSN(text string) (LSN, error) {
	lsn, ok := parseLSN([]byte(text))
	if !ok {
		return LSN{}, fmt.Errorf("%q is not an LSN, such as 0000002a:00000f10:0003 or 0x0000002A00000F100003", text)
	}
	return lsn, nil
}

func parseLSN(text []byte) (lsn LSN, ok bool) {
	if len(text) > 2 && text[0] == '0' && (text[1] == 'x' || text[1] == 'X') {
		text = text[2:]
	}
	digits := make([]byte, 0, lsnTextSize)
	for _, c := range text {
		if c != ':' {
			digits = append(digits, c)
		}
	}
	if len(digits) != hex.EncodedLen(len(lsn)) {
		return LSN{}, false
	}
	_, err := hex.Decode(lsn[:], digits)
	return lsn, err == nil
}

// Compare returns -1, 0 or +1 as l is before, at or after other.
func (l LSN) Compare(other LSN) int { return bytes.Compare(l[:], other[:]) }

// IsZero reports whether l is the zero value.
func (l LSN) IsZero() bool { return l == LSN{} }

// Next returns the position just after l.
func (l LSN) Next() LSN {
	for i := len(l) - 1; i >= 0; i-- {
		if l[i]++; l[i] != 0 {
			break
		}
	}
	return l
}

// appendText appends the form that String returns.
func (l LSN) appendText(dst []byte) []byte {
	text := [lsnTextSize]byte{8: ':', 17: ':'}
	hex.Encode(text[:], l[:4])
	hex.Encode(text[9:], l[4:8])
	hex.Encode(text[18:], l[8:])
	return append(dst, text[:]...)
}

// MarshalText returns the form that String returns.
func (l LSN) MarshalText() ([]byte, error) { return l.appendText(nil), nil }

// UnmarshalText accepts what ParseLSN does.
func (l *LSN) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLSN(string(text))
	return err
}

// String returns Debezium's form, whose text order is log order.
func (l LSN) String() string { return string(l.appendText(make([]byte, 0, lsnTextSize))) }
