//go:build unix

package main

import (
	"slices"
	"testing"
)

// twoAccounts has three transactions. The first and the last write to one account, and the second to another.
func twoAccounts() (*model, *table) {
	m := new(model)
	t := m.addTable(accounts, []row{loaded})
	for _, r := range []row{paid, {id: 2, stamp: 9}, charged} {
		m.put(t, r.id, r)
		m.commit()
	}
	return m, t
}

func TestTheModelFollowsTheOrderOfCommits(t *testing.T) {
	m, table := twoAccounts()
	if err := m.follow([]committed{{2, "10"}, {1, "20"}, {3, "30"}}); err != nil {
		t.Fatal(err)
	}
	var want digest
	want.add(loaded, 1)
	want.add(row{id: 2, stamp: 9}, 1)
	if err := checkDigest(table, m.tickAt("10"), want); err != nil {
		t.Error(err)
	}
	if got := m.lsns[table.changes[1][0].tick-1]; got != "20" {
		t.Errorf("the first account's change is at LSN %s, want 20", got)
	}
}

func TestTheModelRefusesCommitsThatItDidNotMake(t *testing.T) {
	for name, commits := range map[string][]committed{
		"one missing":            {{1, "10"}, {2, "20"}},
		"one twice":              {{1, "10"}, {1, "20"}, {3, "30"}},
		"a key in another order": {{3, "10"}, {2, "20"}, {1, "30"}},
	} {
		if m, _ := twoAccounts(); m.follow(commits) == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestAnXATransactionHasTheLSNOfItsCommit(t *testing.T) {
	var listing logListing
	for _, e := range [][2]string{
		{"Gtid", ""}, {"Query", "CREATE DATABASE dbo"},
		{"Gtid", ""}, {"Rows_query", "# /* tick 7 */ UPDATE"}, {"XA_prepare", "XA PREPARE X'37',X'',1"},
		{"Gtid", ""}, {"Query", "XA ROLLBACK X'37',X'',1"},
		{"Gtid", ""}, {"Rows_query", "# /* tick 7 */ UPDATE"}, {"XA_prepare", "XA PREPARE X'37',X'',1"},
		{"Gtid", ""}, {"Rows_query", "# INSERT"}, {"Xid", "COMMIT"},
		{"Gtid", ""}, {"Rows_query", "# /* tick 8 */ UPDATE"}, {"Xid", "COMMIT"},
		{"Gtid", ""}, {"Query", "XA COMMIT X'37',X'',1"},
	} {
		if err := listing.add(e[0], e[1]); err != nil {
			t.Fatal(err)
		}
	}
	if want := []committed{{8, "00000000:00000006:0001"}, {7, "00000000:00000007:0001"}}; !slices.Equal(listing.commits, want) {
		t.Errorf("got %v, want %v", listing.commits, want)
	}
}

func TestACascadeMustBeRepaired(t *testing.T) {
	m := &model{lsns: []string{"10"}}
	table := m.addTable(cars, []row{loaded})
	m.putUnlogged(table, 1, row{})
	m.commit()
	load := event{op: "r", after: loaded, sequence: "1"}
	for passes, events := range map[bool][]event{false: {load}, true: {load, {op: "d", sequence: "2"}, {}}} {
		var found findings
		checkTopic(m, table, map[int64][]event{1: events}, new(checked), &found)
		if (found.err() == nil) != passes {
			t.Errorf("%+v: found %v", events, found.err())
		}
	}
}
