package main

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/internal/version"
)

// app is what every command shares.
type app struct {
	environ            []string
	stdout, stderr     io.Writer
	envFile, tableFile string

	// settings, rules and logger are ready when a function given to action runs.
	settings *config.Settings
	rules    *rules.Set
	logger   *slog.Logger
	// started tells a command's errors from cobra's, which are all about usage.
	started bool
}

// commands holds each command's constructor, which is in the file of its name.
var commands = []func(*app) *cobra.Command{
	(*app).changesCommand, (*app).consumeCommand, (*app).demoCommand, (*app).disableCommand, (*app).doctorCommand,
	(*app).enableCommand, (*app).healthCommand, (*app).parkedCommand, (*app).planCommand,
	(*app).produceCommand, (*app).removeCommand, (*app).resyncCommand, (*app).sandboxCommand, (*app).statusCommand,
	(*app).tailCommand, (*app).uiCommand, (*app).verifyCommand,
}

func (a *app) execute(ctx context.Context, args []string) error {
	root := &cobra.Command{
		Use:   "lsnflow",
		Short: "Change data capture from SQL Server, MySQL and MariaDB to Kafka, and on to tables",
		Long: `lsnflow publishes the changes of SQL Server, MySQL or MariaDB to Kafka, and applies them to destination tables.
It reads the database's log, which is CDC or the binlog, and can also poll tables without one.
To see it work, with nothing installed, run: lsnflow demo

Settings are LSNFLOW_ variables, from the environment or --env-file; docs/reference/settings.md lists them.
Options of single tables go in a file for --config; see docs/reference/table-file.md.
Exit codes: 0 done; 1 failed, a restart may help; 2 wrong usage or settings; 3 needs a person.`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("lsnflow {{.Version}}\n")
	root.PersistentFlags().Var((*config.FileFlag)(&a.envFile), "env-file", "read settings from `FILE`; the environment wins")
	root.PersistentFlags().Var((*config.FileFlag)(&a.tableFile), "config", "read keys, redactions and names of tables from the YAML `FILE`")
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	root.SetArgs(append([]string{}, args...)) // with nil, cobra would read os.Args
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	command, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		return fault.Settings("%s\nRun '%s --help' for usage.", strings.TrimSpace(err.Error()), command.CommandPath())
	}
	return err
}

// action returns a command's RunE, which loads the settings, compiles their rules and then calls do.
func (a *app) action(do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return a.workerAction(func(ctx context.Context, args []string) (err error) {
		if a.rules, err = a.settings.Rules(); err != nil {
			return err
		}
		return do(ctx, args)
	})
}

// workerAction is action for a worker, which compiles the rules itself.
func (a *app) workerAction(do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) (err error) {
		a.started = true
		if a.settings, err = config.Load(a.environ, a.envFile); err != nil {
			return err
		}
		a.logger = a.settings.Logger(a.stderr)
		if err := a.settings.UseTableFile(a.tableFile); err != nil {
			return err
		}
		for _, warning := range a.settings.Warnings {
			a.logger.Warn(warning.Error())
		}
		ctx, stop := stall.Start(command.Context(), time.Duration(a.settings.StallTimeout), a.logger)
		defer stop()
		return do(ctx, args)
	}
}
