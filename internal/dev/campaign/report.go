//go:build unix

package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
)

const takeoverTarget = 15 * time.Second

// report is the outcome of a run.
type report struct {
	Passed  bool    `json:"passed"`
	Failure string  `json:"failure,omitempty"`
	Source  string  `json:"source"`
	Seed    uint64  `json:"seed"`
	Mode    string  `json:"mode"`
	Seconds float64 `json:"seconds"`
	// Faults counts only those that hit something.
	Faults              int            `json:"faults"`
	FaultsByKind        map[string]int `json:"faults_by_kind"`
	FaultsByConsistency map[string]int `json:"faults_by_consistency"`
	// Operations are loads, resyncs and the like, which are no faults.
	Operations map[string]int `json:"operations"`
	// Transactions counts those of concurrent writers by how they ran, and the tries that were broken off by their outcome.
	Transactions map[string]int `json:"transactions,omitempty"`
	// Disturbances counts those that took effect, by kind and consistency. They come on top of the faults.
	Disturbances map[string]int `json:"disturbances"`
	// Remedies counts the remedies that were followed, by the disturbance that caused the stop.
	Remedies map[string]int `json:"remedies"`
	// Restarts counts the exits with code 1.
	Restarts int     `json:"restarts"`
	Checked  checked `json:"checked"`
	// Takeovers holds the seconds from each kill of an active worker until another had its work.
	Takeovers map[string][]float64 `json:"takeover_seconds"`
	// Recoveries holds, for each kind of stall, the most seconds from when the pipeline could move until it did.
	Recoveries map[string]float64 `json:"recovery_seconds"`
}

// checked counts what was held to the model.
type checked struct {
	Changes           int `json:"changes"`
	PolledChanges     int `json:"polled_changes"`
	LoadedRows        int `json:"loaded_rows"`
	Cuts              int `json:"cuts"`
	PartialCuts       int `json:"cuts_not_whole"`
	ConsistentCommits int `json:"consistent_commits"`
	// ExcusedCommits are those of the consistent ones that were not checked for a damaged or paused table.
	ExcusedCommits     int `json:"consistent_commits_with_an_excuse"`
	CommitsDuringLoads int `json:"commits_during_loads"`
	RowWrites          int `json:"row_writes"`
	Versions           int `json:"history_versions"`
	LoggedChanges      int `json:"logged_changes"`
	Overtaken          int `json:"overtaken_transactions"`
	Cascaded           int `json:"cascaded_changes"`
}

// tally is the report while faults are still adding to it.
type tally struct {
	mu sync.Mutex
	report
}

func newTally(o options) *tally {
	return &tally{report: report{
		Source: o.kind.name, Seed: o.seed, Mode: o.mode, FaultsByKind: map[string]int{}, FaultsByConsistency: map[string]int{},
		Operations: map[string]int{}, Transactions: map[string]int{}, Takeovers: map[string][]float64{},
		Disturbances: map[string]int{}, Remedies: map[string]int{}, Recoveries: map[string]float64{},
	}}
}

func (t *tally) update(change func(*report)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.report)
}

func (t *tally) faultsSoFar() (count int) {
	t.update(func(r *report) { count = r.Faults })
	return count
}

// checkCoverage fails a run that passes only because little happened in it.
func (t *tally) checkCoverage(kind sourceKind, found *findings) {
	c := t.Checked
	type floor struct {
		what      string
		got, want int
	}
	floors := []floor{
		{"changes", c.Changes, 50 * t.Faults},
		{"changes of polled tables", c.PolledChanges, 5 * t.Faults},
		{"writes to destination rows", c.RowWrites, 10 * t.Faults},
		{"versions in the history", c.Versions, firstRows + 2*t.Faults},
		{"changes in the log", c.LoggedChanges, 2 * t.Faults},
		{"consistent commits", c.ConsistentCommits, t.consistentCommitsWanted()},
		{"cuts that were not whole", c.PartialCuts, t.Faults / 18},
		// The first load brings four tables, and each later one well over a third of a table.
		{"loaded rows", c.LoadedRows, 4*firstRows + t.Operations[loadOfTable]*firstRows/3},
	}
	if kind.writers > 1 {
		floors = append(floors, floor{"transactions that a later one overtook", c.Overtaken, t.Faults})
	}
	if kind.cascades {
		floors = append(floors, floor{"changes by cascades", c.Cascaded, t.Faults / 4})
	}
	for _, floor := range floors {
		if floor.got < floor.want {
			found.add("too little checked", fmt.Errorf("%d %s, fewer than %d", floor.got, floor.what, floor.want))
		}
	}
}

// consistentCommitsWanted is one for each fault in transaction consistency. Call it when the faults are over.
func (t *tally) consistentCommitsWanted() int { return t.FaultsByConsistency[transactionMode] }

func (t *tally) finish(took time.Duration, failure error) *report {
	t.Seconds, t.Passed = tenths(took), failure == nil
	if failure != nil {
		t.Failure = failure.Error()
	}
	return &t.report
}

func tenths(d time.Duration) float64 { return math.Round(d.Seconds()*10) / 10 }

func (r *report) print(out io.Writer) {
	printCounts := func(title string, counts map[string]int) {
		fmt.Fprintln(out, title)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(out, "%8d  %s\n", counts[name], name)
		}
	}
	printCounts("Faults", r.FaultsByKind)
	printCounts("Faults by consistency", r.FaultsByConsistency)
	printCounts("Operations", r.Operations)
	if len(r.Transactions) > 0 {
		printCounts("Transactions", r.Transactions)
	}
	printCounts("Disturbances", r.Disturbances)
	printCounts("Remedies followed", r.Remedies)
	c := r.Checked
	printCounts("Checked", map[string]int{
		"changes in the topics": c.Changes, "changes of polled tables": c.PolledChanges, "loaded rows in the topics": c.LoadedRows,
		"cuts": c.Cuts, "cuts that were not whole": c.PartialCuts, "writes to destination rows": c.RowWrites,
		"versions in the history": c.Versions, "changes in the log": c.LoggedChanges,
		"commits marked consistent": c.ConsistentCommits, "commits during loads, for their streaming tables": c.CommitsDuringLoads,
		"commits marked consistent, but for a damaged or paused table": c.ExcusedCommits,
		"transactions that a later one overtook":                       c.Overtaken, "changes by cascades": c.Cascaded,
	})
	fmt.Fprintf(out, "Takeovers after a kill (target %s)\n", takeoverTarget)
	for _, name := range slices.Sorted(maps.Keys(r.Takeovers)) {
		times := slices.Sorted(slices.Values(r.Takeovers[name]))
		late := slices.DeleteFunc(slices.Clone(times), func(s float64) bool { return s <= takeoverTarget.Seconds() })
		fmt.Fprintf(out, "%8d  %s: median %.1f s, longest %.1f s, %d over the target\n",
			len(times), name, times[len(times)/2], times[len(times)-1], len(late))
	}
	if len(r.Recoveries) > 0 {
		fmt.Fprintf(out, "Longest recovery from a stall (limit %s)\n", recoveryLimit)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Recoveries)) {
		fmt.Fprintf(out, "%6.1f s  %s\n", r.Recoveries[name], name)
	}
	outcome := "FAILED"
	if r.Passed {
		outcome = "PASSED, with nothing lost, repeated, torn or leaked"
	}
	disturbances := 0
	for _, count := range r.Disturbances {
		disturbances += count
	}
	fmt.Fprintf(out, "%s: %d faults, %d disturbances, %d restarts after exit 1, source %s, seed %d, mode %s, %.0f s\n",
		outcome, r.Faults, disturbances, r.Restarts, r.Source, r.Seed, r.Mode, r.Seconds)
}
