package verify

import (
	"context"

	"github.com/lsnflow/lsnflow/internal/destination"
)

// prove lets the destination be marked consistent again, if this table was unproven and has just been found equal.
// before is the checkpoint as it was when the comparison began.
func (c *comparison) prove(ctx context.Context, before destination.Checkpoint) (err error) {
	proof := before.Proofs[c.table.Name]
	if c.report.Verdict != Equal || !proof.Unproven || before.Shared && !proof.Differed() {
		return nil
	}
	var breakID string
	if latest := c.table.Break; latest != nil {
		// Rows that were right before a break say nothing of what it lost. A table that only differed was past its break.
		if !proof.Differed() && (before.Cut.TopicID != c.state.CutsTopicID || before.Cut.Number < latest.Cut) {
			return nil
		}
		breakID = latest.ID
	}
	c.report.Proved, err = c.run.inspector.Prove(ctx, c.table.Name, breakID, before)
	return err
}

// disprove keeps the destination from being marked consistent, if this table has just been found different. A login
// that may only read still gets its report.
func (c *comparison) disprove(ctx context.Context) {
	if c.report.Verdict != Different {
		return
	}
	if err := c.run.inspector.Disprove(ctx, c.table.Name); err != nil {
		c.run.config.Logger.Warn("cannot mark the table as unproven, so `consistent` and `lsnflow status` will not show the difference",
			"table", c.table.Name, "error", err)
	}
}

// allowRefill keeps the consumer from stopping at an emptied table whose rows have just been queued for repair.
func (c *comparison) allowRefill(ctx context.Context) error {
	if c.report.Queued == 0 || c.report.Missing < c.report.Wrong() {
		return nil
	}
	allowed, err := c.target.AllowRefill(ctx)
	if allowed {
		c.run.config.Logger.Warn("the destination table was emptied, so it is unproven; verify it again once the repair has filled it", "table", c.table.Name)
	}
	return err
}
