package destination

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// auditor notices changes that others have made to the prepared tables.
type auditor struct {
	db           *connection
	checkpointer *checkpointer
	tables       *tableSet
	surveyor     *surveyor
	// stamp is the Dialect.Stamp at which a commit last found every table as it was prepared.
	stamp string
	// audited is the index of the table at which the next Audit starts.
	audited int
}

// Audit compares the destination with what this worker last read or wrote. A difference gives an error that may be
// retried: the next Init, Claim and Prepare go on from what is stored, or say exactly what is wrong. A doubt about a
// table's rows turns consistent false first. Each call checks the next tablesPerStatement tables.
func (d *Destination) Audit(ctx context.Context) error {
	err := d.checkpointer.auditCheckpoint(ctx)
	if err == nil {
		err = d.auditor.auditIdentity(ctx)
	}
	if err == nil {
		err = d.auditor.auditTables(ctx)
	}
	return failed("audit the destination", err)
}

func (a *auditor) auditIdentity(ctx context.Context) error {
	identity, err := a.db.identify(ctx)
	if err == nil && identity != a.surveyor.books.identity {
		return fmt.Errorf("the database %w", errChanged)
	}
	return err
}

func (a *auditor) auditTables(ctx context.Context) error {
	tables := a.tables.sorted()
	if a.audited >= len(tables) {
		a.audited = 0
	}
	tables = tables[a.audited:min(a.audited+tablesPerStatement, len(tables))]
	a.audited += len(tables)
	mappings := mappingsOf(tables)
	if err := a.surveyor.surveyAndCompare(ctx, mappings); err != nil {
		return err
	}
	if i := slices.IndexFunc(mappings, func(m *mapping) bool { return m.problem() != nil }); i >= 0 {
		return errors.Join(tables[i].changedError(), a.checkpointer.withdrawConsistent(ctx))
	}
	return checkShapes(tables, mappings)
}

// checkCatalog fails if the catalog shows a change to any table, since a consistent cut vouches for the idle ones too.
// While the catalog's stamp stays the same, that takes one statement.
func (a *auditor) checkCatalog(ctx context.Context) error {
	tables := a.tables.sorted()
	if len(tables) == 0 {
		return nil
	}
	stamp, err := ask(ctx, a.db, func() (string, error) { return a.db.dialect.Stamp(ctx, a.db.conn, existingOf(tables)) })
	if err != nil || stamp == a.stamp {
		return err
	}
	mappings := mappingsOf(tables)
	own, err := a.surveyor.surveyCatalog(ctx, mappings)
	if err != nil {
		return err
	}
	a.surveyor.setShapes(mappings, own)
	if err := checkShapes(tables, mappings); err != nil {
		return err
	}
	a.stamp = stamp
	return nil
}

func mappingsOf(tables []*Table) []*mapping {
	mappings := make([]*mapping, len(tables))
	for i, t := range tables {
		mappings[i] = &mapping{source: t.source, name: t.existing.Name, existing: t.existing, layout: t.layout}
	}
	return mappings
}

// checkShapes fails if a table, as its mapping has just found it, is not as it was prepared.
func checkShapes(tables []*Table, mappings []*mapping) error {
	for i, m := range mappings {
		t := tables[i]
		if m.existing == nil || !m.shape.equal(t.record.Shape) || m.existing.State != t.existing.State {
			return t.changedError()
		}
	}
	return nil
}
