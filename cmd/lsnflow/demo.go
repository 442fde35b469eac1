package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/demo"
	"github.com/lsnflow/lsnflow/internal/inspect/web"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source/enable"
)

// The demo's page takes any free port, and moves faster than one that watches a real source.
const (
	demoPageAddr  = "127.0.0.1:0"
	demoPageEvery = 2 * time.Second
)

func (a *app) demoCommand() *cobra.Command {
	var (
		keep    bool
		capture string
	)
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run the whole pipeline on embedded servers, and check the result",
		Long: `Loads a generated customer table from a SQL Server stand-in through Kafka into SQLite, changes it,
and compares the two ends. It needs nothing installed, and reaches none of the servers in your settings.`,
		Example: `  lsnflow demo
  lsnflow demo --capture trigger
  lsnflow demo --keep`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error {
			// The demo tells its own story, so the workers speak only of trouble, unless debugging was asked for.
			quiet := *a.settings
			if quiet.LogLevel == "info" {
				quiet.LogLevel = "warn"
			}
			logger := quiet.Logger(a.stderr)
			return demo.Run(ctx, demo.Config{
				Out: a.stdout, Logger: logger, Keep: keep, Program: os.Args[0], Capture: rules.Method(capture), Enable: enableForDemo,
				ServePage: func(ctx context.Context, settings *config.Settings, set *rules.Set, listening func(url string)) error {
					viewer := &app{settings: settings, rules: set, logger: logger}
					return viewer.serveUI(ctx, web.Config{Addr: demoPageAddr, Every: demoPageEvery}, listening)
				},
			})
		}),
	}
	command.Flags().BoolVar(&keep, "keep", false, "leave the pipeline running with traffic and its status page, and print commands to try")
	command.Flags().StringVar(&capture, "capture", string(rules.CDC), "find the changes by `METHOD`: cdc, tracking, trigger, column or compare")
	return command
}

// enableForDemo asks nothing, since the only application on that table is the demo.
func enableForDemo(ctx context.Context, sourceURL string, tables match.List, set *rules.Set, done func(what string)) error {
	_, err := enable.Apply(ctx, sourceURL, enable.Request{Tables: tables, Rules: set}, func([]string) error { return nil }, done)
	return err
}
