package fault_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

func TestTheRunbookHasEveryCodeThatNeedsAPerson(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	runbook := read("../../docs/operate/runbook.md")
	checked := 0
	for _, found := range regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(read("codes.go"), -1) {
		if !errors.Is(fault.New(fault.Code(found[1]), "cause"), fault.ErrNeedsPerson) {
			continue
		}
		checked++
		if !strings.Contains(runbook, "\n| `"+found[1]+"` |") {
			t.Errorf("the runbook lacks %s", found[1])
		}
	}
	if checked == 0 {
		t.Error("no code was found")
	}
}

func TestProblemsKeepTheirPartsThroughWrappingAndJoining(t *testing.T) {
	table := schema.TableName{Schema: "dbo", Name: "a; b"}
	gap := fault.New(fault.Gap, "gap in %s", table).Fix("resync %s", table)
	err := errors.Join(fmt.Errorf("start: %w", gap), io.EOF)
	problems := fault.Problems(err)
	if len(problems) != 2 || problems[0] != gap || problems[1].Code != fault.Unavailable {
		t.Fatalf("got %+v", problems)
	}
	if gap.Table != table || gap.Cause != "gap in dbo.[a; b]" || gap.Remedy != "resync dbo.[a; b]" {
		t.Errorf("got %+v", gap)
	}
	if !fault.Permanent(err) || fault.Permanent(problems[1]) {
		t.Error("only the gap needs a person")
	}
}
