package rules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

func compile(t *testing.T, text string, destRename ...string) (*rules.Set, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return rules.Compile(rules.Settings{File: path, DestRename: destRename})
}

func mustCompile(t *testing.T, text string) *rules.Set {
	t.Helper()
	set, err := compile(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func named(schemaName, table string) schema.TableName {
	return schema.TableName{Schema: schemaName, Name: table}
}

func utf16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func TestATableFileAsEditorsSaveIt(t *testing.T) {
	const text = `# Zürich
tables:
  - match: 2024
    key: [no, 007]
    redact:
      1e3: drop
      "null": drop
    destination:
      name: dw.客户
      rename: {on: 0x10, 2024-01-05: off}
`
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	for name, saved := range map[string]string{
		"plain": text, "no last line break": strings.TrimSpace(text), "CRLF": windows, "CR": strings.ReplaceAll(text, "\n", "\r"),
		"byte-order mark": "\uFEFF" + windows, "document marks": "---\n" + text + "...\n",
		"UTF-16": utf16(windows, unicode.LittleEndian, unicode.UseBOM), "UTF-16, big-endian": utf16(windows, unicode.BigEndian, unicode.UseBOM),
		"tabs after colons": strings.ReplaceAll(text, ": ", ":\t"),
	} {
		set, err := compile(t, saved)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		table := named("dbo", "2024")
		got := fmt.Sprint(set.Key(table), set.Columns.Exclude, set.DestinationName(table), set.ColumnRenames(table))
		if want := "{[2024.no 2024.007] true} [2024.1e3 2024.null] dw.客户 [{2024.on 0x10} {2024.2024-01-05 off}]"; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAMistakeInTheTableFileHasItsLine(t *testing.T) {
	for lines, cause := range map[string]string{
		"    redakt: {a: drop}":                       "unknown key redakt",
		"    were: {a: 1}":                            "unknown key were",
		"    where: {a: }":                            "is empty",
		"    where: {a: []}":                          "is empty",
		"    where: {a: {mim: 1}}":                    "unknown",
		"    where: {a: {not: 1, min: 1}}":            "unknown",
		"    where: {a: {min: null}}":                 "no value for min",
		"    where: {a: {not: {not: 1}}}":             "not within not",
		"    where: {a: !EU }":                        "tag",
		"    where: {a: [[1]]}":                       "a list or a mapping",
		"    where: {a: 1, A: 2}":                     "A is given twice",
		"    redact: {a: 'last:0'}":                   "cannot be last:0",
		"    redact: {a: 'last: 4'}":                  "no space",
		"    captures: tracking":                      "unknown key captures",
		"    destination: {mood: history}":            "unknown key mood",
		"    <<: {key: a}":                            "unknown key <<",
		"redact: {a: drop}":                           "unknown key redact",
		"    redact: {a: hush}":                       "cannot be hush",
		"    redact: {a: }":                           "is empty",
		"    redact: {a:drop}":                        "is empty",
		"    redact: [a]":                             "holds no",
		"    redact:":                                 "holds no",
		"    redact: {a: drop, A: drop}":              "A is given twice",
		"    match: dbo.U":                            "first on line 2",
		"tables: []":                                  "first on line 1",
		"    key: []":                                 "is empty",
		"    key: [a, A]":                             "twice",
		"    key: [[a]]":                              "a list or a mapping",
		"    key: null":                               "quotes",
		"    key: !secret a":                          "tag",
		`    key: "a\tb"`:                             "a tab",
		"  - key: a":                                  "lacks match",
		"  - match: a.b.c":                            "has 3 parts",
		"  - match: *.Orders":                         "quotes",
		"  - match: *Orders":                          "quotes",
		"  - match: [dbo].[T]":                        "quotes",
		"\tkey: a":                                    "tabs",
		"   key: a":                                   "not YAML",
		"---\ntables: []":                             "second YAML document",
		"    key: Z\xFCrich":                          "UTF-8",
		"    destination: {name: 'dw.{table}'}":       "template",
		"  - {match: 'a.*', destination: {name: x}}":  "several tables",
		"  - {match: [a, b], destination: {name: x}}": "several tables",

		"    destination: {rename: {a: " + strings.Repeat("x", 129) + "}}": "128 characters",
	} {
		_, err := compile(t, "tables:\n  - match: dbo.T\n"+lines+"\n")
		wantRefusal(t, err, "t.yaml line 3", cause)
	}
	_, err := compile(t, utf16("tables:", unicode.LittleEndian, unicode.IgnoreBOM))
	wantRefusal(t, err, "t.yaml line 1", "UTF-8")
}

func TestATableFileWithNothingInItIsRefused(t *testing.T) {
	for _, text := range []string{"", "\n", "# a comment\n", "---\n", "tables:\n", "tables: []\n", "{}"} {
		_, err := compile(t, text)
		wantRefusal(t, err, "t.yaml")
	}
	_, err := rules.Compile(rules.Settings{File: filepath.Join(t.TempDir(), "absent.yaml")})
	wantRefusal(t, err, "cannot read", "absent.yaml")
}

func TestEntriesMayNotDisagree(t *testing.T) {
	const first = "tables:\n  - {match: T, key: [a, b], destination: {name: x, rename: {c: d}}}\n  - "
	for _, second := range []string{
		"{match: 'dbo.*', key: a}", "{match: DBO.t, destination: {name: y}}", "{match: U, destination: {name: X}}",
		"{match: '*', destination: {rename: {C: e}}}",
	} {
		_, err := compile(t, first+second)
		wantRefusal(t, err, "t.yaml line 2", "t.yaml line 3")
	}
	mustCompile(t, first+"{match: dbo.t, key: [A, B], destination: {name: dbo.x, rename: {C: d, e: f}}}")
	_, err := compile(t, first+"{match: U}", "dbo.T=dbo.y")
	wantRefusal(t, err, "t.yaml line 2", "LSNFLOW_DEST_RENAME")

	wildcards := mustCompile(t, "tables:\n  - {match: 'hr.*', key: a}\n  - {match: '*.T', key: b}")
	wantRefusal(t, wildcards.Check(named("hr", "T")), "t.yaml line 2", "t.yaml line 3", "hr.T")
	if err := wildcards.Check(named("hr", "U")); err != nil {
		t.Error(err)
	}
}

func TestAColumnOfTheTableFileIsANameAndNoPattern(t *testing.T) {
	set := mustCompile(t, `tables: [{match: T, key: id, redact: &private {"a*": drop, "b.[c]": drop, " d": drop}}, {match: U, redact: *private}]`)
	// The state stores the patterns as text.
	stored, err := rules.NewColumnLists(nil, set.Columns.Exclude.Texts())
	if err != nil {
		t.Fatal(err)
	}
	for column, want := range map[string]bool{"A*": true, "ab": false, "b.[c]": true, " d": true, "d": false} {
		for _, table := range []schema.TableName{named("hr", "T"), named("dbo", "U")} {
			if set.Columns.Excludes(table, column) != want || stored.Excludes(table, column) != want {
				t.Errorf("%s.%s is left out: want %t", table, column, want)
			}
		}
	}
	if set.Key(named("hr", "T")).Binding || !set.Key(named("dbo", "T")).Binding {
		t.Error("a key without a schema must hold in dbo alone")
	}
}

func TestATableFileThatIsLargeOrSwellsIsRefused(t *testing.T) {
	laughs := "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	var names, drops []string
	for i := range 200 {
		names = append(names, fmt.Sprint("t", i))
		drops = append(drops, fmt.Sprint("c", i, ": drop"))
	}
	for _, c := range []struct{ text, cause string }{
		{"tables: [{match: T}]\n" + strings.Repeat("#\n", 1<<19), "1 MiB"},
		{laughs, "aliases"},
		{"tables: &all [*all]", "aliases"},
		{"tables: [&a " + strings.Repeat("x", 1<<19) + ", *a, *a]", "aliases"},
		{"tables: " + strings.Repeat("[", 1<<19), "not YAML"},
		{"tables: [{match: [" + strings.Join(names, ",") + "], redact: {" + strings.Join(drops, ",") + "}}]", "20000"},
	} {
		_, err := compile(t, c.text)
		wantRefusal(t, err, "t.yaml", c.cause)
	}
}

func TestTheReferencesExampleCompiles(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/table-file.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```yaml")
	example, _, _ = strings.Cut(example, "```")
	if !mustCompile(t, example).Columns.Excludes(named("hr", "Staff"), "ssn") {
		t.Error("the example does not drop hr.Staff.ssn")
	}
}
