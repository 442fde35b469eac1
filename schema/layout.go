package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Mode chooses between two sets of Avro schemas. The zero value means Lossless.
type Mode string

const (
	// Lossless departs from Debezium's schemas only where they damage data.
	Lossless Mode = "lossless"
	// Debezium gives the default schemas of Debezium 3.6.
	Debezium Mode = "debezium"
)

// format rises when an engine's value schema changes so that an earlier decoder could not read it.
func (e Engine) format() int {
	if e == MySQL {
		return 2
	}
	return 1
}

// Layout decides a table's Avro schemas and the constant parts of its events.
type Layout struct {
	Table    *Table
	Topic    string
	Pipeline string
	// Version is lsnflow's, for source.version. It is in no schema.
	Version string
	Mode    Mode
}

// KeySchema returns the schema of the record keys. Its id is hashed with every key, so it leaves out what a
// table can change under the same keys: lengths, precisions, collations and defaults.
func (l Layout) KeySchema() string { return string(marshal(l.plan().keyRecord())) }

// ValueSchema returns the envelope's schema, from which NewDecoder recovers the table.
func (l Layout) ValueSchema() string { return string(marshal(l.plan().valueRecord())) }

func (l Layout) validate() error {
	if l.Table == nil {
		return errors.New("the layout has no table")
	}
	if l.Mode != "" && l.Mode != Lossless && l.Mode != Debezium {
		return fmt.Errorf("the schema mode %q is neither %s nor %s", l.Mode, Lossless, Debezium)
	}
	if err := l.Table.validate(); err != nil {
		return fmt.Errorf("table %s: %w", l.Table.Name, err)
	}
	return nil
}

// plan is a Layout worked out column by column, for the schemas, the encoder and the decoder to share.
type plan struct {
	table     *Table
	mode      Mode
	namespace string
	fields    []field
	// lsnsInSequence is set if the source block has no lsnFields, so that source.sequence holds the LSNs.
	lsnsInSequence bool
}

// field is one column's place in the Avro records.
type field struct {
	*Column
	*coding
	avroName string
	inKey    bool
	union    bool // the field can be null
	nullLast bool // null is the second branch, since a default must belong to the first
	// placeholder says that Debezium's placeholder stands for an unavailable value.
	placeholder bool
	// literal is the field's default as Avro's JSON holds it, or nil.
	literal any
}

// holder is the record that a field is in.
type holder uint8

const (
	inKeyRecord holder = iota
	inBefore
	inAfter
)

// nullIsSecond gives the order of a union's branches. A key has no defaults, so its null is always first.
func (f *field) nullIsSecond(in holder) bool { return f.nullLast && in != inKeyRecord }

func (l Layout) plan() *plan {
	p := &plan{table: l.Table, mode: l.Mode, namespace: avroNamespace(l.Topic)}
	if p.mode == "" {
		p.mode = Lossless
	}
	p.lsnsInSequence = l.Table.Engine == MySQL && p.mode == Debezium
	p.fields = make([]field, len(l.Table.Columns))
	for i := range p.fields {
		p.fields[i] = newField(&l.Table.Columns[i], slices.Contains(l.Table.Key, i), p.mode, l.Table.Engine)
	}
	return p
}

func newField(column *Column, inKey bool, mode Mode, engine Engine) field {
	f := field{
		Column: column, coding: codingOf(*column, inKey, mode, engine), avroName: avroName(column.Name),
		inKey: inKey, union: column.Nullable || mode == Lossless && !inKey,
	}
	if mode == Debezium {
		f.placeholder = !inKey && f.wire == wireBytes && f.avro.ConnectName != "io.debezium.data.Bits" && (f.domain.kind == KindString || f.domain.kind == KindBinary)
		f.literal = f.defaultJSON()
		f.nullLast = f.union && f.literal != nil
	}
	return f
}

func (f *field) defaultJSON() any {
	v, ok := f.literalDefault()
	// The default of a column that is published as JSON text is not in that form.
	if !ok || f.SourceType != "" && f.engine == SQLServer {
		return nil
	}
	encoded, ok := f.encode(nil, v)
	if !ok {
		return nil
	}
	native, err := nativeOf(f.avro.Type, encoded)
	if err != nil {
		return nil
	}
	raw, isBytes := native.([]byte)
	if !isBytes {
		return native
	}
	// Avro's JSON writes each byte as the code point of the same number.
	var text strings.Builder
	for _, b := range raw {
		text.WriteRune(rune(b))
	}
	return text.String()
}

func (f *field) keyField() avroField {
	avro := f.avro
	avro.ConnectParameters = nil
	if avro.Scale != nil && f.engine == MySQL {
		avro = decimalType(widestPrecision, f.Type.Scale)
	} else if avro.Scale != nil {
		avro = decimalType(maxPrecision, f.Type.Scale)
	}
	if f.union {
		return optional(f.avroName, avro.node())
	}
	return required(f.avroName, avro.node())
}

func (f *field) valueField() avroField {
	avro := f.avro
	avro.ConnectDefault = f.literal
	out := required(f.avroName, avro.node())
	switch {
	case f.nullLast:
		out = required(f.avroName, []any{avro.node(), "null"})
	case f.union:
		out = optional(f.avroName, avro.node())
	}
	if f.literal != nil {
		out.Default = marshal(f.literal)
	}
	out.Column = f.Name
	out.SQLType = f.Type.String()
	out.SourceType = f.SourceType
	out.Nullable = &f.Nullable
	out.Collation, out.SQLDefault = f.Collation, f.Default
	out.Redaction = f.Redaction
	return out
}

func (p *plan) keyRecord() avroRecord {
	key := record(p.namespace, "Key", 0)
	for _, column := range p.table.Key {
		key.Fields = append(key.Fields, p.fields[column].keyField())
	}
	return key
}

// valueRecord returns the envelope as it is registered.
func (p *plan) valueRecord() avroRecord {
	envelope := p.debeziumEnvelope()
	if p.mode == Lossless {
		names := json.RawMessage(`{"type":"array","items":"string"}`)
		envelope.Fields = append(envelope.Fields, optional("unavailable", names))
	}
	envelope.Format, envelope.Mode = p.table.Engine.format(), p.mode
	envelope.Engine = p.table.Engine
	envelope.Database = p.table.Database
	envelope.Schema = p.table.Name.Schema
	envelope.Table = p.table.Name.Name
	for _, column := range p.table.Key {
		envelope.Key = append(envelope.Key, p.fields[column].Name)
	}
	return envelope
}

func (p *plan) imageRecord() avroRecord {
	image := record(p.namespace, "Value", 0)
	image.Namespace = "" // inherited
	for i := range p.fields {
		image.Fields = append(image.Fields, p.fields[i].valueField())
	}
	return image
}

// debeziumEnvelope returns the fields that both modes have.
func (p *plan) debeziumEnvelope() avroRecord {
	transaction := record("event", "block", 1,
		required("id", "string"), required("total_order", "long"), required("data_collection_order", "long"))
	return record(p.namespace, "Envelope", 2,
		optional("before", p.imageRecord()),
		optional("after", "Value"),
		required("source", p.sourceRecord()),
		optional("transaction", transaction),
		required("op", "string"),
		optional("ts_ms", "long"),
		optional("ts_us", "long"),
		optional("ts_ns", "long"),
	)
}

func (p *plan) sourceRecord() avroRecord {
	snapshot := required("snapshot", []any{avroType{
		Type: "string", ConnectName: "io.debezium.data.Enum", ConnectVersion: 1, ConnectDefault: "false",
		ConnectParameters: &connectParameters{
			Allowed: "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental",
		},
	}, "null"})
	snapshot.Default = marshal("false")
	source := record("io.debezium.connector."+p.table.Engine.connector(), "Source", 1,
		required("version", "string"),
		required("connector", "string"),
		required("name", "string"),
		required("ts_ms", "long"),
		snapshot,
		required("db", "string"),
		optional("sequence", "string"),
		optional("ts_us", "long"),
		optional("ts_ns", "long"),
	)
	if p.table.Engine == MySQL {
		source.Fields = append(source.Fields, mysqlSourceFields(p.mode)...)
	} else {
		source.Fields = slices.Concat(source.Fields, []avroField{required("schema", "string"), required("table", "string")}, lsnFields())
	}
	return source
}

func lsnFields() []avroField {
	return []avroField{optional("change_lsn", "string"), optional("commit_lsn", "string"), optional("event_serial_no", "long")}
}

// check refuses a plan whose schemas are not Avro.
func (p *plan) check() error {
	_, keyErr := newGuardedCodec(marshal(p.keyRecord()))
	_, valueErr := newGuardedCodec(marshal(p.valueRecord()))
	if err := errors.Join(keyErr, valueErr); err != nil {
		return fmt.Errorf("build the schemas of table %s: %w", p.table.Name, err)
	}
	return nil
}
