package schema_test

import (
	"bytes"
	"encoding/binary"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/lsnflow/lsnflow/schema"
)

func TestAnyUTF16SurvivesBothDecoders(t *testing.T) {
	c := mustCodec(t, layoutOf(schema.Lossless, schema.Column{Name: "a=b", Type: schema.NewType("nvarchar", 4, 0, 0)}))
	rapid.Check(t, func(r *rapid.T) {
		var stored []byte
		for _, unit := range rapid.SliceOfN(rapid.SampledFrom([]uint16{'a', 0xD7FF, 0xD800, 0xDBFF, 0xDC00, 0xDFFF, 0xFFFD}), 0, 4).Draw(r, "units") {
			stored = binary.LittleEndian.AppendUint16(stored, unit)
		}
		text := schema.FromUTF16(stored)
		if got := schema.ToUTF16(text); !bytes.Equal(got, stored) {
			r.Fatalf("%x came back as %x", stored, got)
		}
		row := rowOf(schema.TextValue(text))
		event := eventOf(schema.OpUpdate, row, row)
		framed, err := c.AppendValue(nil, &event)
		if err != nil || !utf8.ValidString(text) && bytes.Contains(framed, []byte(text)) {
			r.Fatalf("the event is %q, with %v", framed, err)
		}
		var byName schema.Event
		if err := c.DecodeValue(framed, &byName); err != nil || byName.Before[1] != row[1] || byName.After[1] != row[1] {
			r.Fatalf("goavro gave %+v, %v", byName, err)
		}
		compiled := make(schema.Row, 2)
		if _, _, err := c.DecodeRow(framed, compiled); err != nil || compiled[1] != row[1] {
			r.Fatalf("the compiled path gave %+v, %v", compiled, err)
		}
	})
}

func TestOnlyUnicodeTypesHoldHalfOfAPair(t *testing.T) {
	const high, low = "\xed\xa0\xbd", "\xed\xb8\x80"
	for _, test := range []struct {
		name, text string
		holds      bool
	}{
		{"nvarchar", low + high, true},
		{"nvarchar", high + low, false}, // a whole pair has one spelling
		{"nvarchar", "ab" + high, false},
		{"varchar", high, false},
	} {
		if got := schema.NewType(test.name, 2, 0, 0).Holds(schema.TextValue(test.text)); got != test.holds {
			t.Errorf("%s(2) holds %q: %t", test.name, test.text, got)
		}
	}
}

func TestRowsThatDifferInHalfOfAPairHaveOtherBytes(t *testing.T) {
	text := schema.NewType("nvarchar", 8, 0, 0)
	c := mustCodec(t, layoutOf(schema.Lossless, schema.Column{Name: "a", Type: text, Nullable: true}, schema.Column{Name: "b", Type: text, Nullable: true}))
	high, low, null := schema.TextValue("\xed\xa0\xbd"), schema.TextValue("\xed\xb8\x80"), schema.Value{}
	seen := map[string]bool{}
	for _, row := range []schema.Row{rowOf(null, null), rowOf(high, null), rowOf(low, null), rowOf(null, high)} {
		image, err := c.AppendRow(nil, row)
		if err != nil || seen[string(image)] {
			t.Errorf("%+v gave %x, as another row did, and %v", row, image, err)
		}
		seen[string(image)] = true
	}
}
