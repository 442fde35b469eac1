//go:build unix

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// handOver gives the spare other settings, and stops the active worker so that the spare must lead.
func (i *incident) handOver(ctx context.Context, t *team, changes ...string) (spare *worker) {
	active, _ := t.active()
	active.partner().start(ctx, changes...)
	active.stop()
	return active.partner()
}

// lead has a producer with other settings publish during work, and then puts the usual ones back.
func (i *incident) lead(ctx context.Context, change string, work func() error) error {
	began := time.Now()
	spare := i.handOver(ctx, i.producers, change)
	if err := await(ctx, "the spare to lead", func() error { return spare.hasLed(began) }); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	spare.stop()
	i.producers.start(ctx)
	return nil
}

// leadWithoutExclusion has a producer that lacks the exclusion stream changes and load a table.
func (i *incident) leadWithoutExclusion(ctx context.Context) error {
	return i.leadAndLoad(ctx, i.workload.tableToResync(i.random), "LSNFLOW_EXCLUDE_COLUMNS=")
}

// leadWithoutTableFile does the same with a producer that lacks the redactions and the filter.
func (i *incident) leadWithoutTableFile(ctx context.Context) error {
	return i.leadAndLoad(ctx, members, "LSNFLOW_CONFIG=")
}

func (i *incident) leadAndLoad(ctx context.Context, table, change string) error {
	return i.lead(ctx, change, func() error {
		asked := time.Now()
		if err := i.runCommand(ctx, "resync", "dbo."+table); err != nil {
			return err
		}
		if err := await(ctx, "the resync", func() error { return i.producers.hasLoaded(table, asked) }); err != nil {
			return err
		}
		if err := i.awaitProgress(ctx); err != nil {
			return err
		}
		return i.archive.read(ctx)
	})
}

func (i *incident) leadWithMisspeltExclusion(ctx context.Context) error {
	i.stops.allow(i.producers, exitSettings, `LSNFLOW_EXCLUDE_COLUMNS .*secert`)
	i.byHand = map[string]func(){"correct the spelling": nil}
	i.handOver(ctx, i.producers, "LSNFLOW_EXCLUDE_COLUMNS=*.secert")
	return i.awaitStop(ctx, i.producers)
}

func (i *incident) leadWithMisspeltSetting(ctx context.Context) error {
	i.stops.allow(i.producers, exitSettings, `LSNFLOW_EXCLUDE_COLUMN\b`)
	i.byHand = map[string]func(){"rename it to LSNFLOW_EXCLUDE_COLUMNS": nil}
	i.handOver(ctx, i.producers, "LSNFLOW_EXCLUDE_COLUMNS=", "LSNFLOW_EXCLUDE_COLUMN=*.secret")
	return i.awaitStop(ctx, i.producers)
}

// leadWithFewerTables pauses most tables while they change. The check of the topics then wants every one of those changes.
func (i *incident) leadWithFewerTables(ctx context.Context) error {
	for _, table := range i.workload.tableNames() {
		if table == clock || table == accounts {
			continue
		}
		if _, err := i.dest.db.ExecContext(ctx, noteDisturbed, table, "paused"); err != nil {
			return err
		}
	}
	return i.lead(ctx, "LSNFLOW_TABLES=dbo.clock,dbo.accounts", func() error {
		if err := i.awaitTransaction(ctx); err != nil {
			return err
		}
		before, err := i.servers.stableOffsets(ctx, topicPrefix+savings)
		if err != nil {
			return err
		}
		if err := i.awaitChanges(ctx, savings, 20); err != nil {
			return err
		}
		if err := i.awaitTransaction(ctx); err != nil {
			return err
		}
		after, err := i.servers.stableOffsets(ctx, topicPrefix+savings)
		if err == nil && !maps.Equal(before[topicPrefix+savings], after[topicPrefix+savings]) {
			err = fmt.Errorf("%s was published by a producer whose settings leave it out", savings)
		}
		return err
	})
}

// awaitChanges waits until the source has made more changes to a table.
func (i *incident) awaitChanges(ctx context.Context, table string, count int) error {
	want := i.workload.changeCount(table) + count
	return await(ctx, "changes to "+table, func() error {
		if got := i.workload.changeCount(table); got < want {
			return fmt.Errorf("there are %d of %d", got, want)
		}
		return nil
	})
}

// leadWithOtherNames has a consumer map the tables to other names. It must stop, and create nothing.
func (i *incident) leadWithOtherNames(ctx context.Context) error {
	changes := []string{"LSNFLOW_DEST_TABLE={schema}.{table}_copy", "LSNFLOW_DEST_RENAME=dbo.accounts=dbo.accounts_copy"}
	i.stops.allow(i.consumers, exitNeedsPerson, `_copy\b`)
	i.choice = " back"
	i.byHand = map[string]func(){i.choice: nil}
	before, err := i.dest.tables(ctx)
	if err != nil {
		return err
	}
	i.handOver(ctx, i.consumers, changes[i.random.IntN(len(changes))])
	if err := i.awaitStop(ctx, i.consumers); err != nil {
		return err
	}
	after, err := i.dest.tables(ctx)
	if err != nil {
		return err
	}
	if !slices.Equal(before, after) {
		return fmt.Errorf("the destination's tables went from %v to %v", before, after)
	}
	return i.dest.isMarked(ctx, false)
}
