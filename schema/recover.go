package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// ErrNewerFormat matches the error for a value schema that only a later release can read.
var ErrNewerFormat = errors.New("a newer lsnflow wrote it")

func foreignSchema(reason error) error {
	return fmt.Errorf("the value schema is not one that lsnflow wrote: %w", reason)
}

// recoverPlan reads the lsnflow attributes, and checks that the rows' record is the one that they lead to.
func recoverPlan(valueSchema json.RawMessage) (*plan, error) {
	var envelope avroRecord
	if json.Unmarshal(valueSchema, &envelope) != nil || len(envelope.Fields) == 0 {
		return nil, foreignSchema(errors.New("it is not an Avro record with fields"))
	}
	if envelope.Format > envelope.Engine.format() {
		return nil, fmt.Errorf("the value schema has format %d, and this lsnflow reads up to %d: %w; upgrade this worker",
			envelope.Format, envelope.Engine.format(), ErrNewerFormat)
	}
	image, found := findImage(envelope)
	if envelope.Format < 1 || !found {
		return nil, foreignSchema(errors.New("it lacks the lsnflow attributes that describe the table"))
	}
	table, err := recoverTable(envelope, image)
	if err != nil {
		return nil, foreignSchema(err)
	}
	layout := Layout{Table: table, Mode: envelope.Mode}
	if err := layout.validate(); err != nil {
		return nil, foreignSchema(err)
	}
	p := layout.plan()
	for i := range p.fields {
		// The writer's order of branches counts, as another release may see more or fewer defaults as literals.
		branches := branchesOf(image.Fields[i].Type)
		p.fields[i].nullLast = p.fields[i].union && len(branches) == 2 && string(branches[1]) == `"null"`
	}
	if !sameWireShape(marshal(image), marshal(p.imageRecord())) {
		return nil, foreignSchema(errors.New("its fields disagree with its lsnflow attributes"))
	}
	return p, p.check()
}

// findImage returns the rows' record, which the first of before and after defines, and the other names.
func findImage(envelope avroRecord) (image avroRecord, found bool) {
	fields := slices.DeleteFunc(slices.Clone(envelope.Fields), func(f avroField) bool { return f.Name != "before" && f.Name != "after" })
	if len(fields) != 2 || !sameWireShape(fields[1].Type, optional("", "Value").Type) {
		return image, false
	}
	branches := branchesOf(fields[0].Type)
	found = len(branches) == 2 && string(branches[0]) == `"null"` && json.Unmarshal(branches[1], &image) == nil
	return image, found
}

func recoverTable(envelope, image avroRecord) (*Table, error) {
	table := &Table{Engine: envelope.Engine, Database: envelope.Database, Name: TableName{Schema: envelope.Schema, Name: envelope.Table}}
	table.Columns = make([]Column, 0, len(image.Fields))
	for _, f := range image.Fields {
		t, ok := parseType(f.SQLType)
		if !ok || f.Nullable == nil {
			return nil, fmt.Errorf("field %q lacks a readable lsnflow.type or lsnflow.nullable", f.Name)
		}
		table.Columns = append(table.Columns, Column{
			Name: f.Column, Type: t, SourceType: f.SourceType, Nullable: *f.Nullable,
			Collation: f.Collation, Default: f.SQLDefault, Redaction: f.Redaction,
		})
	}
	for _, name := range envelope.Key {
		table.Key = append(table.Key, slices.IndexFunc(table.Columns, func(c Column) bool { return c.Name == name }))
	}
	return table, nil
}
