package parked

import (
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/schema"
)

func TestAKeyCannotBreakTheTableOrSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	printer := NewPrinter(&out)
	row := Row{Table: schema.TableName{Schema: "dbo", Name: "T"}, Key: control.Key{"7", "a\tb\x1b[2J"}, By: "destination", Reason: "too\nlong"}
	if err := printer.Print(row); err != nil {
		t.Fatal(err)
	}
	if err := printer.Finish(false); err != nil {
		t.Fatal(err)
	}
	want := `TABLE  KEY               PARKED BY    REASON
dbo.T  7, "a\tb\x1b[2J"  destination  "too\nlong"
`
	if out.String() != want {
		t.Errorf("got %q, want:\n%s", &out, want)
	}
}
