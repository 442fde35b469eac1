package mysql

import (
	"database/sql"
	"testing"
)

func TestBitDefaultsBecomeLiteralsOfThePublishedType(t *testing.T) {
	for _, c := range []struct {
		width       int
		shown, want string
	}{{1, "b'1'", "1"}, {9, "b'10'", "0x0002"}, {9, "(1 + 1)", ""}, {9, "10", ""}} {
		declared := declaration{dataType: "bit", precision: c.width, byDefault: sql.NullString{String: c.shown, Valid: true}}
		if got := declared.published(true).Default; got != c.want {
			t.Errorf("BIT(%d) DEFAULT %s: got %q, want %q", c.width, c.shown, got, c.want)
		}
	}
}

func TestOnlyAFloatWithDigitsKeepsItsDeclaration(t *testing.T) {
	for columnType, want := range map[string]string{"float": "", "float(7,3) unsigned": "float(7,3)"} {
		if _, got := (declaration{dataType: "float", columnType: columnType, precision: 7, scale: 3}).types(); got != want {
			t.Errorf("%s: got %q, want %q", columnType, got, want)
		}
	}
}
