package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// DecodeValue replaces event with the one in a record value, or leaves it alone on an error. It reads with goavro and
// by field name, so the envelope's fields may be in any order, and unknown ones are ignored. The rows share no
// memory with framed or with earlier events. Times are in UTC. A tombstone has no event, and is an error here.
//
// Debezium mode carries no Sequence, and marks only string and binary values as unavailable: in Before, another
// unavailable value reads as NULL or zero.
func (d *Decoder) DecodeValue(framed []byte, event *Event) error {
	var n natives
	envelope := n.decode(d.valueCodec, framed)
	source := fieldOf[nativeRecord](&n, envelope, "source")
	decoded := Event{
		Op:          parseOp(fieldOf[string](&n, envelope, "op")),
		Before:      n.image(d.plan, envelope, "before"),
		After:       n.image(d.plan, envelope, "after"),
		Transaction: n.transaction(envelope),
		SourceTime:  n.time(source),
		PublishTime: n.time(envelope),
	}
	if d.plan.lsnsInSequence {
		commit, change, _ := strings.Cut(fieldOf[string](&n, source, "sequence"), "/")
		decoded.CommitLSN = n.lsn(commit, "sequence")
		decoded.ChangeLSN = n.lsn(change, "sequence")
	} else {
		decoded.CommitLSN = n.lsn(fieldOf[string](&n, source, "commit_lsn"), "commit_lsn")
		decoded.ChangeLSN = n.lsn(fieldOf[string](&n, source, "change_lsn"), "change_lsn")
		decoded.Serial = fieldOf[int64](&n, source, "event_serial_no")
		decoded.Sequence = n.sequence(source)
	}
	rows := images{before: decoded.Before, after: decoded.After, hasBefore: decoded.Before != nil}
	n.fail(decoded.Op.checkImages(rows.hasBefore, rows.after != nil))
	if d.plan.mode == Lossless {
		for _, entry := range fieldOf[[]any](&n, envelope, "unavailable") {
			name, _ := entry.(string)
			n.fail(d.markUnavailable(rows, name))
		}
	}
	if n.err == nil {
		*event = decoded
	}
	return d.failed("an event", n.err)
}

// DecodeKeyByName is DecodeKey through goavro.
func (d *Decoder) DecodeKeyByName(framed []byte) (Row, error) {
	var n natives
	record := n.decode(d.keyCodec, framed)
	var key Row
	for _, column := range d.plan.table.Key {
		key = append(key, n.value(&d.plan.fields[column], record))
	}
	if n.err != nil {
		return nil, d.failed("a key", n.err)
	}
	return key, nil
}

// nativeRecord is how goavro returns a record. It returns a union's value as a record of one field.
type nativeRecord = map[string]any

// natives converts goavro's values. It keeps the first error, so callers check once.
type natives struct{ err error }

func (n *natives) fail(err error) { n.err = cmp.Or(n.err, err) }

func (n *natives) decode(build func() (*guardedCodec, error), framed []byte) (record nativeRecord) {
	codec, err := build()
	if err == nil {
		record, err = codec.decode(framed)
	}
	n.fail(err)
	return record
}

// fieldOf returns the zero value for null.
func fieldOf[T any](n *natives, record nativeRecord, name string) T {
	native, found := record[name]
	if union, _ := native.(nativeRecord); len(union) == 1 {
		for _, branch := range union {
			native = branch
		}
	}
	value, ok := native.(T)
	if !found || !ok && native != nil {
		n.fail(fmt.Errorf("field %q is missing, or has another type", name))
	}
	return value
}

func (n *natives) image(p *plan, envelope nativeRecord, name string) Row {
	record := fieldOf[nativeRecord](n, envelope, name)
	if record == nil {
		return nil
	}
	row := make(Row, len(p.fields))
	for i := range row {
		row[i] = n.value(&p.fields[i], record)
	}
	return row
}

// value converts a column by the same form as DecodeRow does, so both give the same Value.
func (n *natives) value(f *field, record nativeRecord) Value {
	var number int64
	var content []byte
	switch native := fieldOf[any](n, record, f.avroName).(type) {
	case nil:
		return Value{}
	case bool:
		if native {
			number = 1
		}
	case int32:
		number = int64(native)
	case int64:
		number = native
	case float32:
		number = int64(math.Float32bits(native))
	case float64:
		number = int64(math.Float64bits(native))
	case string:
		content = []byte(native)
	case []byte:
		content = native
	default:
		n.fail(errors.New("a column is not an Avro primitive"))
	}
	v, err := f.value(number, content)
	n.fail(err)
	return v
}

func (n *natives) lsn(text, name string) LSN {
	lsn, err := readLSN([]byte(text), name)
	n.fail(err)
	return lsn
}

// time returns the finer of ts_us and ts_ns. The encoder always writes ts_us.
func (n *natives) time(record nativeRecord) time.Time {
	switch {
	case record["ts_ns"] != nil:
		return time.Unix(0, fieldOf[int64](n, record, "ts_ns")).UTC()
	case record["ts_us"] != nil:
		return time.UnixMicro(fieldOf[int64](n, record, "ts_us")).UTC()
	}
	return time.Time{}
}

func (n *natives) transaction(envelope nativeRecord) Transaction {
	if envelope["transaction"] == nil {
		return Transaction{}
	}
	block := fieldOf[nativeRecord](n, envelope, "transaction")
	return Transaction{TotalOrder: fieldOf[int64](n, block, "total_order"), TableOrder: fieldOf[int64](n, block, "data_collection_order")}
}

func (n *natives) sequence(source nativeRecord) Sequence {
	text := fieldOf[string](n, source, "sequence")
	if text == "" {
		return Sequence{}
	}
	sequence, err := parseSequence(text)
	n.fail(err)
	return sequence
}
