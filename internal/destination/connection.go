package destination

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/schema"
)

const rollbackTimeout = 5 * time.Second

var errNotInitialised = errors.New("the destination is not initialised")

// connection runs statements and transactions on one session. Each statement is watched for locks, and each error explained.
type connection struct {
	dialect Dialect
	traits  Traits
	conn    *sql.Conn // nil while the database does not exist
	logger  *slog.Logger
	// writes is set once the caller has shown itself a writer. One that only reads ends no session.
	writes        bool
	onCommit      []func()
	stagingTables int
	// queue holds the statements that run before the next call.
	queue []queued
}

func (c *connection) connect(ctx context.Context, create bool) error {
	if c.conn != nil {
		return nil
	}
	return c.await(ctx, func() (err error) {
		c.conn, err = c.dialect.Connect(ctx, create)
		c.traits = c.dialect.Traits()
		return err
	})
}

// exec runs one statement whose parameters are written as ?, and returns how many rows it changed.
func (c *connection) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := ask(ctx, c, func() (sql.Result, error) { return c.conn.ExecContext(ctx, c.bind(statement, len(args)), args...) })
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// run executes statements in order, skipping empty ones.
func (c *connection) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if statement == "" {
			continue
		}
		if _, err := c.exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) load(ctx context.Context, into string, columns []Column, count int, row func(int) schema.Row) error {
	return c.call(ctx, func() error { return c.dialect.Load(ctx, c.conn, into, columns, count, row) })
}

// query is EachRow for a statement whose parameters are written as ?.
func (c *connection) query(ctx context.Context, into []any, each func() error, statement string, args ...any) error {
	return c.call(ctx, func() error { return EachRow(ctx, c.conn, into, each, c.bind(statement, len(args)), args...) })
}

// queryRow is query for a statement with at most one row. Without one, it leaves into as it is.
func (c *connection) queryRow(ctx context.Context, into []any, statement string, args ...any) error {
	return c.query(ctx, into, func() error { return nil }, statement, args...)
}

// exists reports whether there is any of some rows, which are written as after FROM.
func (c *connection) exists(ctx context.Context, rows string, args ...any) (found bool, err error) {
	err = c.queryRow(ctx, []any{&found}, anyOf(rows), args...)
	return found, err
}

func anyOf(rows string) string { return "SELECT 1 WHERE EXISTS (SELECT 1 FROM " + rows + ")" }

// count returns the number of rows, which are written as after FROM.
func (c *connection) count(ctx context.Context, rows string, args ...any) (count int64, err error) {
	err = c.queryRow(ctx, []any{&count}, "SELECT COUNT(*) FROM "+rows, args...)
	return count, err
}

// EachRow scans each row that statement returns into the same pointers, and calls each after it.
func EachRow(ctx context.Context, conn *sql.Conn, into []any, each func() error, statement string, args ...any) error {
	rows, err := conn.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Texts returns the one column of a statement's rows.
func Texts(ctx context.Context, conn *sql.Conn, statement string, args ...any) (texts []string, err error) {
	var text string
	err = EachRow(ctx, conn, []any{&text}, func() error {
		texts = append(texts, text)
		return nil
	}, statement, args...)
	return texts, err
}

// cells returns room for a row of any types, and the pointers to scan it into.
func cells(width int) (scanned, into []any) {
	scanned, into = make([]any, width), make([]any, width)
	for i := range scanned {
		into[i] = &scanned[i]
	}
	return scanned, into
}

// bind rewrites the parameters of a statement for the dialect. A ? in a quoted name is part of the name.
func (c *connection) bind(statement string, parameters int) string {
	if parameters == 0 {
		return statement
	}
	var bound strings.Builder
	quoted, number := false, 0
	for _, r := range statement {
		quoted = quoted != (r == '"')
		if r == '?' && !quoted {
			number++
			bound.WriteString(c.dialect.Parameter(number))
		} else {
			bound.WriteRune(r)
		}
	}
	return bound.String()
}

// transact commits what work does, or nothing.
func (c *connection) transact(ctx context.Context, work func() error) error {
	if c.conn == nil {
		return errNotInitialised
	}
	c.onCommit = nil
	c.writes = true
	err := c.run(ctx, c.traits.Begin)
	if err == nil {
		err = work()
	}
	if err == nil {
		err = c.run(ctx, "COMMIT")
	}
	if err != nil {
		c.queue = nil
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		_ = c.run(ctx, "ROLLBACK") // fails only if the transaction or the connection has already ended
		return err
	}
	for _, remember := range c.onCommit {
		remember()
	}
	return nil
}

// afterCommit has the current transaction call remember if it commits, so that memory never runs ahead of the database.
func (c *connection) afterCommit(remember func()) { c.onCommit = append(c.onCommit, remember) }

// transactAlone is transact for work that two workers must not do at once, such as creating a table.
func (c *connection) transactAlone(ctx context.Context, work func() error) error {
	return c.transact(ctx, func() error {
		// SQL Server's lock timeout does not cover this lock.
		waiting, cancel := context.WithTimeout(ctx, stall.From(ctx).LockTimeout())
		defer cancel()
		if err := c.run(waiting, c.traits.Exclude); err != nil {
			stall.From(ctx).Blocked()
			return fmt.Errorf("wait for other workers: %w", err)
		}
		return work()
	})
}

// checkSession refuses a connection that is not a session of its own.
func (c *connection) checkSession(ctx context.Context) error {
	if checker, needed := c.dialect.(SessionChecker); needed {
		return checker.CheckSession(ctx, c.conn)
	}
	return nil
}

// identify returns a digest of Dialect.Identify.
func (c *connection) identify(ctx context.Context) (string, error) {
	identity, err := ask(ctx, c, func() (string, error) { return c.dialect.Identify(ctx, c.conn) })
	return digest(identity), err
}

func (c *connection) describe(ctx context.Context, names []Name) ([]*Existing, error) {
	return ask(ctx, c, func() ([]*Existing, error) { return c.dialect.Describe(ctx, c.conn, names) })
}

func (c *connection) states(ctx context.Context, tables []*Existing) ([]State, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	return ask(ctx, c, func() ([]State, error) { return c.dialect.States(ctx, c.conn, tables) })
}
