package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The benchmark runs itself again for work that needs a process of its own.
const (
	roleVariable   = "BENCH_ROLE"
	sourceVariable = "BENCH_SOURCE"
	queryVariable  = "BENCH_QUERY"
	serveRole      = "serve"
	scanRole       = "scan"
)

// cost is what a process took. Linux starts a child's peak at its parent's, so this process must stay small.
type cost struct {
	wall, cpu time.Duration
	peakMiB   float64
}

func (c cost) rate(count int) float64 { return float64(count) / c.wall.Seconds() }

// microsEach returns the CPU time for each of count things.
func (c cost) microsEach(count int) float64 { return float64(c.cpu.Microseconds()) / float64(count) }

// command returns a command that ctx stops with SIGTERM, and that none of the caller's own lsnflow settings reach.
func command(ctx context.Context, variables []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LSNFLOW_") }), variables...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

func self(ctx context.Context, role string, variables ...string) *exec.Cmd {
	return command(ctx, append(variables, roleVariable+"="+role), "/proc/self/exe")
}

// output runs cmd. Its error has the end of what cmd wrote to standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, ending(stderr.Bytes()))
	}
	return strings.TrimSpace(string(text)), nil
}

func ending(text []byte) []byte { return text[max(0, len(text)-2000):] }

// timed is output, with the cost of the whole process.
func timed(cmd *exec.Cmd) (string, cost, error) {
	began := time.Now()
	text, err := output(cmd)
	if err != nil {
		return "", cost{}, err
	}
	state := cmd.ProcessState
	return text, cost{wall: time.Since(began), cpu: state.UserTime() + state.SystemTime(), peakMiB: peakMiB(state)}, nil
}

// await calls done at an interval, until it reports true or fails.
func await(ctx context.Context, what string, interval, limit time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("waited %s for %s", limit, what))
	defer cancel()
	for {
		if finished, err := done(); finished || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(interval):
		}
	}
}
