package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/internal/match"
)

func (a *app) statusCommand() *cobra.Command {
	var (
		asJSON bool
		maxLag time.Duration
	)
	command := &cobra.Command{
		Use:   "status [TABLE...]",
		Short: "Show how far each stage and table has come, and what has stalled",
		Long: `Shows capture, the producer and the consumer: position, lag, load progress, and the time until the source's cleanup
could cause a gap. It needs Kafka, and adds whichever of the source and the destination is configured.
It also says why a worker last stopped with an error, and whether one has run well since, and when no consumer is running.

A stage's lag is the age of the oldest change that waits for it, so an idle table has none.
A polled table shows the age of its last poll and comparison instead, and lags by as long as one is overdue.
It exits with 3 for a gap or a damaged destination table; with --max-lag, also for more lag, or if capture has stopped.
With TABLE, it lists only those tables, and --max-lag judges only their lag.`,
		Example: `  lsnflow status
  lsnflow status dbo.Orders 'sales.*'
  lsnflow status --max-lag 5m
  lsnflow status --json | jq .stalled`,
	}
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		if command.Flags().Changed("max-lag") && maxLag <= 0 {
			return fault.Settings("--max-lag takes a time above zero, such as 5m")
		}
		tables, err := match.Tables("TABLE", args)
		if err != nil {
			return err
		}
		return a.status(ctx, tables, asJSON, maxLag)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print the status as JSON")
	command.Flags().DurationVar(&maxLag, "max-lag", 0, "exit with 3 if a stage lags by more than this, such as 5m")
	return command
}

func (a *app) status(ctx context.Context, tables match.List, asJSON bool, maxLag time.Duration) error {
	if err := a.settings.Require(config.Kafka); err != nil {
		return err
	}
	s, err := a.survey(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	result, err := status.Read(ctx, s).Only(tables)
	if err != nil {
		return err
	}
	if err := a.printResult(ctx, result, asJSON); err != nil {
		return err
	}
	return result.Err(maxLag)
}
