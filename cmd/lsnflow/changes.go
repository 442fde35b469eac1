package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect/changes"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
)

type changesFlags struct {
	from, to  string
	net, json bool
	wait      time.Duration
	waitGiven bool
}

func (a *app) changesCommand() *cobra.Command {
	var flags changesFlags
	command := &cobra.Command{
		Use:   "changes TABLE",
		Short: "Read a table's changes, old values included, straight from the source",
		Long: `Prints the changes that the source's log still holds for a table, oldest first.
A polled table has none.
Needs only LSNFLOW_SOURCE_URL. With LSNFLOW_KAFKA_BROKERS, it also keeps back the
columns, values and rows that the pipeline does.

--from and --to take an LSN or a time, and both are included. A time without a
zone is the server's.`,
		Example: `  lsnflow changes dbo.Orders
  lsnflow changes dbo.Orders --from '2026-01-05 09:00' --to '2026-01-05 09:30'
  lsnflow changes dbo.Orders --from 0000002a:00000f10:0003 --net --json`,
		Args:   cobra.ExactArgs(1),
		PreRun: func(command *cobra.Command, _ []string) { flags.waitGiven = command.Flags().Changed("wait") },
		RunE:   a.action(func(ctx context.Context, args []string) error { return a.changes(ctx, args[0], flags) }),
	}
	command.Flags().StringVar(&flags.from, "from", "", "start at this `TIME` or LSN (default the oldest change)")
	command.Flags().StringVar(&flags.to, "to", "", "end at this `TIME` or LSN (default now)")
	command.Flags().BoolVar(&flags.net, "net", false, "print one change for each key: what it went from and to")
	command.Flags().BoolVar(&flags.json, "json", false, "print one JSON object a line")
	command.Flags().DurationVar(&flags.wait, "wait", 0, "how long to wait for capture to reach the present (default 12s, or 1m on Azure SQL Database)")
	return command
}

func (a *app) changes(ctx context.Context, table string, flags changesFlags) (err error) {
	query := source.Query{Logger: a.logger}
	if flags.waitGiven {
		query.Wait = &flags.wait
	}
	if query.From, err = pointFlag("--from", flags.from); err != nil {
		return err
	}
	if query.To, err = pointFlag("--to", flags.to); err != nil {
		return err
	}
	if err := a.settings.Require(config.Source); err != nil {
		return err
	}
	state, err := a.stateIfConfigured(ctx)
	if err != nil {
		return err
	}
	// The command names its table, so only the rules about columns and rows hold.
	anyTable := *a.rules
	anyTable.Filter = match.Filter{}
	guard := withhold.New(state, &anyTable)
	src, err := drivers.Connect(ctx, a.settings.SourceURL, drivers.Options{})
	if err != nil {
		return err
	}
	defer src.Database.Close()

	var printer changes.Printer = changes.NewTablePrinter(a.stdout)
	if flags.json {
		printer = changes.NewJSONPrinter(a.stdout)
	}
	printed := false
	show := func(change changes.Change) error {
		printed = true
		return printer.Print(change)
	}
	read := func(handle func(changes.Change) error) error {
		return changes.Read(ctx, src, reconcile.Captures(state, a.rules), table, guard, query, handle)
	}
	if flags.net {
		err = changes.ReadNet(ctx, read, show)
	} else {
		err = read(show)
	}
	if err == nil && !printed {
		a.logger.Info("no changes in that range")
	}
	return cmp.Or(err, printer.Flush())
}

// stateIfConfigured returns an empty state unless the settings name the brokers.
func (a *app) stateIfConfigured(ctx context.Context) (*control.State, error) {
	if len(a.settings.KafkaBrokers) == 0 {
		return new(control.State), nil
	}
	pipeline, cluster, err := a.connectPipeline(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w\nKafka holds the list of withheld columns; to go by the settings alone, unset LSNFLOW_KAFKA_BROKERS", err)
	}
	defer cluster.Close()
	return pipeline.ReadSettledState(ctx, cluster)
}

// pointFlag returns nil for a flag that was not given.
func pointFlag(name, text string) (*source.Point, error) {
	if text == "" {
		return nil, nil
	}
	point, err := source.ParsePoint(text)
	if err != nil {
		return nil, fault.Settings("%s: %w", name, err)
	}
	return &point, nil
}
