package destination

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// DryRun is what Init and Prepare would do, and what they would find.
type DryRun struct {
	// Schemas names those that the Statements need, and that may not exist yet.
	Schemas    []string
	Statements []string
	Tables     []PlannedTable
	// Problems would stop a consumer; Warnings would not. Each has its remedy.
	Problems, Warnings []error
}

// PlannedTable is a source table at the destination.
type PlannedTable struct {
	Source schema.TableName
	Exists bool
	// NeedsOnePartition is set if the table takes different values as one key, so that their events need one order.
	NeedsOnePartition bool
}

// Plan changes nothing, and takes no lock. Use the Destination for no writes afterwards.
func (d *Destination) Plan(ctx context.Context, sources []*schema.Table, intents map[schema.TableName]Intent) (*DryRun, error) {
	hasBookkeeping, err := d.books.hasBookkeeping(ctx)
	if err != nil {
		return nil, failed("read the checkpoint", err)
	}
	plan := &DryRun{Statements: d.books.missingDefinitions(hasBookkeeping)}
	mappings, err := d.definer.mapNames(sources, intents)
	if err != nil {
		plan.Problems = append(plan.Problems, err)
		return plan, nil
	}
	err = d.surveyForPlan(ctx, mappings)
	if fault.Permanent(err) {
		plan.Problems = append(plan.Problems, err)
		return plan, nil
	}
	if err != nil {
		return nil, failed("describe the destination tables", err)
	}
	for _, m := range mappings {
		statements, problem := d.definer.planDefinition(m)
		// A table that is about to be altered would be judged by columns that it will not have.
		if problem == nil && len(statements) == 0 {
			problem = d.checkExisting(ctx, m)
		}
		if name := m.name.Schema; m.existing == nil && problem == nil && name != d.db.home() && !slices.Contains(plan.Schemas, name) {
			plan.Schemas = append(plan.Schemas, name)
		}
		plan.Statements = append(plan.Statements, statements...)
		plan.Warnings = append(plan.Warnings, m.warnings...)
		plan.Tables = append(plan.Tables, PlannedTable{m.source.Name, m.existing != nil, d.foldsKey(m.source)})
		plan.Problems = append(plan.Problems, problem)
	}
	plan.Problems = slices.DeleteFunc(append(plan.Problems, d.tables.planConstraints(ctx)), func(err error) bool { return err == nil })
	return plan, nil
}

// surveyForPlan makes the checks of Init and Prepare that only read. The destination may not exist yet.
func (d *Destination) surveyForPlan(ctx context.Context, mappings []*mapping) (err error) {
	if d.db.conn == nil {
		return nil
	}
	if err := d.db.checkSession(ctx); err != nil {
		return err
	}
	if d.books.identity, err = d.db.identify(ctx); err != nil {
		return err
	}
	return d.definer.examine(ctx, mappings)
}

// planDefinition returns the statements with which Prepare would create or alter a table.
func (d *definer) planDefinition(m *mapping) (statements []string, problem error) {
	switch {
	case m.problem() != nil:
		problem = m.problem()
	case m.existing == nil:
		statements, problem = d.creation(m)
	case m.isRecorded() && !m.isDefined():
		_, statements, problem = d.alterations(m)
	}
	if problem == nil && m.existing != nil {
		statements = append(statements, d.metadataAdditions(m)...)
	}
	return statements, problem
}

func (d *Destination) checkExisting(ctx context.Context, m *mapping) error {
	m.recordTreatments()
	t, err := d.bindTable(m, d.definer.namer.column)
	if err != nil {
		return err
	}
	d.tables.bySource[m.source.Name] = t
	if m.enrolled {
		return nil
	}
	hasRows, err := t.db.exists(ctx, t.target)
	if hasRows {
		return notEmptyError(t)
	}
	return err
}

func (d *Destination) foldsKey(source *schema.Table) bool {
	if t := d.tables.bySource[source.Name]; t != nil {
		return slices.ContainsFunc(t.key, Column.folds)
	}
	return slices.ContainsFunc(source.Key, func(i int) bool {
		column := source.Columns[i]
		return d.db.declaredAs(d.db.columnType(source, column), column.Type).asKey().folds()
	})
}
