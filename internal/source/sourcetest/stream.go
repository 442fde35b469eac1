package sourcetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	windowChanges = 1000
	// patience bounds each wait for the server's capture.
	patience = 2 * time.Minute
	pause    = 10 * time.Millisecond
)

// state is what a cut stores: the method's place, and the changes up to it.
type state struct {
	Progress source.Progress
	Cursors  []source.Cursor
	// Changes holds each table's in order, and Rows what they add up to, by table and id.
	Changes map[string][]string
	Rows    map[string]int64
	// Places holds each change's place in its transaction, as Changes holds the change.
	Places map[string][]schema.Transaction
}

// clone goes through JSON, as the pipeline's state does.
func (s state) clone() (clone state) {
	data, _ := json.Marshal(s)
	_ = json.Unmarshal(data, &clone)
	return clone
}

// stream reads a method as a producer does. Only what is stored outlives a capture.
type stream struct {
	t      *testing.T
	driver Driver
	stored state
	onCut  func(state)

	running state
	capture source.Capture
	end     func()
	streams []*source.Stream
	emitted int
}

func (s *stream) must(err error) {
	s.t.Helper()
	must(s.t, err)
}

// begin stores the place of a first run.
func begin(t *testing.T, driver Driver) *stream {
	s := &stream{t: t, driver: driver, stored: state{Changes: map[string][]string{}, Rows: map[string]int64{}, Places: map[string][]schema.Transaction{}}}
	s.awaitCapture()
	var err error
	s.stored.Progress, err = driver.Source.Method.Begin(t.Context(), nil)
	s.must(err)
	_, standings := s.assess()
	for _, standing := range standings {
		s.stored.Cursors = append(s.stored.Cursors, standing.Cursor)
	}
	return s
}

func (s *stream) awaitCapture() {
	s.t.Helper()
	_, passed, err := s.driver.Source.History.Await(s.t.Context(), patience, func() {})
	if !passed {
		s.t.Fatalf("capture has not reached the present: %v", err)
	}
}

func (s *stream) assess() (*source.Catalog, []source.Standing) {
	s.t.Helper()
	method := s.driver.Source.Method
	catalog, err := method.Catalog(s.t.Context())
	s.must(err)
	var subjects []source.Subject
	for i, origin := range catalog.Tables {
		subject := source.Subject{Name: origin.Name, Origin: origin, Fresh: s.stored.Cursors == nil}
		if !subject.Fresh {
			subject.Cursor = s.stored.Cursors[i]
		}
		subjects = append(subjects, subject)
	}
	standings, err := method.Assess(s.t.Context(), s.stored.Progress, subjects)
	s.must(err)
	return catalog, standings
}

// open begins a session from what is stored.
func (s *stream) open(options source.Options) {
	s.t.Helper()
	s.running = s.stored.clone()
	s.streams = nil
	s.emitted = 0
	catalog, standings := s.assess()
	for i, standing := range standings {
		if standing.Problem != nil || standing.Gap != "" {
			s.t.Fatalf("%s cannot go on: %+v", catalog.Tables[i].Name, standing)
		}
		table, err := source.NewSelection(new(rules.Set)).Choose(catalog.Database, catalog.Tables[i], standing.Recording, nil)
		s.must(err)
		s.running.Cursors[i] = standing.Cursor
		s.streams = append(s.streams, &source.Stream{Table: table, Cursor: &s.running.Cursors[i], Changed: func() {}})
	}
	options.Warn = func(advice error) { s.t.Log(advice) }
	if s.end != nil {
		s.end()
	}
	session, end := context.WithCancel(s.t.Context())
	s.end = end
	var err error
	s.capture, err = s.driver.Source.Method.Open(session, catalog, s.stored.Progress, s.streams, options)
	s.must(err)
}

// drain reads up to a barrier. after, if it is set, is told how many changes the session has emitted. It may crash it.
func (s *stream) drain(after func(emitted int) error) {
	s.t.Helper()
	var barrier *source.Barrier
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(pause) {
		var err error
		if barrier == nil {
			s.open(source.Options{})
			barrier, err = s.capture.Barrier(s.t.Context())
			s.must(err)
		}
		err = s.turn(after)
		if errors.Is(err, errCrash) {
			barrier = nil
			continue
		}
		s.must(err)
		passed, err := barrier.Passed(s.t.Context())
		s.must(err)
		if passed {
			return
		}
	}
	s.t.Fatal("the stream has not passed its barrier")
}

// turn reads one window, and cuts at its end.
func (s *stream) turn(after func(emitted int) error) error {
	if _, err := s.capture.Next(s.t.Context(), windowChanges); err != nil {
		return err
	}
	err := s.capture.Read(s.t.Context(), func(table int, change *source.Change) error {
		if err := s.apply(table, change); err != nil || after == nil {
			return err
		}
		return after(s.emitted)
	})
	if err != nil {
		return err
	}
	return s.cut()
}

func (s *stream) apply(table int, change *source.Change) error {
	name := strings.ToUpper(s.streams[table].Table.Name.Name)
	id := change.Row()[0].Int()
	key, text := fmt.Sprintf("%s %d", name, id), fmt.Sprintf("%s %d", change.Op, id)
	if change.Op == schema.OpDelete {
		delete(s.running.Rows, key)
	} else {
		s.running.Rows[key] = change.After[1].Int()
		text += fmt.Sprintf("=%d", change.After[1].Int())
	}
	if change.Before != nil {
		text += fmt.Sprintf(" was %d", change.Before[1].Int())
	}
	s.running.Changes[name] = append(s.running.Changes[name], text)
	s.running.Places[name] = append(s.running.Places[name], change.Transaction)
	s.emitted++
	return nil
}

func (s *stream) cut() (err error) {
	if s.running.Progress, err = s.capture.Confirm(s.t.Context()); err != nil {
		return err
	}
	s.stored = s.running.clone()
	if s.onCut != nil {
		s.onCut(s.stored)
	}
	return nil
}
