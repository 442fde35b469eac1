package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source/enable"
	"github.com/lsnflow/lsnflow/schema"
)

func (a *app) enableCommand() *cobra.Command {
	var (
		request      enable.Request
		dropOld, yes bool
	)
	command := &cobra.Command{
		Use:   "enable TABLE...",
		Short: "Set tables up for capture, or write the SQL for a DBA",
		Long: `On MySQL and MariaDB it needs --print, and writes the binlog's settings and the least grants. Any user can ask for that.

On SQL Server, it sets up what each table's capture in the table file needs: CDC by default, Change Tracking, or a trigger with its log.
It is safe to repeat, and a repeat mends a trigger or a log. Before it creates a trigger, it says what that does to applications.
It needs an administrator's login in LSNFLOW_SOURCE_URL; --print needs no rights, except SELECT for a trigger, and adds the least grants.
It refuses a table that would stop the producer, so give it the producer's settings for tables, columns and keys.
A refused table that is named in full stops the command before any change. Of those that a wildcard names, it enables what it
can, and ends with an error that lists the rest.

With CDC, after an ALTER TABLE that added a column, it adds a second capture instance, to which the producer moves by itself.
A column that the first one left out stays out, unless --column names it.
--drop-old then drops the first, if this pipeline has moved. It cannot know about other readers of that instance.`,
		Example: `  lsnflow enable dbo.Orders dbo.Customers
  lsnflow enable 'sales.*' --user lsnflow
  lsnflow enable dbo.Orders --config tables.yaml --yes
  lsnflow enable dbo.Orders --print > enable.sql
  lsnflow enable dbo.Orders --drop-old
  lsnflow enable 'shop.*' --print --user 'lsnflow@10.0.%'`,
		RunE: a.action(func(ctx context.Context, tables []string) error { return a.enable(ctx, tables, request, dropOld, yes) }),
	}
	flags := command.Flags()
	flags.BoolVar(&request.Print, "print", false, "write the SQL instead of running it")
	flags.BoolVar(&yes, "yes", false, "do not ask before creating a trigger")
	flags.StringVar(&request.User, "user", "", "give the least grants to the login `NAME`, or to MySQL's account NAME@HOST")
	flags.StringVar(&request.Role, "role", "", "gate CDC's query functions by the database role `NAME`")
	flags.StringVar(&request.Filegroup, "filegroup", "", "put the change tables in the filegroup `NAME`")
	flags.StringArrayVar(&request.Columns, "column", nil, "also capture the column `NAME`, which the present capture instance left out")
	flags.BoolVar(&dropOld, "drop-old", false, "drop the older of two capture instances, if the pipeline has left it")
	return command
}

func (a *app) enable(ctx context.Context, arguments []string, request enable.Request, dropOld, yes bool) (err error) {
	var errs [2]error
	request.Tables, errs[0] = tableArguments("enable", arguments)
	request.Rules = a.rules
	if !request.Print {
		errs[1] = a.settings.Require(config.Source)
	}
	if err = errors.Join(errs[:]...); err == nil && dropOld {
		request.DropOld, err = a.pipelineReads(ctx)
	}
	if err != nil {
		return err
	}
	request.ReadsDefaults = schema.Mode(a.settings.SchemaMode) == schema.Debezium
	if request.Print {
		return a.printScript(ctx, request)
	}
	return a.applyScript(ctx, request, yes)
}

// pipelineReads returns the capture instances that the committed state has as being read.
func (a *app) pipelineReads(ctx context.Context) (*enable.Reader, error) {
	pipeline, cluster, err := a.connectPipeline(ctx)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	state, err := pipeline.ReadSettledState(ctx, cluster)
	if err != nil {
		return nil, err
	}
	reader := &enable.Reader{Pipeline: string(pipeline)}
	for _, t := range state.Tables {
		if t.Phase != control.Retired {
			reader.Instances = append(reader.Instances, t.Recording)
		}
	}
	return reader, nil
}
