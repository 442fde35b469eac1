package source

import (
	"context"
	"fmt"

	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/schema"
)

// Method is one way to learn of changes from a database's log. Package sourcetest holds each to this contract.
type Method interface {
	Promise() Promise
	// Catalog describes the tables that the method captures, and lists the others.
	Catalog(ctx context.Context) (*Catalog, error)
	// Check returns what the catalog shows against publishing a table.
	Check(ctx context.Context, t *Table, acceptRowSecurity bool) error
	// Begin returns the progress of a stream that starts at a point, or now if that is nil.
	Begin(ctx context.Context, from *Point) (Progress, error)
	// Assess says how each table would go on from some progress. If none can, its error matches ErrRestored or
	// ErrReplicaBehind, also without tables.
	Assess(ctx context.Context, at Progress, tables []Subject) ([]Standing, error)
	// Open begins to read tables of a catalog that Assess has judged at the same progress. They are in name order.
	// The Capture may hold connections until ctx ends.
	Open(ctx context.Context, catalog *Catalog, at Progress, tables []*Stream, options Options) (Capture, error)
}

// Promise says what a method's events hold.
type Promise struct {
	// EveryChange is false for a method that gives only a key's net change.
	EveryChange, OldValues, Deletes, WholeTransactions bool
}

// Subject is a table to assess.
type Subject struct {
	// Name is the one that the table is published under.
	Name   schema.TableName
	Origin *Origin
	Cursor Cursor
	// Fresh is true if the table needs none of the changes that follow its Cursor. Backdated is true if it still needs all
	// that follow the progress.
	Fresh, Backdated bool
}

// Standing is how a table would go on.
type Standing struct {
	// Recording and Cursor serve from here on, past any gap. Recording is nil if Problem says why there is none.
	Recording Recording
	Cursor    Cursor
	Problem   error
	// Gap says why changes are lost, if any are. Doubt is set if the stream has already gone past them.
	Gap, Doubt string
	// Reload says why the table must be loaded again, where that needs nobody's consent.
	Reload string
	// Alterations is the table's history, as far as the method has it.
	Alterations []Alteration
}

// Alteration is a change of a column's type. It converts the column's values and leaves no change behind, so nothing
// else shows one that a later statement has undone.
type Alteration struct {
	LSN    schema.LSN
	Column string
	// Type is of an unsupported kind if the statement names it in a way that is not understood, such as by an alias.
	Type schema.Type
	// Collation is empty unless the statement gives one.
	Collation string
}

// Remedy is what is done about a table's gap.
type Remedy int

// The remedies, from the weakest.
const (
	NoRemedy Remedy = iota
	AcceptLoss
	Resync
)

// Stream is a table that a Capture reads.
type Stream struct {
	Table *Table
	// Cursor is kept up to date by the Capture, and must be stored with the table's events.
	Cursor *Cursor
	Remedy Remedy
	// Loads is true if a load of the table begins with this Capture.
	Loads bool
	// Held is true while the Capture cannot vouch for the table, which must then not count as current.
	Held bool
	// Changed is called when Held changes, or Cursor does without an event.
	Changed func()
}

// Options configures a Capture.
type Options struct {
	// Until, if it is set, is where the Capture ends with ErrReopen.
	Until *Progress
	// Warn may be given the same advice many times.
	Warn func(error)
	// Notify, if it is set, is called from any goroutine when changes may be waiting. A method that has to ask never calls it.
	Notify func()
	// Takes, if it is set, reports whether the settings choose a table. Others may come and go unnoticed.
	Takes func(schema.TableName) bool
	// Cascaded is told, during Read, of each cascade of the catalog's ForeignKeys that a change has set off. The parent's old
	// values have the types of the child's columns. They are nil if they are not known, and last only for the call.
	Cascaded func(cascade Cascade, values schema.Row)
}

// ErrReopen ends a Capture whose progress is good: the caller confirms and commits it, and opens another.
var ErrReopen = fmt.Errorf("the capture has ended: %w", retry.ErrStartOver)

// Capture lives for one session, in one goroutine. After an error other than ErrReopen it is not used again.
type Capture interface {
	// Next chooses a window of about so many changes, and reports whether more are known to follow. A read of a table
	// that begins after it sees all that was published before.
	Next(ctx context.Context, changes int) (more bool, err error)
	// Read emits the window's changes, each with its table's index, in source order for each table. emit may alter the
	// Change, which is reused once it returns.
	Read(ctx context.Context, emit func(table int, change *Change) error) error
	// Confirm checks that nothing was lost from what was emitted, and says where to resume. Nothing may be committed
	// before it has. Called from emit, it covers that change, and its Progress is not whole.
	Confirm(ctx context.Context) (Progress, error)
	// Replay emits a table's changes again, in its key columns alone, from its Cursor's Recheck to the confirmed progress.
	Replay(ctx context.Context, table int, emit func(*Change) error) error
	// Barrier stands for all that is committed now. It ends loads and --once.
	Barrier(ctx context.Context) (*Barrier, error)
	// Audit fails if the source is no longer as it was when the Capture opened, in a way that no change would show.
	Audit(ctx context.Context) error
}

// Change is an insert, a delete, or an update with both of its images. An update may change the key.
type Change struct {
	schema.Event
	// ReadAhead is set if After has a value from the table itself, which may be newer than the change. Unconfirmed is
	// set if a value of After is unavailable because the table could not confirm it.
	ReadAhead, Unconfirmed bool
	// Outdated is set if the row may have changed, come or gone since, without a change that says so.
	Outdated bool
}

// Barrier is a moment that the stream must pass.
type Barrier struct {
	// Passed reports whether the confirmed progress holds all that was committed at that moment.
	Passed func(ctx context.Context) (bool, error)
}

// Round asks about many tables' barriers at once. Those that lack one share a new one, and each is asked about once.
type Round struct {
	Capture Capture
	fresh   *Barrier
	passed  map[*Barrier]bool
}

// Passed sets a barrier that is nil.
func (r *Round) Passed(ctx context.Context, barrier **Barrier) (_ bool, err error) {
	if *barrier == nil {
		if r.fresh == nil {
			r.fresh, err = r.Capture.Barrier(ctx)
		}
		*barrier = r.fresh
	}
	if r.passed == nil {
		r.passed = map[*Barrier]bool{}
	}
	if _, asked := r.passed[*barrier]; !asked && err == nil {
		r.passed[*barrier], err = (*barrier).Passed(ctx)
	}
	return r.passed[*barrier], err
}
