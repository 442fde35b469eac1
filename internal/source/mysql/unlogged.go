package mysql

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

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

// names reports whether a statement's name may stand for a table. A client may have spelt it in any character set.
func (v *logView) names(written, table schema.TableName) bool {
	same := func(written, name string) bool {
		isASCII := utf8.RuneCountInString(name) == len(name)
		return written == name || v.spellings != nil && strings.EqualFold(written, name) || !utf8.ValidString(written) && !isASCII
	}
	return same(written.Schema, table.Schema) && (written.Name == "" || same(written.Name, table.Name))
}

// below returns the tables into which foreign keys cascade from those of a name.
func (v *logView) below(written schema.TableName) (children []schema.TableName) {
	for parent := range v.foreignKeys {
		if v.names(written, parent) {
			for _, cascade := range v.foreignKeys.Below(parent) {
				children = append(children, cascade.Key.Child)
			}
		}
	}
	return children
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

// isReferenced reports whether a foreign key refers to the column that an effect names.
func (v *logView) isReferenced(effect statement.Effect) bool {
	refers := func(key *source.ForeignKey) bool { return source.HasName(key.Referenced, effect.Column) }
	for parent, keys := range v.foreignKeys {
		if v.names(effect.Table, parent) && slices.ContainsFunc(keys, refers) {
			return true
		}
	}
	return false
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

// describeNow gives a table that is gone no columns.
func (c *capture) describeNow(ctx context.Context, table schema.TableName) (*source.Origin, error) {
	now := &source.Origin{Name: table}
	return now, c.method.db.describe(ctx, []*source.Origin{now})
}

// followDefinition ends the capture if a statement has outdated the catalog in what concerns the published tables.
func (c *capture) followDefinition(ctx context.Context, effect statement.Effect, isParent bool) error {
	name := c.view.spell(effect.Table)
	isOwn := c.view.names(schema.TableName{Schema: name.Schema}, schema.TableName{Schema: c.catalog.Database})
	if isOwn {
		name.Schema = c.catalog.Database
	}
	known := c.origin(name)
	// A new foreign key may be gone again by now, and only the next capture takes its removal as past.
	surely := effect.Kind == statement.Replaced || effect.Kind == statement.KeyAdded
	switch {
	case effect.Kind != statement.Defined && !surely, c.transaction.LSN.Compare(c.view.shows) <= 0, c.reopen != "":
		return nil
	case !isParent && (!isOwn || !c.takes(name) || c.isCopy(name)):
		return nil
	case known == nil || !isLogged(known) || surely:
		c.reopen = "a table has come, gone or been altered"
		return nil
	}
	changed, err := c.hasChanged(ctx, known)
	if changed {
		c.reopen = "a table has been altered"
	}
	return err
}

func (c *capture) origin(name schema.TableName) *source.Origin {
	at, found := slices.BinarySearchFunc(c.catalog.Tables, name, func(t *source.Origin, name schema.TableName) int { return t.Name.Compare(name) })
	if !found {
		return nil
	}
	return c.catalog.Tables[at]
}

func (c *capture) isCopy(table schema.TableName) bool {
	return isCopy(table.Name, func(name string) bool { return c.origin(schema.TableName{Schema: table.Schema, Name: name}) != nil })
}

func (c *capture) hasChanged(ctx context.Context, was *source.Origin) (bool, error) {
	now, err := c.describeNow(ctx, was.Name)
	if err != nil {
		return false, err
	}
	keys, _, err := c.method.db.foreignKeysOf(ctx, c.view, was.Name)
	isNew := func(key *source.ForeignKey) bool {
		return !slices.ContainsFunc(c.view.foreignKeys[key.Parent], func(known *source.ForeignKey) bool { return reflect.DeepEqual(known, key) })
	}
	before, after := feedOf(was), feedOf(now)
	same := reflect.DeepEqual(was.Columns, now.Columns) && reflect.DeepEqual(before.indexes, after.indexes) && before.versioned == after.versioned && before.engine == after.engine
	return !same || slices.ContainsFunc(keys, isNew), err
}

// confirmDefinition finds a table that was altered without the log, by the first rows that differ from the catalog.
func (c *capture) confirmDefinition(ctx context.Context, s *stream, logged *binlog.Table) error {
	origin := s.Table.Origin
	sameName := func(column source.Column, name string) bool { return column.Name == name }
	if c.isPast() || slices.EqualFunc(origin.Columns, logged.Map.ColumnNameString(), sameName) {
		return nil
	}
	changed, err := c.hasChanged(ctx, origin)
	if changed && err == nil {
		return fmt.Errorf("the columns of %s changed: %w", origin.Name, source.ErrCatalogChanged)
	}
	return err
}
