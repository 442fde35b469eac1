package schema_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/lsnflow/lsnflow/schema"
)

// mysqlCase is a value, and what a reader of Debezium's format must find for it.
type mysqlCase struct {
	column      schema.Column
	value       schema.Value
	connectName string
	native      any
}

func mysqlCases() []mysqlCase {
	column := func(name, sourceType string, t schema.Type) schema.Column {
		return schema.Column{Name: name, SourceType: sourceType, Type: t}
	}
	text, value := schema.NewType("nvarchar", 17, 0, 0), schema.TextValue
	const decimal = "org.apache.kafka.connect.data.Decimal"
	return []mysqlCase{
		{column("e", `enum('a,b','it''s')`, text), value("it's"), "io.debezium.data.Enum", "it's"},
		{column("s", "set('x','y')", text), value("x,y"), "io.debezium.data.EnumSet", "x,y"},
		{column("j", schema.MySQLJSON, text), value("[1]"), "io.debezium.data.Json", "[1]"},
		{column("y", schema.MySQLYear, schema.NewType("smallint", 0, 0, 0)), schema.IntValue(2155), "io.debezium.time.Year", int32(2155)},
		{column("t", "time(2)", text), value("-838:59:58.25"), "io.debezium.time.MicroTime", int64(-3020398250000)},
		{column("b", "bit(9)", schema.NewType("binary", 2, 0, 0)), value("\x01\x02"), "io.debezium.data.Bits", []byte{2, 1}},
		{column("d", "", schema.NewType("decimal", 0, 65, 2)), value("-0.01"), decimal, []byte{0xFF}},
		{column("w", "", schema.NewType("decimal", 0, 65, 0)), value("340282366920938463463374607431768211456"), decimal, append([]byte{1}, make([]byte, 16)...)},
		{column("u", schema.MySQLUnsignedBigint, schema.NewType("decimal", 0, 20, 0)), value("9223372036854775807"), "", int64(9223372036854775807)},
		{column("f", "float(7,3)", schema.NewType("real", 0, 0, 0)), schema.FloatValue(float64(float32(0.1))), "", float64(float32(0.1))},
		{column("z", "", schema.NewType("datetimeoffset", 0, 0, 3)), schema.TimeValue(time.UnixMilli(1500).UTC()), "io.debezium.time.ZonedTimestamp", "1970-01-01T00:00:01.500Z"},
	}
}

func mysqlLayout(mode schema.Mode) (schema.Layout, schema.Row) {
	table := &schema.Table{Engine: schema.MySQL, Database: "shop", Name: schema.TableName{Schema: "shop", Name: "t"}, Key: []int{0, 6}}
	var row schema.Row
	for _, c := range mysqlCases() {
		table.Columns, row = append(table.Columns, c.column), append(row, c.value)
	}
	return schema.Layout{Table: table, Topic: "p.shop.t", Pipeline: "p", Version: "1", Mode: mode}, row
}

func encodeMySQL(t *testing.T, layout schema.Layout, event *schema.Event) []byte {
	t.Helper()
	encoder, err := schema.NewEncoder(layout, 1, 2)
	if err != nil {
		t.Fatal(err)
	}
	framed, err := encoder.AppendValue(nil, event)
	if err != nil {
		t.Fatal(err)
	}
	return framed
}

func TestMySQLEventsHaveTheEnvelopeOfDebeziumsConnector(t *testing.T) {
	layout, row := mysqlLayout(schema.Debezium)
	shape, err := schema.WireShape(layout.ValueSchema())
	if err != nil {
		t.Fatal(err)
	}
	codec, err := goavro.NewCodec(shape)
	if err != nil {
		t.Fatal(err)
	}
	native, rest, err := codec.NativeFromBinary(encodeMySQL(t, layout, &schema.Event{Op: schema.OpRead, After: row, SourceTime: time.Unix(1, 0)})[5:])
	if err != nil || len(rest) > 0 {
		t.Fatalf("got %v, and %d bytes left over", err, len(rest))
	}
	type record = map[string]any
	wantSource := record{
		"version": "1", "connector": "mysql", "name": "p", "ts_ms": int64(1000), "snapshot": record{"string": "true"}, "db": "shop", "sequence": nil,
		"ts_us": record{"long": int64(1e6)}, "ts_ns": record{"long": int64(1e9)}, "table": record{"string": "t"},
		"server_id": int64(0), "gtid": nil, "file": "", "pos": int64(0), "row": int32(0), "thread": nil, "query": nil,
	}
	if got := native.(record)["source"]; !reflect.DeepEqual(got, wantSource) {
		t.Errorf("got the source %v, want %v", got, wantSource)
	}
	var tree record
	if err := json.Unmarshal([]byte(layout.ValueSchema()), &tree); err != nil {
		t.Fatal(err)
	}
	fields := tree["fields"].([]any)[0].(record)["type"].([]any)[1].(record)["fields"].([]any)
	for i, c := range mysqlCases() {
		avro, _ := fields[i].(record)["type"].(record)
		name, _ := avro["connect.name"].(string)
		if got := native.(record)["after"].(record)["Value"].(record)[c.column.Name]; !reflect.DeepEqual(got, c.native) || name != c.connectName {
			t.Errorf("%s: got %#v as %q, want %#v as %q", c.column.Name, got, name, c.native, c.connectName)
		}
	}
	for _, part := range []string{`"connect.name":"io.debezium.connector.mysql.Source"`, `"allowed":"a\\,b,it's"`, `"length":"9"`, `"lsnflow.format":2`} {
		if !strings.Contains(layout.ValueSchema(), part) {
			t.Errorf("the schema lacks %s", part)
		}
	}
}

func TestMySQLEventsDecodeAlikeOnBothPaths(t *testing.T) {
	for _, mode := range []schema.Mode{schema.Lossless, schema.Debezium} {
		layout, row := mysqlLayout(mode)
		decoder, err := schema.NewDecoder(layout.ValueSchema())
		if err != nil || !reflect.DeepEqual(decoder.Table(), layout.Table) {
			t.Fatalf("%s: the table is not recovered: %v", mode, err)
		}
		for _, place := range [][2]schema.LSN{{}, {{9: 1}}, {{9: 2}, {9: 1}}} {
			framed := encodeMySQL(t, layout, &schema.Event{Op: schema.OpUpdate, Before: row, After: row, CommitLSN: place[0], ChangeLSN: place[1]})
			var byName schema.Event
			if err := decoder.DecodeValue(framed, &byName); err != nil {
				t.Fatal(err)
			}
			compiled, err := decoder.DecodeChange(framed, make(schema.Row, len(row)), make(schema.Row, len(row)))
			for _, got := range []schema.Event{byName, compiled} {
				if err != nil || !slices.Equal(got.Before, row) || !slices.Equal(got.After, row) || [2]schema.LSN{got.CommitLSN, got.ChangeLSN} != place {
					t.Errorf("%s: got %+v and %v", mode, got, err)
				}
			}
		}
	}
}

func TestAMySQLKeySchemaOutlastsNewMembersAndDigits(t *testing.T) {
	layout, _ := mysqlLayout(schema.Lossless)
	before := layout.KeySchema()
	layout.Table.Columns[0].SourceType = "enum('a,b','it''s','new')"
	layout.Table.Columns[6].Type.Precision = 9
	if after := layout.KeySchema(); after != before {
		t.Errorf("got %s, want %s", after, before)
	}
}

func TestATimestampKeyKeepsItsBytesWithMoreDigits(t *testing.T) {
	var keys [2]string
	for i, scale := range []int{3, 6} {
		layout, row := mysqlLayout(schema.Debezium)
		stamp := len(row) - 1
		layout.Table.Key, layout.Table.Columns[stamp].Type.Scale = []int{stamp}, scale
		encoder, err := schema.NewEncoder(layout, 1, 2)
		if err != nil {
			t.Fatal(err)
		}
		key, err := encoder.AppendKey(nil, row)
		if err != nil {
			t.Fatal(err)
		}
		keys[i] = string(key)
	}
	if keys[0] != keys[1] {
		t.Errorf("got the keys %q", keys)
	}
}
