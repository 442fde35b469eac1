package source

import (
	"cmp"
	"time"
)

// The types in this file are what MySQL's binlog adds to a Progress and a Cursor, so their JSON is a format.

// BinlogPosition is a place between two transactions.
type BinlogPosition struct {
	// GTIDs is the set of all that lies before the place. It holds on any replica of the server.
	GTIDs string `json:"gtids"`
	// Last is the transaction before the place, if one was seen. Partial is the one after it, if some of that is published.
	Last    *BinlogMark `json:"last,omitempty"`
	Partial *BinlogMark `json:"partial,omitempty"`
	// Prepared holds the XA transactions whose rows lie before the place, and whose outcome does not.
	Prepared []BinlogMark `json:"prepared,omitempty"`
	// Broken says why what follows the place has holes or no order, if it does.
	Broken string `json:"broken,omitempty"`
}

// BinlogMark finds a transaction again. Another time under the same GTID betrays a restore.
type BinlogMark struct {
	GTID string    `json:"gtid"`
	Time time.Time `json:"time"`
	// Began is the time of its first statement, which is set for MariaDB. A replica of that keeps no time of a commit.
	Began time.Time `json:"began,omitzero"`
	// Offset holds on one server, which need not search for it. Before is the set of GTIDs up to the transaction.
	Offset BinlogOffset `json:"offset"`
	Before string       `json:"before"`
	XID    string       `json:"xid,omitempty"`
}

// Is reports whether two marks are of one transaction, on whichever servers.
func (m BinlogMark) Is(other BinlogMark) bool {
	if !m.Began.IsZero() {
		return m.GTID == other.GTID && m.Began.Equal(other.Began)
	}
	return m.GTID == other.GTID && m.Time.Equal(other.Time)
}

// BinlogOffset is a place in one server's files.
type BinlogOffset struct {
	File string `json:"file"`
	Byte int64  `json:"byte"`
}

// Before reports whether o lies before another offset. A file's number may outgrow its digits.
func (o BinlogOffset) Before(other BinlogOffset) bool {
	return cmp.Or(len(o.File)-len(other.File), cmp.Compare(o.File, other.File), cmp.Compare(o.Byte, other.Byte)) < 0
}

// BinlogFindings is what statements have done to a table without logging its rows. It waits for the next Assess.
type BinlogFindings struct {
	// Gap needs a person's consent, and Reload does not. Each is a cause.
	Gap    string `json:"gap,omitempty"`
	Reload string `json:"reload,omitempty"`
	// Removed names the published columns that were dropped or renamed. One that has the name now is another.
	Removed []string `json:"removed,omitempty"`
}

// Any reports whether there is one. f may be nil.
func (f *BinlogFindings) Any() bool {
	return f != nil && (f.Gap != "" || f.Reload != "" || len(f.Removed) > 0)
}

// Broken returns a Progress that no capture can go on from, for a cause.
func (p Progress) Broken(cause string) Progress {
	if p.Binlog != nil {
		p.Binlog = new(*p.Binlog)
		p.Binlog.Broken = cause
	}
	return p
}
