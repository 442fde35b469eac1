package sqlserver

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// batchBytes bounds the text of one request. It holds some hundreds of statements.
const batchBytes = 512 << 10

// Statement is one SELECT. Step says what for, in errors from the server. Args are of the types []byte and int64.
type Statement struct {
	Step, Text string
	Args       []any
}

// Result calls scan for each row of a statement. If it returns nil, those were all of the rows.
type Result func(scan func(*sql.Rows) error) error

// Batch runs statements in order, many to a request, and calls read with the result of each. It stops at the first error.
func (d *Database) Batch(ctx context.Context, statements []Statement, read func(Result) error) error {
	for len(statements) > 0 {
		together := statements[:countBatched(statements)]
		statements = statements[len(together):]
		r := request{step: together[0].Step, text: together[0].Text, args: together[0].Args}
		if len(together) > 1 {
			r.text, r.args = batchText(together), nil
		}
		r.read = func(rows *sql.Rows) error { return readResults(rows, together, read) }
		if err := d.patient.run(ctx, d.db, r); err != nil {
			return err
		}
	}
	return nil
}

func readResults(rows *sql.Rows, statements []Statement, read func(Result) error) error {
	for i, s := range statements {
		if i > 0 && !rows.NextResultSet() {
			return fmt.Errorf("%s: the server's reply ended before this result", s.Step)
		}
		if err := read(func(scan func(*sql.Rows) error) error { return scanAll(rows, s.Step, scan) }); err != nil {
			return err
		}
	}
	return nil
}

// countBatched says how many of the statements the next request takes. One with a backslash in a name goes alone,
// because a string literal loses that before a line break.
func countBatched(statements []Statement) int {
	size := 0
	for i, s := range statements {
		if size += len(s.Text); size > batchBytes || strings.Contains(s.Text, `\`) {
			return max(i, 1)
		}
	}
	return len(statements)
}

// batchText gives each statement a call of its own, so that the server keeps its plan whichever others go with it.
//
// A result that an error has cut short must not pass as whole. A lock timeout ends only its statement, and inside one
// procedure call the driver reports it only after the later results. So the batch has no parameters, which would make it
// such a call, and XACT_ABORT ends it at any error.
func batchText(statements []Statement) string {
	var text strings.Builder
	for _, s := range statements {
		var declarations, values []string
		for i, arg := range s.Args {
			declared, format := "bigint", "%d"
			if _, binary := arg.([]byte); binary {
				declared, format = "varbinary(8000)", "0x%x"
			}
			declarations = append(declarations, fmt.Sprintf("@p%d %s", i+1, declared))
			values = append(values, fmt.Sprintf(", "+format, arg))
		}
		fmt.Fprintf(&text, "EXEC sp_executesql N'SET XACT_ABORT ON; %s', N'%s'%s;\n",
			strings.ReplaceAll(s.Text, "'", "''"), strings.Join(declarations, ", "), strings.Join(values, ""))
	}
	return text.String()
}
