//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// polledTable is one that is captured without CDC. Its name begins with by_, which is how audit.sql knows it.
type polledTable struct {
	name, options string
	// column is added to the usual ones, and touch to the SET of each update.
	column, touch string
	// mayRepeat is true if the producer keeps no hashes, and so may publish a row twice.
	mayRepeat bool
	// needsEnable is true if `lsnflow enable` must set the source up for it.
	needsEnable bool
}

var polledByComparison = polledTable{name: "by_compare", options: "capture: compare, every: 2s"}

// polledByTime takes the source's type for a time, and its expression for the present one.
func polledByTime(columnType, now string) polledTable {
	return polledTable{
		name: "by_time", options: "capture: column, column: written, every: 500ms, compare_every: 2s, overlap: 1s",
		column: ", written " + columnType + " NOT NULL DEFAULT " + now, touch: ", written = " + now,
	}
}

// polledEntries continues the table file.
func polledEntries(polledTables []polledTable) string {
	var entries strings.Builder
	for _, t := range polledTables {
		fmt.Fprintf(&entries, "  - {match: dbo.%s, %s}\n", t.name, t.options)
	}
	return entries.String()
}

func (w *workload) createPolled(ctx context.Context) error {
	for _, polled := range w.kind.polled {
		if err := w.fill(ctx, polled.name, polled.column, w.firstRows(firstRows)); err != nil {
			return err
		}
		w.model.table(polled.name).polled = &polled
	}
	return nil
}

// enablePolled has lsnflow set up Change Tracking and the trigger.
func (c *campaign) enablePolled(ctx context.Context) error {
	if !slices.ContainsFunc(c.kind.polled, func(t polledTable) bool { return t.needsEnable }) {
		return nil
	}
	settings := []string{"LSNFLOW_SOURCE_URL=" + c.servers.source.url(), "LSNFLOW_CONFIG=" + c.tableFilePath(), "LSNFLOW_HASH_KEY=" + hashKey}
	if output, err := lsnflow(ctx, c.servers.binary, settings, "enable", "dbo.by_*", "--yes").CombinedOutput(); err != nil {
		return fmt.Errorf("lsnflow enable: %w: %s", err, output)
	}
	return nil
}

// addToPolled changes one of the polled tables.
func (w *workload) addToPolled(amount int64) {
	w.move(w.model.table(w.kind.polled[w.random.IntN(len(w.kind.polled))].name), amount)
}

// touch returns what an update of the table must set besides.
func (t *table) touch() string {
	if t.polled == nil {
		return ""
	}
	return t.polled.touch
}

// checkPolledTopic holds a polled table's topic to the model. Its end state is that of the present incarnation alone,
// since nothing deletes a key from a topic that is gone.
func checkPolledTopic(t *table, topic map[int64][]event, incarnation int, counts *checked, found *findings) {
	replayed, changes := map[int64]row{}, map[string]int{}
	for id, events := range topic {
		if err := checkPolledKey(t, id, events); err != nil {
			found.add("polled topic", fmt.Errorf("key %d of %s: %w", id, t.name, err))
		}
		if last := events[len(events)-1]; last.after != (row{}) && last.incarnation == incarnation {
			replayed[id] = last.after
		}
		for _, e := range events {
			changes[e.op]++
		}
	}
	found.add("polled topic's end state", firstDifference(t, replayed))
	for _, op := range []string{"c", "u", "d"} {
		counts.PolledChanges += changes[op]
		// A change or two can cancel out between polls.
		if changes[op] == 0 && t.changeCount >= firstRows {
			found.add("too little checked", fmt.Errorf("%s has had %d changes, and no %q event", t.name, t.changeCount, op))
		}
	}
}

// checkPolledKey lets a key's events skip states that it had at the source, but never go back or make one up.
func checkPolledKey(t *table, id int64, events []event) error {
	states := t.states(id)
	for i, e := range events {
		var last event
		if i > 0 && events[i-1].incarnation == e.incarnation {
			last = events[i-1]
		}
		var err error
		switch at := slices.Index(states, e.after); {
		case (last.op == "d") != (e.op == ""), e.op == "d" && i == len(events)-1:
			err = errors.New("a delete and its tombstone are apart")
		case at < 0:
			err = errors.New("the source did not hold that row, after those of the earlier events")
		case (e.op == "c" || e.op == "u") && e.after == last.after && !t.polled.mayRepeat:
			err = errors.New("the row had not changed")
		default:
			states = states[at:]
		}
		if err != nil {
			return fmt.Errorf("%+v: %w", e, err)
		}
	}
	return nil
}
