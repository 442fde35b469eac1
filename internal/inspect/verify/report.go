package verify

import (
	"errors"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// Verdict is the outcome for a table, or for all of them.
type Verdict string

// The verdicts.
const (
	Equal Verdict = "equal"
	// Incomplete means that no difference was found, but not every row could be judged.
	Incomplete Verdict = "incomplete"
	Different  Verdict = "different"
	// Skipped is for a table without a key, whose rows cannot be paired, and for a run that had no other.
	Skipped Verdict = "skipped"
)

// Kind says how a row is wrong at the destination.
type Kind string

// The kinds.
const (
	Missing    Kind = "missing"
	Extra      Kind = "extra"
	Differing  Kind = "differing"
	Duplicated Kind = "duplicated"
)

// Report is the outcome of a run.
type Report struct {
	Verdict Verdict        `json:"verdict"`
	Tables  []*TableReport `json:"tables"`
	Total   Total          `json:"total"`
}

func (r *Report) add(table *TableReport) {
	r.Tables = append(r.Tables, table)
	r.Total.add(table)
	severity := []Verdict{Skipped, Equal, Incomplete, Different}
	if slices.Index(severity, table.Verdict) > slices.Index(severity, r.Verdict) {
		r.Verdict = table.Verdict
	}
}

// TableReport is the outcome for one table. It holds keys and the names of columns, and no other value.
type TableReport struct {
	Table   string  `json:"table"`
	Verdict Verdict `json:"verdict"`
	// Rows counts the source's rows that were read, apart from those outside the table's filter.
	Rows int64 `json:"rows"`

	Missing    int64 `json:"missing"`
	Extra      int64 `json:"extra"`
	Differing  int64 `json:"differing"`
	Duplicated int64 `json:"duplicated"`
	// Queued counts the keys sent for republishing, and Manual the wrong rows that republishing cannot heal.
	Queued int64 `json:"queued"`
	Manual int64 `json:"manual"`

	// InFlight counts the rows that disagreed in the scan, and proved right for the destination's position.
	InFlight int64 `json:"in_flight"`
	// Unjudged counts the rows that disagreed and could be proved neither right nor wrong, for UnjudgedBecause.
	Unjudged        int64    `json:"unjudged"`
	UnjudgedBecause []string `json:"unjudged_because,omitempty"`
	// Uncompared counts the rows of a polled table that the source has changed and no poll names. The producer's next
	// comparison, at ComparisonDue, brings them.
	Uncompared    int64     `json:"uncompared,omitempty"`
	ComparisonDue time.Time `json:"comparison_due,omitzero"`
	// Unfinished says why the comparison must wait, and Problem what a person must do before it can go on.
	Unfinished string `json:"unfinished,omitempty"`
	Problem    string `json:"problem,omitempty"`

	// Proved is set if the table was unproven, and no longer is.
	Proved bool `json:"proved,omitempty"`
	// MissingColumns names those that the source has and the copy lacks, apart from the withheld ones.
	MissingColumns []string `json:"missing_columns,omitempty"`

	KeyColumns  []string     `json:"key_columns,omitempty"`
	Differences []Difference `json:"differences"`

	// unfit is set if the Problem is the destination table itself, which is a difference.
	unfit   bool
	keyless bool
	method  rules.Method
}

// Difference is a row that is wrong at the destination.
type Difference struct {
	Kind Kind        `json:"kind"`
	Key  control.Key `json:"key"`
	// Columns names those that differ.
	Columns []string `json:"columns,omitempty"`
	// Parked is set if a worker has set the row aside.
	Parked bool `json:"parked,omitempty"`
	// Manual is set if republishing cannot heal the row: its key is repeated, or is one that the source cannot hold.
	Manual bool `json:"manual,omitempty"`
}

// judged reports whether every row has a verdict.
func (t *TableReport) judged() bool { return t.Unjudged == 0 && !t.stopped() }

// Wrong counts the differences.
func (t *TableReport) Wrong() int64 { return t.Missing + t.Extra + t.Differing + t.Duplicated }

func (t *TableReport) note(d Difference, mostListed int) {
	switch d.Kind {
	case Missing:
		t.Missing++
	case Extra:
		t.Extra++
	case Differing:
		t.Differing++
	case Duplicated:
		t.Duplicated++
	}
	if d.Manual {
		t.Manual++
	}
	if len(t.Differences) < mostListed {
		t.Differences = append(t.Differences, d)
	}
}

func (t *TableReport) noteUnjudged(reason string) {
	t.Unjudged++
	if !slices.Contains(t.UnjudgedBecause, reason) {
		t.UnjudgedBecause = append(t.UnjudgedBecause, reason)
	}
}

// stop records why a table's comparison ends early, if there is a cause, and returns the cause if that must end the run.
func (t *TableReport) stop(cause error) error {
	reason, isPostponed := errors.AsType[postponed](cause)
	switch {
	case cause == nil, errors.Is(cause, errStopped):
		return nil
	case isPostponed:
		t.Unfinished = string(reason)
	case errors.Is(cause, destination.ErrLocked):
		t.Unfinished = cause.Error() + "; then verify again, or raise --wait"
	case errors.Is(cause, source.ErrCatalogChanged), errors.Is(cause, destination.ErrOutdated):
		t.Unfinished = string(redefined)
	case errors.Is(cause, destination.ErrNotPrepared):
		t.Unfinished = string(notBegun)
	case errors.Is(cause, fault.ErrNeedsPerson) && (t.unfit || !errors.Is(cause, source.ErrRefused)):
		t.Problem = cause.Error()
	default:
		return cause
	}
	return nil
}

func (t *TableReport) stopped() bool { return t.Unfinished != "" || t.Problem != "" || t.keyless }

func (t *TableReport) conclude() {
	switch {
	case t.keyless:
		t.Verdict = Skipped
	case t.Wrong() > 0 || t.unfit && t.Problem != "":
		t.Verdict = Different
	case !t.judged() || t.Uncompared > 0:
		t.Verdict = Incomplete
	default:
		t.Verdict = Equal
	}
}

// Total sums a run. Equal, Different, Incomplete and Skipped count tables, and the fields after them rows.
type Total struct {
	Tables     int64 `json:"tables"`
	Equal      int64 `json:"equal"`
	Different  int64 `json:"different"`
	Incomplete int64 `json:"incomplete"`
	Skipped    int64 `json:"skipped"`

	Rows int64 `json:"rows"`
	// Wrong counts the rows that are missing, extra, differing or duplicated.
	Wrong      int64 `json:"wrong"`
	Uncompared int64 `json:"uncompared"`
	Unjudged   int64 `json:"unjudged"`
	Queued     int64 `json:"queued"`
}

func (t *Total) add(table *TableReport) {
	t.Tables++
	switch table.Verdict {
	case Equal:
		t.Equal++
	case Different:
		t.Different++
	case Incomplete:
		t.Incomplete++
	case Skipped:
		t.Skipped++
	}
	t.Rows += table.Rows
	t.Wrong += table.Wrong()
	t.Uncompared += table.Uncompared
	t.Unjudged += table.Unjudged
	t.Queued += table.Queued
}
