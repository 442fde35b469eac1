package source

import (
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// The types in this file are stored in the pipeline's state, so their JSON is a format.

// Polling is the part of a Cursor that only a polled table has.
type Polling struct {
	Capture   rules.Capture `json:"capture"`
	Watermark Watermark     `json:"watermark,omitzero"`
	// PolledAt and ComparedAt are when the last poll and the last comparison that have ended began, on the producer's
	// clock. A poll that an open transaction keeps back has not ended. A load counts as a comparison. While nothing changes they are stored only every IdleSaveInterval.
	PolledAt   time.Time `json:"polled_at,omitzero"`
	ComparedAt time.Time `json:"compared_at,omitzero"`
	// Comparison is set while one is under way.
	Comparison *Comparison `json:"comparison,omitempty"`
	// Rows counts the keys that the topic leaves alive, so that a purge shows. It is zero unless hashes are kept.
	Rows int64 `json:"rows,omitempty"`
}

// IdleSaveInterval spaces the records of a polled table that has no changes.
const IdleSaveInterval = time.Minute

// Comparison is how far one has come. It reads the table from the load's bookmark on, and then sweeps the topic.
type Comparison struct {
	Started time.Time `json:"started"`
	// Sweep and SweepEnd hold the next offset to sweep in each partition, and the bound. They are nil while the table is read.
	Sweep    []int64 `json:"sweep,omitempty"`
	SweepEnd []int64 `json:"sweep_end,omitempty"`
}

// Watermark is how far a table has been polled. Only the Poller looks into it.
type Watermark struct {
	// Mark is a version, a rowversion or a time. Every change up to it is published.
	Mark     int64    `json:"mark,omitempty"`
	Tracking Tracking `json:"tracking,omitzero"`
	Overlap  Overlap  `json:"overlap,omitzero"`
	// Page is the mark and key of the last row of an unfinished poll. Without it, that poll starts again at Mark.
	Page schema.Row `json:"-"`
}

// Tracking shows that the server has begun to track a table anew, as TRUNCATE makes it.
type Tracking struct {
	Began int64 `json:"began"`
	// HadRows and Modified stand in for Began until the database has a later version, since a new beginning takes none.
	HadRows  bool      `json:"had_rows,omitempty"`
	Modified time.Time `json:"modified,omitzero"`
}

// Overlap lets a Mark that is a time wait for late commits.
type Overlap struct {
	// Latest is the highest time that has been read, first at LatestSince. Pending was that at PendingSince, and becomes
	// the Mark once every write up to it has had the time to commit.
	Latest       int64     `json:"latest"`
	LatestSince  time.Time `json:"latest_since"`
	Pending      int64     `json:"pending"`
	PendingSince time.Time `json:"pending_since"`
	// Began is the server's time in UTC when the last poll began, and UTCOffset that of its wall clock.
	Began     time.Time     `json:"began"`
	UTCOffset time.Duration `json:"utc_offset,omitempty"`
	// HeldUntil keeps the Mark back while a clock that was set back repeats its times.
	HeldUntil time.Time `json:"held_until,omitzero"`
	// Reread is true once a poll has read the whole overlap. It is not stored, so a session's first poll does that.
	Reread bool `json:"-"`
}
