package sqlscript

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/golang-sql/sqlexp"
	mssql "github.com/microsoft/go-mssqldb"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// SQL Server's error numbers.
const (
	invalidObject = 208
	unreadDate    = 241
)

// dispensable matches the batches that change no row, then or later, unless a statement names what they define. A module takes its
// whole batch, and a statement on rights must be alone on its line. A trigger is not among them.
var dispensable = regexp.MustCompile(`(?i)^(?:(?:CREATE|ALTER|CREATE\s+OR\s+ALTER)\s+(?:PROC|PROCEDURE|FUNCTION|VIEW)\b|` +
	`(?:CREATE\s+USER|(?:CREATE|ALTER)\s+ROLE|GRANT|DENY)\b[^;\n]*;?\s*$)`)

// Run runs a script, and stops after the first batch that fails. What was committed before stays.
func (s *Session) Run(ctx context.Context, script *Script) error {
	return s.run(ctx, script, func(batch) error { return nil })
}

func (s *Session) run(ctx context.Context, script *Script, prepare func(batch) error) error {
	for _, b := range script.batches {
		err := prepare(b)
		for n := 0; n < b.repeats && err == nil; n++ {
			err = s.send(ctx, b.text)
		}
		if err := s.judge(script, b, err); err != nil {
			return err
		}
	}
	var open int
	if err := s.conn.QueryRowContext(ctx, "SELECT @@TRANCOUNT").Scan(&open); err != nil {
		return err
	}
	if open > 0 {
		return fault.Settings("%s ends inside a transaction, which is rolled back", script.name).Fix("end it with COMMIT")
	}
	return nil
}

// judge turns a batch's error into a problem that names its line, or into a note if a file can do without the batch.
func (s *Session) judge(script *Script, b batch, err error) error {
	refusal, refused := errors.AsType[mssql.Error](err)
	if !refused {
		return err
	}
	problem := script.problem(b.line+int(refusal.LineNo)-1, "%s", strings.TrimSuffix(refusal.Message, "."))
	lacking := refusal.Number == value.Unsupported
	switch {
	case script.isFile && dispensable.MatchString(b.text[b.code:]) && (lacking || s.skipped && refusal.Number == invalidObject):
		s.skipped = true
		heading, _, _ := strings.Cut(b.text[b.code:], "\n")
		fmt.Fprintf(s.Notes, "%s. Left out: %.60s\n", problem.Cause, strings.TrimSpace(heading))
		return nil
	case strings.ContainsRune(refusal.Message, '\u00a0'): // as text that is copied from a web page has
		return problem.Fix("if the statement has no-break spaces (U+00A0) between its words, make them plain spaces")
	case lacking:
		return problem.Fix("write the script without it (docs/start/sandbox.md lists what runs)")
	case refusal.Number == unreadDate:
		return problem.Fix("write the statement's dates as 2024-01-31 or month first, as 1/31/2024; " +
			"a datetime or smalldatetime takes at most three fractional digits and no offset, so cast a longer time to datetime2 first")
	}
	return problem
}

// send runs one batch to its end, and returns its first error.
func (s *Session) send(ctx context.Context, text string) (first error) {
	messages := &sqlexp.ReturnMessage{}
	rows, err := s.conn.QueryContext(ctx, text, messages)
	if err != nil {
		return err
	}
	defer rows.Close()
	isQuery := false
	for more := true; more && ctx.Err() == nil; {
		switch m := messages.Message(ctx).(type) {
		case sqlexp.MsgNotice:
			if notice, ok := m.Message.(mssql.Error); ok {
				fmt.Fprintln(s.Results, notice.Message)
			}
		case sqlexp.MsgNext:
			isQuery = true
			first = cmp.Or(first, printRows(s.Results, rows))
		case sqlexp.MsgRowsAffected:
			if s.Counts && !isQuery {
				fmt.Fprintf(s.Results, "(%s affected)\n", rowCount(m.Count))
			}
		case sqlexp.MsgError:
			first = cmp.Or(first, m.Error)
		case sqlexp.MsgNextResultSet:
			isQuery = false
			more = rows.NextResultSet()
		}
	}
	return cmp.Or(first, ctx.Err(), rows.Err())
}
