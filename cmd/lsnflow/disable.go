package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source/enable"
)

func (a *app) disableCommand() *cobra.Command {
	var (
		methods        []string
		printOnly, yes bool
	)
	command := &cobra.Command{
		Use:   "disable TABLE...",
		Short: "Undo enable, or write the SQL for a DBA",
		Long: `On SQL Server, removes what enable sets up under the same settings: a table's capture instances, its Change Tracking, or lsnflow's
trigger and log. It first says what will go, and asks at a terminal. It is safe to repeat.
The database's own CDC and Change Tracking stay on, and users keep their grants. MySQL and MariaDB have nothing to remove.

--capture names the method to remove, whoever set it up. A table that is set up for several needs it.
The log of a dropped table goes by its own name.`,
		Example: `  lsnflow disable dbo.Orders
  lsnflow disable dbo.Orders --capture trigger
  lsnflow disable 'sales.*' --print > disable.sql`,
		RunE: a.action(func(ctx context.Context, arguments []string) error {
			removal, err := a.removal(arguments, methods)
			if err != nil {
				return err
			}
			if printOnly {
				return a.printScript(ctx, removal)
			}
			return a.applyScript(ctx, removal, yes)
		}),
	}
	flags := command.Flags()
	flags.StringSliceVar(&methods, "capture", nil, "remove only the setup of `METHOD`: cdc, tracking or trigger")
	flags.BoolVar(&printOnly, "print", false, "write the T-SQL instead of running it")
	flags.BoolVar(&yes, "yes", false, "do not ask")
	return command
}

func (a *app) removal(arguments, methods []string) (enable.Removal, error) {
	tables, err := tableArguments("disable", arguments)
	removal := enable.Removal{Tables: tables, Rules: a.rules}
	problems := []error{err, a.settings.Require(config.Source)}
	for _, name := range methods {
		if !slices.Contains(enable.Removable, rules.Method(name)) {
			problems = append(problems, fault.Settings("--capture %s is no method that leaves something at the source", name).
				Fix("name cdc, tracking or trigger"))
		}
		removal.Methods = append(removal.Methods, rules.Method(name))
	}
	return removal, errors.Join(problems...)
}
