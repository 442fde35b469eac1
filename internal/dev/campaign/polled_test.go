//go:build unix

package main

import (
	"strings"
	"testing"
)

func TestAPolledTopicMaySkipStatesAndNoMore(t *testing.T) {
	read, pay, charge := event{op: "r", after: loaded}, event{op: "u", after: paid}, event{op: "u", after: charged}
	for name, c := range map[string]struct {
		events      []event
		incarnation int
		want        string
	}{
		"every state":          {events: []event{read, pay, charge}},
		"a skipped state":      {events: []event{read, charge}},
		"a load's repeat":      {events: []event{read, charge, {op: "r", after: charged}}},
		"a lost change":        {events: []event{read, pay}, want: "end state"},
		"a step back":          {events: []event{read, charge, pay, charge}, want: "did not hold"},
		"a repeat":             {events: []event{read, charge, charge}, want: "had not changed"},
		"a false delete":       {events: []event{read, {op: "d"}, {}, charge}, want: "did not hold"},
		"a lone tombstone":     {events: []event{read, {}, charge}, want: "apart"},
		"only in a lost topic": {events: []event{read, charge}, incarnation: 1, want: "end state"},
	} {
		polled := newHistory().model.table(accounts)
		polled.polled = new(polledTable)
		var found findings
		checkPolledTopic(polled, map[int64][]event{1: c.events}, c.incarnation, new(checked), &found)
		if err := found.err(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
