//go:build unix

package main

import (
	"slices"
	"testing"
)

var (
	loaded  = row{id: 1, balance: 0, stamp: 1}
	paid    = row{id: 1, balance: 5, stamp: 2}
	charged = row{id: 1, balance: 3, stamp: 3}
)

// history is one account that two transactions update, with all that a faultless pipeline leaves of that.
type history struct {
	model   *model
	events  []event
	writes  []write
	rewinds []rewind
	commits []commit
}

func newHistory() *history {
	m := &model{lsns: []string{"10", "20"}}
	t := m.addTable(accounts, []row{loaded})
	for _, r := range []row{paid, charged} {
		m.put(t, 1, r)
		m.commit()
	}
	return &history{
		model: m,
		events: []event{
			{op: "r", after: loaded, sequence: "1"},
			{op: "u", before: loaded, after: paid, sequence: "2", commitLSN: "10", streamed: true},
			{op: "u", before: paid, after: charged, sequence: "3", commitLSN: "20", streamed: true},
		},
		writes: []write{{10, loaded}, {20, charged}},
		commits: []commit{
			{lsn: "15", digests: map[string]digest{accounts: t.digests[1]}},
			{lsn: "20", digests: map[string]digest{accounts: t.digests[2]}},
		},
	}
}

func TestChecksFindEachBrokenPromise(t *testing.T) {
	again := func(e event) event {
		e.sequence = "4"
		return e
	}
	for _, test := range []struct {
		name, want string
		spoil      func(*history)
	}{
		{"nothing wrong", "", func(*history) {}},
		{"a lost change", "topic", func(h *history) { h.events = slices.Delete(h.events, 1, 2) }},
		{"a lost last change", "topic", func(h *history) { h.events = h.events[:2] }},
		{"a repeated change", "topic", func(h *history) { h.events = append(h.events, again(h.events[2])) }},
		{"a stale load", "topic", func(h *history) { h.events = append(h.events, again(h.events[0])) }},
		{"a sequence that falls", "topic", func(h *history) { h.events[2].sequence = "2" }},
		{"a key that changes partition", "topic", func(h *history) { h.events[2].partition = 1 }},
		{"an older write", "row went back", func(h *history) { h.writes = append(h.writes, write{30, paid}) }},
		{"a repeated write", "row went back", func(h *history) { h.writes = append(h.writes, write{30, charged}) }},
		{"writes again after a restore", "", func(h *history) {
			h.rewinds = []rewind{{serial: 25, backTo: 15}}
			h.writes = append(h.writes, write{30, paid}, write{40, charged})
		}},
		{"a write that the backup had already", "row went back", func(h *history) {
			h.rewinds = []rewind{{serial: 25, backTo: 15}}
			h.writes = append(h.writes, write{30, loaded})
		}},
		{"writes again after a rebuild", "", func(h *history) {
			h.rewinds = []rewind{{serial: 25}}
			h.writes = append(h.writes, write{30, loaded})
		}},
		{"an older write after a rebuild has passed it", "row went back", func(h *history) {
			h.rewinds = []rewind{{serial: 25}}
			h.writes = append(h.writes, write{30, charged}, write{40, paid})
		}},
		{"another partition in a new topic", "", func(h *history) {
			h.events[2].partition = 1
			h.events[2].incarnation = 1
		}},
		{"an older checkpoint from a backup", "", func(h *history) {
			slices.Reverse(h.commits)
			h.commits[1].restored = true
		}},
		{"a consistent commit with an excuse for each missing table", "", func(h *history) {
			h.commits[1].consistent = true
			h.commits[1].excused = []string{savings, clock, rates, members, loans, cards}
		}},
		{"rows ahead of their LSN", "torn commit", func(h *history) { h.commits[0].digests = h.commits[1].digests }},
		{"a consistent commit without a table", "torn commit", func(h *history) { h.commits[1].consistent = true }},
		{"an older checkpoint", "checkpoint went back", func(h *history) { slices.Reverse(h.commits) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := newHistory()
			test.spoil(h)
			var (
				counts checked
				found  findings
			)
			topic := map[int64][]event{1: h.events}
			checkTopic(h.model, h.model.table(accounts), topic, &counts, &found)
			checkWrites(accounts, topic, map[int64][]write{1: h.writes}, h.rewinds, &counts, &found)
			checkCommits(h.model, h.commits, &counts, &found)
			if test.want == "" && found.err() != nil || test.want != "" && found.counts[test.want] == 0 {
				t.Errorf("found %v, want %q", found.err(), test.want)
			}
		})
	}
}

func TestAShortScheduleHasEveryCoreFaultAndOperation(t *testing.T) {
	for seed := range uint64(50) {
		kind := sourceKinds[int(seed)%len(sourceKinds)]
		var names, modes []string
		for _, r := range plan(options{kind: kind, faults: 18, seed: seed, mode: bothModes}) {
			modes = append(modes, r.consistency)
			for _, s := range r.steps {
				names = append(names, s.name)
			}
		}
		for _, a := range slices.Concat(coreFaults, kind.faults, kind.schemaChange, []action{resync, kind.loadTable}) {
			if !slices.Contains(names, a.name) {
				t.Errorf("seed %d lacks %q", seed, a.name)
			}
		}
		if modes = slices.Compact(modes); !slices.Equal(modes, []string{transactionMode, keyMode, transactionMode}) {
			t.Errorf("seed %d goes through %v", seed, modes)
		}
	}
}

func TestALongScheduleHasEveryDisturbanceInEachConsistency(t *testing.T) {
	counts := map[[2]string]int{}
	for _, r := range plan(options{kind: standInKind, faults: 300, seed: 1, mode: bothModes, disturbances: allDisturbances}) {
		for _, s := range r.disturbances {
			counts[[2]string{s.name, r.consistency}]++
		}
	}
	for _, d := range allDisturbances {
		for _, consistency := range []string{transactionMode, keyMode} {
			if got := counts[[2]string{d.name, consistency}]; got != 1 {
				t.Errorf("%s comes %d times in %s consistency, want once", d.name, got, consistency)
			}
		}
	}
}
