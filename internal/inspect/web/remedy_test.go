package web

import (
	"slices"
	"testing"

	"github.com/lsnflow/lsnflow/internal/inspect/status"
)

func TestACommandToCopyQuotesEachOddName(t *testing.T) {
	reader := newRemedyReader([]*status.Table{{Name: "dbo.Größe"}, {Name: "dbo.a$"}, {Name: "dbo.a$(b)`c`"}, {Name: "dbo.[it's 1]"}})
	for remedy, want := range map[string][]span{
		"run `lsnflow resync dbo.Größe`":    {{"run ", false}, {"lsnflow resync dbo.Größe", true}},
		"`lsnflow resync dbo.a$(b)`c``":     {{"lsnflow resync 'dbo.a$(b)`c`'", true}},
		"`lsnflow verify 'dbo.a$'` dbo.a$":  {{"lsnflow verify 'dbo.a$'", true}, {" dbo.a$", false}},
		"`lsnflow resync dbo.[it's 1]`":     {{`lsnflow resync 'dbo.[it'\''s 1]'`, true}},
		"`ALTER TABLE dbo.[it's 1] ADD id`": {{"ALTER TABLE dbo.[it's 1] ADD id", true}},
	} {
		if got := reader.read(remedy); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", remedy, got, want)
		}
	}
}
