package source

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Choice says how each table of a pipeline is captured. It needs no more of a table than Database.Catalog gives.
type Choice interface {
	Capture(*Origin) rules.Capture
	// NeedsLog reports whether any table is to be read from the log.
	NeedsLog(*Catalog) bool
	// Missing names the published tables that a described catalog lacks, and whose method cannot tell whether they are gone.
	Missing(*Catalog) []schema.TableName
}

// Choosing returns the source as one pipeline reads it. Its Method describes, checks, assesses and audits polled tables
// too, and leaves the log alone if no table needs it, since the login may have no right to it. A nil Choice polls no table.
func (s *Source) Choosing(ctx context.Context, choice Choice) (*Source, error) {
	if choice == nil {
		return s, nil
	}
	names, err := s.Database.Catalog(ctx)
	if err != nil {
		return s, err
	}
	chosen := *s
	if !choice.NeedsLog(names) {
		chosen = Source{Database: s.Database, Log: s.Log, Poller: s.Poller, Method: noLog{s.Database}, Unlogged: true}
	} else if s.Log == rules.CDC && slices.ContainsFunc(names.Tables, func(t *Origin) bool { return t.Tracked }) {
		// Capture has been turned on since the connection was made.
		chosen.Unready = nil
	}
	chosen.Method = &mixed{Method: chosen.Method, source: &chosen, choice: choice}
	return &chosen, nil
}

// mixed passes the polled tables to the Poller, and the others to the log's Method.
type mixed struct {
	Method
	source *Source
	choice Choice
}

func (m *mixed) Catalog(ctx context.Context) (*Catalog, error) {
	catalog, err := m.Method.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.source.Poller.Describe(ctx, catalog, m.choice.Capture); err != nil {
		return catalog, err
	}
	for _, name := range m.choice.Missing(catalog) {
		denied, err := m.source.Database.Denies(ctx, name)
		if err != nil {
			return catalog, err
		}
		if denied {
			catalog.Denied = append(catalog.Denied, name)
		}
	}
	return catalog, nil
}

func (m *mixed) Check(ctx context.Context, t *Table, acceptRowSecurity bool) error {
	if t.Origin.Polled() {
		return m.source.Poller.Check(ctx, t, acceptRowSecurity)
	}
	return m.Method.Check(ctx, t, acceptRowSecurity)
}

func (m *mixed) Assess(ctx context.Context, at Progress, tables []Subject) ([]Standing, error) {
	logged, err := m.Method.Assess(ctx, at, slices.DeleteFunc(slices.Clone(tables), func(t Subject) bool { return t.Origin.Polled() }))
	if err != nil {
		return nil, err
	}
	standings := make([]Standing, len(tables))
	for i, table := range tables {
		if !table.Origin.Polled() {
			standings[i], logged = logged[0], logged[1:]
		} else if standings[i], err = m.source.Poller.Assess(ctx, table); err != nil {
			return nil, err
		}
	}
	return standings, nil
}

func (m *mixed) Open(ctx context.Context, catalog *Catalog, at Progress, tables []*Stream, options Options) (_ Capture, err error) {
	c := &mixedCapture{method: m, polled: polledTables(catalog)}
	var logged []*Stream
	for i, t := range tables {
		if !t.Table.Origin.Polled() {
			logged = append(logged, t)
			c.indexes = append(c.indexes, i)
		}
	}
	c.Capture, err = m.Method.Open(ctx, catalog, at, logged, options)
	return c, err
}

func polledTables(catalog *Catalog) []*Origin {
	return slices.DeleteFunc(slices.Clone(catalog.Tables), func(t *Origin) bool { return !t.Polled() })
}

// mixedCapture emits nothing for a polled table.
type mixedCapture struct {
	Capture
	method *mixed
	// indexes holds the caller's index for each of the Capture's tables.
	indexes []int
	polled  []*Origin
}

func (c *mixedCapture) Read(ctx context.Context, emit func(int, *Change) error) error {
	return c.Capture.Read(ctx, func(table int, change *Change) error { return emit(c.indexes[table], change) })
}

func (c *mixedCapture) Replay(ctx context.Context, table int, emit func(*Change) error) error {
	return c.Capture.Replay(ctx, slices.Index(c.indexes, table), emit)
}

func (c *mixedCapture) Audit(ctx context.Context) error {
	if err := c.Capture.Audit(ctx); err != nil {
		return err
	}
	from, choice := c.method.source, c.method.choice
	catalog, err := from.Database.Catalog(ctx)
	if err != nil {
		return err
	}
	if from.Unlogged && choice.NeedsLog(catalog) {
		return fmt.Errorf("a table is to be read from the log: %w", ErrCatalogChanged)
	}
	err = from.Poller.Describe(ctx, catalog, choice.Capture)
	if err == nil && !slices.EqualFunc(polledTables(catalog), c.polled, sameDefinition) {
		return fmt.Errorf("a polled table has come, gone or been altered: %w", ErrCatalogChanged)
	}
	if errors.Is(err, ErrBlocked) {
		return nil
	}
	return err
}

func sameDefinition(a, b *Origin) bool {
	return a.ID == b.ID && a.Name == b.Name && a.Visibility.Equal(b.Visibility) &&
		reflect.DeepEqual(a.Columns, b.Columns) && slices.EqualFunc(a.Indexes, b.Indexes, Index.Equal)
}
