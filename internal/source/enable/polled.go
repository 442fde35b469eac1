package enable

import (
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/polled"
)

// preparePolled adds what the tables that do without CDC need.
func (p *preparer) preparePolled(ctx context.Context, tables []*source.Origin) error {
	if err := p.describePolled(ctx, tables); err != nil {
		return err
	}
	var problems []error
	for _, table := range tables {
		problems = append(problems, p.forTable(table, func() error { return p.poll(ctx, table) }))
	}
	return errors.Join(problems...)
}

// describePolled describes, in place, those of the tables that the login can see.
func (p *preparer) describePolled(ctx context.Context, tables []*source.Origin) error {
	seen := slices.DeleteFunc(slices.Clone(tables), func(t *source.Origin) bool { return t.ID == 0 })
	if len(seen) == 0 {
		return nil
	}
	// Describe finds the views by itself.
	catalog := &source.Catalog{Tables: slices.DeleteFunc(slices.Clone(seen), func(t *source.Origin) bool { return t.View })}
	wanted := (&source.Catalog{Tables: seen}).ByID()
	err := polled.New(p.db).Describe(ctx, catalog, func(t *source.Origin) rules.Capture {
		if wanted[t.ID] == nil {
			return rules.Capture{}
		}
		return p.Rules.Capture(t.Name)
	})
	for _, described := range catalog.Tables {
		*wanted[described.ID] = *described
	}
	return err
}

func (p *preparer) poll(ctx context.Context, table *source.Origin) error {
	method := p.methodOf(table)
	if !namesInFull(p.Tables, table) && !p.Rules.Filter.Takes(table.Name) {
		p.note("%s is left alone, as the pipeline leaves it out", table.Name)
		return nil
	}
	p.allowReading(table)
	if table.Feed == nil {
		return p.pollUnseen(table, method)
	}
	chosen, err := source.NewSelection(p.Rules).Choose(p.database, table, table.Feed.Newest(), nil)
	if err != nil {
		return err
	}
	switch method {
	case rules.Trigger:
		return p.installTrigger(ctx, chosen)
	case rules.Tracking:
		p.track(table)
		polled.FeedOf(table).Tracked = true
	default:
		p.note("%s needs nothing set up for `capture: %s`, only SELECT", table.Name, method)
	}
	return p.checkPolled(ctx, chosen)
}

// pollUnseen writes what a printed script can have for a table that the login does not see.
func (p *preparer) pollUnseen(table *source.Origin, method rules.Method) error {
	if method == rules.Trigger {
		return fault.New(fault.SourceRights, "the trigger for %s is written from the table's key, which could not be read", table.Name).
			Fix("put a login with SELECT on the table in LSNFLOW_SOURCE_URL")
	}
	if method == rules.Tracking {
		p.track(table)
	}
	p.note("the columns of %s could not be read, so it is not known to suit `capture: %s`; run `lsnflow doctor` afterwards", table.Name, method)
	return nil
}

// checkPolled makes the producer's checks. The table's Feed must show it as the script leaves it.
func (p *preparer) checkPolled(ctx context.Context, t *source.Table) error {
	if err := polled.New(p.db).Check(ctx, t, p.Rules.AcceptRowSecurity.Table(t.Name)); err != nil {
		return err
	}
	return p.db.CheckIndex(t)
}
