package schema

import (
	"errors"
	"fmt"
	"time"
)

// Op says what happened to a row.
type Op byte

// The operations, by their letters in the envelope.
const (
	OpCreate Op = 'c'
	OpUpdate Op = 'u'
	OpDelete Op = 'd'
	OpRead   Op = 'r' // a row read from the table itself, by a load or a repair
)

// String returns the operation's letter.
func (o Op) String() string { return string(rune(o)) }

// parseOp returns no operation for a text that is not one letter.
func parseOp[T string | []byte](text T) Op {
	if len(text) != 1 {
		return 0
	}
	return Op(text[0])
}

// Transaction places a change in its source transaction, whose id is the event's CommitLSN. An update that is published
// as a delete and a create is one change, so both events have its place.
type Transaction struct {
	// TotalOrder is the source's own number for the change, across tables. It may skip numbers, and is zero where the
	// source has none.
	TotalOrder int64
	// TableOrder counts the transaction's changes to the table, from 1.
	TableOrder int64
}

// BinlogPlace is where MySQL has logged a change. It is written to an event's source block, and not read back.
type BinlogPlace struct {
	// Thread is zero where the log has none.
	ServerID, Thread uint32
	GTID, File       string
	// Offset is that of the log's event, and Row the change's number in it, from 0.
	Offset int64
	Row    int
}

// Event is one change to one row.
type Event struct {
	Op Op
	// Before is nil for OpCreate and OpRead. For OpDelete it holds at least the key.
	Before Row
	// After is nil for OpDelete.
	After Row

	// CommitLSN is the source transaction's commit; for rows read from the table, the stream's position then.
	CommitLSN LSN
	// ChangeLSN is the change's own log position, or zero. It does not give an order.
	ChangeLSN LSN
	// Serial counts the change rows read so far at CommitLSN and ChangeLSN; zero when ChangeLSN is.
	Serial int64
	// Transaction is zero for what was read from the table, and for a change that a release without it published.
	Transaction Transaction
	// Binlog is zero unless the change is from MySQL's.
	Binlog BinlogPlace
	// SourceTime is when the change was committed, or the row was read.
	SourceTime time.Time
	// PublishTime is when the producer handled the change.
	PublishTime time.Time
	Sequence    Sequence
}

// Row returns the image that holds the event's key: After, or Before for a delete.
func (e *Event) Row() Row {
	if e.Op == OpDelete {
		return e.Before
	}
	return e.After
}

// checkImages refuses an operation that is unknown, or lacks an image, or has one too many.
func (o Op) checkImages(hasBefore, hasAfter bool) error {
	var before, after bool
	switch o {
	case OpCreate, OpRead:
		after = true
	case OpUpdate:
		before, after = true, true
	case OpDelete:
		before = true
	default:
		return errors.New("the op is not c, u, d or r")
	}
	if before != hasBefore || after != hasAfter {
		return fmt.Errorf("op %s disagrees with its images: c and r take after, d takes before, and u takes both", o)
	}
	return nil
}
