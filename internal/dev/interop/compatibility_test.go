package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/schematest"
	"github.com/lsnflow/lsnflow/schema"
)

// change is a table's columns, apart from its key, before and after a schema change.
type change struct {
	name       string
	mode       schema.Mode
	from, to   []schema.Column
	compatible bool
}

func (c change) valueSchema(columns []schema.Column) string {
	table := &schema.Table{
		Database: "shop", Name: schema.TableName{Schema: "dbo", Name: "T"}, Key: []int{0},
		Columns: append([]schema.Column{{Name: "id", Type: schema.NewType("int", 0, 0, 0)}}, columns...),
	}
	text := schema.Layout{Table: table, Topic: "p.shop.dbo.T", Pipeline: "p", Mode: c.mode}.ValueSchema()
	return strings.ReplaceAll(text, "\n", "")
}

// widensCompatibly is the rule that docs/destinations/schema-changes.md gives.
func widensCompatibly(mode schema.Mode, from, to schema.Type) bool {
	isText := func(t schema.Type) bool { return mode != schema.Debezium && t.Name == "datetime2" && t.Scale == 7 }
	isBit := func(t schema.Type) bool { return t.Kind() == schema.KindBool }
	isDecimal := func(t schema.Type) bool { return t.Kind() == schema.KindDecimal }
	return isBit(from) == isBit(to) && isDecimal(from) == isDecimal(to) && isText(from) == isText(to)
}

func changes(mode schema.Mode) []change {
	one := func(t schema.Type, nullable bool, fallback string) []schema.Column {
		return []schema.Column{{Name: "c", Type: t, Nullable: nullable, Default: fallback}}
	}
	number, lossless := schema.NewType("int", 0, 0, 0), mode != schema.Debezium
	all := []change{
		{"add NOT NULL with a literal default", mode, nil, one(number, false, "((7))"), true},
		{"add NULL with a literal default", mode, nil, one(number, true, "((7))"), true},
		{"add NOT NULL with a computed default", mode, nil, one(number, false, "(datepart(day,getdate()))"), lossless},
		{"add a default", mode, one(number, true, ""), one(number, true, "((7))"), true},
		{"drop a default", mode, one(number, true, "((7))"), one(number, true, ""), true},
		{"allow NULL", mode, one(number, false, ""), one(number, true, ""), true},
		{"forbid NULL", mode, one(number, true, ""), one(number, false, ""), lossless},
		{"int to varchar", mode, one(number, true, ""), one(schema.NewType("varchar", 20, 0, 0), true, ""), false},
		{"bigint to int", mode, one(schema.NewType("bigint", 0, 0, 0), true, ""), one(number, true, ""), false},
	}
	for _, from := range schematest.Types() {
		all = append(all, change{"add " + from.String(), mode, nil, one(from, true, ""), true},
			change{"drop " + from.String(), mode, one(from, false, ""), nil, true})
		for _, to := range schematest.Types() {
			if to == from || !to.Widens(from) {
				continue
			}
			for _, nullable := range []bool{false, true} {
				all = append(all, change{
					fmt.Sprintf("widen %s to %s, nullable %t", from, to, nullable), mode,
					one(from, nullable, ""), one(to, nullable, ""), widensCompatibly(mode, from, to),
				})
			}
		}
	}
	return all
}

func TestApacheAvroJudgesEachSchemaChangeAsTheDocsDo(t *testing.T) {
	requireOptIn(t)
	all := slices.Concat(changes(schema.Lossless), changes(schema.Debezium))
	var input strings.Builder
	for _, c := range all {
		fmt.Fprintf(&input, "%s\n%s\n", c.valueSchema(c.from), c.valueSchema(c.to))
	}
	verdicts := strings.Fields(run(t, input.String(), java(t, "testdata/Compatible.java")...))
	if len(verdicts) != len(all) {
		t.Fatalf("%d verdicts for %d changes", len(verdicts), len(all))
	}
	for i, c := range all {
		if (verdicts[i] == "COMPATIBLE") != c.compatible {
			t.Errorf("%v, %s: %s", c.mode, c.name, verdicts[i])
		}
	}
	t.Logf("%d changes checked", len(all))
}
