// Package withhold decides which tables, columns, values and rows stay out of Kafka. A slip in the settings publishes nothing: a
// pattern that matches nothing is refused, and what was withheld once stays so until a resync names it.
package withhold

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Guard holds a producer's settings beside what the earlier producers withheld.
type Guard struct {
	rules *rules.Set
	state *control.State

	earlierColumns rules.ColumnLists
	earlierTables  match.List
	earlierClauses rules.Clauses
	// noted holds the table file's rules for the tables that have not been restricted, by source id.
	noted map[int64]notedRule
	// withheld starts as the state has it, by source id.
	withheld map[int64]*control.Withheld
	// publishedAs holds the names that each source table has had in the state.
	publishedAs map[int64][]schema.TableName
	// unexplained names the tables that the settings keep back, and that may have been renamed.
	unexplained error
}

// New returns the Guard for a pipeline's state, which is zero before its first run.
func New(state *control.State, set *rules.Set) *Guard {
	g := &Guard{
		rules: set, state: state,
		withheld: map[int64]*control.Withheld{}, publishedAs: map[int64][]schema.TableName{}, noted: map[int64]notedRule{},
	}
	for _, t := range state.Tables {
		g.publishedAs[t.SourceID] = append(g.publishedAs[t.SourceID], t.Name)
	}
	for _, record := range state.Withheld {
		record.Columns = slices.Clone(record.Columns)
		g.withheld[record.SourceID] = &record
	}
	if recorded := state.Exclusions; recorded != nil {
		g.earlierColumns, _ = rules.NewColumnLists(recorded.Columns, recorded.ExcludeColumns) // reading the state has checked them
		g.earlierTables = recorded.TablePatterns()
		g.earlierClauses, _ = rules.ReadClauses(recorded.Clauses)
	}
	return g
}

// Examine finds what is withheld of every table in the database, so that it stays so when the table is renamed or
// captured later. Its error names each pattern that matches nothing, and has not on an earlier run: such a one is most
// likely misspelt, and what it was meant to keep back would be published.
func (g *Guard) Examine(ctx context.Context, from source.Database, catalog *source.Catalog) error {
	g.FindTables(catalog)
	unmatched := g.newPatterns()
	for _, table := range catalog.Tables {
		unmatched.noteTable(table.Name)
		g.noteRule(table)
		if err := g.rules.Check(g.namesOf(table)...); err != nil {
			return err
		}
	}
	for _, record := range g.state.Tables {
		unmatched.noteTable(record.Name)
	}
	listed := len(g.rules.Columns.Include) + len(g.rules.Columns.Exclude) + len(g.earlierColumns.Include) + len(g.earlierColumns.Exclude)
	if listed+len(unmatched.columns)+len(g.noted) > 0 {
		err := from.EachColumn(ctx, catalog, func(table *source.Origin, column source.ColumnRef) {
			names := g.namesOf(table)
			unmatched.noteColumn(names, column.Name)
			g.noteColumn(table, names, column)
			g.noteRuleColumn(table, column)
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(g.unexplained, unmatched.err(catalog.Database))
}

// namesOf returns a table's name, and those that it was published under. Patterns match any of them.
func (g *Guard) namesOf(table *source.Origin) []schema.TableName {
	return append([]schema.TableName{table.Name}, g.publishedAs[table.ID]...)
}

// recordOf adds an empty record if the table has none.
func (g *Guard) recordOf(table *source.Origin) *control.Withheld {
	if g.withheld[table.ID] == nil {
		g.withheld[table.ID] = &control.Withheld{SourceID: table.ID, Name: table.Name}
	}
	return g.withheld[table.ID]
}

// Records returns the state records that have changed. Call it after Examine, and when the columns are chosen.
func (g *Guard) Records(pipeline control.Pipeline) []*kgo.Record {
	g.holdNoted()
	var records []*kgo.Record
	if exclusions := g.exclusions(); !reflect.DeepEqual(exclusions, g.state.Exclusions) {
		records = append(records, pipeline.ExclusionsRecord(exclusions))
	}
	stored := make(map[int64]control.Withheld, len(g.state.Withheld))
	for _, record := range g.state.Withheld {
		stored[record.SourceID] = record
	}
	for _, id := range slices.Sorted(maps.Keys(g.withheld)) {
		now := *g.withheld[id]
		was, isStored := stored[id]
		renamed := isStored && was.Name != now.Name
		if renamed || was.Whole != now.Whole || !slices.Equal(was.Columns, now.Columns) || !reflect.DeepEqual(was.Rule, now.Rule) {
			records = append(records, pipeline.WithheldRecord(now))
		}
	}
	return records
}
