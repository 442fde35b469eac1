package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/remove"
)

func (a *app) removeCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "remove",
		Short: "List a stopped pipeline's topics, subjects, groups and bookkeeping rows, or delete them",
		Long: `Lists what the pipeline owns in Kafka, in the registry, and in the bookkeeping of the destination if one is configured.
With --yes it deletes all that, which cannot be undone. It refuses while a worker runs, and is safe to repeat.

It leaves your tables, the source, and whatever another pipeline uses. The pipeline's memory of withheld and redacted
columns goes with its state, so read the list first.`,
		Example: `  lsnflow remove
  lsnflow remove --yes`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error { return a.remove(ctx, yes) }),
	}
	command.Flags().BoolVar(&yes, "yes", false, "delete what is listed")
	return command
}

func (a *app) remove(ctx context.Context, yes bool) (err error) {
	var c remove.Config
	if c.Pipeline, c.Cluster, err = a.connectPipeline(ctx); err != nil {
		return err
	}
	defer c.Cluster.Close()
	if a.settings.DestURL != "" {
		if c.Destination, err = a.openDestination(ctx); err != nil {
			return err
		}
		defer func() { _ = c.Destination.Close() }()
	}
	removal, err := remove.Find(ctx, c)
	if err != nil {
		return err
	}
	if err := removal.WriteText(a.stdout); err != nil || removal.IsEmpty() {
		return err
	}
	if err := removal.CheckStopped(); err != nil {
		return err
	}
	if !yes {
		_, err = fmt.Fprintln(a.stdout, "\nNothing was deleted. To delete what the pipeline owns, add --yes.")
		return err
	}
	if err := removal.Delete(ctx); err != nil {
		return fault.Prefix("the removal is not finished, and running it again goes on with it", err)
	}
	_, err = fmt.Fprintf(a.stdout, "\nPipeline %s is removed.\n", c.Pipeline)
	return err
}
