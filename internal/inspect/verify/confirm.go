package verify

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

// confirmCandidates judges the backlog, and empties it.
func (r *run) confirmCandidates(ctx context.Context) error {
	comparisons := r.backlog.comparisons
	r.backlog = backlog{}
	logged, polled := newBatch(r, comparisons), newBatch(r, comparisons)
	logged.keep(func(c *comparison) bool { return !c.isPolled() })
	polled.keep((*comparison).isPolled)
	err := logged.confirmLogged(ctx)
	if err == nil {
		err = polled.confirmPolled(ctx)
	}
	for _, c := range comparisons {
		c.candidates = nil
		c.byIdentity = nil
	}
	return err
}

// dropInFlight drops the candidates that have proved right, and the comparisons that are left with none.
func (b *batch) dropInFlight(context.Context) error {
	for _, c := range b.open {
		before := len(c.candidates)
		c.candidates = slices.DeleteFunc(c.candidates, func(k *candidate) bool { return k.kind == "" })
		c.report.InFlight += int64(before - len(c.candidates))
	}
	b.keep(func(c *comparison) bool { return len(c.candidates) > 0 })
	return nil
}

func (c *comparison) readDestination(ctx context.Context) error {
	c.before = c.position
	return c.target.Lookup(ctx, c.candidateKeys(), func(row schema.Row) {
		if k := c.candidateOf(row); k != nil {
			c.hold(&k.atDestination, row)
		}
	})
}

// readSource compares the candidates with the source as it is now.
func (c *comparison) readSource(ctx context.Context) error {
	for _, k := range c.candidates {
		k.kind, k.columns = c.difference(k.atDestination, nil)
	}
	for keys := range slices.Chunk(c.candidateKeys(), c.run.throttle.Batch(mostChunkRows)) {
		err := c.readTable(ctx, func() error {
			return c.run.config.Source.Database.Lookup(ctx, c.source, keys, func(row schema.Row) error {
				if k := c.candidateOf(row); k != nil && c.source.View.Show(row) {
					k.kind, k.columns = c.difference(k.atDestination, row)
					if c.isPolled() {
						k.atSource = holding{}
						c.hold(&k.atSource, row)
					}
				}
				return nil
			})
		})
		if err == nil {
			err = c.run.throttle.Wait(ctx, len(keys))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// markParked marks the candidates that either worker has set aside. Only a difference that is listed shows the mark, so
// the parked rows are not read again for each batch of a large table.
func (b *batch) markParked(ctx context.Context) error {
	if !slices.ContainsFunc(b.open, func(c *comparison) bool { return len(c.report.Differences) < b.run.config.MostListed }) {
		return nil
	}
	find := b.candidateFinder()
	mark := func(table schema.TableName, key control.Key) {
		if k := find(table, key); k != nil {
			k.parked = true
		}
	}
	for _, c := range b.open {
		for _, key := range c.table.Parked {
			mark(c.table.Name, key)
		}
	}
	return b.run.inspector.EachParked(ctx, func(row destination.ParkedRow) error {
		mark(row.Table, row.Key)
		return nil
	})
}

// reportDifferences reports the candidates that are left, and queues their repair.
func (b *batch) reportDifferences(ctx context.Context) error {
	var commands []control.Command
	queued := map[*TableReport]int{}
	for _, c := range b.open {
		repairs := c.noteDifferences()
		if b.run.config.Repair {
			commands = append(commands, control.RepublishCommands(c.table.Name, repairs)...)
			queued[c.report] = len(repairs)
		}
	}
	if len(commands) == 0 {
		return nil
	}
	offsets, err := b.run.config.Pipeline.Send(ctx, b.run.config.Cluster, commands...)
	if err != nil {
		return err
	}
	b.run.ownCommands.Add(offsets)
	for report, count := range queued {
		report.Queued += int64(count)
	}
	return nil
}

// noteDifferences returns the keys that republishing can heal.
func (c *comparison) noteDifferences() (repairs []control.Key) {
	for _, k := range c.candidates {
		if k.pending != "" {
			c.report.noteUnjudged(k.pending)
			continue
		}
		key := control.NewKey(c.source.Table, k.key)
		if k.uncompared {
			c.report.Uncompared++
			repairs = append(repairs, key)
			continue
		}
		d := Difference{Kind: k.kind, Key: key, Parked: k.parked, Manual: k.kind == Duplicated}
		for _, index := range k.columns {
			d.Columns = append(d.Columns, c.source.Columns[index].Name)
		}
		c.report.note(d, c.run.config.MostListed)
		if !d.Manual {
			repairs = append(repairs, d.Key)
		}
	}
	return repairs
}
