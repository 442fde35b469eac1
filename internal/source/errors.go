package source

import (
	"errors"
	"fmt"

	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/schema"
)

var (
	// ErrBlocked matches a read that gave way to the application's locks.
	ErrBlocked = errors.New("a read gave way to a lock")
	// ErrRefused matches any error that the server gave.
	ErrRefused = errors.New("the server refused a statement")
	// ErrEnough ends a Lookup or a Scan early, and is not its error.
	ErrEnough = errors.New("enough rows were read")
	// ErrCatalogChanged matches errors that mean a table is no longer as the Catalog describes it.
	ErrCatalogChanged = fmt.Errorf("the source's tables changed: %w", retry.ErrStartOver)
	// ErrRestored means that the log no longer leads through a commit that was read from it.
	ErrRestored = fmt.Errorf("the source's log is not the one that was read: %w", retry.ErrStartOver)
	// ErrReplicaBehind passes once the replica catches up.
	ErrReplicaBehind = errors.New("the source is a read-only replica that has not yet reached the checkpoint")
)

// MisfitError reports a value that its column's type does not hold. Most likely the column was altered after the
// catalog was read, so it matches ErrCatalogChanged.
type MisfitError struct {
	Table  schema.TableName
	Column string
	Type   schema.Type
}

func (e *MisfitError) Error() string {
	return fmt.Sprintf("a value of %s.%s is not a %s", e.Table, e.Column, e.Type)
}

func (e *MisfitError) Unwrap() error { return ErrCatalogChanged }

// BreakError is ErrRestored with a cause that a person can act on.
type BreakError struct{ Cause string }

func (e *BreakError) Error() string { return e.Cause }

func (e *BreakError) Unwrap() error { return ErrRestored }

// BreakCause returns that of a BreakError, and for any other error a general one.
func BreakCause(err error, general string) string {
	if broken, is := errors.AsType[*BreakError](err); is {
		return broken.Cause
	}
	return general
}

// LapseError wraps the stop for a log that leaves changes out, and keeps no trace of them. Once the log is mended, the
// pipeline has a gap. So a producer that meets one stores its Progress as Broken.
type LapseError struct {
	Cause string
	Stop  error
}

func (e *LapseError) Error() string { return e.Stop.Error() }

func (e *LapseError) Unwrap() error { return e.Stop }
