package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestDemoTellsTheWholeStoryByEachMethod(t *testing.T) {
	const keyOnly = ` \(old values need CDC\)`
	for line, c := range map[string]struct{ setup, before string }{
		"demo":                    {`enable CDC on dbo.Customer`, ` Name=`},
		"demo --capture tracking": {`enable Change Tracking on dbo.Customer`, keyOnly},
		"demo --capture trigger":  {`create trigger lsnflow_trigger_`, keyOnly},
		"demo --capture column":   {`capture: column, column: Version`, keyOnly},
		"demo --capture compare":  {`capture: compare`, keyOnly},
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			code, out, stderr := runLine(t.Context(), strings.Fields(line))
			if code != exitDone || stderr != "" {
				t.Fatalf("exit code %d, after:\n%s%s", code, out, stderr)
			}
			if strings.Contains(out, "LSN") != (line == "demo") {
				t.Errorf("only CDC has LSNs:\n%s", out)
			}
			rest := out
			for _, want := range []string{
				c.setup,
				`500 loaded, 0 created`,
				`source 500 rows, destination 500 rows: identical`,
				`checkpoint before +cut [1-9]`,
				`0 loaded, 18000 created, 10 updated, 10 deleted`,
				`18020 events applied`,
				`checkpoint after +cut [1-9]`,
				`source 18490 rows, destination 18490 rows: identical`,
			} {
				found := regexp.MustCompile(want).FindStringIndex(rest)
				if found == nil {
					t.Fatalf("the output lacks %q, or has it out of order:\n%s", want, out)
				}
				rest = rest[found[1]:]
			}
			inserted, updated, deleted := `501`, `1`, `111`
			if strings.HasSuffix(line, "trigger") { // it logs a statement's rows in no set order
				inserted, updated, deleted = `\d+`, `([1-9]|10)`, `(11[1-9]|120)`
			}
			for _, event := range []string{
				`insert .*\n +after +Id=` + inserted + ` `,
				`update .*\n +before +Id=` + updated + ` ` + c.before + `.*\n +after +Id=` + updated + ` `,
				`delete .*\n +before +Id=` + deleted + ` ` + c.before,
			} {
				if !regexp.MustCompile(event).MatchString(out) {
					t.Errorf("the output lacks %q:\n%s", event, out)
				}
			}
		})
	}
}

func TestDemoRefusesAnUnknownMethod(t *testing.T) {
	if code, _, stderr := runLine(t.Context(), []string{"demo", "--capture", "binlog"}); code != exitUsage || !strings.Contains(stderr, "tracking") {
		t.Errorf("exit code %d: %s", code, stderr)
	}
}
