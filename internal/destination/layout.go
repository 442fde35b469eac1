package destination

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Conversion allows a table to take the mode that the settings now give it. Its rows stand for the source as of At and
// LSN, and for the topic up to Next.
type Conversion struct {
	At   time.Time
	LSN  schema.LSN
	Next []int64
}

func sameLayout(a, b rules.Layout) bool {
	return a.Mode == b.Mode && a.Metadata == b.Metadata && slices.Equal(a.Track, b.Track)
}

// hasOwn reports whether the table has a column of that name which holds none of the source's.
func (m *mapping) hasOwn(name string) bool {
	column := m.existing.column(name)
	return column != nil && (m.shape == nil || slices.ContainsFunc(m.shape.Columns, func(c shapeColumn) bool { return c.Name == column.Name && c.Source == "" }))
}

// foundLayout returns that of an existing table: the recorded one, or else what its columns show.
func (m *mapping) foundLayout() rules.Layout {
	if m.isRecorded() {
		return m.record.Layout
	}
	found := rules.Layout{}
	switch {
	case m.hasOwn(versionColumn) && m.hasOwn(placeColumn.name):
		found = rules.Layout{Mode: rules.History, Track: m.layout.Track}
	case m.hasOwn(placeColumn.name) && m.hasOwn(eventColumns[0].name):
		found.Mode = rules.Log
	case m.hasOwn(deletedColumn):
		found.Mode = rules.SoftDelete
	}
	return found
}

// layoutProblem refuses a mode that is not the table's, unless it is converted. The settings alone change none.
func (m *mapping) layoutProblem() error {
	if m.existing == nil {
		return nil
	}
	was, now, table := m.foundLayout(), m.layout, m.existing.Name.String()
	if was.Metadata && !now.Metadata && m.hasOwn(appliedColumn.name) {
		return fault.New(fault.DestinationChanged, "%s has metadata, which the settings no longer ask for, and which would go stale", table).
			Fix("give %s `metadata: true` in the table file again, or drop %s", m.source.Name, list(metadataColumns(was), func(c ownColumn) string { return c.name }))
	}
	if now.Metadata && !was.Metadata && m.isRecorded() {
		if i := slices.IndexFunc(metadataColumns(now), func(c ownColumn) bool { return m.existing.column(c.name) != nil }); i >= 0 {
			return fault.New(fault.DestinationTable, "%s has a column %s, and the metadata needs that name", table, Quote(metadataColumns(now)[i].name)).
				Fix("rename the column")
		}
	}
	if was.Mode == rules.Mirror && now.Mode != rules.Mirror && m.hasRows && !m.enrolled {
		return fault.New(fault.DestinationChanged, "%s has rows that nothing has compared with %s, so they cannot begin its past", table, m.source.Name).
			Fix("take it over as a mirror first, with `lsnflow consume --adopt` and `lsnflow verify`, or rename it")
	}
	converts := was.Mode == now.Mode || was.Mode == rules.Mirror && now.Mode != rules.Log
	if was.Mode == now.Mode && slices.Equal(was.Track, now.Track) || converts && m.intent.Conversion != nil {
		return nil
	}
	remedy := fmt.Sprintf("run `lsnflow consume --convert %s` to change it in place", m.source.Name)
	if !converts {
		remedy = afreshRemedy(was, table, m.source.Name)
	}
	return fault.New(fault.DestinationChanged, "%s has %s, but the settings give %s %s", table, describeLayout(was), m.source.Name, describeLayout(now)).
		Fix("give it the first in the table file, or %s", remedy)
}

func describeLayout(layout rules.Layout) string {
	return "mode " + layout.Mode.String() + textIf(layout.Track != nil, " with track ["+strings.Join(layout.Track, ", ")+"]")
}

// checkTrack refuses a tracked column that is not published, since the changes meant by it would be overwritten.
func (m *mapping) checkTrack() error {
	for _, name := range m.layout.Track {
		if _, found := sourceColumn(m.source, name); !found {
			return fault.Settings("the table file tracks column %s of %s, which the pipeline does not publish", name, m.source.Name).
				Fix("correct its track, and for a table that exists run `lsnflow consume --convert %s`", m.source.Name)
		}
	}
	return nil
}

// metadataAdditions returns the statements that add the columns of the metadata which the table lacks.
func (d *definer) metadataAdditions(m *mapping) (statements []string) {
	for _, column := range metadataColumns(m.layout) {
		if m.existing.column(column.name) == nil {
			statements = append(statements, "ALTER TABLE "+m.existing.Name.String()+" ADD "+d.db.ownDefinition(column))
		}
	}
	return statements
}

// followLayout gives an existing table the layout that layoutProblem has allowed.
func (d *definer) followLayout(ctx context.Context, m *mapping, next *record) error {
	m.fencesOthers = m.fencesOthers || !sameLayout(m.foundLayout(), m.layout)
	if err := d.db.run(ctx, d.metadataAdditions(m)...); err != nil {
		return err
	}
	if m.foundLayout().Mode == m.layout.Mode {
		return nil
	}
	table, conversion := m.existing.Name.String(), m.intent.Conversion
	var statements []string
	for _, column := range modeOf(m.layout).columns() {
		if m.existing.column(column.name) != nil {
			return fault.New(fault.DestinationTable, "%s has a column %s, and mode %s needs that name", table, Quote(column.name), m.layout.Mode).
				Fix("rename the column")
		}
		// A table with rows takes a NOT NULL column only with a default, and only the key's needs to be one.
		column.required = column.name == versionColumn
		statements = append(statements, "ALTER TABLE "+table+" ADD "+d.db.ownDefinition(column)+textIf(column.required, " DEFAULT 1"))
	}
	if conversion.Next != nil {
		next.Numbering = numbering{TopicID: m.intent.Topic.ID, Base: 1, From: conversion.Next}
	}
	if err := d.db.run(ctx, statements...); err != nil || m.layout.Mode != rules.History {
		return err
	}
	err := d.db.run(ctx, fmt.Sprintf(`UPDATE %s SET "_valid_from" = %s, "_from_lsn" = %s, "_seq" = 0`,
		table, d.db.instantLiteral(conversion.At), lsnLiteral(conversion.LSN)))
	if err != nil {
		return err
	}
	return d.keyByVersion(ctx, m)
}

// keyByVersion lets a key have many rows. It refuses a table with another rule that they would break.
func (d *definer) keyByVersion(ctx context.Context, m *mapping) error {
	table := m.existing.Name
	var key []string
	for _, i := range m.source.Key {
		if column := m.existing.column(d.namer.column(m.source.Name, m.source.Columns[i].Name)); column != nil {
			key = append(key, column.Name)
		}
	}
	holdsSource := func(name string) bool { return !m.hasOwn(name) }
	uniques := slices.DeleteFunc(slices.Clone(m.existing.Uniques), func(u Unique) bool { return !slices.ContainsFunc(u.Columns, holdsSource) })
	if len(m.existing.References) > 0 {
		return fault.New(fault.DestinationRule, "foreign key %s of %s refers to %s, which will have many rows for a key",
			Quote(m.existing.References[0].Name), m.existing.References[0].From, table).Fix("drop that foreign key")
	}
	var old *Unique
	for i, unique := range uniques {
		if old != nil || !unique.Plain || !slices.Equal(slices.Sorted(slices.Values(unique.Columns)), slices.Sorted(slices.Values(key))) {
			return fault.New(fault.DestinationRule, "unique index %s of %s would refuse a row's second version", Quote(unique.Name), table).
				Fix("make it an ordinary index, or create it again afterwards with WHERE %s", isOpen)
		}
		old = &uniques[i]
	}
	if old == nil {
		return nil
	}
	statements, err := ask(ctx, d.db, func() ([]string, error) {
		return d.db.dialect.Rekey(ctx, d.db.conn, table, *old, versionColumn)
	})
	if err != nil {
		return err
	}
	return d.db.run(ctx, statements...)
}
