package source

import (
	"context"
	"log/slog"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// Monitor tells how a method is faring. An error means that the server did not answer.
type Monitor interface {
	Health(ctx context.Context) (Health, error)
	// Retention returns how long changes are kept, or zero for ever. If that is not known, it is the server's default.
	Retention(ctx context.Context) (retention time.Duration, known bool, err error)
	// Backlog returns the age of the oldest captured commit after an LSN, or zero. It goes by the server's own clock.
	Backlog(ctx context.Context, after schema.LSN) (time.Duration, error)
	// Lags is Backlog for each table's own changes.
	Lags(ctx context.Context, after schema.LSN, tables []*Stream) ([]time.Duration, error)
	// Diagnose checks how the server is set up. It leaves out what needs the method's catalog, unless that was read.
	Diagnose(ctx context.Context, report *fault.Report, tables []*Stream, catalogRead bool)
}

// CaptureState says whether the server is capturing changes.
type CaptureState string

// The states. Capture that is missing, that fails, or that a replica holds back counts as stopped.
const (
	CaptureRunning CaptureState = "running"
	CaptureStopped CaptureState = "stopped"
	CaptureUnknown CaptureState = "unknown"
)

// Health is the state of capture at the server.
type Health struct {
	State  CaptureState `json:"state"`
	Reason string       `json:"reason"`
	// Fix is empty while capture runs.
	Fix string `json:"fix,omitempty"`
}

// History reads past changes beside a pipeline. Each Change is reused once handle returns.
type History interface {
	// Latest returns the highest captured LSN.
	Latest(ctx context.Context) (schema.LSN, error)
	// Await waits, for up to patience, until all that was committed before the call is captured. It returns Latest, and
	// whether that covers the call. It calls slow once if the wait becomes noticeable.
	Await(ctx context.Context, patience time.Duration, slow func()) (latest schema.LSN, passed bool, err error)
	// Changes reads a table's changes between two LSNs, both included, without their times. What was read counts only
	// if the recording still covers it after a Refresh. It ends with an UnloggedError if it knows of others.
	Changes(ctx context.Context, t *Table, first, last schema.LSN, handle func(*Change) error) error
	// Refresh returns a catalog with the recordings' present starts. It is a new one only if tables have changed.
	Refresh(ctx context.Context, catalog *Catalog) (*Catalog, error)
	// Browse reads the changes that a person asks for, with times in the server's zone. It fails if any are removed meanwhile.
	Browse(ctx context.Context, query Query, handle func(*Table, *Change) error) error
}

// UnloggedError says why a table may have had changes that its history does not show.
type UnloggedError struct{ Cause string }

func (e *UnloggedError) Error() string { return e.Cause }

// Query chooses the changes of one table.
type Query struct {
	// Find picks a captured table, and Choose its columns.
	Find   func(*Catalog) (*Origin, error)
	Choose func(*Origin, Recording) (*Table, error)
	// From and To are included. Nil stands for the beginning of the captured history, and for the present.
	From, To *Point
	// Wait bounds the wait for capture to reach the present. If it is nil, the server's pace does.
	Wait   *time.Duration
	Logger *slog.Logger
}
