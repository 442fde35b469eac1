//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// disturbance is a change to the pipeline's surroundings. Its cause returns an error unless the change took effect.
type disturbance struct {
	group, name string
	cause       func(*incident, context.Context) error
}

// upsets change what the pipeline rests on. A worker may have to stop for one.
var upsets = []disturbance{
	{"restore", "restore-rows", restoreDestination(rowsOnly)},
	{"restore", "restore-dump", restoreDestination(rowsAndTables)},
	{"table", "drop-table", damageBusyTable(dropTable)},
	{"table", "truncate-table", damageBusyTable(truncateTable)},
	{"table", "swap-table", damageBusyTable(swapTable)},
	{"table", "drop-column", damageBusyTable(dropColumn)},
	{"table", "retype-column", damageBusyTable(retypeColumn)},
	{"table", "damage-idle-table", (*incident).damageIdleTable},
	{"spare", "no-exclusion", (*incident).leadWithoutExclusion},
	{"spare", "no-table-file", (*incident).leadWithoutTableFile},
	{"spare", "misspelt-exclusion", (*incident).leadWithMisspeltExclusion},
	{"spare", "misspelt-setting", (*incident).leadWithMisspeltSetting},
	{"spare", "fewer-tables", (*incident).leadWithFewerTables},
	{"spare", "other-names", (*incident).leadWithOtherNames},
	{"topic", "compact", (*incident).compactAhead},
	{"topic", "compact-deletes", (*incident).compactDeletes},
	{"topic", "purge", (*incident).purge},
	{"registry", "shift-registry", (*incident).shiftRegistry},
	{"registry", "wipe-registry", (*incident).wipeRegistry},
}

var allDisturbances = slices.Concat(upsets, stalls)

// pickDisturbances reads a list of names and groups.
func pickDisturbances(list string) (picked []disturbance, err error) {
	if list == "none" {
		return nil, nil
	}
	for word := range strings.SplitSeq(list, ",") {
		named := slices.DeleteFunc(slices.Clone(allDisturbances), func(d disturbance) bool { return d.name != word && d.group != word })
		if len(named) == 0 {
			return nil, fmt.Errorf("no disturbance is called %q; choose from %s", word, disturbanceChoices())
		}
		picked = append(picked, named...)
	}
	return picked, nil
}

func disturbanceChoices() string {
	var words []string
	for _, d := range allDisturbances {
		if !slices.Contains(words, d.group) {
			words = append(words, d.group)
		}
		words = append(words, d.name)
	}
	return strings.Join(words, ", ")
}

// incident is one disturbance, from its cause until the pipeline has healed.
type incident struct {
	*attempt
	// choice is a phrase of the remedy to follow where a message offers several. It may be empty.
	choice string
	// byHand holds the steps that are no command, by the phrase that asks for each. A worker's settings are put back
	// whenever it is started again, so such a step may be nil.
	byHand map[string]func()
	// followed holds the lines of the messages whose remedies have been followed.
	followed []string
}

func (d disturbance) action() action {
	return action{d.name, disturbing, func(a *attempt, ctx context.Context) error {
		log.Printf("disturbance: %s, in %s consistency", d.name, a.consistency)
		began, i := time.Now(), &incident{attempt: a}
		err := d.cause(i, ctx)
		if err == nil {
			err = i.heal(ctx)
		}
		a.workload.restPast(false)
		if err != nil {
			return fmt.Errorf("%s, in %s consistency: %w", d.name, a.consistency, err)
		}
		a.hit(fmt.Sprintf("healed after %.1f s", time.Since(began).Seconds()))
		return nil
	}}
}

// disturb begins each disturbance on a sound pipeline, so that only it can explain a stop.
func (c *campaign) disturb(ctx context.Context, steps []step) error {
	if len(steps) == 0 {
		return nil
	}
	c.brokerBack.Wait()
	if err := c.awaitSound(ctx); err != nil {
		return err
	}
	for _, s := range steps {
		if err := s.do(&attempt{campaign: c, action: s.action, random: rand.New(rand.NewPCG(s.seed, 0))}, ctx); err != nil {
			return err
		}
	}
	return nil
}

// heal follows the remedy of each stop until the pipeline is sound. From then on nothing is excused.
func (i *incident) heal(ctx context.Context) error {
	for {
		if err := i.followRemedies(ctx); err != nil {
			return err
		}
		err := i.awaitSound(ctx)
		if err == nil && i.stops.forbid() {
			break
		}
		if err != nil && !errors.Is(err, errStopped) {
			return err
		}
	}
	_, err := i.dest.db.ExecContext(ctx, "DELETE FROM audit.disturbed")
	return err
}

func (i *incident) busyTable() string { return busyTables[i.random.IntN(len(busyTables))] }
