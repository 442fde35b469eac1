package verify

import (
	"context"

	"github.com/lsnflow/lsnflow/internal/control"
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

// candidateFinder returns a function that gives an open comparison's candidate, or nil.
func (b *batch) candidateFinder() func(schema.TableName, control.Key) *candidate {
	byTable := make(map[schema.TableName]map[string]*candidate, len(b.open))
	for _, c := range b.open {
		byTable[c.table.Name] = c.byIdentity
	}
	return func(table schema.TableName, key control.Key) *candidate { return byTable[table][key.Identity()] }
}
