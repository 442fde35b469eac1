package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/plan"
)

func (a *app) planCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "plan",
		Short: "List the topics, subjects, ACLs and destination DDL that a run needs",
		Long: `Lists what a Kafka team and a destination's owner are asked for, and each table's capture. It changes nothing.
The tables come from LSNFLOW_SOURCE_URL or, without it, from what the pipeline has published.
It needs no access to Kafka. The DDL needs LSNFLOW_DEST_URL.`,
		Example: `  lsnflow plan
  lsnflow plan --json | jq -r '.topics[].name'
  lsnflow plan --json | jq -r '.destination.ddl[] + ";"'`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error { return a.plan(ctx, asJSON) }),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the plan as JSON")
	return command
}

func (a *app) plan(ctx context.Context, asJSON bool) error {
	if len(a.settings.KafkaBrokers) == 0 {
		if err := a.settings.Require(config.Source); err != nil {
			return err
		}
	}
	s, err := a.survey(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := firstMistake(s); err != nil && a.settings.TableFile != "" {
		return err
	}
	p, err := plan.New(ctx, s)
	if err != nil {
		return err
	}
	return a.printResult(ctx, p, asJSON)
}

// firstMistake finds a setting that does not fit the source's tables. The plan only notes it, unless it checks a table file.
func firstMistake(s *inspect.Survey) error {
	if errors.Is(s.ExclusionsErr, fault.ErrSettings) {
		return s.ExclusionsErr
	}
	for _, t := range s.Tables {
		if errors.Is(t.Problem, fault.ErrSettings) {
			return t.Problem
		}
	}
	return nil
}
