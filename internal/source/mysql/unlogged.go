package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/internal/source/mysql/statement"
	"github.com/lsnflow/lsnflow/schema"
)

// Some statements change a table and log no rows. A capture notes each in the table's cursor, and ends after its
// transaction. The next start then stops for a gap, or loads the table again.

// isCovered reports whether a load brings all that the transaction did to a table, and no older change can undo that.
func (c *capture) isCovered(s *stream) bool {
	lsn := c.transaction.LSN
	return lsn.Compare(s.Cursor.Recording.Start) < 0 || s.Cursor.Outdated && lsn.Compare(s.Cursor.ResyncedThrough) <= 0
}

func (c *capture) note(s *stream, cause string, add func(*source.BinlogFindings)) {
	if c.isCovered(s) {
		return
	}
	add(s.Cursor.Binlog)
	c.reopen = cause
	s.Held = true
	s.Changed()
}

func (c *capture) noteReload(s *stream, cause string) {
	c.note(s, cause, func(found *source.BinlogFindings) { found.Reload = cmp.Or(found.Reload, cause) })
}

// noteGap needs no second consent for what came before a resync.
func (c *capture) noteGap(s *stream, cause string) {
	cause = fmt.Sprintf("at GTID %s, %s", c.transaction.GTID, cause)
	if c.transaction.LSN.Compare(s.Cursor.ResyncedThrough) <= 0 {
		c.noteReload(s, cause)
		return
	}
	c.note(s, cause, func(found *source.BinlogFindings) { found.Gap = cmp.Or(found.Gap, cause) })
}

func (c *capture) noteLoss(loss binlog.Loss) error {
	for _, s := range c.streams {
		switch loss {
		case binlog.Incident:
			c.noteGap(s, "the server failed to log some changes")
		case binlog.TooLarge:
			c.noteGap(s, fmt.Sprintf("a transaction is over %d MiB even compressed (turn binlog_transaction_compression off for such work)",
				binlog.LargestCompressed>>20))
		case binlog.UnseenRows:
			c.noteReload(s, "an XA transaction was prepared before the changes that can be read")
		case binlog.LateRollback:
			c.noteReload(s, "logged rows were rolled back")
		}
	}
	return nil
}

func (c *capture) readStatement(ctx context.Context, logged binlog.Statement) error {
	for _, effect := range statement.Effects(logged.Text, logged.Database, logged.SQLMode) {
		children := c.view.below(effect.Table)
		for _, s := range c.streams {
			var err error
			if c.view.names(effect.Table, s.Table.Origin.Name) {
				err = c.noteEffect(ctx, s, effect)
			} else if slices.Contains(children, s.Table.Origin.Name) {
				c.noteEffectAbove(s, effect)
			}
			if err != nil {
				return err
			}
		}
		if err := c.followDefinition(ctx, effect, len(children) > 0); err != nil {
			return err
		}
	}
	return nil
}

const writtenAsText = "a session logged a statement in place of its rows (binlog_format)"

// isPast reports whether the catalog may show the transaction, so that how the tables were before it is unknown.
func (c *capture) isPast() bool { return c.transaction.LSN.Compare(c.view.mayShow) <= 0 }

func (c *capture) noteEffect(ctx context.Context, s *stream, effect statement.Effect) error {
	isAffected := func(column schema.Column) bool {
		return effect.Column == "" || strings.EqualFold(column.Name, effect.Column)
	}
	switch {
	case effect.Kind == statement.Written:
		c.noteGap(s, writtenAsText)
	case effect.Kind == statement.RowsMoved:
		c.noteGap(s, "a TRUNCATE, or a change of partitions or of the tablespace, moved rows that the binlog does not show")
	case effect.Kind == statement.Replaced:
		c.noteReload(s, "table replaced")
	case effect.Kind == statement.KeyDropped && c.isPast():
		c.noteReload(s, "a foreign key was dropped, which may have cascaded")
	case effect.Kind == statement.PrimaryKeyChanged || effect.Kind == statement.IndexDropped:
		if mayShareKeys(s.Table, effect.Kind) {
			c.noteReload(s, "the index of its key was dropped or replaced")
		}
	case !slices.ContainsFunc(s.Table.Columns, isAffected):
	case effect.Kind == statement.ColumnRemoved:
		c.note(s, "a column was removed", func(found *source.BinlogFindings) { found.Removed = append(found.Removed, effect.Column) })
	case effect.Kind == statement.ColumnModified && c.isPast():
		c.noteReload(s, "a column was modified")
	case effect.Kind == statement.ColumnModified:
		return c.judgeModification(ctx, s)
	}
	return nil
}

// mayShareKeys reports whether a change of indexes may have let rows share the key that the catalog shows as unique.
func mayShareKeys(t *source.Table, change statement.Kind) bool {
	isPrimaryKey := func(x index) bool {
		return x.Primary && !slices.ContainsFunc(x.Columns, func(c source.IndexColumn) bool { return !slices.Contains(t.KeyIDs(), c.ID) })
	}
	return !t.Keyless() && t.HasUniqueKey() && (change == statement.PrimaryKeyChanged || !slices.ContainsFunc(feedOf(t.Origin).indexes, isPrimaryKey))
}

// noteEffectAbove takes an effect on a table from which foreign keys cascade into the stream's.
func (c *capture) noteEffectAbove(s *stream, effect statement.Effect) {
	switch {
	case effect.Kind == statement.Written:
		c.noteGap(s, writtenAsText)
	case (effect.Kind == statement.Replaced || effect.Kind == statement.KeyDropped) && c.isPast():
		c.noteReload(s, "its foreign keys may have cascaded from another table than they do now")
	case effect.Kind == statement.ColumnRemoved && c.isPast() && c.view.isReferenced(effect):
		c.noteReload(s, "its foreign keys may have cascaded from another column than they do now")
	}
}

// judgeModification compares a table's columns before and after. It always ends the capture: the table may show a second
// statement already, which the next one then takes as past.
func (c *capture) judgeModification(ctx context.Context, s *stream) error {
	c.reopen = "a column was modified"
	now, err := c.describeNow(ctx, s.Table.Origin.Name)
	if err != nil {
		return err
	}
	for i, id := range s.Table.IDs {
		if is, exists := feedOf(now).declared[id]; exists && !is.keepsValuesOf(declarationOf(s.Table, i)) {
			c.noteReload(s, c.reopen)
		}
	}
	return nil
}
