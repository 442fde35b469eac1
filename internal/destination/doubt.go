package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// doubt is a reason why a destination table may not hold what its positions stand for. It is zero if there is none.
type doubt struct {
	cause string
	// undo says how to take the cause back. If it is empty nothing can, so the doubt is recorded.
	undo string
	// ofSettings is set if the table is as it was left, and the settings ask for something else.
	ofSettings bool
}

const restoreSettings = "put LSNFLOW_DEST_TABLE, LSNFLOW_DEST_RENAME, LSNFLOW_DEST_CASE and the table file's names back as they were"

// compare sets the doubt of each surveyed table, by comparing it with its record.
func (s *surveyor) compare(ctx context.Context, mappings []*mapping) error {
	for _, m := range mappings {
		m.doubt = s.doubtOf(m)
		if m.doubt != (doubt{}) {
			continue
		}
		replaced, err := s.rowsReplaced(ctx, m)
		if err != nil {
			return err
		}
		if replaced {
			m.doubt.cause = fmt.Sprintf("%s was truncated and filled again, or rewritten, as by a change of a column's type", m.existing.Name)
		}
	}
	return nil
}

func (s *surveyor) doubtOf(m *mapping) doubt {
	stored := m.record
	switch {
	case !m.enrolled, m.existing != nil && m.existing.State.HidesRows:
		return doubt{}
	case stored.Source == nil:
		return doubt{cause: "nothing records which table its checkpoint describes", undo: "restore its row of " + recordsTable}
	case m.existing == nil && stored.Name.folded() == m.name.folded():
		return doubt{cause: fmt.Sprintf("%s was dropped or renamed", stored.Name), undo: "give it its name back"}
	case m.existing == nil || m.existing.Name != stored.Name:
		return doubt{cause: fmt.Sprintf("its rows are in %s, but the settings now name %s", stored.Name, m.name), undo: restoreSettings, ofSettings: true}
	case stored.Doubted:
		return doubt{cause: stored.doubtCause()}
	case stored.hasRows && !m.uncounted && !m.hasRows:
		return doubt{cause: fmt.Sprintf("%s was emptied, or dropped and created again", stored.Name)}
	}
	if was, now := stored.Shape, m.shape; was != nil && was.Database == now.Database {
		if was.sameIDs(now) && was.ID != now.ID {
			return doubt{cause: fmt.Sprintf("%s was replaced by another table, or restored without the checkpoint", stored.Name)}
		}
		if !was.sameIDs(now) && was.ID == now.ID {
			return doubt{cause: fmt.Sprintf("the bookkeeping tables were restored without %s", stored.Name)}
		}
	}
	return s.doubtOfColumns(m)
}

func (r record) doubtCause() string {
	return cmp.Or(r.Doubt, fmt.Sprintf("its checkpoint was made for another table than %s", r.Name))
}

// doubtOfColumns checks the columns that lsnflow has written and will write again.
func (s *surveyor) doubtOfColumns(m *mapping) doubt {
	table := m.existing.Name
	was, now := m.record.Shape, m.shape
	if renames := s.namer.renamedColumns(m); len(renames) > 0 {
		return doubt{
			cause: fmt.Sprintf("%s has column %s, but the settings now name %s", table, Quote(renames[0].from), Quote(renames[0].to)),
			undo:  restoreSettings,

			ofSettings: true,
		}
	}
	for _, departed := range m.departed() {
		if successor := s.namer.successor(m, departed); successor != "" {
			return doubt{
				cause: fmt.Sprintf("%s has the values of %s in the column that the settings now name for %s", table, departed, successor),
				undo:  restoreSettings,

				ofSettings: true,
			}
		}
	}
	places := map[int]int{} // from a column's recorded index to its present one
	for _, column := range m.source.Columns {
		if _, written := sourceColumn(m.record.Source, column.Name); !written {
			continue
		}
		at := now.holder(column.Name)
		if at < 0 {
			return doubt{cause: fmt.Sprintf("column %s of %s was dropped or renamed", Quote(s.namer.column(m.source.Name, column.Name)), table)}
		}
		if found := s.doubtOfTreatment(m, column, m.existing.Columns[at]); found != (doubt{}) {
			return found
		}
		if was == nil {
			continue
		}
		present, recordedAt := now.Columns[at], was.holder(column.Name)
		if recordedAt < 0 || was.sameIDs(now) && was.Columns[recordedAt].ID != present.ID {
			return doubt{cause: fmt.Sprintf("column %s of %s was dropped and added again", Quote(present.Name), table)}
		}
		if recorded := was.Columns[recordedAt].Type; recorded != present.Type && !s.db.dialect.Keeps(recorded, present.Type) {
			return doubt{cause: fmt.Sprintf("column %s of %s was changed from %s to %s, which can alter its values", Quote(present.Name), table, recorded, present.Type)}
		}
		places[recordedAt] = at
		if companion := m.record.Treatments.of(column.Name).Companion; companion != "" && now.index(companion) >= 0 {
			places[was.index(companion)] = now.index(companion)
		}
	}
	for _, own := range modeOf(m.record.Layout).columns() {
		if was.replaces(now, own.name) {
			return doubt{cause: fmt.Sprintf("column %s of %s was dropped", Quote(own.name), table)}
		}
	}
	if was != nil && was.sameIDs(now) && !keepsOrder(places) {
		return doubt{cause: fmt.Sprintf("a column of %s was dropped and added again", table)}
	}
	return doubt{}
}

// keepsOrder reports whether no column has moved past another. That is all that shows of a column without an id.
func keepsOrder(places map[int]int) bool {
	var present []int
	for _, recorded := range slices.Sorted(maps.Keys(places)) {
		present = append(present, places[recorded])
	}
	return slices.IsSorted(present)
}

// rowsReplaced reports whether a table with new storage was truncated and filled again, and not just moved, as by
// VACUUM FULL. A harmless change to its columns also gives it new storage, so that does not count.
func (s *surveyor) rowsReplaced(ctx context.Context, m *mapping) (bool, error) {
	rewriter, tells := s.db.dialect.(Rewriter)
	was, now := m.record.Shape, m.shape
	if !tells || !m.enrolled || !m.hasRows || was == nil || !was.sameIDs(now) || was.Storage == now.Storage || m.existing.State.HidesRows {
		return false, nil
	}
	sameColumn := func(a, b shapeColumn) bool { return a.ID == b.ID && a.Type == b.Type }
	if !slices.EqualFunc(was.Columns, now.Columns, sameColumn) {
		return false, nil
	}
	survives := rewriter.Survives(s.books.own(offsetsTable) + " WHERE " + ofTable)
	found, err := s.db.exists(ctx, m.existing.Name.String()+" WHERE "+survives, s.books.tableArgs(m.source.Name)...)
	return !found, err
}

// problem returns the stop that a table's doubt calls for, or nil if there is none or its enrolment will clear it.
func (m *mapping) problem() error {
	if m.existing != nil && m.existing.State.HidesRows {
		return fault.New(fault.DestinationRule, "row-level security can hide rows of %s from lsnflow, which could then neither update "+
			"nor delete them", m.existing.Name).Fix("let the user in LSNFLOW_DEST_URL bypass it, or turn it off for that table")
	}
	if err := m.layoutProblem(); err != nil {
		return err
	}
	// No comparison with the source could show that a past is whole, so only a rebuild vouches for one.
	how := m.intent.Enrolment
	if m.doubt.cause == "" || how == Rebuild || how == Adopt && m.hasRows && !m.layout.Mode.KeepsPast() {
		return nil
	}
	remedy := fmt.Sprintf("run `lsnflow consume --rebuild %s` to fill %s from Kafka", m.source.Name, m.name)
	if m.hasRows && m.layout.Mode.KeepsPast() {
		remedy = fmt.Sprintf("run `lsnflow consume --rebuild %s` to bring %s up to date, which keeps its past", m.source.Name, m.name)
	} else if m.hasRows {
		remedy = fmt.Sprintf("run `lsnflow consume --rebuild %s` to replace the rows of %s, or `lsnflow consume --adopt` if they are current",
			m.source.Name, m.name)
	}
	if m.doubt.undo != "" {
		remedy = m.doubt.undo + ", or " + remedy
	}
	return fault.New(fault.DestinationChanged, "cannot go on with %s: %s", m.source.Name, m.doubt.cause).Fix("%s", remedy)
}

// refuseDoubts turns consistent false and names the tables that cannot go on. It changes none of them.
func (d *definer) refuseDoubts(ctx context.Context, mappings []*mapping) error {
	doubted := slices.DeleteFunc(slices.Clone(mappings), func(m *mapping) bool { return m.problem() == nil })
	var problems []error
	for group := range slices.Chunk(doubted, definitionsPerTransaction) {
		err := d.redefine(ctx, group, func() error {
			for _, m := range group {
				if m.problem() == nil {
					continue
				}
				problems = append(problems, m.problem())
				if err := d.recordDoubt(ctx, m); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(problems...)
}

func (d *definer) recordDoubt(ctx context.Context, m *mapping) error {
	if m.doubt.cause != "" && m.doubt.undo == "" && !m.record.Doubted {
		m.record.Doubted = true
		m.record.Doubt = m.doubt.cause
		if err := d.books.writeRecord(m.record); err != nil {
			return err
		}
	}
	return d.checkpointer.distrust(ctx)
}
