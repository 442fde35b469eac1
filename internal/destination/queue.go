package destination

import (
	"context"
	"fmt"
	"slices"
)

// queued is a statement that waits for the connection's next round trip.
type queued struct {
	Statement
	// asks is set for a query with at most one row, whose count is then of the rows that it returns.
	asks bool
	// step, if set, names the work in an error.
	step string
	// then, if set, gets the count. It may queue more statements. A Pipeliner has run the later ones by then.
	then func(count int64) error
}

// enqueue has a statement run before the connection's next call, unless it is empty.
func (c *connection) enqueue(q queued) {
	if q.Text != "" || q.Load != nil {
		q.Text = c.bind(q.Text, len(q.Args))
		c.queue = append(c.queue, q)
	}
}

// execLater queues a statement whose parameters are written as ?.
func (c *connection) execLater(statement string, args ...any) {
	c.enqueue(queued{Statement: Statement{Text: statement, Args: args}})
}

// changeLater queues statements, and has the rows that they change added to changed, unless that is nil.
func (c *connection) changeLater(step string, changed *int64, statements ...string) {
	for _, statement := range statements {
		c.enqueue(queued{Statement: Statement{Text: statement}, step: step, then: func(count int64) error {
			if changed != nil {
				*changed += count
			}
			return nil
		}})
	}
}

// existsLater queues the question that exists asks.
func (c *connection) existsLater(then func(found bool) error, rows string, args ...any) {
	c.enqueue(queued{Statement: Statement{Text: anyOf(rows), Args: args}, asks: true, then: func(count int64) error { return then(count > 0) }})
}

// flush runs the queued statements in order, and drops those after one that fails.
func (c *connection) flush(ctx context.Context) error {
	for len(c.queue) > 0 {
		queue, size := c.queue, 1
		c.queue = nil
		if c.pipelines() {
			size = len(queue)
		}
		for group := range slices.Chunk(queue, size) {
			if err := c.send(ctx, group); err != nil {
				c.queue = nil
				return err
			}
		}
	}
	return nil
}

// flushGroups has queue add each table's statements, and flushes after so many tables that one transaction can lock.
func (c *connection) flushGroups(ctx context.Context, tables []*Table, queue func(*Table)) error {
	for group := range slices.Chunk(tables, tablesPerStatement) {
		for _, t := range group {
			queue(t)
		}
		if err := c.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// flushIfLong keeps the statements of thousands of tables from gathering in memory.
func (c *connection) flushIfLong(ctx context.Context) error {
	const longQueue = 4 * tablesPerStatement
	if len(c.queue) < longQueue {
		return nil
	}
	return c.flush(ctx)
}

func (c *connection) pipelines() bool {
	_, pipelines := c.dialect.(Pipeliner)
	return pipelines
}

// send is one round trip.
func (c *connection) send(ctx context.Context, group []queued) error {
	var counts []int64
	failure := c.watched(ctx, func() (err error) {
		counts, err = c.counts(ctx, group)
		return err
	})
	for i, count := range counts {
		if then := group[i].then; then != nil {
			if err := then(count); err != nil {
				return err
			}
		}
	}
	if at := len(counts); failure != nil && at < len(group) && group[at].step != "" {
		return fmt.Errorf("%s: %w", group[at].step, failure)
	}
	return failure
}

// counts returns those of the statements before the first that fails. Only a Pipeliner gets more than one.
func (c *connection) counts(ctx context.Context, group []queued) ([]int64, error) {
	if pipeliner, pipelines := c.dialect.(Pipeliner); pipelines {
		statements := make([]Statement, len(group))
		for i, q := range group {
			statements[i] = q.Statement
		}
		return pipeliner.Pipeline(ctx, c.conn, statements)
	}
	count, err := c.countOf(ctx, group[0])
	if err != nil {
		return nil, err
	}
	return []int64{count}, nil
}

func (c *connection) countOf(ctx context.Context, q queued) (count int64, err error) {
	switch {
	case q.Load != nil:
		return int64(q.Load.Count), c.dialect.Load(ctx, c.conn, q.Load.Into, q.Load.Columns, q.Load.Count, q.Load.Row)
	case q.asks:
		err = EachRow(ctx, c.conn, []any{&count}, func() error { return nil }, q.Text, q.Args...)
		return count, err
	}
	result, err := c.conn.ExecContext(ctx, q.Text, q.Args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
