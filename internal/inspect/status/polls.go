package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Polls is how fresh a polled table is.
type Polls struct {
	// Poll is nil for `compare`, and Comparison for a table that is never compared.
	Poll       *Recurring `json:"poll"`
	Comparison *Recurring `json:"comparison"`
	// Comparing is how long ago the comparison that is under way began, or nil.
	Comparing *Seconds `json:"comparing_seconds"`
}

// Recurring is a read that is due at an interval.
type Recurring struct {
	Every Seconds `json:"every_seconds"`
	// Age is how long ago the last one that has ended began, or nil before the first. An idle table's record is stored
	// seldom, so it may be too high by source.IdleSaveInterval.
	Age *Seconds `json:"age_seconds"`
	// Overdue is how long the next one is late for certain. It is zero while the table loads.
	Overdue Seconds `json:"overdue_seconds"`
}

// newPolls takes a table that is stored as a polled one. producing is true if the producer is making cuts.
func newPolls(t *inspect.Table, seen *inspect.Survey, producing bool) *Polls {
	stored, polls := t.Stored.Polling, new(Polls)
	recurring := func(last time.Time, every time.Duration, excused bool) *Recurring {
		r := &Recurring{Every: Seconds(every)}
		if !last.IsZero() {
			r.Age = new(age(seen, last))
		}
		if since := cmp.Or(last, t.Stored.LoadStarted); !excused && !since.IsZero() {
			r.Overdue = age(seen, since.Add(every).Add(source.IdleSaveInterval))
		}
		return r
	}
	loading := t.Stored.IsLoading()
	if stored.Capture.Method != rules.Compare {
		polls.Poll = recurring(stored.PolledAt, stored.Capture.Interval(), loading)
	}
	if stored.Comparison != nil {
		polls.Comparing = new(age(seen, stored.Comparison.Started))
	}
	// The record's own capture counts, since the settings here may not be the producer's.
	recorded := source.Table{Table: cmp.Or(t.Definition(), new(schema.Table)), Origin: &source.Origin{Capture: stored.Capture}}
	if every := recorded.ComparisonInterval(); every != rules.Never {
		polls.Comparison = recurring(stored.ComparedAt, every, loading || producing && stored.Comparison != nil)
	}
	return polls
}

// Overdue returns how late the poll or the comparison is, whichever is later. p may be nil.
func (p *Polls) Overdue() Seconds {
	if p == nil {
		return 0
	}
	return max(cmp.Or(p.Poll, new(Recurring)).Overdue, cmp.Or(p.Comparison, new(Recurring)).Overdue)
}

// overdueTables says which tables are later than a limit, or is empty.
func (s *Status) overdueTables(limit Seconds) string {
	var (
		names   []string
		longest Seconds
	)
	for _, t := range s.Tables {
		if late := t.Polls.Overdue(); late > limit {
			names, longest = append(names, t.Name), max(longest, late)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("a poll or a comparison of %s is overdue, by up to %s", fault.Few(names), longest)
}

// Text completes a sentence that begins with the table.
func (p *Polls) Text() string {
	poll, comparison := "", "is never compared"
	if p.Poll != nil {
		poll = "is polled " + p.Poll.text() + ", and "
	}
	if p.Comparison != nil {
		comparison = "is compared " + p.Comparison.text()
	}
	if p.Comparing != nil {
		comparison += fmt.Sprintf("; a comparison has been under way for %s", *p.Comparing)
	}
	return poll + comparison
}

func (r *Recurring) text() string {
	facts := []string{"not yet"}
	if r.Age != nil {
		facts[0] = fmt.Sprintf("last recorded %s ago", *r.Age)
	}
	if r.Overdue > 0 {
		facts = append(facts, fmt.Sprintf("overdue by %s", r.Overdue))
	}
	return fmt.Sprintf("every %s (%s)", r.Every, strings.Join(facts, ", "))
}
