package demo

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/stall"
)

func TestOnlyTheWarningOfSlowReadsIsDropped(t *testing.T) {
	var out strings.Builder
	log := slog.New(withoutSlowReads{slog.NewTextHandler(&out, nil)}).With("table", "dbo.Customer").WithGroup("read")
	log.Warn(stall.SlowReads)
	log.Warn("other trouble")
	if got := out.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `msg="other trouble" table=dbo.Customer`) {
		t.Errorf("got %q", got)
	}
}
