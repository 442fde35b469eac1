package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/sqlscript"
)

func (a *app) sandboxSQLCommand() *cobra.Command {
	var path, scriptPath string
	command := &cobra.Command{
		Use:   "sql --env-file FILE {STATEMENT | --file FILE.sql}",
		Short: "Run T-SQL in a running sandbox, and print the results",
		Long: `Runs a statement or a script in the sandbox that wrote FILE, and stops after the first batch that fails.
It reaches no other server: it takes the address from FILE alone, whatever the environment says.`,
		Example: `  lsnflow sandbox sql --env-file sandbox.env "UPDATE dbo.Orders SET total = 12.50 WHERE id = 7"
  lsnflow sandbox sql --env-file sandbox.env --file changes.sql`,
		RunE: a.action(func(ctx context.Context, args []string) error { return a.sandboxSQL(ctx, path, scriptPath, args) }),
	}
	// This hides the flag whose settings give way to the environment's.
	command.Flags().Var((*config.FileFlag)(&path), "env-file", "the `FILE` that the sandbox wrote")
	command.Flags().Var((*config.FileFlag)(&scriptPath), "file", "run the script in `FILE`, with its GO lines")
	return command
}

func (a *app) sandboxSQL(ctx context.Context, path, scriptPath string, args []string) error {
	script, err := chooseScript(scriptPath, args)
	if err != nil {
		return err
	}
	session, err := connectSandbox(ctx, path)
	if err != nil {
		return err
	}
	defer session.Close()
	session.Results, session.Notes, session.Counts = a.stdout, a.stderr, true
	return session.Run(ctx, script)
}

func chooseScript(path string, args []string) (*sqlscript.Script, error) {
	switch {
	case path != "" && len(args) == 0:
		return sqlscript.Read(path)
	case path == "" && len(args) == 1:
		return sqlscript.Parse("the T-SQL", args[0])
	}
	return nil, fault.Settings("sandbox sql takes either one statement, in quotes, or --file FILE.sql")
}

func connectSandbox(ctx context.Context, path string) (*sqlscript.Session, error) {
	const start = "start one with: lsnflow sandbox --env-file FILE"
	if path == "" {
		return nil, fault.Settings("sandbox sql needs --env-file FILE, the file that a running sandbox wrote").Fix(start)
	}
	if _, err := os.Stat(path); err == nil && !replaceable(path) {
		return nil, fault.Settings("--env-file: sandbox did not write %s, and sandbox sql reaches only a sandbox", path).Fix(start)
	}
	settings, err := config.Load(nil, path)
	if err != nil {
		return nil, err
	}
	session, err := sqlscript.Connect(ctx, settings.SourceURL)
	if err != nil {
		return nil, fault.Settings("--env-file %s: %w", path, err).Fix(start)
	}
	return session, nil
}
