package enable

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// sessionSQL bounds the wait for a schema lock, behind which the application's statements would queue.
const sessionSQL = "SET LOCK_TIMEOUT 10000"

// attempts is how often Apply starts over after a step has met the application's locks.
const attempts = 3

var errBlocked = errors.New("it met the application's locks")

// Job is a Request or a Removal.
type Job interface {
	// Prepare reads the source, and returns what is left to do.
	Prepare(ctx context.Context, connection string) (*Script, error)
}

// Apply prepares a job and runs it. It calls confirm once, before any step, if the script has a Warning, and done after
// each step. It returns the script's notes, also with the error for the tables that it has left out. A step that was blocked
// may have left half of its work, so each attempt looks at the source anew.
func Apply(ctx context.Context, connection string, job Job, confirm func(warning []string) error, done func(what string)) (notes []string, err error) {
	confirmed := false
	for attempt := 1; ; attempt++ {
		script, err := job.Prepare(ctx, connection)
		if err != nil {
			return notes, err
		}
		if len(script.Warning) > 0 && !confirmed {
			if err := confirm(script.Warning); err != nil {
				return notes, err
			}
			confirmed = true
		}
		// What a finished step asks of the user must outlast the attempt, and a later step's failure.
		err = script.run(ctx, connection, func(finished step) {
			done(finished.what)
			notes = append(notes, finished.then...)
		})
		if err == nil {
			return append(script.Notes, notes...), script.Refused()
		}
		if !errors.Is(err, errBlocked) || attempt == attempts {
			return notes, err
		}
		if err := retry.Sleep(ctx, time.Duration(attempt)*500*time.Millisecond); err != nil {
			return notes, err
		}
	}
}

func (s *Script) run(ctx context.Context, connection string, done func(step)) error {
	db, err := mssql.Open(ctx, "LSNFLOW_SOURCE_URL", connection, sessionSQL)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, step := range s.steps {
		if s.refused.has(step.optionalFor) {
			continue
		}
		_, err := db.ExecContext(ctx, step.sql)
		if err == nil {
			done(step)
			continue
		}
		err = step.explain(err)
		if step.optionalFor == (schema.TableName{}) || !fault.Permanent(err) {
			return errors.Join(err, s.Refused())
		}
		s.refused = append(s.refused, refusal{step.optionalFor, err})
	}
	return nil
}

// CDC's procedures report an inner error under a number of their own, with the inner one only in the text.
var (
	innerBlock  = regexp.MustCompile(`\b(1205|1222):`)
	innerDenial = regexp.MustCompile(`\b(229|262|15247|15517):`)
	// refusalsOfRights are the errors of a missing permission, or of a login that is missing or hidden.
	refusalsOfRights = []int32{229, 262, 297, 1088, 2104, 3701, 4613, 5011, 15007, 15151, 15247, 22902, 22904}
)

func (s step) explain(err error) error {
	otherwise := ""
	if s.otherwise != "" {
		otherwise = "; or " + s.otherwise
	}
	switch {
	case !mssql.Refused(err):
		return fmt.Errorf("%s: %w", s.what, err)
	case sqlserver.IsBlocked(err) || innerBlock.MatchString(err.Error()):
		return fault.New(fault.Unavailable, "cannot %s, as %w: %w", s.what, errBlocked, err).
			Fix("run the command again when the table is less busy")
	case mssql.Is(err, refusalsOfRights...) || innerDenial.MatchString(err.Error()):
		return fault.New(fault.NotCaptured, "cannot %s: %w", s.what, err).
			Fix("it needs %s; add --print for a script to give to a DBA%s", s.needs, otherwise)
	}
	return fault.New(fault.NotCaptured, "cannot %s: %w", s.what, err).Fix("clear that cause, and run the command again%s", otherwise)
}
