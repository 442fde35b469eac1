// Package enable sets up and removes what the capture methods need. Apart from the pruning of a trigger's log, its
// statements are the only ones with which lsnflow writes to a source.
package enable

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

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

func objectID(object schema.TableName) string {
	return "OBJECT_ID(" + literal(sqlserver.QuoteTable(object)) + ")"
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
