package cdc

import (
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// feed is what CDC has of one table. It implements source.Feed.
type feed struct {
	// instances has the oldest first, and at least one.
	instances []*Instance
	// lastSwitch is where CDC last noted a partition switch from or to the table, or zero.
	lastSwitch  schema.LSN
	alterations []source.Alteration
	// size is the table's as the catalog was read.
	size source.Size
}

// feedOf returns an empty feed for a table without CDC.
func feedOf(origin *source.Origin) *feed {
	if f, ok := origin.Feed.(*feed); ok {
		return f
	}
	return new(feed)
}

// Instances returns a table's capture instances, oldest first.
func Instances(origin *source.Origin) []*Instance { return feedOf(origin).instances }

// started returns the instances that capture has begun to fill.
func (f *feed) started() []*Instance {
	return slices.DeleteFunc(slices.Clone(f.instances), func(i *Instance) bool { return i.Start.IsZero() })
}

func (f *feed) Start() (lowest schema.LSN) {
	for _, instance := range f.started() {
		if lowest.IsZero() || instance.Start.Compare(lowest) < 0 {
			lowest = instance.Start
		}
	}
	return lowest
}

func (f *feed) Newest() source.Recording { return f.instances[len(f.instances)-1] }

func (f *feed) Find(pin source.Pin) source.Recording {
	if instance := find(f.instances, pin); instance != nil {
		return instance
	}
	return nil
}

func find(instances []*Instance, pin source.Pin) *Instance {
	for _, instance := range instances {
		if pin.Is(instance.Pin()) {
			return instance
		}
	}
	return nil
}

// Instance is a capture instance. It implements source.Recording.
type Instance struct {
	ID   int64
	Name string
	// Start is the lowest LSN that the instance serves; cleanup raises it. It is zero until capture has begun.
	Start   schema.LSN
	Created time.Time

	captured    []capturedColumn
	changeTable source.Origin
}

type capturedColumn struct {
	sourceID int64
	name     string
	ordinal  int
}

// Pin implements source.Recording.
func (i *Instance) Pin() source.Pin {
	return source.Pin{Name: i.Name, ID: i.ID, Created: i.Created, Start: i.Start}
}

// Records implements source.Recording.
func (i *Instance) Records(column source.Column) bool {
	_, ordinal := i.stored(column.ID)
	return ordinal > 0
}

// stored returns a source column's place in the change table, or a zero ordinal. It goes by id: a column that was
// dropped and added again has the old name, but is not captured.
func (i *Instance) stored(columnID int64) (_ *schema.Column, ordinal int) {
	for _, captured := range i.captured {
		if captured.sourceID != columnID {
			continue
		}
		if at := i.columnNamed(captured.name); at >= 0 {
			return &i.changeTable.Columns[at].Column, captured.ordinal
		}
	}
	return new(schema.Column), 0
}

func (i *Instance) columnNamed(name string) int {
	return slices.IndexFunc(i.changeTable.Columns, func(c source.Column) bool { return c.Name == name })
}

// changeTable is a table with its columns' places in a capture instance.
type changeTable struct {
	*source.Table
	instance *Instance
	// stored and ordinals go by the table's columns. A stored type follows the source's only after a while.
	stored   []*schema.Column
	ordinals []int
	// resyncedThrough is set by a reader that has loaded the table since that LSN. Changes up to it may hold invalid text.
	resyncedThrough schema.LSN
}

// bind takes a table of this method's catalog.
func bind(t *source.Table) *changeTable {
	c := &changeTable{Table: t, instance: t.Recording.(*Instance)}
	for _, id := range t.IDs {
		column, ordinal := c.instance.stored(id)
		c.stored = append(c.stored, column)
		c.ordinals = append(c.ordinals, ordinal)
	}
	return c
}

// storedColumns returns copies of stored, which a session does not keep for each of its tables.
func (c *changeTable) storedColumns() []schema.Column {
	columns := make([]schema.Column, len(c.stored))
	for i, column := range c.stored {
		columns[i] = *column
	}
	return columns
}

func (i *Instance) quotedTable() string { return "cdc." + mssql.Quote(i.Name+"_CT") }
