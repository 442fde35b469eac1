package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// These bound the candidates that are confirmed together. Each batch costs a wait for capture.
const (
	mostCandidates     = 25_000
	mostCandidateBytes = 16 << 20
)

// candidate is a key whose rows disagreed in the scan.
type candidate struct {
	key schema.Row
	// atSource is kept only for a polled table.
	atDestination, atSource holding

	// kind and columns say how the destination differs from the source at the low watermark. kind is empty if it
	// equals the source there, or anywhere up to the high one.
	kind    Kind
	columns []int
	// changed is set once the key has been met in the change table.
	changed bool
	// pending says why a difference proves nothing.
	pending string
	// uncompared is set if only the producer's next comparison would find that the source has changed the row.
	uncompared bool
	parked     bool
}

// holding is what one side has for a key.
type holding struct {
	// copies counts the rows with the key, and digests has one for each column of one of them.
	copies  int
	digests []uint64
}

func (c *comparison) hold(h *holding, row schema.Row) {
	h.copies++
	h.digests = make([]uint64, len(row))
	for i, value := range row {
		h.digests[i] = c.valueDigest(i, value)
	}
}

// backlog holds the comparisons that have candidates, and what those take.
type backlog struct {
	comparisons       []*comparison
	candidates, bytes int
}

// addCandidate adds a key, and confirms the backlog once that is full.
func (c *comparison) addCandidate(ctx context.Context, key schema.Row) error {
	identity := c.identity(key)
	if c.byIdentity[identity] != nil {
		return nil
	}
	if len(c.candidates) == 0 {
		c.byIdentity = map[string]*candidate{}
		c.run.backlog.comparisons = append(c.run.backlog.comparisons, c)
	}
	k := &candidate{key: key}
	c.candidates = append(c.candidates, k)
	c.byIdentity[identity] = k
	const digestBytes = 8
	c.run.backlog.candidates++
	c.run.backlog.bytes += 2*len(identity) + digestBytes*len(c.source.Columns)
	if c.isPolled() {
		c.run.backlog.bytes += digestBytes * len(c.source.Columns)
	}
	if c.run.backlog.candidates < mostCandidates && c.run.backlog.bytes < mostCandidateBytes {
		return nil
	}
	if err := c.run.confirmCandidates(ctx); err != nil {
		return err
	}
	if c.report.stopped() {
		return errStopped
	}
	return nil
}

// candidateOf returns nil for no row, or one that is not a candidate.
func (c *comparison) candidateOf(row schema.Row) *candidate {
	if row == nil {
		return nil
	}
	return c.byIdentity[c.identity(c.source.KeyOf(row))]
}

func (c *comparison) candidateKeys() []schema.Row {
	keys := make([]schema.Row, len(c.candidates))
	for i, k := range c.candidates {
		keys[i] = k.key
	}
	return keys
}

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

// confirmLogged holds each candidate's row at the destination against the source's history.
//
// The order of the reads carries the proof. The destination's rows are read between two readings of its position.
// The source's rows are read next, and then capture is awaited, so that every change which they show is in the change
// table. A key's first change after the position has the row as of the position for its before-image; a key without
// one has not changed since.
func (b *batch) confirmLogged(ctx context.Context) error {
	return b.steps(ctx,
		b.readPositions,
		b.placeIdlePartitions,
		b.each((*comparison).readDestination),
		b.readPositions,
		b.each((*comparison).findWatermarks),
		b.awaitReplica,
		b.each((*comparison).readSource),
		b.dropInFlight,
		b.readHistory,
		b.dropInFlight,
		b.run.refreshCatalog,
		b.each((*comparison).bindSource),
		b.findPending,
		b.markParked,
		b.reportDifferences,
	)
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

// readHistory awaits capture, and compares the candidates with their images between the watermarks.
func (b *batch) readHistory(ctx context.Context) error {
	patience := b.run.config.Wait
	if b.run.captureStalled {
		patience = 0
	}
	var last schema.LSN
	err := b.run.retryBlocked(ctx, func() (err error) {
		var captured bool
		last, captured, err = b.run.config.Source.History.Await(ctx, patience, func() { b.run.showWait(b.open[0].progress) })
		b.run.captureStalled = !captured
		return err
	})
	if err != nil {
		return err
	}
	return b.each(func(c *comparison, ctx context.Context) error {
		// Reading the same changes again comes to the same result.
		err := c.readTable(ctx, func() error { return c.readChanges(ctx, last) })
		if unlogged, is := errors.AsType[*source.UnloggedError](err); is {
			return postponed(unlogged.Cause + ", and the workers have not passed that")
		}
		return err
	})(ctx)
}

func (c *comparison) readChanges(ctx context.Context, last schema.LSN) error {
	return c.run.config.Source.History.Changes(ctx, c.source, c.watermarks.low, last, func(change *source.Change) error {
		left, reached := c.candidateOf(change.Before), c.candidateOf(change.After)
		inRange := c.watermarks.reaches(change.CommitLSN)
		before, after := c.asPublished(left, change.Before), c.asPublished(reached, change.After)
		if left == reached {
			c.compareImages(left, before, after, inRange)
		} else {
			c.compareImages(left, before, nil, inRange)
			c.compareImages(reached, nil, after, inRange)
		}
		return nil
	})
}

// asPublished redacts an image of a candidate's row, and returns nil for one outside the filter.
func (c *comparison) asPublished(k *candidate, image schema.Row) schema.Row {
	verdict := c.source.View.Judge(image)
	if k == nil || verdict == rules.Outside {
		return nil
	}
	if verdict == rules.Undecided {
		k.pending = "the source did not record whether they were in the filter, and the workers have not passed that change"
	}
	c.source.View.Redact(image)
	return image
}

// compareImages takes a key's changes in order. A nil image stands for no row.
func (c *comparison) compareImages(k *candidate, before, after schema.Row, inRange bool) {
	if k == nil || k.kind == "" {
		return
	}
	if !k.changed {
		k.changed = true
		k.kind, k.columns = c.difference(k.atDestination, before)
	}
	if inRange {
		if kind, _ := c.difference(k.atDestination, after); kind == "" {
			k.kind = ""
		}
	}
}

// difference compares one side's row with an image of the source's. What CDC did not record cannot differ.
func (c *comparison) difference(side holding, image schema.Row) (kind Kind, columns []int) {
	switch {
	case image == nil && side.copies == 0:
		return "", nil
	case image == nil:
		return Extra, nil
	case side.copies == 0:
		return Missing, nil
	case side.copies > 1:
		return Duplicated, nil
	}
	for i, value := range image {
		if !value.IsUnavailable() && c.valueDigest(i, value) != side.digests[i] {
			kind = Differing
			columns = append(columns, i)
		}
	}
	return kind, columns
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

// candidateFinder returns a function that gives an open comparison's candidate, or nil.
func (b *batch) candidateFinder() func(schema.TableName, control.Key) *candidate {
	byTable := make(map[schema.TableName]map[string]*candidate, len(b.open))
	for _, c := range b.open {
		byTable[c.table.Name] = c.byIdentity
	}
	return func(table schema.TableName, key control.Key) *candidate { return byTable[table][key.Identity()] }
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
