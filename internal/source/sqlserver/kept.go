package sqlserver

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/stall"
)

// mostKept bounds a kept, which also holds no more connections than were once in use together.
const mostKept = 16

// kept holds idle connections out of the pool. The driver resets a pooled connection and sends sessionSQL before each
// use, which would double the requests. So the requests that share a kept must all leave the same options set.
type kept chan *sql.Conn

// request is one exchange with the server. read takes the reply, and explains its errors.
type request struct {
	step, text string
	args       []any
	read       func(*sql.Rows) error
}

// run calls read at most once.
func (k kept) run(ctx context.Context, pool *sql.DB, r request) error {
	select {
	case conn := <-k:
		answered, err := k.runOn(ctx, conn, r)
		// The server may have closed the connection since its last use, which the pool would hide too.
		if answered || ctx.Err() != nil || errors.Is(err, stall.ErrStalled) {
			return err
		}
	default:
	}
	conn, err := pool.Conn(ctx)
	if err != nil {
		return Explain(r.step, err)
	}
	_, err = k.runOn(ctx, conn, r)
	return err
}

// runOn keeps the connection only if its request is known to have ended. The driver takes a connection as sound after a
// cancellation that the server has not confirmed, and would then read each reply as that of the next request.
func (k kept) runOn(ctx context.Context, conn *sql.Conn, r request) (answered bool, err error) {
	var readErr, closeErr error
	rows, err := conn.QueryContext(ctx, r.text, r.args...)
	answered = err == nil || mssql.Refused(err)
	if err == nil {
		readErr = r.read(rows)
		err, closeErr = rows.Err(), rows.Close()
	}
	switch {
	case ctx.Err() != nil || closeErr != nil:
		discard(conn)
	case err != nil && !mssql.Refused(err):
		// What broke this one has likely broken the others, and each would cost a wait to find out.
		discard(conn)
		k.close()
	default:
		k.keep(conn)
	}
	return answered, cmp.Or(readErr, Explain(r.step, err))
}

func (k kept) keep(conn *sql.Conn) {
	select {
	case k <- conn:
	default:
		_ = conn.Close()
	}
}

func (k kept) close() {
	for {
		select {
		case conn := <-k:
			discard(conn)
		default:
			return
		}
	}
}

func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }
