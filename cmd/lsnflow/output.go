package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// report writes the error that ended a command, as the last thing on standard error. The runbook is indexed by its code.
func (a *app) report(err error) {
	code := fault.Problems(err)[0].Code
	switch {
	case a.settings != nil && a.settings.LogFormat == "json":
		a.logger.Error(err.Error(), "code", code)
	case errors.Is(err, fault.ErrNeedsPerson):
		fmt.Fprintf(a.stderr, "lsnflow: [%s] %s\n", code, err)
	default:
		fmt.Fprintln(a.stderr, "lsnflow:", err)
	}
}

// printJSON writes result to standard output, on one line.
func (a *app) printJSON(result any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// printResult writes what a survey gave, unless a signal cut it short: that would blame the servers.
func (a *app) printResult(ctx context.Context, result interface{ WriteText(io.Writer) error }, asJSON bool) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case asJSON:
		return a.printJSON(result)
	}
	return result.WriteText(a.stdout)
}
