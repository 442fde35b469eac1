package source

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Catalog describes the database's tables, as far as the login may see them.
type Catalog struct {
	Engine   schema.Engine
	Database string
	// Tables holds every user table, in name order. Only captured ones have columns.
	Tables []*Origin
	// Hidden holds the recordings whose tables the login cannot see.
	Hidden []Pin
	// Denied names the tables of the pipeline that the login can no longer see.
	Denied []schema.TableName
	// ForeignKeys holds those whose cascades the log does not show.
	ForeignKeys ForeignKeys
	// Version was read before the rest. While a later reading gives the same, no captured table has been altered.
	Version uint64
}

// Qualifier is what comes before a table's name, for a message. In MySQL that is the database.
func (c *Catalog) Qualifier() string {
	if c.Engine == schema.MySQL {
		return c.Database
	}
	return "schema"
}

// ByID returns the tables by their ids.
func (c *Catalog) ByID() map[int64]*Origin {
	byID := make(map[int64]*Origin, len(c.Tables))
	for _, table := range c.Tables {
		byID[table.ID] = table
	}
	return byID
}

// Origin is a user table as the source has it.
type Origin struct {
	// ID survives a rename, unless HasIDOfName.
	ID     int64
	Engine schema.Engine
	Name   schema.TableName
	// Feed is nil unless the table is captured. Tracked is true if the server notes its changes.
	Feed    Feed
	Tracked bool
	// Capture is set for a polled table, whose Feed is a PolledFeed. Only such a one can be a View.
	Capture rules.Capture
	View    bool
	// Modified is the last time that the table or an index was created or altered, on the server's clock.
	Modified time.Time
	Columns  []Column
	// Indexes begins with the primary key.
	Indexes []Index
	// Rows is the server's count, which includes uncommitted rows.
	Rows int64
	// Partitions is a digest of the ids of the table's partitions, or zero while they cannot be read.
	Partitions  uint32
	Partitioned bool
	Visibility  Visibility
}

// Polled reports whether the table is captured without the log. o may be nil.
func (o *Origin) Polled() bool { return o != nil && o.Capture.Polls() }

// Method returns the one that the table is captured by.
func (o *Origin) Method() rules.Method {
	switch {
	case o.Polled():
		return o.Capture.Method
	case o.Engine == schema.MySQL:
		return rules.Binlog
	}
	return rules.CDC
}

// HasIDOfName reports whether the table's id stands for its name, so that a rename looks like a drop and a creation.
func (o *Origin) HasIDOfName() bool { return o.Engine == schema.MySQL }

// HasColumnIDsOfNames is the same for the columns. A view's columns have only their places, which ALTER VIEW moves.
func (o *Origin) HasColumnIDsOfNames() bool { return o.HasIDOfName() || o.View }

// IDOfName returns an id for what has none. It is above zero, and exact as a number in JSON.
func IDOfName(name string) int64 {
	digest := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(digest[:])>>12) + 1
}

// Started reports whether capture of the table has begun.
func (o *Origin) Started() bool { return o.Polled() || o.Feed != nil && !o.Feed.Start().IsZero() }

// Column is a column as the source has it.
type Column struct {
	schema.Column
	ID       int64
	Computed bool
	// ForeignCodePage is true for text in another code page than the database's.
	ForeignCodePage bool
}

// Ref returns what identifies the column.
func (c Column) Ref() ColumnRef { return ColumnRef{ID: c.ID, Name: c.Name} }

// Index is an enabled index over all of a table's rows.
type Index struct {
	Unique, Primary bool
	Columns         []IndexColumn
	// Function is the zero value unless the index is partitioned.
	Function PartitionFunction
}

// IndexColumn is a column of an index's key.
type IndexColumn struct {
	ID         int64
	Descending bool
	// Partitions is true for the column that the index is partitioned by.
	Partitions bool
}

// PartitionFunction assigns rows to partitions.
type PartitionFunction struct {
	ID   int64
	Name string
}

// Equal reports whether two readings show the same index.
func (x Index) Equal(other Index) bool {
	return x.Unique == other.Unique && x.Primary == other.Primary && x.Function == other.Function && slices.Equal(x.Columns, other.Columns)
}

// Keys returns the column ids of each unique index, the primary key first.
func (o *Origin) Keys() [][]int64 {
	var keys [][]int64
	for _, index := range o.Indexes {
		if !index.Unique {
			continue
		}
		ids := make([]int64, len(index.Columns))
		for i, column := range index.Columns {
			ids[i] = column.ID
		}
		keys = append(keys, ids)
	}
	return keys
}

// Visibility says what the server may keep from the login without an error.
type Visibility struct {
	// Masked names the columns under data masking. MayUnmask is known only if the database has some.
	Masked    []string
	MayUnmask bool
	// Filtered is true under a security policy that the login can see.
	Filtered, PolicyMayBeHidden bool
}

// Equal reports whether the login sees as much at two readings.
func (v Visibility) Equal(other Visibility) bool {
	return v.Filtered == other.Filtered && slices.Equal(v.Masked, other.Masked) && (len(v.Masked) == 0 || v.MayUnmask == other.MayUnmask)
}

// Feed is what a method knows of a table that it captures.
type Feed interface {
	// Start returns the lowest LSN from which changes can be read, or zero until capture has begun. Polls have none.
	Start() schema.LSN
	Newest() Recording
	// Find returns nil for a recording that is gone.
	Find(Pin) Recording
}

// Recording holds a table's changes in a fixed set of columns. In CDC it is a capture instance.
type Recording interface {
	// Pin has the lowest LSN that the recording still serves as its Start.
	Pin() Pin
	Records(Column) bool
}
