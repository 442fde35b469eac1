package mysql

import (
	"context"
	"reflect"
	"slices"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/schema"
)

// The binlog has a parent's change, and nothing of what a foreign key then does to its children.

// parent holds the cascades that the rows of one logged definition can set off.
type parent struct {
	logged   *binlog.Table
	triggers []trigger
}

// trigger is a cascade that reaches a published table.
type trigger struct {
	source.Cascade
	// places are those of the referenced columns, or nil if the log lacks one. values reads them as the child's columns.
	places []int
	values *binding
	// keyless and rekeyed hold the reached tables that no lookup of their published keys can repair.
	keyless, rekeyed []*stream
}

func placesOf(logged *binlog.Table, columns []string) (places []int) {
	if logged.Map == nil {
		return nil
	}
	for _, name := range columns {
		places = append(places, placeOf(logged, name))
	}
	if slices.Contains(places, -1) {
		return nil
	}
	return places
}

// setsOff reports whether a change sets off a cascade whose referenced columns have some places. Either may be unknown.
func setsOff(cascade source.Cascade, places []int, op schema.Op, images [][]any) bool {
	switch {
	case op == schema.OpUpdate && cascade.OnDelete && cascade.Key.VersionedParent:
		return true
	case op == schema.OpCreate || cascade.OnDelete != (op == schema.OpDelete):
		return false
	case cascade.OnDelete || places == nil || images == nil:
		return true
	}
	return slices.ContainsFunc(places, func(i int) bool { return !reflect.DeepEqual(images[0][i], images[1][i]) })
}

// changesOf splits an event's images. It gives nil once if they are unknown.
func changesOf(rows binlog.Rows) [][][]any {
	if rows.Images == nil {
		return [][][]any{nil}
	}
	return slices.Collect(slices.Chunk(rows.Images, imagesPerChange(rows.Op)))
}

func (c *capture) followCascades(ctx context.Context, table schema.TableName, rows binlog.Rows) (err error) {
	if !rows.Cascades || rows.Op == schema.OpCreate || c.view.foreignKeys[table] == nil {
		return nil
	}
	p := c.parents[table]
	if p == nil || p.logged != rows.Table {
		if p, err = c.bindParent(ctx, table, rows.Table); err != nil {
			return err
		}
		c.parents[table] = p
	}
	for _, images := range changesOf(rows) {
		for _, t := range p.triggers {
			if !setsOff(t.Cascade, t.places, rows.Op, images) {
				continue
			}
			if err := c.setOff(t, images); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *capture) setOff(t trigger, images [][]any) error {
	for _, s := range t.keyless {
		c.noteGap(s, "a foreign key may have cascaded into the table, which has no key to repair its rows by")
	}
	for _, s := range t.rekeyed {
		c.noteReload(s, "a foreign key may have cascaded into its key")
	}
	var values schema.Row
	if t.values != nil && images != nil {
		values = make(schema.Row, len(t.places))
		if _, _, err := t.values.fill(values, images[0]); err != nil {
			return err
		}
	}
	if c.options.Cascaded != nil {
		c.options.Cascaded(t.Cascade, values)
	}
	return nil
}

func (c *capture) bindParent(ctx context.Context, table schema.TableName, logged *binlog.Table) (_ *parent, err error) {
	p, keys := &parent{logged: logged}, c.view.foreignKeys
	for _, cascade := range keys.From(table) {
		t, reachesAny := trigger{Cascade: cascade, places: placesOf(logged, cascade.Key.Referenced)}, false
		for _, reached := range keys.Reach(cascade) {
			s := c.byName[reached.Key.Child]
			reachesAny = reachesAny || s != nil
			if s != nil && s.Table.Keyless() {
				t.keyless = append(t.keyless, s)
			} else if s != nil && reached.MovesKey(s.Table) {
				t.rekeyed = append(t.rekeyed, s)
			}
		}
		if child := c.byName[cascade.Key.Child]; child != nil && t.places != nil {
			if t.values, err = c.method.bind(ctx, asChildren(child.Table.Origin, cascade.Key), logged); err != nil {
				return nil, err
			}
		}
		if reachesAny {
			p.triggers = append(p.triggers, t)
		}
	}
	return p, nil
}

// asChildren returns a key's referenced columns, in the types of those that refer to them.
func asChildren(child *source.Origin, key *source.ForeignKey) (columns []wanted) {
	for i, name := range key.Columns {
		declared := feedOf(child).declared[columnID(name)]
		column := schema.Column{Nullable: true}
		column.Type, column.SourceType = declared.types()
		columns = append(columns, wanted{name: key.Referenced[i], column: column, declared: declared})
	}
	return columns
}
