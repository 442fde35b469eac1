//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	restartDelay = 500 * time.Millisecond
	stopPatience = 30 * time.Second
)

// worker is a place in a team, which one process after another fills.
type worker struct {
	team          *team
	name, logPath string
	settings      []string
	proxies       map[service][]*proxy

	endSupervision context.CancelFunc
	supervising    sync.WaitGroup

	// flags are a remedy's. They go to each process until one has taken the work.
	flags          []string
	process        *os.Process // nil between two
	killed, frozen bool
}

func (w *worker) addProxy(s service, target string) (*proxy, error) {
	p, err := newProxy(s, target, func(request []byte) verdict { return w.team.inspect(w, s, request) })
	if err == nil {
		w.proxies[s] = append(w.proxies[s], p)
	}
	return p, err
}

// proxyBrokers returns the addresses at which the worker finds the brokers.
func (w *worker) proxyBrokers(brokers []string) (addresses []string, err error) {
	aliases := make([]alias, len(brokers))
	for i, broker := range brokers {
		p, err := w.addProxy(brokerService, broker)
		if err != nil {
			return nil, err
		}
		if aliases[i].actual, err = kafkaAddress(broker); err != nil {
			return nil, err
		}
		if aliases[i].told, err = kafkaAddress(p.address()); err != nil {
			return nil, err
		}
		addresses = append(addresses, p.address())
	}
	for _, p := range w.proxies[brokerService] {
		p.aliases = aliases
		go p.serve()
	}
	return addresses, nil
}

// start replaces the worker's process, and supervises it: one that exits 1, or that a fault killed, is started again.
// changes are settings that differ from the team's. One without a value is left out.
func (w *worker) start(ctx context.Context, changes ...string) {
	w.stop()
	settings := slices.Concat(w.settings, w.team.settings)
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		settings = slices.DeleteFunc(settings, func(setting string) bool { return strings.HasPrefix(setting, name+"=") })
		if value != "" {
			settings = append(settings, change)
		}
	}
	ctx, w.endSupervision = context.WithCancel(ctx)
	w.supervising.Go(func() {
		for again := true; again; again = sleep(ctx, restartDelay) {
			err := w.run(ctx, settings)
			if errors.Is(err, errStopped) {
				return
			}
			if err != nil {
				w.team.fail(fmt.Errorf("%s: %w", w.name, err))
			}
		}
	})
}

// stop sends the worker SIGTERM, and waits for it.
func (w *worker) stop() {
	if w.endSupervision != nil {
		w.endSupervision()
		w.supervising.Wait()
	}
}

// run runs one process. It returns errStopped for a stop that a disturbance explains, and another error if the
// process ends in a way that it never should.
func (w *worker) run(ctx context.Context, settings []string) error {
	file, err := os.OpenFile(w.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	command := lsnflow(ctx, w.team.binary, settings, w.arguments()...)
	command.WaitDelay = stopPatience
	command.Cancel = func() error {
		_ = command.Process.Signal(syscall.SIGCONT) // the next line reports an ended process
		return command.Process.Signal(syscall.SIGTERM)
	}
	output, err := command.StderrPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	w.setProcess(command.Process)
	var message string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		fmt.Fprintln(file, lines.Text())
		if !json.Valid(lines.Bytes()) {
			// An error in the settings comes as plain text.
			message = strings.TrimSpace(message + "\n" + lines.Text())
			continue
		}
		var entry logEntry
		_ = json.Unmarshal(lines.Bytes(), &entry) // a field of another type stays empty
		if entry.Level == "ERROR" {
			message = entry.Msg
		}
		w.noteLog(entry)
	}
	_ = command.Wait() // the status says it all
	killed, status := w.setProcess(nil), command.ProcessState
	fmt.Fprintf(file, "%s campaign: process %d ended: %s\n", time.Now().Format(time.RFC3339Nano), status.Pid(), status)
	// A process that has only just started has no handler for SIGTERM yet.
	stopped := status.Success() || status.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM
	switch {
	case status.ExitCode() == 1:
		w.team.tally.update(func(r *report) { r.Restarts++ })
	case status.ExitCode() == exitSettings, status.ExitCode() == exitNeedsPerson:
		return w.team.stops.admit(stop{w.team, status.ExitCode(), message})
	case killed && !status.Exited(), ctx.Err() != nil && stopped:
	default:
		return fmt.Errorf("ended with %s; its last error: %.2000s", status, message)
	}
	return nil
}

// setProcess reports whether a fault killed the previous process.
func (w *worker) setProcess(process *os.Process) (killed bool) {
	w.team.state.Lock()
	defer w.team.state.Unlock()
	killed, w.process, w.killed, w.frozen = w.killed, process, false, false
	return killed
}

func (w *worker) setFlags(flags []string) {
	w.team.state.Lock()
	defer w.team.state.Unlock()
	w.flags = flags
}

func (w *worker) arguments() []string {
	w.team.state.Lock()
	defer w.team.state.Unlock()
	return append([]string{w.team.command}, w.flags...)
}

type logEntry struct {
	Level, Msg string
	Table      struct{ Name string }
}

func (w *worker) noteLog(entry logEntry) {
	w.team.state.Lock()
	defer w.team.state.Unlock()
	switch entry.Msg {
	case w.team.readyMessage:
		w.team.leader, w.team.leaderSince = w, time.Now()
		w.flags = nil
	case "table is current":
		w.team.loaded[entry.Table.Name] = time.Now()
	}
}

// hasLed returns nil if the worker is the last to have taken the work, and took it since a time.
func (w *worker) hasLed(since time.Time) error {
	if leader, at := w.team.active(); leader != w || at.Before(since) {
		return fmt.Errorf("%s has not begun work", w.name)
	}
	return nil
}

func (w *worker) partner() *worker {
	return w.team.workers[1-slices.Index(w.team.workers, w)]
}

// kill reports whether there was a process to kill.
func (w *worker) kill() bool {
	w.team.state.Lock()
	defer w.team.state.Unlock()
	if w.process == nil || w.killed {
		return false
	}
	w.killed = w.process.Kill() == nil
	return w.killed
}

// freeze stops the process until wake is called. wake is nil if no process was running.
func (w *worker) freeze() (wake func()) {
	w.team.state.Lock()
	defer w.team.state.Unlock()
	process := w.process
	if process == nil || w.killed || w.frozen || process.Signal(syscall.SIGSTOP) != nil {
		return nil
	}
	w.frozen = true
	return func() {
		w.team.state.Lock()
		defer w.team.state.Unlock()
		if w.process == process {
			w.frozen = false
			_ = process.Signal(syscall.SIGCONT) // another fault may have killed it
		}
	}
}

func (w *worker) isFrozen() bool {
	w.team.state.Lock()
	defer w.team.state.Unlock()
	return w.frozen
}
