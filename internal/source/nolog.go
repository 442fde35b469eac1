package source

import (
	"context"
	"fmt"
)

// noLog is the Method and the Capture of a pipeline whose tables are all polled. Its progress stands still.
type noLog struct{ db Database }

func (noLog) Promise() Promise                                { return Promise{} }
func (m noLog) Catalog(ctx context.Context) (*Catalog, error) { return m.db.Catalog(ctx) }
func (noLog) Check(context.Context, *Table, bool) error       { return nil }
func (noLog) Begin(context.Context, *Point) (Progress, error) { return Progress{}, nil }

// Assess gives no recording to a table that is not polled.
func (noLog) Assess(_ context.Context, _ Progress, tables []Subject) ([]Standing, error) {
	return make([]Standing, len(tables)), nil
}

func (noLog) Open(_ context.Context, _ *Catalog, at Progress, tables []*Stream, _ Options) (Capture, error) {
	if len(tables) > 0 {
		return nil, fmt.Errorf("%s is to be read from the log: %w", tables[0].Table.Name, ErrCatalogChanged)
	}
	return standstill{at}, nil
}

type standstill struct{ at Progress }

func (standstill) Next(context.Context, int) (bool, error)                { return false, nil }
func (standstill) Read(context.Context, func(int, *Change) error) error   { return nil }
func (s standstill) Confirm(context.Context) (Progress, error)            { return s.at, nil }
func (standstill) Replay(context.Context, int, func(*Change) error) error { return nil }
func (standstill) Audit(context.Context) error                            { return nil }

func (standstill) Barrier(context.Context) (*Barrier, error) {
	return &Barrier{Passed: func(context.Context) (bool, error) { return true, nil }}, nil
}
