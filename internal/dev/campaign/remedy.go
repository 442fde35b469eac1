//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// mostRemedies bounds the lines of messages that one disturbance may lead to.
const mostRemedies = 40

var (
	alternative   = regexp.MustCompile(`[,;] or (?:else )?`)
	quotedCommand = regexp.MustCompile("`lsnflow (resync|consume) ([^`]+)`")
	topicDeletion = regexp.MustCompile(`delete topic ([\w.]*\w)`)
	topicSettings = regexp.MustCompile(`topic (\S+) .*; set (.+) on it`)
	tableDrop     = regexp.MustCompile(`\bdrop (?:the table |table )?("?dbo"?\."?\w+"?)`)
)

// remedy is what one or more messages ask for. Its steps are taken in the order of the fields.
type remedy struct {
	byHand []string
	// settings holds a topic's name, a space and a setting.
	settings     []string
	dropTables   []string
	deleteTopics []string
	// resyncs and consumes hold the arguments of those commands. All of consumes go to one process.
	resyncs, consumes []string
}

// read adds the steps in one line of a message. Of its alternatives it takes the first that has the phrase choice and
// that the campaign can follow. phrases are those of the steps that can be taken by hand.
func (r *remedy) read(line, choice string, phrases []string) error {
	cause, advice, _ := strings.Cut(line, "; ")
	if match := topicSettings.FindStringSubmatch(line); match != nil {
		for setting := range strings.SplitSeq(match[2], ", ") {
			r.settings = append(r.settings, match[1]+" "+setting)
		}
		return nil
	}
	for _, option := range alternative.Split(advice, -1) {
		if strings.Contains(option, choice) && r.addSteps(option, phrases) {
			return nil
		}
	}
	return fmt.Errorf("%s: the campaign cannot follow the remedy %q", cause, advice)
}

// addSteps reports whether the advice has any.
func (r *remedy) addSteps(advice string, phrases []string) (known bool) {
	add := func(steps *[]string, step string) {
		known = true
		if !slices.Contains(*steps, step) {
			*steps = append(*steps, step)
		}
	}
	for _, phrase := range phrases {
		if strings.Contains(advice, phrase) {
			add(&r.byHand, phrase)
		}
	}
	for _, match := range tableDrop.FindAllStringSubmatch(advice, -1) {
		add(&r.dropTables, match[1])
	}
	for _, match := range topicDeletion.FindAllStringSubmatch(advice, -1) {
		add(&r.deleteTopics, match[1])
	}
	for _, match := range quotedCommand.FindAllStringSubmatch(advice, -1) {
		arguments := strings.ReplaceAll(match[2], "'", "")
		if match[1] == "resync" {
			add(&r.resyncs, arguments)
		} else {
			add(&r.consumes, arguments)
		}
	}
	return known
}

// operator does what the messages ask, and no more. A step may lead to another stop, whose remedy then comes first.
type operator struct {
	*incident
	due remedy
	// halted holds the teams to start again.
	halted map[*team]bool
	// loading holds when each table's resync was asked for.
	loading map[string]time.Time
}

// followRemedies returns once no stop is waiting, and the workers that stopped have been started again.
func (i *incident) followRemedies(ctx context.Context) error {
	o := &operator{incident: i, halted: map[*team]bool{}, loading: map[string]time.Time{}}
	for i.anyStopped() {
		for _, step := range []func(context.Context) error{o.readMessages, o.mendServers, o.runProducers, o.runConsumers} {
			err := step(ctx)
			if errors.Is(err, errStopped) {
				break
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *operator) halt(t *team) {
	t.stop()
	o.halted[t] = true
}

// readMessages fails at a line that comes again after its remedy.
func (o *operator) readMessages(context.Context) error {
	for _, t := range []*team{o.producers, o.consumers} {
		if o.stops.has(t) {
			o.halt(t)
		}
	}
	var lines []string
	for _, stopped := range o.stops.take() {
		o.halt(stopped.team)
		lines = append(lines, stopped.lines()...)
	}
	phrases := slices.Collect(maps.Keys(o.byHand))
	slices.Sort(lines)
	for _, line := range slices.Compact(lines) {
		if slices.Contains(o.followed, line) || len(o.followed) == mostRemedies {
			return fmt.Errorf("a worker still stops after the remedy: %s", line)
		}
		if err := o.due.read(line, o.choice, phrases); err != nil {
			return err
		}
		o.followed = append(o.followed, line)
		o.tally.update(func(r *report) { r.Remedies[o.name]++ })
	}
	log.Printf("  the remedy: %+v", o.due)
	return nil
}

func (o *operator) mendServers(ctx context.Context) error {
	for _, phrase := range o.due.byHand {
		if step := o.byHand[phrase]; step != nil {
			step()
		}
	}
	for _, text := range o.due.settings {
		topic, setting, _ := strings.Cut(text, " ")
		if err := o.servers.configure(ctx, topic, setting); err != nil {
			return err
		}
	}
	for _, table := range o.due.dropTables {
		if _, err := o.dest.db.ExecContext(ctx, "DROP TABLE "+table); err != nil {
			return err
		}
	}
	if len(o.due.deleteTopics) > 0 {
		o.halt(o.producers)
		if err := o.deleteTopics(ctx, o.due.deleteTopics); err != nil {
			return err
		}
	}
	o.due = remedy{resyncs: o.due.resyncs, consumes: o.due.consumes}
	return nil
}

// runProducers asks for the resyncs, and lets the producer run until it has loaded those tables.
func (o *operator) runProducers(ctx context.Context) error {
	for _, arguments := range o.due.resyncs {
		words := strings.Fields(arguments)
		for _, table := range o.tablesNamed(words) {
			o.loading[table] = time.Now()
		}
		if err := o.runCommand(ctx, append([]string{"resync"}, words...)...); err != nil {
			return err
		}
	}
	o.due.resyncs = nil
	if o.halted[o.producers] {
		delete(o.halted, o.producers)
		o.producers.start(ctx)
	}
	return o.awaitUnlessStopped(ctx, "the resync", func() error {
		var errs []error
		for table, asked := range o.loading {
			errs = append(errs, o.producers.hasLoaded(table, asked))
		}
		return errors.Join(errs...)
	})
}

// runConsumers starts one consumer with the remedy's flags, and the other once that has taken the work.
func (o *operator) runConsumers(ctx context.Context) error {
	if !o.halted[o.consumers] && len(o.due.consumes) == 0 {
		return nil
	}
	o.halt(o.consumers)
	flags := strings.Fields(strings.Join(o.due.consumes, " "))
	for _, table := range o.tablesNamed(flags) {
		if _, err := o.dest.db.ExecContext(ctx, noteDisturbed, table, "rebuilt"); err != nil {
			return err
		}
	}
	first, began := o.consumers.workers[0], time.Now()
	first.setFlags(flags)
	first.start(ctx)
	if err := o.awaitUnlessStopped(ctx, "the consumer to start", func() error { return first.hasLed(began) }); err != nil {
		return err
	}
	o.due.consumes = nil
	delete(o.halted, o.consumers)
	first.partner().start(ctx)
	return nil
}

// tablesNamed returns the source's tables that a command's arguments name.
func (o *operator) tablesNamed(arguments []string) []string {
	return slices.DeleteFunc(o.workload.tableNames(), func(name string) bool {
		return !slices.Contains(arguments, "dbo."+name) && !slices.Contains(arguments, "*.*")
	})
}
