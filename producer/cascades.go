package producer

import (
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// A log may show a parent's change, and nothing of what foreign keys then did to its children. The source no longer knows
// which rows those were, but each child's topic does. So the topic is searched for the rows that referred to the parent,
// and those are repaired. What they were parents of is searched next.
//
// The state only says that a table awaits a search. A session that finds it so suspects all of its rows.

// cascades holds what is yet to be repaired.
type cascades struct {
	keys    source.ForeignKeys
	out     *publisher
	capture source.Capture
	// children holds the tables that cascades can reach, or that await a search anyway, in name order.
	children []*child
	byName   map[schema.TableName]*child
	// traced holds what searches have passed on since the log's last cascade, so that rows in a cycle come to an end.
	traced map[reference]bool
}

type child struct {
	*table
	// waiting is for the next search, which does not begin before restsUntil. search is nil unless one is under way.
	waiting    suspects
	search     *search
	restsUntil time.Time
	// loaded is true once the stream has passed the table's load, and so each cascade that took a row before it was read.
	loaded     bool
	loadPassed *source.Barrier
}

func newCascades(keys source.ForeignKeys, out *publisher) *cascades {
	c := &cascades{keys: keys, out: out, byName: map[schema.TableName]*child{}, traced: map[reference]bool{}}
	isChild := map[schema.TableName]bool{}
	for _, ofParent := range keys {
		for _, key := range ofParent {
			isChild[key.Child] = true
		}
	}
	for _, t := range out.tables {
		if name := t.source.Origin.Name; t.polls == nil && !t.source.Keyless() && (isChild[name] || t.record.Cascaded) {
			c.byName[name] = &child{table: t, waiting: suspects{all: t.record.Cascaded}, loaded: t.record.Phase == control.Streaming}
			c.children = append(c.children, c.byName[name])
		}
	}
	return c
}

// note takes a cascade from the log.
func (c *cascades) note(cascade source.Cascade, values schema.Row) {
	clear(c.traced)
	r := reference{cascade: cascade}
	if child := c.byName[cascade.Key.Child]; child != nil {
		r.digest = columnsOf(child.layout.Table, cascade.Key.Columns).digest(values)
	}
	c.suspect(r)
}

// suspect has the rows with a reference searched for. If those may not lead to all that follows, all of that is suspect.
func (c *cascades) suspect(r reference) {
	cascade := r.cascade
	child := c.byName[cascade.Key.Child]
	precise := child != nil && child.waiting.add(r)
	c.hold(cascade, !precise)
	leadsOn := precise && cascade.Deletes() && child.hasEveryRow()
	for _, reached := range c.keys.Reach(c.keys.Next(cascade)...) {
		c.hold(reached, !leadsOn)
	}
}

// hold keeps a cascade's child from counting as current, if it is published.
func (c *cascades) hold(cascade source.Cascade, suspectsAll bool) {
	t := c.byName[cascade.Key.Child]
	if t == nil {
		return
	}
	// What the suspects so far lead to is still to be found.
	t.waiting.all = t.waiting.all || suspectsAll
	if !t.record.Cascaded {
		t.record.Cascaded = true
		c.out.save(t.table)
	}
}

// hasEveryRow reports whether the topic has had each row that a cascade may take from the table.
func (t *child) hasEveryRow() bool {
	record := t.record
	return t.loaded && !t.source.View.Filters() && len(record.Parked) == 0 && (record.Break == nil || record.Break.Resync)
}

// trace takes a reference to a row that a search has found.
func (c *cascades) trace(r reference) {
	if !c.traced[r] {
		c.traced[r] = true
		c.suspect(r)
	}
}

// due returns the tables whose search can take a step. A search must find all that was read before it in the topic.
func (c *cascades) due(now time.Time) (due []*child) {
	for _, t := range c.children {
		wanted := t.search != nil || !t.waiting.isEmpty() && now.After(t.restsUntil)
		if wanted && t.mayBeRead(now) && len(t.reads) == 0 && !t.isBeingLoaded() {
			due = append(due, t)
		}
	}
	return due
}

// settle ends the wait of each table that has nothing left to search for, and that no other's search can give more.
func (c *cascades) settle(ctx context.Context) (err error) {
	var open []source.Cascade
	round := source.Round{Capture: c.capture}
	for _, t := range c.children {
		open = append(open, t.waiting.cascades...)
		if t.search != nil {
			open = append(open, t.search.suspects.cascades...)
		}
		if !t.loaded && !t.isBeingLoaded() {
			if t.loaded, err = round.Passed(ctx, &t.loadPassed); err != nil {
				return err
			}
		}
	}
	open = c.keys.Reach(open...)
	for _, t := range c.children {
		isReached := slices.ContainsFunc(open, func(cascade source.Cascade) bool { return cascade.Key.Child == t.source.Origin.Name })
		if t.record.Cascaded && t.search == nil && t.waiting.isEmpty() && !isReached {
			t.record.Cascaded = false
			c.out.readAhead(t.table)
		}
	}
	return nil
}
