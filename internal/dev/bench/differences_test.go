package main

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTheDocsListJustTheKnownDifferences(t *testing.T) {
	page, err := os.ReadFile("../../../docs/start/debezium.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Difference | Debezium | lsnflow | Reason |\n|---|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var listed, known []string
	for row := range strings.Lines(table) {
		listed = append(listed, strings.TrimSpace(strings.Split(row, "|")[1]))
	}
	for _, d := range knownDifferences {
		known = append(known, d.row)
	}
	if !slices.Equal(listed, known) {
		t.Errorf("the page lists %q, and the comparison knows %q", listed, known)
	}
}

func TestOnlyAKnownDifferencePasses(t *testing.T) {
	for _, c := range []struct {
		op, path     string
		ours, theirs any
		known        bool
	}{
		{"r", "source.pos", int64(0), int64(4), true},
		{"c", "source.pos", int64(0), int64(4), false},
		{"r", "after.single", float32(1.2345678), float32(1.23457), true},
		{"r", "after.single", float32(1.2345678), float32(1.5), false},
		{"u", "before.document", `{"a": 1}`, `{"a":1}`, true},
		{"u", "before.document", `{"a": 1}`, `{"a":2}`, false},
		{"c", "key", []byte{2}, []byte{4}, false},
		{"c", "schema.value.before.tiny/connect.type", "int16", "int8", false},
	} {
		v := newVerdict()
		for _, m := range mismatches(fields{"op": c.op, c.path: c.ours}, fields{"op": c.op, c.path: c.theirs}) {
			v.judge("t", m)
		}
		if len(v.seen)+len(v.unlisted) != 1 || (len(v.seen) == 1) != c.known {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
}
