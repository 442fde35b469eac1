package source

import (
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// The types in this file are stored in the pipeline's state, so their JSON is a format.

// Progress is how far a stream has been read. Beyond the LSN as a label, only the method looks into it.
type Progress struct {
	// LSN is the commit up to which every change is published.
	LSN schema.LSN `json:"lsn"`
	// Clock is that commit's time as the source has it; another time at the same LSN betrays a restore.
	Clock time.Time `json:"clock,omitzero"`
	// SourceTime is Clock in UTC.
	SourceTime time.Time `json:"source_time,omitzero"`
	// Window is nil if the progress is whole: if it ends between two source transactions.
	Window *Window `json:"window,omitempty"`
	// Binlog is nil for SQL Server.
	Binlog *BinlogPosition `json:"binlog,omitempty"`
}

// Equal reports whether two streams have published the same.
func (p Progress) Equal(other Progress) bool {
	if p.Window == nil || other.Window == nil {
		return p.LSN == other.LSN && p.Window == other.Window
	}
	return p.LSN == other.LSN && p.Window.Last == other.Window.Last &&
		p.Window.Table == other.Window.Table && p.Window.Position == other.Window.Position
}

// Window is a range of commits that is partly published: the tables before Table in name order, and Table up to
// and including the change row at Position. In a binlog it is one commit, published up to Table's change number Position.Command.
type Window struct {
	// First is the lowest LSN in the window that can hold a change.
	First    schema.LSN       `json:"first"`
	Last     schema.LSN       `json:"last"`
	Clock    time.Time        `json:"clock"`
	Table    schema.TableName `json:"table"`
	Position Position         `json:"position"`
}

// Position is a change row's place in its table's order. With only its LSN set, it precedes all of that LSN's rows.
type Position struct {
	LSN schema.LSN `json:"lsn"`
	// Command is zero where the server has none.
	Command   int64      `json:"command"`
	Seqval    schema.LSN `json:"seqval"`
	Operation int64      `json:"operation"`
}

// Cursor is a method's record of one table. It holds all that the method's promises for that table rest on.
type Cursor struct {
	// Recording is read from its Start on. Successor is a second one, which takes over at its own.
	Recording Pin  `json:"instance"`
	Successor *Pin `json:"successor,omitempty"`
	// LastSwitch is the latest partition switch in the DDL history that has been dealt with.
	LastSwitch schema.LSN `json:"last_switch,omitzero"`
	// Size is nil until the table's partitions have been read.
	Size *Size `json:"size,omitempty"`
	// RowsMoved is set once the partitions have changed along with a row count that the changes do not explain.
	RowsMoved bool `json:"rows_moved,omitempty"`
	// Outdated is set while unread changes may be older than a switch or a conversion that a load is to bring.
	Outdated bool `json:"outdated,omitempty"`
	// Recheck is set while published changes wait to be checked against the table.
	Recheck *Recheck `json:"recheck,omitempty"`
	// ResyncedThrough is the last commit that was captured when the latest resync began.
	ResyncedThrough schema.LSN `json:"resynced_through,omitzero"`
	// Cascaded is set while foreign keys may have changed rows that are yet to be repaired.
	Cascaded bool `json:"cascaded,omitempty"`
	// Binlog is nil unless the table is read from one.
	Binlog *BinlogFindings `json:"binlog,omitempty"`
	// Polling is nil for a table that is read from the log.
	Polling *Polling `json:"polling,omitempty"`
}

// Pin identifies a Recording. The id alone could pass to another.
type Pin struct {
	Name    string     `json:"name"`
	ID      int64      `json:"id"`
	Created time.Time  `json:"created"`
	Start   schema.LSN `json:"start"`
}

// Is reports whether two pins are of one recording.
func (p Pin) Is(other Pin) bool { return p.ID == other.ID && p.Created.Equal(other.Created) }

// Recheck says which changes do not prove by themselves what the table holds for their keys.
type Recheck struct {
	// From is zero for all the changes that the source still has.
	From schema.LSN `json:"from,omitzero"`
	// Values is set if a change lacked a value. Otherwise only the existence of rows is in question.
	Values bool `json:"values,omitempty"`
	// Absence is set if a row may have gone without a delete.
	Absence bool `json:"absence,omitempty"`
}

// Widen makes the cursor's Recheck cover another.
func (c *Cursor) Widen(more Recheck) {
	if c.Recheck == nil {
		c.Recheck = &Recheck{From: more.From}
	}
	if more.From.Compare(c.Recheck.From) < 0 {
		c.Recheck.From = more.From
	}
	c.Recheck.Values = c.Recheck.Values || more.Values
	c.Recheck.Absence = c.Recheck.Absence || more.Absence
}

// Size is a table's partitions, and the row count that follows from one count and the changes published since.
type Size struct {
	// Partitions is a digest of the partitions' ids.
	Partitions uint32 `json:"partitions"`
	// Least and Most differ by the changes that the count may or may not have included.
	Least int64 `json:"least"`
	Most  int64 `json:"most"`
	// The count included every commit up to CountedAfter, and none that began after CountedBy on the source's clock.
	CountedAfter schema.LSN `json:"counted_after"`
	CountedBy    time.Time  `json:"counted_by"`
}

// Add takes in the rows that a commit added, or removed if they are negative.
func (s *Size) Add(rows int64, commit schema.LSN, began time.Time) {
	if commit.Compare(s.CountedAfter) <= 0 {
		return
	}
	certain := began.After(s.CountedBy)
	if certain || rows < 0 {
		s.Least += rows
	}
	if certain || rows > 0 {
		s.Most += rows
	}
}

// Exact reports whether only one row count is possible.
func (s *Size) Exact() bool { return s.Least == s.Most }

// Agrees reports whether one row count fits both sizes.
func (s *Size) Agrees(other *Size) bool { return s.Least <= other.Most && other.Least <= s.Most }
