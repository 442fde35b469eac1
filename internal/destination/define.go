package destination

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func definitionDigest(table *schema.Table) string {
	return digest(list(table.Columns, func(c schema.Column) string { return Quote(c.Name) + " " + c.Type.String() }))
}

// defineTable creates or alters one table, and returns its new record, which lacks a shape.
func (d *definer) defineTable(ctx context.Context, m *mapping) (next record, err error) {
	next = record{Name: m.name, Source: m.source}
	switch {
	case m.existing == nil:
		next.Created = true
		if m.layout.Mode.KeepsEvents() {
			next.Numbering = m.record.Numbering // so that the new table gets all that the topic has had for the old one
		}
		err = d.createTable(m)
	case m.isRecorded():
		next, err = d.followSource(ctx, m)
	default:
		next.Name = m.existing.Name
		d.warnOfForeignValues(m)
	}
	if err == nil && m.existing != nil {
		err = d.followLayout(ctx, m, &next)
	}
	if err != nil {
		return record{}, err
	}
	next.Layout = m.layout
	if m.intent.StateTime.After(next.StateTime) {
		next.StateTime = m.intent.StateTime
	}
	if m.existing == nil || m.existing.State.ID == "" {
		d.db.changeLater(m.name.String(), nil, d.db.dialect.Label(next.Name))
	}
	// The doubt stays on record until the enrolment clears it, in case the worker ends before that.
	next.Doubted = m.doubt.cause != ""
	next.Doubt = m.doubt.cause
	if next.Doubted {
		err = d.checkpointer.distrust(ctx)
	}
	return next, err
}

// followSource alters the table that the record describes.
func (d *definer) followSource(ctx context.Context, m *mapping) (record, error) {
	if err := d.renameColumns(ctx, m); err != nil {
		return record{}, err
	}
	if err := d.followRedactions(ctx, m); err != nil {
		return record{}, err
	}
	next, statements, err := d.alterations(m)
	if err != nil {
		return record{}, err
	}
	if err := d.db.run(ctx, statements...); err != nil {
		return record{}, err
	}
	next.Former, err = d.emptyWithheld(ctx, m, next.Former)
	return next, err
}

// createTable queues its statements.
func (d *definer) createTable(m *mapping) error {
	statements, err := d.creation(m)
	d.db.changeLater(m.name.String(), nil, statements...)
	return err
}

// ensureSchemas creates those that missing tables need.
func (d *definer) ensureSchemas(ctx context.Context, mappings []*mapping) error {
	ensured := map[string]bool{}
	for _, m := range mappings {
		if m.existing != nil || ensured[m.name.Schema] {
			continue
		}
		ensured[m.name.Schema] = true
		if err := d.db.call(ctx, func() error { return d.db.dialect.EnsureSchema(ctx, d.db.conn, m.name.Schema) }); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

// creation returns the statements that create a table. Every column outside the key may be NULL, which is what a value
// that CDC never recorded becomes.
func (d *definer) creation(m *mapping) ([]string, error) {
	d.namer.tellTableName(m)
	var definitions, companions []string
	for i, column := range m.source.Columns {
		isKey := slices.Contains(m.source.Key, i)
		definition, companion, err := d.columnDefinitions(m, column)
		if err != nil {
			return nil, err
		}
		definitions = append(definitions, definition+textIf(isKey && !column.Nullable, " NOT NULL"))
		if companion != "" {
			companions = append(companions, companion)
		}
	}
	key := list(m.source.Key, func(i int) string { return Quote(d.namer.column(m.source.Name, m.source.Columns[i].Name)) })
	for _, column := range ownColumns(m.layout) {
		definitions = append(definitions, d.db.ownDefinition(column))
	}
	definitions = append(definitions, companions...)
	if ordinal := modeOf(m.layout).ordinal(); ordinal != "" {
		key += ", " + Quote(ordinal)
	}
	constraint := "PRIMARY KEY"
	if slices.ContainsFunc(m.source.Key, func(i int) bool { return m.source.Columns[i].Nullable }) {
		constraint = "UNIQUE"
	}
	return []string{fmt.Sprintf("CREATE TABLE %s (%s, %s (%s))", m.name, strings.Join(definitions, ", "), constraint, key)}, nil
}

// columnDefinitions returns the definition of a new column, and that of its companion or "".
func (d *definer) columnDefinitions(m *mapping, column schema.Column) (definition, companion string, err error) {
	d.namer.tellColumnName(m, column.Name)
	declared := d.db.columnType(m.source, column)
	companion, err = d.companionDefinition(m, column, declared)
	return Quote(d.namer.column(m.source.Name, column.Name)) + " " + declared, companion, err
}

// addition returns the statements that add a column and its companion.
func (d *definer) addition(m *mapping, column schema.Column) ([]string, error) {
	definition, companion, err := d.columnDefinitions(m, column)
	alter := "ALTER TABLE " + m.existing.Name.String()
	return []string{alter + " ADD " + definition, textIf(companion != "", alter+" ADD "+companion)}, err
}

// alterations returns the statements that take a table from its recorded definition to the source's, and its new record.
func (d *definer) alterations(m *mapping) (record, []string, error) {
	previous, table := m.record.Source, m.existing.Name.String()
	if keyNames(previous) != keyNames(m.source) {
		return record{}, nil, fault.New(fault.DestinationTable, "the key of %s has changed from (%s) to (%s)",
			m.source.Name, keyNames(previous), keyNames(m.source)).
			Fix("%s", afreshRemedy(m.layout, table, m.source.Name))
	}
	next := m.record
	next.Source = &schema.Table{Database: m.source.Database, Name: m.source.Name, Columns: slices.Clone(m.source.Columns), Key: m.source.Key}
	if past := definitionDigest(previous); !sameDefinition(previous, m.source) && !slices.Contains(next.Earlier, past) {
		next.Earlier = append(next.Earlier, past)
	}
	next.Former = slices.DeleteFunc(slices.Clone(next.Former), func(name string) bool {
		_, returned := sourceColumn(m.source, name)
		return returned || !m.withholds(name) && d.namer.successor(m, name) != ""
	})
	next.Dropped = slices.DeleteFunc(slices.Clone(next.Dropped), func(name string) bool { return !slices.Contains(next.Former, name) })

	var statements []string
	for i, column := range m.source.Columns {
		more, err := d.followColumn(m, column)
		if err != nil {
			return record{}, nil, err
		}
		statements = append(statements, more...)
		if old, known := sourceColumn(previous, column.Name); known && !Widens(old.Type, column.Type) && Widens(column.Type, old.Type) {
			next.Source.Columns[i].Type = old.Type // what the column still holds
		}
	}
	statements = append(statements, d.followDrops(m, &next)...)
	return next, slices.DeleteFunc(statements, func(statement string) bool { return statement == "" }), nil
}

// followColumn returns the statements that give one of the source's columns a place in the table.
func (d *definer) followColumn(m *mapping, column schema.Column) ([]string, error) {
	old, known := sourceColumn(m.record.Source, column.Name)
	existing := m.existing.column(d.namer.column(m.source.Name, column.Name))
	switch {
	case existing == nil && (!known || m.intent.Enrolment == Rebuild):
		return d.freshAddition(m, column)
	case existing == nil:
		return nil, nil
	case known:
		return d.followType(m, *existing, old, column)
	case m.record.hasDropped(column.Name):
		return d.replaceKept(m, *existing, column)
	}
	return nil, nil
}

// freshAddition is addition for a table that may have kept the companion of an earlier column of the name.
func (d *definer) freshAddition(m *mapping, column schema.Column) ([]string, error) {
	statements, err := d.addition(m, column)
	if left := d.namer.companion(m, d.namer.column(m.source.Name, column.Name)); left != nil && (m.record.Created || statements[1] != "") {
		return []string{statements[0], emptying(m.existing.Name, *left)}, err
	}
	return statements, err
}

func sourceColumn(table *schema.Table, name string) (schema.Column, bool) {
	if i := indexOfName(table.Columns, name, func(c schema.Column) string { return c.Name }); i >= 0 {
		return table.Columns[i], true
	}
	return schema.Column{}, false
}

func keyNames(table *schema.Table) string {
	return list(table.Key, func(i int) string { return strings.ToLower(table.Columns[i].Name) })
}

func isKeyOf(table *schema.Table, column schema.Column) bool {
	return slices.ContainsFunc(table.Key, func(i int) bool { return table.Columns[i].Name == column.Name })
}
