package cdc

import (
	"context"
	"errors"
	"time"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/internal/stall"
)

const (
	// longestCaptureWait is how long one read waits for the locks of a capture scan, which is one transaction.
	longestCaptureWait = 30 * time.Minute
	busyPause          = 100 * time.Millisecond
)

// handlerError marks an error that the caller's handler returned, which may be of a lock on the application's tables.
type handlerError struct{ error }

// whileCaptureIsBusy repeats a read of CDC's tables that has given way to a lock. Once it has waited for the stall
// timeout, the worker is not ready.
func (m *Method) whileCaptureIsBusy(ctx context.Context, read func() error) error {
	began, watch := time.Now(), stall.From(ctx)
	var unblocked func()
	for {
		err := read()
		if handler, ok := errors.AsType[handlerError](err); ok {
			return handler.error
		}
		waited := time.Since(began)
		if m.captureWaits == nil || !mssql.Is(err, sqlserver.LockTimeout) || waited > longestCaptureWait {
			return err
		}
		m.captureWaits.Warn("waiting for capture, which locks its tables while it writes a large transaction", "for", waited.Round(time.Second))
		if unblocked == nil && waited > watch.Timeout() {
			unblocked = watch.Blocked()
			defer unblocked()
		}
		if err := retry.Sleep(ctx, busyPause); err != nil {
			return err
		}
	}
}
