package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/inspect/parked"
)

func (a *app) parkedCommand() *cobra.Command {
	var retry, asJSON bool
	command := &cobra.Command{
		Use:   "parked",
		Short: "List the rows that were set aside, or publish them again",
		Long: `Lists the rows that were too large to publish, and those that the destination refused.
A retry publishes each row as the source has it now, so it never overwrites newer data.
Needs LSNFLOW_KAFKA_BROKERS and LSNFLOW_REGISTRY_URL, and LSNFLOW_DEST_URL for the destination's rows.`,
		Example: `  lsnflow parked
  lsnflow parked --retry`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error { return a.parked(ctx, retry, asJSON) }),
	}
	command.Flags().BoolVar(&retry, "retry", false, "ask the producer to publish the rows again")
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each row")
	return command
}

func (a *app) parked(ctx context.Context, retry, asJSON bool) (err error) {
	c := parked.Config{Retry: retry}
	if c.Pipeline, c.Cluster, err = a.connectPipeline(ctx); err != nil {
		return err
	}
	defer c.Cluster.Close()
	if a.settings.DestURL == "" {
		a.logger.Warn("LSNFLOW_DEST_URL is not set, so rows that a destination refused are not listed")
	} else {
		if c.Destination, err = a.openDestination(ctx); err != nil {
			return err
		}
		defer func() { _ = c.Destination.Close() }()
	}
	if asJSON {
		return parked.Each(ctx, c, func(row parked.Row) error { return a.printJSON(row) })
	}
	printer := parked.NewPrinter(a.stdout)
	if err := parked.Each(ctx, c, printer.Print); err != nil {
		return err
	}
	return printer.Finish(retry)
}
