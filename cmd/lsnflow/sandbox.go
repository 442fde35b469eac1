package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/demo"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/sandbox"
	"github.com/lsnflow/lsnflow/internal/sqlscript"
)

const sandboxHeader = "# Written by lsnflow sandbox, which replaces this file each time it starts.\n"

func (a *app) sandboxCommand() *cobra.Command {
	var path string
	var scripts []string
	command := &cobra.Command{
		Use:   "sandbox --env-file FILE [--init FILE.sql]",
		Short: "Run an embedded SQL Server stand-in, Kafka and schema registry",
		Long: `Starts a SQL Server stand-in with an empty database, a Kafka broker and a schema registry on free
loopback ports, writes their settings to FILE, and runs until stopped. All data is held in memory.
With --init it first runs your script, such as one from Management Studio's Generate Scripts.
docs/start/sandbox.md lists the T-SQL that the stand-in runs.`,
		Example: `  lsnflow sandbox --env-file sandbox.env
  lsnflow sandbox --env-file sandbox.env --init shop.sql
  lsnflow doctor --env-file sandbox.env   # in another terminal`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error { return a.sandbox(ctx, path, scripts) }),
	}
	// This hides the flag that the other commands read their settings from.
	command.Flags().Var((*config.FileFlag)(&path), "env-file", "write the servers' settings to `FILE`")
	command.Flags().StringArrayVar(&scripts, "init", nil, "run the T-SQL in `FILE` before the settings are written; repeat it for more files")
	command.AddCommand(a.sandboxSQLCommand())
	return command
}

func (a *app) sandbox(ctx context.Context, path string, scriptPaths []string) error {
	if path == "" {
		return fault.Settings("sandbox needs --env-file FILE, to write its settings to")
	}
	if !replaceable(path) {
		return fault.Settings("--env-file: %s exists, and sandbox did not write it", path).Fix("name another file")
	}
	var scripts []*sqlscript.Script
	for _, scriptPath := range scriptPaths {
		script, err := sqlscript.Read(scriptPath)
		if err != nil {
			return err
		}
		scripts = append(scripts, script)
	}
	servers, err := sandbox.Start()
	if err != nil {
		return err
	}
	defer servers.Close()
	if scripts != nil {
		if servers.SourceURL, err = a.initSandbox(ctx, servers.SourceURL, scripts); err != nil {
			return err
		}
	}
	if a.settings.SourceURL != "" {
		a.logger.Warn("the environment sets LSNFLOW_SOURCE_URL, which wins over --env-file; unset it where you run the other commands")
	}
	if err := writeWhole(path, sandboxHeader+config.FormatEnvFile(demo.Environment(servers))); err != nil {
		return fault.Settings("--env-file: %w", err).Fix("name a file in a folder that you can write to")
	}
	fmt.Fprintf(a.stdout, "The sandbox is ready; other commands reach it with --env-file %s. Ctrl-C stops it.\n", path)
	<-ctx.Done()
	return nil
}

// initSandbox returns the URL of the database that the scripts filled.
func (a *app) initSandbox(ctx context.Context, sourceURL string, scripts []*sqlscript.Script) (string, error) {
	session, err := sqlscript.Connect(ctx, sourceURL)
	if err != nil {
		return "", err
	}
	defer session.Close()
	session.Results, session.Notes = a.stdout, a.stderr
	database, err := session.Init(ctx, scripts)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(a.stdout, "The source is the database %s. Tables: %d.\n", database.Name, database.Tables)
	return database.URL, nil
}

// replaceable protects a user's own settings, which the same flag names on every other command.
func replaceable(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return true // writing gives the reason, if there is one
	}
	if !info.Mode().IsRegular() {
		return false
	}
	text, err := os.ReadFile(path)
	return err == nil && (len(text) == 0 || strings.HasPrefix(string(text), sandboxHeader))
}

// writeWhole makes the file appear complete or not at all, and readable by its owner alone.
func writeWhole(path, text string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".lsnflow-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
