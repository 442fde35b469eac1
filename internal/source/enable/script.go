// Package enable sets up and removes what the capture methods need. Apart from the pruning of a trigger's log, its
// statements are the only ones with which lsnflow writes to a source.
package enable

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// sessionSQL bounds the wait for a schema lock, behind which the application's statements would queue.
const sessionSQL = "SET LOCK_TIMEOUT 10000"

// Script is the SQL that a Request needs. Every step of T-SQL can be run twice.
type Script struct {
	forMySQL bool
	// database is empty if the source was not reached.
	database string
	steps    []step
	// quoted holds the names that a step has in its T-SQL alone.
	quoted []string
	// Notes says what needs no step, and what to do next.
	Notes []string
	// Warning holds the lines that the user should read before any step runs.
	Warning []string
	refused refusals
}

// step is one batch.
type step struct {
	// what is a command, such as "enable CDC on dbo.Orders". needs names who may give it.
	what, needs string
	sql         string
	// otherwise, if set, is what the user can do without the step.
	otherwise string
	// then holds what the user must do once it has run.
	then []string
	// optionalFor is zero unless the step is for a table that the others can do without.
	optionalFor schema.TableName
}

func (s *Script) add(next step) { s.steps = append(s.steps, next) }

func (s *Script) warn(format string, args ...any) {
	s.Warning = append(s.Warning, fmt.Sprintf(format, args...))
}

func (s *Script) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

const (
	needsOwner = "a member of db_owner"
	needsAlter = "ALTER on the table"
)

func literal(text string) string { return "N'" + strings.ReplaceAll(text, "'", "''") + "'" }

func quoteTable(table schema.TableName) string {
	return mssql.Quote(table.Schema) + "." + mssql.Quote(table.Name)
}

func objectID(object schema.TableName) string {
	return "OBJECT_ID(" + literal(quoteTable(object)) + ")"
}

// Text returns the script for sqlcmd, Management Studio or mysql. It refuses a name that those tools would take for their
// own syntax, even inside quotes: a line break, which also ends a comment, or a variable.
func (s *Script) Text() (string, error) {
	var text strings.Builder
	comments := slices.Concat(s.Warning, s.Notes)
	for _, refused := range s.refused {
		comments = append(comments, strings.Join(strings.Fields("left out: "+refused.table.String()+": "+refused.cause.Error()), " "))
	}
	written := append([]string{s.database}, s.quoted...)
	for _, note := range comments {
		text.WriteString("-- " + note + "\n")
	}
	endOfBatch := "GO\n"
	if s.forMySQL {
		endOfBatch = ""
		text.WriteString("SET NAMES utf8mb4;\n")
	} else if s.database != "" {
		text.WriteString("USE " + mssql.Quote(s.database) + ";\nGO\n")
	}
	for _, step := range s.steps {
		fmt.Fprintf(&text, "\n-- %s; needs %s\n%s\n%s", step.what, step.needs, step.sql, endOfBatch)
		for _, note := range step.then {
			text.WriteString("-- " + note + "\n")
		}
		written = append(append(written, step.what), step.then...)
	}
	breaksLine := strings.ContainsAny(strings.Join(append(written, comments...), ""), "\r\n")
	if s.forMySQL && breaksLine {
		return "", fault.Settings("a name holds a line break, which a script cannot carry safely").Fix("write its grant by hand")
	}
	if !s.forMySQL && (breaksLine || strings.Contains(text.String(), "$(")) {
		return "", fault.Settings("a name holds a line break or $(, which a script cannot carry safely").
			Fix("run the command without --print")
	}
	return text.String(), nil
}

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
