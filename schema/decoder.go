package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Decoder reads the keys and events that were written with one value schema. It is safe for concurrent use.
//
// DecodeValue and DecodeKeyByName read with goavro. DecodeRow, DecodeChange and DecodeKey are the workers' compiled path.
type Decoder struct {
	plan *plan
	// compiled is set if the envelope has just the fields that the encoder writes, in its order.
	compiled bool
	// These are built at first use, so that a worker holds few of them.
	places               func() map[string]place
	keyCodec, valueCodec func() (*guardedCodec, error)
}

// NewDecoder returns a decoder for a value schema that lsnflow registered, in either mode.
func NewDecoder(valueSchema string) (*Decoder, error) {
	p, err := recoverPlan(json.RawMessage(valueSchema))
	if err != nil {
		return nil, err
	}
	d := &Decoder{
		plan: p, places: sync.OnceValue(p.places),
		compiled:   sameWireShape(json.RawMessage(valueSchema), marshal(p.valueRecord())),
		keyCodec:   sync.OnceValues(func() (*guardedCodec, error) { return newGuardedCodec(marshal(p.keyRecord())) }),
		valueCodec: sync.OnceValues(func() (*guardedCodec, error) { return newGuardedCodec(marshal(p.valueRecord())) }),
	}
	if d.compiled {
		return d, nil
	}
	codec, err := newGuardedCodec(json.RawMessage(valueSchema))
	if err != nil {
		return nil, foreignSchema(err)
	}
	d.valueCodec = func() (*guardedCodec, error) { return codec, nil }
	return d, nil
}

// Table returns the table that was encoded. The caller must not change it.
func (d *Decoder) Table() *Table { return d.plan.table }

// Mode returns the mode that the events were encoded in.
func (d *Decoder) Mode() Mode { return d.plan.mode }

// Pipeline returns source.name of a record value: the pipeline that published it.
func (d *Decoder) Pipeline(framed []byte) (string, error) {
	var e envelope
	err := d.split(framed, &e, make(Row, len(d.plan.fields)))
	return string(e.pipeline), d.failed("an event", err)
}

// DecodeKey returns the values of a record key, in key order. The key's schema id is not checked, since a topic
// that was taken over keeps its earlier one.
func (d *Decoder) DecodeKey(framed []byte) (Row, error) {
	key, err := d.decodeKey(framed)
	if err != nil {
		return nil, d.failed("a key", err)
	}
	return key, nil
}

func (d *Decoder) decodeKey(framed []byte) (Row, error) {
	r, err := readFrame(framed)
	if err != nil {
		return nil, err
	}
	key := make(Row, len(d.plan.table.Key))
	for i, column := range d.plan.table.Key {
		if key[i], err = d.plan.fields[column].read(&r, inKeyRecord); err != nil {
			return nil, err
		}
	}
	return key, checkEnd(r)
}

// DecodeRow is the fast way to read only what keeps a copy of the table current: the operation, the commit's LSN, and
// the image that Event.Row returns. It writes that into row, which has a place for each of Table's columns.
func (d *Decoder) DecodeRow(framed []byte, row Row) (Op, LSN, error) {
	var e envelope
	err := d.split(framed, &e, row)
	if err == nil {
		err = d.finish(&e, row, nil)
	}
	if err != nil {
		return 0, LSN{}, d.failed("an event", err)
	}
	commit, err := readLSN(e.commitLSN, "commit_lsn")
	return e.op, commit, d.failed("an event", err)
}

// AfterImage returns what Encoder.AppendRow gives for an event's after image, without decoding or checking its values.
// It returns nil if the event is malformed, has no such image, or lists a value that its images lack.
func (d *Decoder) AfterImage(framed []byte) []byte {
	r, err := readFrame(framed)
	if err != nil || !d.compiled {
		return nil
	}
	var e envelope
	d.takeImage(&r)
	start := r.at
	hasAfter := d.takeImage(&r) != nil
	image := r.record[start:r.at]
	e.splitRest(&r, d.plan)
	if !hasAfter || d.plan.mode == Lossless && r.second() || checkEnd(r) != nil {
		return nil
	}
	return image
}

// DecodeChange is DecodeRow for a copy that keeps the past. It also gives ChangeLSN, Transaction, and SourceTime to the
// millisecond. An update's old image goes into before, unless that is nil.
func (d *Decoder) DecodeChange(framed []byte, row, before Row) (Event, error) {
	var e envelope
	err := d.split(framed, &e, row)
	if e.op != OpUpdate {
		before = nil
	}
	if err == nil {
		err = d.finish(&e, row, before)
	}
	if err != nil {
		return Event{}, d.failed("an event", err)
	}
	event := Event{Op: e.op, Before: before, After: e.after, Transaction: e.transaction, SourceTime: time.UnixMilli(e.sourceMillis).UTC()}
	if e.op == OpDelete {
		event.Before = row
	}
	var commitErr, changeErr error
	event.CommitLSN, commitErr = readLSN(e.commitLSN, "commit_lsn")
	event.ChangeLSN, changeErr = readLSN(e.changeLSN, "change_lsn")
	return event, d.failed("an event", cmp.Or(commitErr, changeErr))
}

func (d *Decoder) failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("decode %s of table %s: %w", what, d.plan.table.Name, err)
}

func readFrame(framed []byte) (reader, error) {
	if _, err := SchemaID(framed); err != nil {
		return reader{}, err
	}
	return reader{record: framed[frameSize:]}, nil
}

func checkEnd(r reader) error {
	switch {
	case r.failed:
		return errMalformed
	case r.left() > 0:
		return fmt.Errorf("%d bytes are left over, so the record was not written with its schema", r.left())
	}
	return nil
}

// envelope is a record value taken apart, with the before image still encoded. Nil stands for null.
type envelope struct {
	before                         []byte
	after                          Row
	pipeline, commitLSN, changeLSN []byte
	sourceMillis                   int64
	transaction                    Transaction
	op                             Op
	// end is what follows the fields that both modes have.
	end reader
}

// split follows the order of debeziumEnvelope's fields. An after image goes into the given row.
func (d *Decoder) split(framed []byte, e *envelope, after Row) error {
	r, err := readFrame(framed)
	switch {
	case err != nil:
		return err
	case !d.compiled:
		return errors.New("its envelope has other fields than this lsnflow writes, or another order")
	case len(after) != len(d.plan.fields):
		return fmt.Errorf("the row has %d places for %d columns", len(after), len(d.plan.fields))
	}
	e.before = d.takeImage(&r)
	if r.second() {
		if err := d.readImage(&r, after, inAfter); err != nil {
			return err
		}
		e.after = after
	}
	e.splitRest(&r, d.plan)
	e.end = r
	if r.failed {
		return errMalformed
	}
	return e.op.checkImages(e.before != nil, e.after != nil)
}

// splitRest reads the fields that follow the images in both modes.
func (e *envelope) splitRest(r *reader, p *plan) {
	e.splitSource(r, p)
	if r.second() {
		r.bytes() // the transaction's id, which is commit_lsn
		e.transaction = Transaction{TotalOrder: r.long(), TableOrder: r.long()}
	}
	e.op = parseOp(r.bytes())
	r.skipOptionalLongs(3) // ts_ms, ts_us, ts_ns
}

// splitSource follows the order of sourceRecord's fields.
func (e *envelope) splitSource(r *reader, p *plan) {
	_, _ = r.bytes(), r.bytes() // version, connector
	e.pipeline = r.bytes()
	e.sourceMillis = r.long()
	if !r.second() {
		r.bytes() // snapshot, whose null comes last
	}
	r.bytes() // db
	sequence := r.optionalBytes()
	r.skipOptionalLongs(2) // ts_us, ts_ns
	if p.table.Engine == MySQL {
		r.skipMySQLTable()
	} else {
		_, _ = r.bytes(), r.bytes() // schema, table
	}
	if p.lsnsInSequence {
		e.commitLSN, e.changeLSN, _ = bytes.Cut(sequence, []byte("/"))
		return
	}
	e.changeLSN = r.optionalBytes()
	e.commitLSN = r.optionalBytes()
	r.skipOptionalLongs(1) // event_serial_no
}

func readLSN(text []byte, name string) (LSN, error) {
	lsn, ok := parseLSN(text)
	if !ok && len(text) > 0 {
		return LSN{}, fmt.Errorf("source.%s is not an LSN", name)
	}
	return lsn, nil
}

// takeImage returns the bytes of an image, which has at least its key's.
func (d *Decoder) takeImage(r *reader) []byte {
	if !r.second() {
		return nil
	}
	start := r.at
	for i := range d.plan.fields {
		if f := &d.plan.fields[i]; !f.union || r.second() != f.nullLast {
			r.primitive(f.wire)
		}
	}
	return r.record[start:r.at]
}

// finish decodes a delete's before image into row, or an update's into before, and reads the record to its end.
func (d *Decoder) finish(e *envelope, row, before Row) error {
	rows := images{before: before, after: e.after, hasBefore: e.before != nil}
	if e.op == OpDelete {
		rows.before = row
	}
	err := d.readImage(&reader{record: e.before}, rows.before, inBefore)
	if err == nil && d.plan.mode == Lossless && e.end.second() {
		err = d.readUnavailable(&e.end, rows)
	}
	if err != nil {
		return err
	}
	return checkEnd(e.end)
}

func (d *Decoder) readImage(r *reader, row Row, in holder) (err error) {
	for i := range row {
		if row[i], err = d.plan.fields[i].read(r, in); err != nil {
			return err
		}
	}
	return nil
}

func (f *field) read(r *reader, in holder) (Value, error) {
	if f.union && r.second() == f.nullIsSecond(in) {
		return Value{}, nil
	}
	number, content := r.primitive(f.wire)
	if r.failed {
		return Value{}, errMalformed
	}
	return f.value(number, content)
}

// value converts an Avro primitive, in the form that reader.primitive gives.
func (f *field) value(number int64, content []byte) (Value, error) {
	v, ok := f.decode(number, content)
	switch {
	case f.placeholder && v.text == unavailablePlaceholder:
		return Unavailable(), nil
	case !ok || !f.domain.carries(v):
		return Value{}, fmt.Errorf("column %q has a value that its type %s does not hold", f.Name, f.Type)
	}
	return v, nil
}
