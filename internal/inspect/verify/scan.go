package verify

import (
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// A chunk starts small, as the rows' size is not yet known.
	firstChunkRows = 256
	mostChunkRows  = 4096
)

// scan reads each side in its own order and looks its keys up in the other, as the servers order keys differently.
func (c *comparison) scan(ctx context.Context) error {
	if err := c.readTable(ctx, func() error { return c.checkSource(ctx) }); err != nil {
		return err
	}
	if !c.target.Indexed() {
		c.run.config.Logger.Warn("the destination table has no unique index on the key, so it is read many times if it is large", "table", c.table.Name)
	}
	c.progress = progress{table: c.table.Name, began: time.Now(), total: 2 * c.source.Origin.Rows}
	if err := c.scanSource(ctx); err != nil {
		return err
	}
	c.progress.total = c.progress.done + c.report.Rows
	return c.scanDestination(ctx)
}

// scanned is a source row, as much of it as a first comparison needs.
type scanned struct {
	key            schema.Row
	digest         uint64
	copies, equals int32
}

// scanSource takes as candidates the rows that the destination does not have once and alike.
func (c *comparison) scanSource(ctx context.Context) error {
	var (
		batch    []scanned
		from     source.Bookmark
		chunk    source.Chunk
		keyBytes int
	)
	for size := firstChunkRows; !chunk.Last; {
		err := c.readTable(ctx, func() (err error) {
			chunk, err = c.run.config.Source.Database.Chunk(ctx, c.source, from, c.run.throttle.Batch(size))
			return err
		})
		if err != nil {
			return err
		}
		size = min(chunk.NextLimit(size), mostChunkRows)
		from = chunk.Next
		if chunk.Restarted {
			batch = nil
			keyBytes = 0
			c.restart()
		}
		for _, row := range chunk.Rows {
			if !c.source.View.Show(row) {
				continue
			}
			c.report.Rows++
			key := c.source.KeyOf(row)
			batch = append(batch, scanned{key: key, digest: c.digest(row)})
			keyBytes += destination.KeyBytes(key)
		}
		if chunk.Last || c.target.IsBatchFull(len(batch), keyBytes) {
			if err := c.lookUpAtDestination(ctx, batch); err != nil {
				return err
			}
			batch = nil
			keyBytes = 0
		}
		if err := c.advance(ctx, len(chunk.Rows)); err != nil {
			return err
		}
	}
	return nil
}

// restart forgets the findings and the candidates so far, as the scan will meet their rows again. Queued stays: those
// keys have been sent.
func (c *comparison) restart() {
	was := *c.report
	*c.report = TableReport{
		Table: was.Table, KeyColumns: was.KeyColumns, MissingColumns: was.MissingColumns, Queued: was.Queued,
		Differences: []Difference{}, method: was.method,
	}
	c.progress.done = 0
	c.candidates = nil
	c.byIdentity = nil
	backlog := &c.run.backlog
	backlog.comparisons = slices.DeleteFunc(backlog.comparisons, func(other *comparison) bool { return other == c })
}

func (c *comparison) lookUpAtDestination(ctx context.Context, batch []scanned) error {
	keys := make([]schema.Row, len(batch))
	byIdentity := make(map[string]*scanned, len(batch))
	for i := range batch {
		keys[i] = batch[i].key
		byIdentity[c.identity(keys[i])] = &batch[i]
	}
	err := c.target.Lookup(ctx, keys, func(row schema.Row) {
		if s := byIdentity[c.identity(c.source.KeyOf(row))]; s != nil {
			s.copies++
			if s.digest == c.digest(row) {
				s.equals++
			}
		}
	})
	for i := 0; i < len(batch) && err == nil; i++ {
		if s := batch[i]; s.copies != 1 || s.equals != 1 {
			err = c.addCandidate(ctx, s.key)
		}
	}
	return err
}

// scanDestination takes as candidates the keys that the source does not have byte for byte, or has outside the filter.
func (c *comparison) scanDestination(ctx context.Context) error {
	narrow := c.source.KeysAndFilter()
	// No event can have brought a key that the source cannot hold, so it needs no confirming.
	foreign := func(key []string) {
		c.report.note(Difference{Kind: Extra, Key: key, Manual: true}, c.run.config.MostListed)
	}
	return c.target.Keys(ctx, foreign, func(page []schema.Row) error {
		for keys := range slices.Chunk(page, c.run.throttle.Batch(mostChunkRows)) {
			found := make(map[string]bool, len(keys))
			err := c.readTable(ctx, func() error {
				return c.run.config.Source.Database.Lookup(ctx, narrow, keys, func(row schema.Row) error {
					if narrow.View.Admits(row) {
						found[c.identity(row[:len(narrow.Key)])] = true
					}
					return nil
				})
			})
			for i := 0; i < len(keys) && err == nil; i++ {
				if !found[c.identity(keys[i])] {
					err = c.addCandidate(ctx, keys[i])
				}
			}
			if err == nil {
				err = c.advance(ctx, len(keys))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *comparison) advance(ctx context.Context, rows int) error {
	c.progress.done += int64(rows)
	c.progress.wrong = c.report.Wrong()
	c.run.bar.show(c.progress)
	return c.run.throttle.Wait(ctx, rows)
}

// checkSource refuses a table whose rows, as the login reads them, are not the ones that should be copied.
func (c *comparison) checkSource(ctx context.Context) error {
	accepted := c.table.RowSecurityAccepted
	if err := c.run.config.Source.Method.Check(ctx, c.source, accepted); err != nil {
		return err
	}
	if err := c.run.config.Source.Database.CheckKey(ctx, c.source); err != nil || accepted {
		return err
	}
	return c.run.config.Source.Database.CheckHiddenRows(ctx, c.source, 0)
}
