package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect/verify"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
)

// slowestBarrier outlasts the five minutes after which capture marks an idle database, for a login that has no other sign.
const slowestBarrier = 6 * time.Minute

func (a *app) verifyCommand() *cobra.Command {
	var (
		settings verify.Config
		asJSON   bool
	)
	command := &cobra.Command{
		Use:   "verify [TABLE...]",
		Short: "Compare the destination with the source, row by row",
		Long: `Names the rows that are missing, extra or different at the destination, by key
and column. Nothing pauses, and the workers may be running or stopped: a row
that only lags is not a difference. Needs the consumer's settings and
LSNFLOW_SOURCE_URL.

Exits 0 if all is equal, 3 on a difference or a problem such as a gap, and 1 if
some rows cannot be judged yet, as during a load, or wait for a polled table's
next comparison. --repair queues the keys that differ or wait, and exits 0 if
every row was judged and no wrong row is beyond repair.`,
		Example: `  lsnflow verify
  lsnflow verify dbo.Orders 'sales.*' --rows-per-second 5000
  lsnflow verify --repair`,
	}
	command.RunE = a.action(func(ctx context.Context, args []string) (err error) {
		if !command.Flags().Changed("rows-per-second") {
			settings.RowsPerSecond = int(a.settings.LoadRowsPerSecond)
		}
		if settings.RowsPerSecond < 0 || settings.MostListed < 0 || settings.Wait < 0 {
			return fault.Settings("--rows-per-second, --list and --wait cannot be negative")
		}
		if settings.Tables, err = match.Tables("TABLE", args); err != nil {
			return err
		}
		return a.verify(ctx, settings, asJSON)
	})
	flags := command.Flags()
	flags.BoolVar(&settings.Repair, "repair", false, "queue the keys of the rows that differ for republishing")
	flags.BoolVar(&asJSON, "json", false, "print the report as JSON")
	flags.IntVar(&settings.RowsPerSecond, "rows-per-second", 0, "read at most `N` source rows a second (default LSNFLOW_LOAD_ROWS_PER_SECOND)")
	flags.IntVar(&settings.MostListed, "list", 100, "name at most `N` differences for each table; all are counted and repaired")
	flags.DurationVar(&settings.Wait, "wait", slowestBarrier, "how long to wait for capture, a replica, or a lock in either database")
	return command
}

func (a *app) verify(ctx context.Context, c verify.Config, asJSON bool) (err error) {
	if err := a.settings.Require(config.Source, config.Kafka, config.Destination); err != nil {
		return err
	}
	c.Rules = a.rules
	if c.Source, err = drivers.Connect(ctx, a.settings.SourceURL, drivers.Options{Impatient: true}); err != nil {
		return err
	}
	defer c.Source.Database.Close()
	if c.Pipeline, c.Cluster, err = a.connectPipeline(ctx); err != nil {
		return err
	}
	defer c.Cluster.Close()
	c.Destination, err = a.openDestination(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = c.Destination.Close() }()

	c.Logger = a.logger
	c.Progress = a.stderr
	c.Finished = func(table *verify.TableReport) {
		if !asJSON {
			fmt.Fprint(a.stdout, table.Text())
		}
	}
	report, err := verify.Run(ctx, c)
	if err != nil && ctx.Err() != nil {
		return errors.New("stopped before every table was compared")
	} else if err != nil {
		return err
	}
	if asJSON {
		if err := a.printJSON(report); err != nil {
			return err
		}
	} else {
		fmt.Fprint(a.stdout, report.Total.Text())
	}
	return report.Outcome(c.Repair, a.logger)
}
