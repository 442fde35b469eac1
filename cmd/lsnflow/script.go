package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mattn/go-isatty"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/source/enable"
)

func tableArguments(command string, arguments []string) (match.List, error) {
	var tables []string
	for _, argument := range arguments {
		tables = append(tables, match.SplitList(argument)...)
	}
	if len(tables) == 0 {
		return nil, fault.Settings("%s needs a table, such as sales.Orders or 'sales.*'", command)
	}
	return match.Tables(command, tables)
}

func (a *app) printScript(ctx context.Context, job enable.Job) error {
	script, err := job.Prepare(ctx, a.settings.SourceURL)
	if err != nil {
		return err
	}
	text, err := script.Text()
	if err == nil {
		_, err = io.WriteString(a.stdout, text)
	}
	return cmp.Or(err, script.Refused())
}

func (a *app) applyScript(ctx context.Context, job enable.Job, yes bool) error {
	confirm := func(warning []string) error {
		fmt.Fprintln(a.stderr, strings.Join(warning, "\n"))
		if yes || !isatty.IsTerminal(os.Stdin.Fd()) {
			return nil
		}
		return askToGoOn(ctx, os.Stdin, a.stderr)
	}
	notes, err := enable.Apply(ctx, a.settings.SourceURL, job, confirm, func(what string) { fmt.Fprintln(a.stdout, "done:", what) })
	for _, note := range notes {
		fmt.Fprintln(a.stdout, note)
	}
	return err
}

// askToGoOn takes anything but a yes for a no, and so does an interrupt.
func askToGoOn(ctx context.Context, in io.Reader, out io.Writer) error {
	fmt.Fprint(out, "Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return fault.Settings("nothing was changed, as the answer was not yes").Fix("answer y, or add --yes")
}
