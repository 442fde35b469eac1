package schema_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
	"pgregory.net/rapid"

	"github.com/lsnflow/lsnflow/internal/dev/schematest"
	"github.com/lsnflow/lsnflow/schema"
)

// beyondDebezium reports whether v is a datetime2(7) that nanoseconds since 1970 cannot hold.
func beyondDebezium(t schema.Type, v schema.Value) bool {
	return t == typeOf("datetime2(7)") && v.IsPresent() &&
		(v.Time().Before(time.Unix(0, math.MinInt64)) || v.Time().After(time.Unix(0, math.MaxInt64)))
}

func TestEveryTypeRoundTrips(t *testing.T) {
	for _, mode := range modes {
		for _, typ := range schematest.Types() {
			t.Run(string(mode)+"/"+typ.String(), func(t *testing.T) {
				l := layoutOf(mode, schema.Column{Name: "v", Type: typ}, schema.Column{Name: "n", Type: typ, Nullable: true})
				c := mustCodec(t, l)
				check := func(t reporter, v schema.Value) {
					event := eventOf(schema.OpUpdate, rowOf(v, schema.Value{}), rowOf(v, v))
					if mode == schema.Debezium && beyondDebezium(typ, v) {
						_, err := c.AppendValue(nil, &event)
						wantError(t, err, `column "v"`, "LSNFLOW_SCHEMA_MODE=lossless")
					} else if got := c.roundTrip(t, event); !reflect.DeepEqual(got, event) {
						t.Fatalf("%s: got %+v, want %+v", typ.Format(v), got, event)
					}
				}
				for _, v := range schematest.Ends(typ) {
					check(t, v)
				}
				rapid.Check(t, func(t *rapid.T) { check(t, schematest.Value(typ).Draw(t, "v")) })
			})
		}
	}
}

func drawEvent(t *rapid.T, l schema.Layout) schema.Event {
	image := func() schema.Row {
		row := schematest.Row(l.Table).Draw(t, "row")
		for i, column := range l.Table.Columns {
			switch {
			case l.Mode == schema.Debezium && beyondDebezium(column.Type, row[i]):
				row[i] = schema.TimeValue(time.Unix(0, 100).UTC())
			case l.Mode == schema.Lossless && !slices.Contains(l.Table.Key, i):
				row[i] = rapid.SampledFrom(schema.Row{row[i], row[i], {}, schema.Unavailable()}).Draw(t, "state")
			}
		}
		return row
	}
	event := eventOf(schema.Op(rapid.SampledFrom([]byte("cudr")).Draw(t, "op")), nil, nil)
	if event.Op == schema.OpUpdate || event.Op == schema.OpDelete {
		event.Before = image()
	}
	if event.Op != schema.OpDelete {
		event.After = image()
	}
	if rapid.Bool().Draw(t, "bare") {
		event = schema.Event{Op: event.Op, Before: event.Before, After: event.After}
	}
	if part := rapid.Int64Min(0); l.Mode == schema.Lossless {
		event.Sequence = schema.Sequence{Epoch: part.Draw(t, "epoch"), Cut: part.Draw(t, "cut"), Index: part.Draw(t, "index")}
	}
	return event
}

// mustReadAsRegistered decodes with the registered schema itself, as someone else's consumer does.
func mustReadAsRegistered(t reporter, registered string, framed []byte) map[string]any {
	t.Helper()
	reader, err := goavro.NewCodec(registered)
	if err != nil {
		t.Fatalf("%v in %s", err, registered)
	}
	native, rest, err := reader.NativeFromBinary(framed[5:])
	if err != nil || len(rest) > 0 {
		t.Fatalf("%d bytes left, error %v", len(rest), err)
	}
	return native.(map[string]any)
}

func TestTablesKeysAndEventsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := schema.Layout{
			Table: schematest.Table().Draw(t, "table"),
			Topic: rapid.StringMatching(`[a1._-]{1,8}`).Draw(t, "topic"),
			Mode:  rapid.SampledFrom(modes).Draw(t, "mode"),
		}
		c := mustCodec(t, l)
		if !reflect.DeepEqual(c.Table(), l.Table) {
			t.Fatalf("got table %+v", c.Table())
		}
		if err := schema.CheckKeySchema(l, l.KeySchema()); err != nil {
			t.Fatal(err)
		}
		// Several events pass through one encoder, which must keep nothing of the one before.
		for range 4 {
			event := drawEvent(t, l)
			if got := c.roundTrip(t, event); !reflect.DeepEqual(got, event) {
				t.Fatalf("got %+v, want %+v", got, event)
			}
			mustReadAsRegistered(t, l.ValueSchema(), c.mustEncode(t, event))
			checkAfterImage(t, c, event)
			framed, err := c.AppendKey(nil, event.Row())
			if err != nil {
				t.Fatal(err)
			}
			mustReadAsRegistered(t, l.KeySchema(), framed)
			if key, err := c.DecodeKey(framed); err != nil || !slices.Equal(key, l.Table.KeyOf(event.Row())) {
				t.Fatalf("got key %v, %v", key, err)
			}
		}
	})
}

func checkAfterImage(t *rapid.T, c codec, event schema.Event) {
	framed := c.mustEncode(t, event)
	var want []byte
	if event.After != nil && (c.Mode() != schema.Lossless || !slices.ContainsFunc(slices.Concat(event.Before, event.After), schema.Value.IsUnavailable)) {
		want, _ = c.AppendRow(nil, event.After)
	}
	if got := c.AfterImage(framed); !slices.Equal(got, want) {
		t.Fatalf("got the image %x, want %x", got, want)
	}
	if got := c.AfterImage(framed[:len(framed)-1]); got != nil {
		t.Fatalf("an event that is cut short gave the image %x", got)
	}
}

func TestKeyBytes(t *testing.T) {
	text := func(s string) []byte { return append(binary.AppendVarint(nil, int64(len(s))), s...) }
	long := func(n int64) []byte { return binary.AppendVarint(nil, n) }
	for _, c := range []struct {
		typ, value string
		mode       schema.Mode
		want       []byte
	}{
		{"bit", "1", "", []byte{1}},
		{"tinyint", "255", "", long(255)},
		{"decimal(9,2)", "0.00", "", text("\x00")},
		{"decimal(9,2)", "1.28", "", text("\x00\x80")},
		{"decimal(9,2)", "-1.28", "", text("\x80")},
		{"decimal(9,2)", "-1.29", "", text("\xff\x7f")},
		{"date", "1969-12-31", "", long(-1)},
		{"time(3)", "00:00:01.5", "", long(1500)},
		{"time(4)", "00:00:01.5", "", long(1_500_000)},
		{"time(7)", "00:00:01.5", "", long(1_500_000_000)},
		{"datetime", "1969-12-31T23:59:59.997", "", long(-3)},
		{"datetime2(6)", "1970-01-01T00:00:01", "", long(1_000_000)},
		{"datetime2(7)", "1970-01-01T00:00:01", "", text("1970-01-01T00:00:01.0000000")},
		{"datetime2(7)", "1677-09-21T00:12:43.1452242", schema.Debezium, long(math.MinInt64 + 8)},
		{"datetime2(7)", "2262-04-11T23:47:16.8547758", schema.Debezium, long(math.MaxInt64 - 7)},
		{"datetimeoffset(7)", "2020-03-01T08:05:00.25+05:30", "", text("2020-03-01T08:05:00.25+05:30")},
		{"datetimeoffset(3)", "2020-03-01T08:05:00+00:00", "", text("2020-03-01T08:05:00Z")},
	} {
		l := layoutOf(c.mode, schema.Column{Name: "v", Type: typeOf(c.typ)})
		l.Table.Key = []int{1}
		got, err := mustCodec(t, l).AppendKey([]byte("kept"), rowOf(mustParse(t, typeOf(c.typ), c.value)))
		if want := append([]byte("kept\x00\x00\x00\x00\x01"), c.want...); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s %s: got %x, %v; want %x", c.typ, c.value, got, err, want)
		}
	}
}

func TestDecimalsAgreeWithGoavro(t *testing.T) {
	typ := typeOf("decimal(28,10)")
	l := layoutOf(schema.Debezium, schema.Column{Name: "v", Type: typ})
	c := mustCodec(t, l)
	rapid.Check(t, func(t *rapid.T) {
		v := schematest.Value(typ).Draw(t, "v")
		envelope := mustReadAsRegistered(t, l.ValueSchema(), c.mustEncode(t, eventOf(schema.OpCreate, nil, rowOf(v))))
		image := envelope["after"].(map[string]any)[l.Topic+".Value"].(map[string]any)
		if got := image["v"].(*big.Rat).FloatString(typ.Scale); got != v.Text() {
			t.Fatalf("got %s, want %s", got, v.Text())
		}
	})
}

func TestEnvelopeAsOthersReadIt(t *testing.T) {
	l := layoutOf("", schema.Column{Name: "long text", Type: typeOf("nvarchar(max)")})
	event := eventOf(schema.OpUpdate, rowOf(schema.Unavailable()), rowOf(schema.TextValue("x")))
	event.Sequence = schema.Sequence{Epoch: 1, Cut: 20, Index: 300}
	framed := mustCodec(t, l).mustEncode(t, event)
	if id, err := schema.SchemaID(framed); id != 258 || err != nil {
		t.Errorf("got schema id %d, %v", id, err)
	}
	type record = map[string]any
	union := goavro.Union
	want := record{
		"before": union(l.Topic+".Value", record{"id": int32(7), "long_x0020_text": nil}),
		"after":  union(l.Topic+".Value", record{"id": int32(7), "long_x0020_text": union("string", "x")}),
		"source": record{
			"version": "1.2.3", "connector": "sqlserver", "name": "sales", "db": "Shop", "schema": "dbo", "table": "Orders",
			"snapshot": union("string", "false"),
			"sequence": union("string", "0000000000000000001:0000000000000000020:0000000000000000300"),
			"ts_ms":    int64(1700000000003), "ts_us": union("long", int64(1700000000003000)),
			"ts_ns":           union("long", int64(1700000000003000000)),
			"change_lsn":      union("string", "0000002a:00000000:0002"),
			"commit_lsn":      union("string", "0000002a:00000000:0003"),
			"event_serial_no": union("long", int64(2)),
		},
		"transaction": union("event.block", record{"id": "0000002a:00000000:0003", "total_order": int64(300), "data_collection_order": int64(5)}),
		"op":          "u",
		"ts_ms":       union("long", int64(1700000001123)), "ts_us": union("long", int64(1700000001123456)),
		"ts_ns":       union("long", int64(1700000001123456789)),
		"unavailable": union("array", []any{"before.long_x0020_text"}),
	}
	if got := mustReadAsRegistered(t, l.ValueSchema(), framed); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestDebeziumModeFillsUnavailableValuesInBefore(t *testing.T) {
	for _, typ := range schematest.Types() {
		c := mustCodec(t, layoutOf(schema.Debezium,
			schema.Column{Name: "v", Type: typ}, schema.Column{Name: "n", Type: typ, Nullable: true}))
		missing := rowOf(schema.Unavailable(), schema.Unavailable())
		got := c.roundTrip(t, eventOf(schema.OpDelete, missing, nil)).Before
		if kind := typ.Kind(); kind == schema.KindString || kind == schema.KindBinary {
			if !slices.Equal(got, missing) {
				t.Errorf("%s: got %v, want the placeholder read back", typ, got)
			}
		} else if !got[1].IsPresent() || !got[2].IsNull() {
			t.Errorf("%s: got %v, want a zero and a NULL", typ, got)
		}
	}
}

func TestEncoderRefusals(t *testing.T) {
	const lossless = "LSNFLOW_SCHEMA_MODE=lossless"
	text, late := schema.TextValue, schema.TimeValue(time.Date(2262, 4, 11, 23, 47, 16, 854775900, time.UTC))
	for name, c := range map[string]struct {
		mode     schema.Mode
		typ      string
		nullable bool
		after    schema.Row
		want     string
	}{
		"too long":             {"", "varchar(1)", false, rowOf(text("secret")), `column "v"`},
		"invalid UTF-8":        {"", "nvarchar(max)", false, rowOf(text("secret\xff")), `column "v"`},
		"short row":            {"", "int", false, rowOf(), "1 values for 2 columns"},
		"no image":             {"", "int", false, nil, "disagrees"},
		"null key":             {"", "int", false, schema.Row{{}, {}}, `column "id"`},
		"unavailable key":      {"", "int", false, schema.Row{schema.Unavailable(), {}}, `column "id"`},
		"null in not null":     {schema.Debezium, "int", false, rowOf(schema.Value{}), lossless},
		"unavailable in after": {schema.Debezium, "int", true, rowOf(schema.Unavailable()), lossless},
		"one tick too late":    {schema.Debezium, "datetime2(7)", false, rowOf(late), lossless},
		"real placeholder":     {schema.Debezium, "text", false, rowOf(text("__debezium_unavailable_value")), lossless},
	} {
		t.Run(name, func(t *testing.T) {
			event := eventOf(schema.OpCreate, nil, c.after)
			l := layoutOf(c.mode, schema.Column{Name: "v", Type: typeOf(c.typ), Nullable: c.nullable, Default: "((0))"})
			dst, err := mustCodec(t, l).AppendValue([]byte("kept"), &event)
			wantError(t, err, "dbo.Orders", c.want)
			if string(dst) != "kept" || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "23:47") {
				t.Errorf("got %q, %v; want dst unchanged, and no value in the error", dst, err)
			}
		})
	}
}

func TestNewEncoderRefusesBadLayouts(t *testing.T) {
	for want, spoil := range map[string]func(*schema.Layout){
		"sql_variant":      func(l *schema.Layout) { l.Table.Columns[0].Type = schema.NewType("sql_variant", 0, 0, 0) },
		"decimal(39,0)":    func(l *schema.Layout) { l.Table.Columns[0].Type = schema.NewType("decimal", 0, 39, 0) },
		"no key":           func(l *schema.Layout) { l.Table.Key = nil },
		"not in the table": func(l *schema.Layout) { l.Table.Key = []int{1} },
		"repeated":         func(l *schema.Layout) { l.Table.Columns = slices.Repeat(l.Table.Columns, 2) },
		`"json"`:           func(l *schema.Layout) { l.Mode = "json" },
	} {
		l := layoutOf("")
		spoil(&l)
		_, err := schema.NewEncoder(l, 1, 2)
		wantError(t, err, want)
	}
}
