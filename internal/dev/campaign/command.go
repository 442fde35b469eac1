//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// lsnflow prepares a command that has only the given settings, and that the terminal's signals do not reach.
func lsnflow(ctx context.Context, binary string, settings []string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, binary, args...)
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LSNFLOW_") })
	command.Env = append(command.Env, settings...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command
}

// runCommand runs a command that needs only Kafka as an operator would: again if it exits 1.
func (c *campaign) runCommand(ctx context.Context, args ...string) error {
	settings := []string{
		"LSNFLOW_PIPELINE=" + pipelineName, "LSNFLOW_KAFKA_BROKERS=" + strings.Join(c.servers.brokers, ","),
		"LSNFLOW_REGISTRY_URL=" + c.servers.registry.URL(),
	}
	name := "lsnflow " + strings.Join(args, " ")
	return await(ctx, name, func() error {
		command := lsnflow(ctx, c.servers.binary, settings, args...)
		output, err := command.CombinedOutput()
		if leak := findSecret("the output of "+name, output); leak != nil {
			c.fail(leak)
		}
		if err == nil {
			return nil
		}
		err = fmt.Errorf("%s: %w: %s", name, err, output)
		if command.ProcessState.ExitCode() != 1 {
			c.fail(err)
		}
		return err
	})
}
