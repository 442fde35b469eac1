package sqlserver

import (
	"fmt"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
)

// SQL Server's error numbers.
const (
	noSuchObject     = 208
	deniedOnObject   = 229
	deniedOnColumn   = 230
	deniedOnDatabase = 262
	deadlockVictim   = 1205
	// LockTimeout ends a statement that has waited for a lock.
	LockTimeout = 1222
	// untranslated is Babelfish's number for any error of PostgreSQL's that it has no other for.
	untranslated = 33557097
)

// IsMissing reports whether a statement names an object that the server does not have.
func IsMissing(err error) bool {
	return mssql.Is(err, noSuchObject) || (mssql.Is(err, untranslated) && strings.Contains(err.Error(), "does not exist"))
}

// IsWithheld reports whether the server lacks what a statement reads, or keeps it from the login. No other error says
// that: after a deadlock, for one, the same statement succeeds.
func IsWithheld(err error) bool {
	const (
		noSuchColumn          = 207
		deniedAction          = 297
		deniedOnServer        = 300
		deniedByPolicy        = 371
		databaseClosedToLogin = 916
		notOnAzure            = 40514
		otherDatabaseOnAzure  = 40515
	)
	return IsMissing(err) || mssql.Is(err, deniedOnObject, deniedOnColumn, deniedOnDatabase, deniedAction, deniedOnServer,
		deniedByPolicy, databaseClosedToLogin, noSuchColumn, notOnAzure, otherDatabaseOnAzure)
}

// IsBlocked reports whether a statement ended for the locks of another session.
func IsBlocked(err error) bool { return mssql.Is(err, LockTimeout, deadlockVictim) }

// Explain adds the step to an error of the driver, and the remedy if it is a lack of rights.
func Explain(step string, err error) error {
	switch {
	case err == nil:
		return nil
	case mssql.Is(err, deniedOnObject, deniedOnColumn, deniedOnDatabase):
		return fault.New(fault.SourceRights, "%s: %w", step, refusal{err}).
			Fix("grant the source login SELECT on the captured tables, and for CDC on schema cdc (`lsnflow enable --print` writes the T-SQL)")
	case mssql.Refused(err):
		err = refusal{err}
	}
	return fmt.Errorf("%s: %w", step, err)
}

// refusal is an error that the server gave, in the terms of package source.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (r refusal) Is(target error) bool {
	return target == source.ErrRefused || target == source.ErrBlocked && IsBlocked(r.error)
}
