package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/telemetry"
)

type consumeFlags struct {
	workerFlags
	adopt            bool
	rebuild, convert []string
}

func (a *app) consumeCommand() *cobra.Command {
	var flags consumeFlags
	command := &cobra.Command{
		Use:   "consume",
		Short: "Apply the events in Kafka to the destination's tables",
		Long: `Creates the tables that the destination lacks, and applies events to them, until stopped.
Needs LSNFLOW_KAFKA_BROKERS, LSNFLOW_REGISTRY_URL and LSNFLOW_DEST_URL.`,
		Example: `  lsnflow consume --env-file lsnflow.env
  lsnflow consume --env-file lsnflow.env --once --timeout 10m --json
  lsnflow consume --env-file lsnflow.env --once --rebuild dbo.Orders`,
		Args: cobra.NoArgs,
		RunE: a.workerAction(func(ctx context.Context, _ []string) error {
			return a.runWorker(ctx, telemetry.Consumer, flags.workerFlags, func(ctx context.Context) error { return a.consume(ctx, flags) })
		}),
	}
	flags.addTo(command, "apply all that was published before the start, and exit")
	command.Flags().BoolVar(&flags.adopt, "adopt", false, "accept the rows in tables that have no checkpoint as current")
	command.Flags().StringArrayVar(&flags.rebuild, "rebuild", nil, "fill `TABLE` again from Kafka, emptying it first if it is a mirror; may be repeated")
	command.Flags().StringArrayVar(&flags.convert, "convert", nil, "give `TABLE` the mode or the track that the table file now names, in place; may be repeated")
	return command
}

func (a *app) consume(ctx context.Context, flags consumeFlags) error {
	config, err := a.settings.Consumer()
	if err != nil {
		return err
	}
	config.Once = flags.once
	config.Adopt = flags.adopt
	config.Logger = a.logger
	if config.Rebuild, err = tablesOf("--rebuild", flags.rebuild); err != nil {
		return err
	}
	if config.Convert, err = tablesOf("--convert", flags.convert); err != nil {
		return err
	}
	summary, err := consumer.Run(ctx, config)
	if err != nil {
		return err
	}
	if flags.json {
		return a.printJSON(summary)
	}
	line := fmt.Sprintf("applied: %d events, %d commits", summary.Events, summary.Commits)
	if config.Consistency == consumer.TransactionConsistency {
		line += fmt.Sprintf("; at cut %d, LSN %s", summary.Cut, summary.LSN)
	}
	_, err = fmt.Fprintln(a.stdout, line)
	return err
}

// tablesOf splits the lists that a flag was given.
func tablesOf(flag string, lists []string) (all []string, err error) {
	for _, list := range lists {
		tables := match.SplitList(list)
		if len(tables) == 0 {
			return nil, fault.Settings("%s needs a table, such as sales.Orders", flag)
		}
		all = append(all, tables...)
	}
	return all, nil
}
