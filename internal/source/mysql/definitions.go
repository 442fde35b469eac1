package mysql

import (
	"context"
	"reflect"
	"slices"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/internal/source/mysql/statement"
	"github.com/lsnflow/lsnflow/schema"
)

// A capture reads by the catalog that it began with, and ends once that is out of date.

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
		return columnsChanged(origin)
	}
	return err
}
