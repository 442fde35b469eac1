//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	exitSettings    = 2
	exitNeedsPerson = 3
	// noticePatience is how long a worker may take to stop: it audits every ten seconds.
	noticePatience = 30 * time.Second
)

// errStopped stands for a stop that a disturbance explains.
var errStopped = errors.New("a worker has stopped")

// stop is an exit that a restart cannot clear. Each line of its message has a cause and a remedy.
type stop struct {
	team    *team
	code    int
	message string
}

func (s stop) lines() []string { return strings.Split(s.message, "\n") }

// reason is a kind of stop that a disturbance explains.
type reason struct {
	team  *team
	code  int
	cause *regexp.Regexp
}

// stops judges the workers' stops, and holds them until their remedies are followed.
type stops struct {
	mu      sync.Mutex
	reasons []reason
	waiting []stop
}

// allow lets a team stop with a code, if every line of the message matches a pattern that is allowed.
func (s *stops) allow(t *team, code int, pattern string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reasons = append(s.reasons, reason{t, code, regexp.MustCompile(pattern)})
}

// forbid withdraws every reason, unless a stop is waiting. It reports whether it did.
func (s *stops) forbid() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		s.reasons = nil
	}
	return len(s.waiting) == 0
}

// admit returns errStopped if the stop is explained, and another error if it is not.
func (s *stops) admit(stopped stop) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, line := range stopped.lines() {
		if !slices.ContainsFunc(s.reasons, func(r reason) bool {
			return r.team == stopped.team && r.code == stopped.code && r.cause.MatchString(line)
		}) {
			return fmt.Errorf("nothing explains its exit %d: %s", stopped.code, line)
		}
	}
	log.Printf("  a %s exits %d: %s", stopped.team.role(), stopped.code, stopped.lines()[0])
	s.waiting = append(s.waiting, stopped)
	return errStopped
}

// has reports whether a stop of one of the teams is waiting.
func (s *stops) has(teams ...*team) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.waiting, func(stopped stop) bool { return slices.Contains(teams, stopped.team) })
}

func (s *stops) take() []stop {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.waiting
	s.waiting = nil
	return taken
}

func (c *campaign) anyStopped() bool { return c.stops.has(c.producers, c.consumers) }

func (c *campaign) awaitStop(ctx context.Context, t *team) error {
	return awaitFor(ctx, noticePatience, "a "+t.role()+" to stop", func() error {
		if !c.stops.has(t) {
			return errors.New("none has noticed")
		}
		return nil
	})
}

// awaitUnlessStopped is await, but returns errStopped as soon as a stop is waiting.
func (c *campaign) awaitUnlessStopped(ctx context.Context, what string, check func() error) error {
	err := await(ctx, what, func() error {
		if c.anyStopped() {
			return nil
		}
		return check()
	})
	if err == nil && c.anyStopped() {
		return errStopped
	}
	return err
}
