package binlog

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// mariaDBPreparesXA is a flag of MariaDB's GTID.
const mariaDBPreparesXA = 64

// Transaction is the events under one GTID.
type Transaction struct {
	LSN  schema.LSN
	GTID string
	// Time is that of the commit on the server that first ran it. MariaDB has whole seconds, and its replicas give the last statement's.
	Time   time.Time
	Offset source.BinlogOffset
	// ServerID is that server's. Thread is zero unless a statement has been read.
	ServerID, Thread uint32
	// Disordered is true if it has no GTID, or one that does not follow those before it.
	Disordered bool

	id gtid
	// began is as in source.BinlogMark.
	began time.Time
	// held has the events that were received and not yet visited. kept is true while that is all of them so far.
	held      []event
	heldBytes int
	kept      bool
	outcome
}

// outcome is what a transaction's events so far say of its fate.
type outcome struct {
	// open is true once more than one statement may follow, and ended once none does.
	open, ended bool
	// rows counts the events with rows. undone holds the ranges of them that were rolled back.
	rows       int
	undone     [][2]int
	savepoints map[string]int
	// xid is set for an XA transaction.
	xid string
	xa  xaStep
	// lost says why the events are not all that was done, if they are not.
	lost Loss
}

// xaStep is what a Transaction does in an XA transaction, whose rows are logged when it is prepared.
type xaStep int

const (
	notXA xaStep = iota
	xaPrepare
	xaCommitAtOnce
	xaCommit
	xaRollback
)

// Loss is a way in which the log fails to show what a transaction did.
type Loss int

// The losses. Each may concern any table.
const (
	// Incident is the server's own word that it could not log something.
	Incident Loss = iota + 1
	// TooLarge is a compressed transaction above LargestCompressed.
	TooLarge
	// UnseenRows is the commit of an XA transaction whose rows lie before all that can be read.
	UnseenRows
	// LateRollback takes back rows that have been visited.
	LateRollback
)

// begin returns nil for an event that begins no transaction.
func begin(e event, file string) (*Transaction, error) {
	t := &Transaction{Offset: source.BinlogOffset{File: file, Byte: e.at}, kept: true, ServerID: binary.LittleEndian.Uint32(e.raw[typePlace+1:])}
	switch e.kind() {
	case replication.MARIADB_GTID_EVENT:
		var header replication.MariadbGTIDEvent
		err := header.Decode(e.body())
		t.id = gtid{number: header.GTID.SequenceNumber, domain: header.GTID.DomainID, server: t.ServerID}
		t.Time = e.time()
		t.open = !header.IsStandalone()
		if header.Flags&mariaDBPreparesXA != 0 {
			t.xa = xaPrepare
		}
		return t, err
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT:
		var header replication.GTIDEvent
		return t, t.nameBy(&header, header.Decode(e.body()))
	case replication.GTID_TAGGED_LOG_EVENT:
		var header replication.GtidTaggedLogEvent
		return t, t.nameBy(&header.GTIDEvent, header.Decode(e.body()))
	}
	return nil, nil
}

func (e event) time() time.Time { return time.Unix(int64(binary.LittleEndian.Uint32(e.raw)), 0).UTC() }

func (t *Transaction) nameBy(header *replication.GTIDEvent, err error) error {
	if err != nil {
		return err
	}
	t.id = gtid{number: uint64(header.GNO), origin: uuid.UUID(header.SID), tag: mysql.NewTag(header.Tag.String())}
	t.Time = header.OriginalCommitTime().UTC()
	return nil
}

// note takes each event but the statements, in order.
func (o *outcome) note(e event) {
	switch kind := e.kind(); {
	case opOf(kind) != 0:
		o.rows++
	case kind == replication.XID_EVENT:
		o.ended = true
	case kind == replication.XA_PREPARE_LOG_EVENT:
		o.ended = true
		if onePhase := e.body()[0] != 0; onePhase {
			o.xa = xaCommitAtOnce
		}
	case kind == replication.INCIDENT_EVENT:
		o.lost = Incident
		o.ended = !o.open
	case kind == replication.TRANSACTION_PAYLOAD_EVENT:
		o.lost = TooLarge
		o.ended = true
	}
}

// noteStatement reports whether a statement only steers the transaction. The server spells those itself.
func (o *outcome) noteStatement(text string) (steers bool) {
	argument := text
	begins := func(words string) (found bool) {
		argument, found = strings.CutPrefix(text, words)
		return found
	}
	switch {
	case text == "BEGIN":
		o.open = true
	case text == "COMMIT":
		o.ended = true
	case text == "ROLLBACK":
		o.undone = append(o.undone, [2]int{0, o.rows})
		o.ended = true
	case begins("SAVEPOINT "):
		if o.savepoints == nil {
			o.savepoints = map[string]int{}
		}
		o.savepoints[savepointName(argument)] = o.rows
	case begins("ROLLBACK TO "):
		o.undone = append(o.undone, [2]int{o.savepoints[savepointName(argument)], o.rows})
	case begins("XA START "), begins("XA END "):
		o.open, o.xa, o.xid = true, xaPrepare, argument
	case begins("XA COMMIT "):
		o.ended, o.xa, o.xid = true, xaCommit, argument
	case begins("XA ROLLBACK "):
		o.ended, o.xa, o.xid = true, xaRollback, argument
	default:
		o.ended = !o.open
		return false
	}
	return true
}

func savepointName(quoted string) string { return strings.ToLower(strings.Trim(quoted, "`\"")) }

// undoes reports whether the event with rows of some number, from zero, was rolled back.
func (o *outcome) undoes(rows int) bool {
	return slices.ContainsFunc(o.undone, func(span [2]int) bool { return span[0] <= rows && rows < span[1] })
}
