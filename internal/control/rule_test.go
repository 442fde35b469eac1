package control

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

func expectVersion[T interface{ valid() bool }](t *testing.T, version int, stored []byte, want T) {
	t.Helper()
	expectDecoded(t, stored, want)
	if data := encode(want); !bytes.HasPrefix(data, fmt.Appendf(nil, `{"version":%d,`, version)) {
		t.Errorf("an older worker would pass over what is new in %s", data)
	}
}

func TestFormat2Opens(t *testing.T) {
	const hashKey = "0123456789abcdef"
	stored := storedRecords(t, "format2")
	clauses := []rules.Clause{{Columns: "dbo.Orders.Card", Mask: "last:4"}, {Columns: "dbo.Orders.Region", Test: &rules.Test{OneOf: []string{"EU"}}}}
	expectVersion(t, 2, stored[0], Table{
		Name: orders, SourceID: 5, Phase: Streaming, Topic: kafka.Topic{Name: "t", ID: "e", Partitions: 1}, Begin: []int64{0}, End: []int64{4},
		Rule: &rules.Rule{
			Redactions: []rules.Redaction{
				{ID: 2, Column: "Email", Mask: rules.Hash, Type: schema.NewType("varchar", 20, 0, 0), Collation: "Latin1_General_CI_AS"},
			},
			Where: []rules.Condition{
				{ID: 3, Column: "Region", Test: rules.Test{Not: true, OneOf: []string{"EU"}, Null: true}, IgnoresCase: true},
				{ID: 4, Column: "Total", Test: rules.Test{Min: "1", Max: "9"}},
			},
			HashKey: hashKey,
		},
	})
	expectVersion(t, 2, stored[1], Command{Resync: &Resync{
		Tables: []string{"dbo.Orders"}, Reveal: []string{"Card"}, Widen: true, Clauses: clauses, HashKey: hashKey,
	}})
	held := &rules.Rule{Redactions: []rules.Redaction{{Column: "Card", Mask: "last:4"}}, LostFilter: "fedcba9876543210"}
	expectVersion(t, 2, stored[2], withheldRecord{Table: Table{Phase: Retired}, Withheld: &Withheld{SourceID: 5, Name: orders, Rule: held}})
	expectVersion(t, 2, stored[3], withheldRecord{Table: Table{Phase: Retired}, Exclusions: &Exclusions{Clauses: clauses}})
}

func TestARecordWithoutARuleKeepsVersion1(t *testing.T) {
	for _, data := range [][]byte{
		encode(sampleTable), encode(&sampleTable), encode(sampleResync), encode(sampleCut),
		encode(withheldRecord{Exclusions: &Exclusions{ExcludeTables: []string{"dbo.T"}}}), encode(withheldRecord{Withheld: &Withheld{Whole: true}}),
	} {
		if !bytes.HasPrefix(data, []byte(`{"version":1,`)) {
			t.Errorf("an older worker would stop at %s", data)
		}
	}
}

func TestAnUnknownMaskIsNotTakenForNone(t *testing.T) {
	stored := bytes.Replace(storedRecords(t, "format2")[0], []byte(`"mask":"hash"`), []byte(`"mask":"shuffle"`), 1)
	if table, err := decode[Table](stored); err == nil {
		t.Errorf("got %+v", table.Rule)
	}
}
