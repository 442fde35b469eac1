//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	checkout = "../.."
	// stepPatience only ends a step that hangs. The first step compiles lsnflow.
	stepPatience = 5 * time.Minute
	endOfStep    = "-- end of step --"
)

var (
	// tutorialStep matches a block of commands, and the block of output that may follow it.
	tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")
	pageAddress  = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`)
	varying      = regexp.MustCompile(strings.Join([]string{
		`\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:\d\d)?`, // a time
		`\b[\d.]+(ms|s)\b`,                    // an age
		`[0-9a-f]{8}:[0-9a-f]{8}:[0-9a-f]{4}`, // an LSN
		`cut[ =]\d+`,
		`consumer\.\w+`, // a group
		pageAddress.String(),
	}, "|"))
)

func TestTheTutorialRunsAsWritten(t *testing.T) {
	page, err := os.ReadFile(checkout + "/docs/start/tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	steps := tutorialStep.FindAllStringSubmatch(string(page), -1)
	terminal := openTerminal(t)
	blocks := 0
	served := false
	for _, step := range steps {
		commands := step[1]
		shown := step[2]
		blocks += strings.Count(step[0], "```")
		printed := terminal.run(commands, shown)
		if !matchesShown(printed, shown) {
			t.Fatalf("%s\nprinted\n%s\nand the tutorial shows\n%s", commands, printed, shown)
		}
		if address := pageAddress.FindString(printed); address != "" {
			checkServes(t, address)
			served = true
		}
	}
	if blocks != strings.Count(string(page), "```") {
		t.Error("the tutorial has a block that is neither commands nor their output")
	}
	if !served {
		t.Error("the tutorial opened no status page")
	}
}

// matchesShown ignores what varies between runs, and the width of columns. A shown line of "..." stands for any lines.
func matchesShown(printed, shown string) bool {
	pattern := regexp.QuoteMeta(normalize(shown))
	pattern = strings.ReplaceAll(pattern, regexp.QuoteMeta("...\n"), `(.*\n)*`)
	return regexp.MustCompile(`^` + pattern + `$`).MatchString(normalize(printed))
}

func normalize(output string) string {
	var lines strings.Builder
	for line := range strings.Lines(varying.ReplaceAllString(output, "?")) {
		lines.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return lines.String()
}

func checkServes(t *testing.T, address string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("%s answers %s", address, response.Status)
	}
}

// terminal is one shell, which exits at the first command that fails. Its standard output and error are read as one.
type terminal struct {
	t      *testing.T
	input  io.Writer
	output *os.File
	lines  *bufio.Reader
}

func openTerminal(t *testing.T) *terminal {
	t.Helper()
	output, sink, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = sink.Close() }()
	shell := exec.CommandContext(t.Context(), "sh", "-e")
	shell.Dir = checkout
	shell.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LSNFLOW_") })
	shell.Env = append(shell.Env, "TMPDIR="+t.TempDir())
	shell.Stdout = sink
	shell.Stderr = sink
	// The shell leads a process group, so that a failed test also ends the background jobs.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := shell.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	// A background job keeps the pipe open, so the shell itself must report a failure.
	fmt.Fprintf(input, "trap 'echo \"exit code $?\"; echo %q' EXIT\n", endOfStep)
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		_ = shell.Wait()
		_ = output.Close()
	})
	return &terminal{t: t, input: input, output: output, lines: bufio.NewReader(output)}
}

// run returns what the commands print. As a reader would, it waits for as many lines from a background job as are shown.
func (term *terminal) run(commands, shown string) string {
	term.t.Helper()
	if err := term.output.SetReadDeadline(time.Now().Add(stepPatience)); err != nil {
		term.t.Fatal(err)
	}
	if _, err := fmt.Fprintf(term.input, "%secho %q\n", commands, endOfStep); err != nil {
		term.t.Fatal(err)
	}
	awaited := 0
	if strings.Contains(commands, " & ") {
		awaited = strings.Count(shown, "\n")
	}
	printed := ""
	ended := false
	for !ended || strings.Count(printed, "\n") < awaited {
		line, err := term.lines.ReadString('\n')
		if err != nil {
			term.t.Fatalf("%s\nprinted\n%s\nand then: %v", commands, printed, err)
		}
		if line == endOfStep+"\n" {
			ended = true
		} else {
			printed += line
		}
	}
	return printed
}
