package destination

import (
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// Stamp is what an event says besides its row. Every table but a plain mirror needs it.
type Stamp struct {
	Op  schema.Op
	LSN schema.LSN
	At  time.Time
	// Read is set for what was read from the source's table itself: a row, or that a key has none.
	Read bool
	// MayRepeat is set for a lone tombstone, whose delete the table may have had already, at the same offset.
	MayRepeat bool
	// Remasked is set for an event from before a change of redaction. The table may hold more of it than the row does.
	Remasked bool
	// Late is set for a change that may be older than the reads from offset ReadsFrom on. Before is then its old row, or
	// nil if it had none.
	Late      bool
	ReadsFrom int64
	Before    schema.Row

	// prior is set for the state that a late change found.
	prior bool
}

func (s *Stamp) moment() schema.Value { return schema.TimeValue(s.At.UTC().Truncate(time.Millisecond)) }

// kind is where a staged row comes from.
type kind int64

const (
	kindChange kind = iota
	kindRead
	kindTombstone // a delete of which only the key is left
	kindPrior     // what a late change found; it has an lsn only once it has replaced a read
	kindStored    // the table's latest version, or its end
)

// NeedsStamps reports whether each Change must have one.
func (t *Table) NeedsStamps() bool { return !t.layout.IsPlain() }

// stampColumns returns the staged columns that hold a Stamp. place numbers the event, and since the first read that it
// may be older than. A mode fills in the last two.
func (c *connection) stampColumns() []Column {
	return []Column{
		c.controlColumn("kind", numberType), c.controlColumn("letter", letterType), c.controlColumn("lsn", lsnType),
		c.controlColumn("moment", instantType), c.controlColumn("place", numberType), c.controlColumn("since", numberType),
		c.controlColumn("ordinal", numberType), c.controlColumn("gone", instantType),
	}
}

func (t *Table) place(change *Change) int64 { return t.record.Numbering.Base + change.Offset }

// fillStamp writes a change's stamp into row, in the order of stampColumns.
func (t *Table) fillStamp(row schema.Row, change *Change) {
	p, stamp, numbering := &t.pending, change.Stamp, t.record.Numbering
	origin, lsn := kindChange, schema.TextValue(stamp.LSN.String())
	switch {
	case stamp.prior:
		origin, lsn = kindPrior, schema.Value{}
		p.priors = true
	case stamp.MayRepeat:
		origin = kindTombstone
	case stamp.Read:
		origin = kindRead
	}
	if origin == kindChange {
		p.noteFirst(firstChange{change.Partition, change.Offset, stamp.LSN})
	}
	p.absences = p.absences || stamp.Read && stamp.Op == schema.OpDelete
	place := t.place(change)
	p.replays = p.replays || place <= numbering.Refilled || stamp.MayRepeat
	var since schema.Value
	if stamp.Late {
		since = schema.IntValue(numbering.Base + stamp.ReadsFrom)
	}
	row[0] = schema.IntValue(int64(origin))
	row[1] = schema.TextValue(stamp.Op.String())
	row[2] = lsn
	row[3] = stamp.moment()
	row[4] = schema.IntValue(place)
	row[5] = since
}

// firstChange is the earliest that is staged of a partition.
type firstChange struct {
	partition int32
	offset    int64
	lsn       schema.LSN
}

// noteFirst goes by offsets, since rows whose direct load was refused are staged after later ones.
func (p *pending) noteFirst(change firstChange) {
	at := slices.IndexFunc(p.firstChanges, func(first firstChange) bool { return first.partition == change.partition })
	if at < 0 {
		p.firstChanges = append(p.firstChanges, change)
	} else if change.offset < p.firstChanges[at].offset {
		p.firstChanges[at] = change
	}
}
