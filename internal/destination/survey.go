package destination

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// surveyor finds what the destination has of some tables, and compares that with their records. It only reads.
type surveyor struct {
	db     *connection
	books  *bookkeeping
	namer  namer
	values Values
}

// survey reads what the destination has of each table, and what is recorded of it.
func (s *surveyor) survey(ctx context.Context, mappings []*mapping) error {
	own, err := s.surveyCatalog(ctx, mappings)
	if err != nil {
		return err
	}
	if own != nil {
		if err := s.surveyRecords(ctx, mappings); err != nil {
			return err
		}
		s.setShapes(mappings, own)
	}
	for _, m := range mappings {
		if m.existing != nil {
			m.treatments = s.treatmentsOf(m)
			m.replacesText = s.replacesText(m)
		}
	}
	return nil
}

// surveyAndCompare also sets each table's doubt.
func (s *surveyor) surveyAndCompare(ctx context.Context, mappings []*mapping) error {
	if err := s.survey(ctx, mappings); err != nil {
		return err
	}
	return s.compare(ctx, mappings)
}

func (s *surveyor) surveyRecords(ctx context.Context, mappings []*mapping) error {
	for group := range slices.Chunk(mappings, tablesPerStatement) {
		if err := s.books.readRecords(ctx, group); err != nil {
			return err
		}
		if err := s.books.readEnrolments(ctx, group); err != nil {
			return err
		}
		if err := s.findRows(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// setShapes gives each described table its shape.
func (s *surveyor) setShapes(mappings []*mapping, own []*Existing) {
	ownIDs := list(own, func(e *Existing) string { return e.State.ID })
	for _, m := range mappings {
		m.shape = nil
		if m.existing == nil {
			continue
		}
		// A new table's schema may have existed in another letter case.
		if s.db.traits.FoldsNames && m.record.Name.folded() == m.existing.Name.folded() {
			m.record.Name = m.existing.Name
		}
		m.shape = s.shapeOf(m, ownIDs)
	}
}

// surveyCatalog describes the tables, and returns the bookkeeping tables, or nil if one of those is missing.
func (s *surveyor) surveyCatalog(ctx context.Context, mappings []*mapping) (own []*Existing, err error) {
	var names []Name
	for _, m := range mappings {
		names = append(names, m.name)
	}
	for _, table := range []string{checkpointTable, offsetsTable, recordsTable} {
		names = append(names, s.db.dialect.Place(Name{Table: table}))
	}
	tables, err := s.db.describe(ctx, names)
	if err != nil {
		return nil, err
	}
	for i, m := range mappings {
		m.existing = tables[i]
	}
	found := slices.DeleteFunc(slices.Clone(tables), func(e *Existing) bool { return e == nil })
	states, err := s.db.states(ctx, found)
	if err != nil {
		return nil, err
	}
	for i, state := range states {
		found[i].State = state
	}
	own = tables[len(mappings):]
	if slices.Contains(own, nil) {
		return nil, nil
	}
	return own, nil
}

// findRows finds out which tables have rows.
func (s *surveyor) findRows(ctx context.Context, mappings []*mapping) error {
	var terms []string
	for i, m := range mappings {
		m.hasRows = false
		if m.existing != nil {
			terms = append(terms, fmt.Sprintf("SELECT %d WHERE EXISTS (SELECT 1 FROM %s)", i, m.existing.Name))
		}
	}
	if len(terms) == 0 {
		return nil
	}
	var i int
	return s.db.query(ctx, []any{&i}, func() error {
		mappings[i].hasRows = true
		return nil
	}, strings.Join(terms, " UNION ALL "))
}

func (s *surveyor) shapeOf(m *mapping, ownIDs string) *shape {
	sources := map[string]string{}
	for _, column := range m.source.Columns {
		if holder := m.existing.column(s.namer.column(m.source.Name, column.Name)); holder != nil {
			sources[holder.Name] = column.Name
		}
	}
	state := m.existing.State
	found := &shape{Database: s.books.identity, Bookkeeping: ownIDs, ID: state.ID, Storage: state.Storage}
	for _, column := range m.existing.Columns {
		found.Columns = append(found.Columns, shapeColumn{Name: column.Name, Type: column.Type, ID: column.ID, Source: sources[column.Name]})
	}
	return found
}
