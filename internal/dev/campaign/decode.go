//go:build unix

package main

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

type decoder struct {
	registry *sr.Client
	codecs   map[int]*goavro.Codec
}

// fields is an Avro record as goavro returns it.
type fields map[string]any

func (d *decoder) event(ctx context.Context, record *kgo.Record) (id int64, e event, err error) {
	e = event{partition: record.Partition, offset: record.Offset}
	key, err := d.decode(ctx, record.Key)
	if id = key.number("id"); err != nil || record.Value == nil {
		return id, e, err
	}
	envelope, err := d.decode(ctx, record.Value)
	source, _ := envelope["source"].(map[string]any)
	e.op, e.before, e.after = envelope.text("op"), envelope.row("before"), envelope.row("after")
	e.sequence, e.commitLSN = fields(source).text("sequence"), fields(source).text("commit_lsn")
	e.streamed = fields(source).text("change_lsn") != ""
	if err == nil && record.Topic == topicPrefix+members {
		err = errors.Join(checkMemberImage(envelope.record("before")), checkMemberImage(envelope.record("after")))
	}
	return id, e, err
}

func (d *decoder) decode(ctx context.Context, framed []byte) (fields, error) {
	if len(framed) < 5 || framed[0] != 0 {
		return nil, errors.New("the record is not in Confluent's framing")
	}
	id := int(binary.BigEndian.Uint32(framed[1:]))
	if d.codecs[id] == nil {
		schema, err := d.registry.SchemaByID(ctx, id)
		if err != nil {
			return nil, err
		}
		if d.codecs[id], err = goavro.NewCodec(schema.Schema); err != nil {
			return nil, err
		}
	}
	value, _, err := d.codecs[id].NativeFromBinary(framed[5:])
	record, _ := value.(map[string]any)
	return record, err
}

// get returns a field's value, out of its union if it is in one.
func (f fields) get(name string) any {
	union, _ := f[name].(map[string]any)
	for _, value := range union {
		return value
	}
	return f[name]
}

func (f fields) text(name string) string {
	text, _ := f.get(name).(string)
	return text
}

func (f fields) number(name string) int64 {
	number, _ := f.get(name).(int64)
	return number
}

func (f fields) record(name string) fields {
	record, _ := f.get(name).(map[string]any)
	return record
}

func (f fields) row(name string) row {
	image := f.record(name)
	return row{image.number("id"), image.number("balance"), image.number("stamp"), image.number("note")}
}
