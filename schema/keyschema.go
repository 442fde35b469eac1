package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// CheckKeySchema returns nil if a key schema that someone else registered gives the same bytes for the same keys
// as l's does, so that its id can be kept. Record names, defaults and Debezium's name adjustments do not matter;
// the fields, their order, Avro types, decimal scales and time units do.
func CheckKeySchema(l Layout, registered string) error {
	if err := l.validate(); err != nil {
		return err
	}
	var theirs avroRecord
	if err := json.Unmarshal([]byte(registered), &theirs); err != nil || theirs.Type != "record" {
		return errors.New("the registered key schema is not an Avro record")
	}
	if len(theirs.Fields) != len(l.Table.Key) {
		return fmt.Errorf("the registered key schema has %d fields, but the key of table %s has %d",
			len(theirs.Fields), l.Table.Name, len(l.Table.Key))
	}
	p := l.plan()
	for i, column := range l.Table.Key {
		f, their := &p.fields[column], theirs.Fields[i]
		if !isNameFor(their.Name, f.Name) {
			return fmt.Errorf("field %d of the registered key schema is %q, but the key of table %s has column %q there",
				i+1, their.Name, l.Table.Name, f.Name)
		}
		if f.matchesKeyType(their.Type) {
			continue
		}
		remedy := ""
		if other := newField(f.Column, true, Debezium, f.engine); other.matchesKeyType(their.Type) {
			remedy = "; set LSNFLOW_SCHEMA_MODE=debezium to keep it"
		}
		return fmt.Errorf("the registered key schema has %s for column %q of table %s, where lsnflow writes %s%s",
			their.Type, f.Name, l.Table.Name, f.keyField().Type, remedy)
	}
	return nil
}

func (f *field) matchesKeyType(theirs json.RawMessage) bool {
	if !sameWireShape(theirs, f.keyField().Type) {
		return false
	}
	if branches := branchesOf(theirs); len(branches) == 2 {
		theirs = branches[1]
	}
	var their avroType
	if json.Unmarshal(theirs, &their) != nil {
		return true // a bare name, which claims no scale or unit
	}
	if their.Scale != nil && (f.avro.Scale == nil || *their.Scale != *f.avro.Scale) {
		return false
	}
	// Connect's own Date, Time and Timestamp count the same units as Debezium's of those names.
	unit := func(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
	return their.ConnectName == "" || unit(their.ConnectName) == unit(f.avro.ConnectName)
}

// branchesOf returns the branches of a union, or nil for another type.
func branchesOf(node json.RawMessage) []json.RawMessage {
	var branches []json.RawMessage
	if json.Unmarshal(node, &branches) != nil {
		return nil
	}
	return branches
}
