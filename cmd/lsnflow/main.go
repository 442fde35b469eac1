// Command lsnflow publishes the changes of SQL Server, MySQL or MariaDB to Kafka, and applies them to destination tables.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/heap"
)

const (
	exitDone        = 0
	exitFailed      = 1 // a restart may help
	exitUsage       = 2
	exitNeedsPerson = 3
)

func main() {
	heap.Tune()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Environ(), os.Stdout, os.Stderr))
}

// run runs one command line, and returns its exit code.
func run(ctx context.Context, args, environ []string, stdout, stderr io.Writer) int {
	a := &app{environ: environ, stdout: stdout, stderr: stderr}
	err := a.execute(ctx, args)
	if err == nil {
		return exitDone
	}
	a.report(err)
	switch {
	case errors.Is(err, fault.ErrSettings):
		return exitUsage
	case errors.Is(err, fault.ErrNeedsPerson):
		return exitNeedsPerson
	}
	return exitFailed
}
