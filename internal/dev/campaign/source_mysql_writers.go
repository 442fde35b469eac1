//go:build unix

package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
)

// beat is the time between commits. Transactions stay open until the next one, so they overlap and commit in groups.
const beat = 150 * time.Millisecond

// The server's errors that a writer expects.
const (
	lockTimeout = 1205
	deadlock    = 1213
	unknownXID  = 1397
)

// What the report counts of the writers' work.
const (
	plainCommit     = "plain"
	afterRollback   = "after a rollback of the same statements"
	withSavepoint   = "with a rollback to a savepoint"
	twoPhases       = "XA"
	afterXARollback = "XA, after a rollback of the same statements when prepared"

	foundCommitted = "broken off, and found committed"
	foundPrepared  = "broken off, and found prepared"
	foundUndone    = "broken off, found undone and run again"
)

// styles holds each way to run a transaction as often as it is to come.
var styles = append(slices.Repeat([]string{plainCommit}, 6), afterRollback, withSavepoint, twoPhases, afterXARollback)

// writers runs transactions side by side. Those that share no key commit in whatever order the server gives them.
type writers struct {
	pair   *pair
	tally  *tally
	fail   func(error)
	random *rand.Rand
	// places has an element for each transaction that is not done. done is closed when the last to claim a key is.
	places chan struct{}
	done   map[claim]chan struct{}
	open   sync.WaitGroup
	// committing tells a fault that waits for it that a commit is being sent.
	committing chan struct{}
}

func newWriters(p *pair, c *campaign) *writers {
	return &writers{
		pair: p, tally: c.tally, fail: c.fail, random: rand.New(rand.NewPCG(c.seed, 4)),
		places: make(chan struct{}, binlogWriters), done: map[claim]chan struct{}{}, committing: make(chan struct{}),
	}
}

func (w *writers) commit(ctx context.Context, t transaction) error {
	w.places <- struct{}{}
	var earlier []chan struct{}
	done := make(chan struct{})
	for _, key := range t.claims {
		if last := w.done[key]; last != nil && last != done {
			earlier = append(earlier, last)
		}
		w.done[key] = done
	}
	style := styles[w.random.IntN(len(styles))]
	w.open.Go(func() {
		for _, other := range earlier {
			<-other
		}
		if err := w.commitOnce(ctx, t, style); err != nil {
			w.fail(fmt.Errorf("transaction %d: %w", t.tick, err))
		}
		close(done)
		<-w.places
	})
	return context.Cause(ctx)
}

func (w *writers) drain(ctx context.Context) error {
	w.open.Wait()
	return context.Cause(ctx)
}

func (w *writers) count(what string) { w.tally.update(func(r *report) { r.Transactions[what]++ }) }

// commitOnce asks the source what became of each try that was broken off.
func (w *writers) commitOnce(ctx context.Context, t transaction, style string) error {
	w.count(style)
	err := w.withConn(ctx, func(conn *sql.Conn) error { return w.try(ctx, conn, t, style) })
	for deadline := time.Now().Add(patience); isPassing(err) && time.Now().Before(deadline) && sleep(ctx, beat); {
		err = w.withConn(ctx, func(conn *sql.Conn) error {
			outcome, err := w.settle(ctx, conn, t)
			if err != nil {
				return err
			}
			if w.count(outcome); outcome != foundUndone {
				return nil
			}
			return w.try(ctx, conn, t, style)
		})
	}
	return err
}

// isPassing is true of a broken connection, and of a lock that was not given.
func isPassing(err error) bool {
	if refusal, answered := errors.AsType[*mysql.MySQLError](err); answered {
		return refusal.Number == deadlock || refusal.Number == lockTimeout
	}
	return err != nil
}

// withConn ends the connection after an error, and with it any transaction that is not prepared.
func (w *writers) withConn(ctx context.Context, use func(*sql.Conn) error) error {
	conn, err := w.pair.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = use(conn); err != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // it returns that error
	}
	return err
}

// settle commits a transaction that is prepared. Any other has committed if its row of the clock has its stamp.
func (w *writers) settle(ctx context.Context, conn *sql.Conn, t transaction) (outcome string, err error) {
	err = w.stepXA(ctx, conn, "COMMIT", t)
	if refusal, answered := errors.AsType[*mysql.MySQLError](err); !answered || refusal.Number != unknownXID {
		return foundPrepared, err
	}
	var stamp int64
	err = conn.QueryRowContext(ctx, fmt.Sprintf("SELECT stamp FROM dbo.clock WHERE id = %d FOR UPDATE", t.clockKey)).Scan(&stamp)
	if stamp == t.stamp {
		return foundCommitted, err
	}
	return foundUndone, err
}

// try rolls back only statements that it then runs again, so anything that is published of those is a repeat.
func (w *writers) try(ctx context.Context, conn *sql.Conn, t transaction, style string) error {
	statements := slices.Clone(t.statements)
	statements[len(statements)-1] = tickComment(t.tick) + statements[len(statements)-1]
	switch style {
	case afterXARollback:
		if err := w.runXA(ctx, conn, t, statements, "ROLLBACK"); err != nil {
			return err
		}
		fallthrough
	case twoPhases:
		return w.runXA(ctx, conn, t, statements, "COMMIT")
	case afterRollback:
		statements = slices.Concat(statements, []string{"ROLLBACK", "BEGIN"}, statements)
	case withSavepoint:
		rest := statements[1:]
		statements = slices.Concat(statements[:1], []string{"SAVEPOINT first"}, rest, []string{"ROLLBACK TO first"}, rest)
	}
	if err := execAll(ctx, conn, append([]string{"BEGIN"}, statements...)...); err != nil {
		return err
	}
	w.awaitBeat(ctx)
	return execAll(ctx, conn, "COMMIT")
}

// runXA leaves the transaction prepared until the beat.
func (w *writers) runXA(ctx context.Context, conn *sql.Conn, t transaction, statements []string, end string) error {
	if err := execAll(ctx, conn, slices.Concat([]string{xa("START", t)}, statements, []string{xa("END", t)})...); err != nil {
		return err
	}
	if err := w.stepXA(ctx, conn, "PREPARE", t); err != nil {
		return err
	}
	w.awaitBeat(ctx)
	return w.stepXA(ctx, conn, end, t)
}

// stepXA keeps a kill off the step on MariaDB, whose recovery may leave the binlog and the tables at odds over it.
func (w *writers) stepXA(ctx context.Context, conn *sql.Conn, step string, t transaction) error {
	w.pair.steady.RLock()
	if w.pair.primary.MariaDB {
		defer w.pair.steady.RUnlock()
	} else {
		w.pair.steady.RUnlock()
	}
	return execAll(ctx, conn, xa(step, t))
}

func xa(step string, t transaction) string { return fmt.Sprintf("XA %s '%d'", step, t.tick) }

func (w *writers) awaitBeat(ctx context.Context) {
	sleep(ctx, time.Until(time.Now().Truncate(beat).Add(beat)))
	select {
	case w.committing <- struct{}{}:
	default:
	}
}
