package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// comparison is one table's.
type comparison struct {
	run    *run
	report *TableReport
	// state and table are the producer's latest known records.
	state *control.State
	table *control.Table

	decoder *schema.Decoder
	source  *source.Table
	target  *destination.Reader

	// position is the destination's as last read, and before what it was when the candidates' rows were about to be read.
	position, before position
	watermarks       watermarks
	candidates       []*candidate
	byIdentity       map[string]*candidate
	progress         progress
}

// readTable is retryBlocked for a read that the server refuses if the table was altered since the marks were read.
func (c *comparison) readTable(ctx context.Context, read func() error) error {
	err := c.run.retryBlocked(ctx, read)
	if errors.Is(err, source.ErrRefused) && c.run.refreshCatalog(ctx) == nil {
		return cmp.Or(c.bindSource(ctx), err)
	}
	return err
}

func (c *comparison) identity(key schema.Row) string {
	return control.NewKey(c.source.Table, key).Identity()
}

// digest stands for a row of either side, so that memory does not depend on the size of values.
func (c *comparison) digest(row schema.Row) (sum uint64) {
	for i, value := range row {
		sum = maphash.Comparable(c.run.seed, [2]uint64{sum, c.valueDigest(i, value)})
	}
	return sum
}

func (c *comparison) valueDigest(column int, value schema.Value) uint64 {
	return maphash.Comparable(c.run.seed, c.target.Kept(column, value))
}

// stop ends the comparison if there is a cause, and returns an error if that must end the run.
func (c *comparison) stop(cause error) error {
	if err := c.report.stop(cause); err != nil {
		return fmt.Errorf("verify %s: %w", c.table.Name, err)
	}
	return nil
}
