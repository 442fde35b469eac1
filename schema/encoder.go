package schema

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

// Encoder writes one table's keys and events in Confluent's framing.
// Its errors name a column, never a value, and leave dst as it was.
type Encoder struct {
	plan           *plan
	keyID, valueID int
	// origin, database and table are the source block's three runs of constant fields, encoded.
	origin, database, table []byte
}

// NewEncoder returns an encoder for l, whose schemas the registry knows by the given ids.
func NewEncoder(l Layout, keyID, valueID int) (*Encoder, error) {
	if err := l.validate(); err != nil {
		return nil, err
	}
	if min(keyID, valueID) < 0 || max(keyID, valueID) > math.MaxInt32 {
		return nil, fmt.Errorf("the schema ids %d and %d do not both fit Confluent's framing", keyID, valueID)
	}
	e := &Encoder{
		plan: l.plan(), keyID: keyID, valueID: valueID,
		origin:   appendBytes(appendBytes(appendBytes(nil, l.Version), l.Table.Engine.connector()), l.Pipeline),
		database: appendBytes(nil, l.Table.Database),
		table:    appendBytes(appendBytes(nil, l.Table.Name.Schema), l.Table.Name.Name),
	}
	if l.Table.Engine == MySQL {
		e.table = appendBytes([]byte{secondBranch}, l.Table.Name.Name)
	}
	if err := e.plan.check(); err != nil {
		return nil, err
	}
	return e, nil
}

// AppendKey appends the record key of row, which has a value for every column of the table.
func (e *Encoder) AppendKey(dst []byte, row Row) ([]byte, error) {
	out, err := e.appendKey(dst, row)
	if err != nil {
		return dst, fmt.Errorf("encode a key of table %s: %w", e.plan.table.Name, err)
	}
	return out, nil
}

func (e *Encoder) appendKey(dst []byte, row Row) (_ []byte, err error) {
	if err := e.checkWidth(row); err != nil {
		return nil, err
	}
	dst = appendFrame(dst, e.keyID)
	for _, column := range e.plan.table.Key {
		f := &e.plan.fields[column]
		if dst, _, err = f.append(dst, row[column], e.plan.mode, inKeyRecord); err != nil {
			return nil, fmt.Errorf("column %q %w", f.Name, err)
		}
	}
	return dst, nil
}

// AppendRow appends row as an event's after image has it. Two rows give the same bytes only if their events would.
func (e *Encoder) AppendRow(dst []byte, row Row) ([]byte, error) {
	out, whole, err := e.appendImage(dst, row, inAfter)
	if err != nil {
		return dst, fmt.Errorf("encode a row of table %s: %w", e.plan.table.Name, err)
	}
	if whole {
		return out, nil
	}
	// The image has a NULL for text with half of a surrogate pair, which an event carries apart.
	for column, v := range row {
		if e.plan.fields[column].domain.isHalfPaired(v) {
			out = appendBytes(appendLong(out, int64(column)), v.text)
		}
	}
	return out, nil
}

// AppendValue appends the record value of event.
func (e *Encoder) AppendValue(dst []byte, event *Event) ([]byte, error) {
	out, err := e.appendValue(dst, event)
	if err != nil {
		return dst, fmt.Errorf("encode an event of table %s: %w", e.plan.table.Name, err)
	}
	return out, nil
}

// appendValue follows the order of valueRecord's fields.
func (e *Encoder) appendValue(dst []byte, event *Event) ([]byte, error) {
	if err := event.Op.checkImages(event.Before != nil, event.After != nil); err != nil {
		return nil, err
	}
	dst, wholeBefore, err := e.appendImage(appendFrame(dst, e.valueID), event.Before, inBefore)
	if err != nil {
		return nil, err
	}
	dst, wholeAfter, err := e.appendImage(dst, event.After, inAfter)
	if err != nil {
		return nil, err
	}
	if dst, err = e.appendSource(dst, event); err != nil {
		return nil, err
	}
	dst = appendTransaction(dst, event)
	dst = append(appendLong(dst, 1), byte(event.Op))
	dst = appendFineTimes(appendOptionalLong(dst, event.PublishTime.UnixMilli(), true), event.PublishTime)
	switch {
	case e.plan.mode != Lossless:
		return dst, nil
	case wholeBefore && wholeAfter:
		return append(dst, firstBranch), nil
	}
	return e.plan.appendUnavailable(dst, event), nil
}

// appendSource follows the order of sourceRecord's fields.
func (e *Encoder) appendSource(dst []byte, event *Event) ([]byte, error) {
	dst = appendLong(append(dst, e.origin...), event.SourceTime.UnixMilli())
	dst = appendBytes(append(dst, firstBranch), strconv.FormatBool(event.Op == OpRead))
	dst = append(dst, e.database...)
	if e.plan.lsnsInSequence {
		return e.appendTable(appendFineTimes(appendPlace(dst, event), event.SourceTime), event), nil
	}
	if e.plan.mode != Lossless {
		dst = append(dst, firstBranch)
	} else if err := event.Sequence.validate(); err != nil {
		return nil, err
	} else {
		dst = event.Sequence.appendAvro(append(dst, secondBranch))
	}
	dst = e.appendTable(appendFineTimes(dst, event.SourceTime), event)
	dst = appendOptionalLSN(appendOptionalLSN(dst, event.ChangeLSN), event.CommitLSN)
	return appendOptionalLong(dst, event.Serial, event.Serial != 0), nil
}

func (e *Encoder) appendTable(dst []byte, event *Event) []byte {
	dst = append(dst, e.table...)
	if e.plan.table.Engine == MySQL {
		return appendBinlogPlace(dst, &event.Binlog)
	}
	return dst
}

func appendTransaction(dst []byte, event *Event) []byte {
	place := event.Transaction
	if place == (Transaction{}) {
		return append(dst, firstBranch)
	}
	dst = event.CommitLSN.appendText(appendLong(append(dst, secondBranch), lsnTextSize))
	return appendLong(appendLong(dst, place.TotalOrder), place.TableOrder)
}

// appendFineTimes appends ts_us, and ts_ns if a long can hold it.
func appendFineTimes(dst []byte, t time.Time) []byte {
	const limit = math.MaxInt64 / int64(time.Second)
	return appendOptionalLong(appendOptionalLong(dst, t.UnixMicro(), true), t.UnixNano(), -limit < t.Unix() && t.Unix() < limit)
}

func appendOptionalLSN(dst []byte, lsn LSN) []byte {
	if lsn.IsZero() {
		return append(dst, firstBranch)
	}
	return lsn.appendText(appendLong(append(dst, secondBranch), lsnTextSize))
}

// appendImage reports whether the image has all of the row's values.
func (e *Encoder) appendImage(dst []byte, row Row, in holder) (_ []byte, whole bool, err error) {
	if row == nil {
		return append(dst, firstBranch), true, nil
	}
	if err := e.checkWidth(row); err != nil {
		return nil, false, err
	}
	dst, whole = append(dst, secondBranch), true
	for column, v := range row {
		f := &e.plan.fields[column]
		var exact bool
		if dst, exact, err = f.append(dst, v, e.plan.mode, in); err != nil {
			return nil, false, fmt.Errorf("column %q %w", f.Name, err)
		}
		whole = whole && exact
	}
	return dst, whole, nil
}

func (e *Encoder) checkWidth(row Row) error {
	if len(row) != len(e.plan.fields) {
		return fmt.Errorf("the row has %d values for %d columns", len(row), len(e.plan.fields))
	}
	return nil
}

func needsLossless(cause string) error {
	return errors.New(cause + "; set LSNFLOW_SCHEMA_MODE=lossless")
}

// append appends v as the field, and reports whether that is v itself. Readers store the after image, so it is held to more
// than before is: nothing in it may be mistaken for something else. The errors continue a sentence about the column.
func (f *field) append(dst []byte, v Value, mode Mode, in holder) (_ []byte, exact bool, err error) {
	if exact = v.IsPresent() && f.domain.carries(v); !exact {
		exact = v.IsNull()
		if v, err = f.substitute(v, mode, in); err != nil {
			return nil, false, err
		}
	} else if f.placeholder && in == inAfter && v.text == unavailablePlaceholder {
		return nil, false, needsLossless("holds the text that Debezium's format reserves for an unavailable value")
	}
	if f.union {
		dst = appendBranch(dst, v.IsNull() == f.nullIsSecond(in))
	}
	if v.IsNull() {
		return dst, exact, nil
	}
	dst, ok := f.encode(dst, v)
	if !ok {
		return nil, false, needsLossless("has " + f.beyond)
	}
	return dst, exact, nil
}

// substitute returns what is written for a value that is not present, or that Avro cannot carry.
func (f *field) substitute(v Value, mode Mode, in holder) (Value, error) {
	var null Value
	switch {
	case v.IsPresent() && !f.domain.isHalfPaired(v):
		return null, fmt.Errorf("has a value that its type %s does not hold", f.Type)
	case v.IsPresent() && (f.inKey || mode != Lossless):
		return null, errors.New("holds half of a surrogate pair, which neither a key nor Debezium's format can carry")
	case f.inKey && (v.IsUnavailable() || !f.union):
		return null, errors.New("is in the key, but has no value")
	case v.IsNull() && !f.union:
		return null, needsLossless("is NOT NULL, but has a NULL that Debezium's format cannot carry")
	case v.IsNull(), mode == Lossless:
		return null, nil // appendUnavailable lists what is not NULL
	case f.placeholder:
		return TextValue(unavailablePlaceholder), nil
	case in == inAfter:
		return null, needsLossless("has a value that CDC did not record, which Debezium's format cannot mark")
	case f.union:
		return null, nil
	}
	return f.zero, nil
}
