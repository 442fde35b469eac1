package withhold

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Restrict gives a table whose columns are chosen its View: the table file's masks and conditions, and those of earlier
// runs wherever they keep more back. It records the result.
func (g *Guard) Restrict(t Table, chosen *source.Table) (err error) {
	names := append(g.namesOf(t.Origin), chosen.Name)
	if err := g.checkNoneGone(t, names); err != nil {
		return err
	}
	r := restriction{Table: t, chosen: chosen, wanted: g.rules.Clauses.For(names...), held: g.heldBefore(t, names)}
	rule := new(rules.Rule)
	if rule.Redactions, err = r.redactions(); err != nil {
		return err
	}
	if rule.Where, err = r.conditions(); err != nil {
		return err
	}
	if err := (&rules.Rule{Redactions: rule.Redactions, Where: r.wanted.Where}).CheckLists(chosen.Name); err != nil {
		return err
	}
	if chosen.View, err = rules.NewView(rule, chosen.Table, chosen.IDs, g.rules.HashKey); err != nil {
		return err
	}
	delete(g.noted, t.Origin.ID)
	g.recordOf(t.Origin).Rule = nil
	g.Hold(t.Origin, rule)
	return nil
}

// restriction settles one table's rule.
type restriction struct {
	Table
	chosen *source.Table
	// wanted is the table file's rule, and held that of the earlier runs.
	wanted, held *rules.Rule
}

// heldBefore adds what the topic has had to the source table's own record, as another table may have filled it. The
// earlier patterns decide for what those runs never saw.
func (g *Guard) heldBefore(t Table, names []schema.TableName) *rules.Rule {
	held := new(rules.Rule)
	if record := g.withheld[t.Origin.ID]; record != nil {
		held.Add(record.Rule)
	}
	if t.Stored != nil && t.Stored.SourceID != t.Origin.ID {
		held.Add(t.Stored.Rule.ByName())
	}
	earlier := g.earlierClauses.For(names...)
	if t.Stored != nil {
		earlier.Where = nil
	}
	if t.Published != nil {
		earlier.Redactions = slices.DeleteFunc(earlier.Redactions, func(r rules.Redaction) bool {
			return slices.ContainsFunc(t.Published.Columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, r.Column) })
		})
	}
	held.Add(earlier)
	return held
}

// Hold adds to what is recorded of a table.
func (g *Guard) Hold(table *source.Origin, rule *rules.Rule) {
	if rule.IsEmpty() {
		return
	}
	record, held := g.recordOf(table), new(rules.Rule)
	held.Add(record.Rule)
	held.Add(rule)
	record.Rule = held
}

// CheckHashKey refuses the settings' key for a table that has been restricted, if that hashes and the key is not its own.
func (g *Guard) CheckHashKey(t Table, chosen *source.Table) error {
	if !chosen.View.Rule().Hashes() {
		return nil
	}
	var recorded string
	if t.Stored != nil && t.Stored.Rule != nil && t.Asked.HashKey != g.rules.HashKey.Fingerprint() {
		recorded = t.Stored.Rule.HashKey
	}
	return g.rules.HashKey.Check(chosen.Name, recorded)
}

// Stored returns the state's record of a source table, or nil.
func (g *Guard) Stored(table *source.Origin) *control.Table {
	if names := g.publishedAs[table.ID]; len(names) > 0 {
		return g.state.Table(names[0])
	}
	return nil
}

// notedRule is the table file's rule for a table, with the ids of the columns that the table has.
type notedRule struct {
	table *source.Origin
	rule  *rules.Rule
}

// noteRule keeps the rule of a table that this run may not publish, so that it holds under any later name.
func (g *Guard) noteRule(table *source.Origin) {
	if rule := g.rules.Clauses.For(g.namesOf(table)...); !rule.IsEmpty() {
		g.noted[table.ID] = notedRule{table, rule}
	}
}

func (g *Guard) noteRuleColumn(table *source.Origin, column source.ColumnRef) {
	rule := g.noted[table.ID].rule
	if rule == nil {
		return
	}
	for i, redaction := range rule.Redactions {
		if strings.EqualFold(redaction.Column, column.Name) {
			rule.Redactions[i].ID = column.ID
		}
	}
	for i, condition := range rule.Where {
		if strings.EqualFold(condition.Column, column.Name) {
			rule.Where[i].ID = column.ID
		}
	}
}

// holdNoted records the rules of the tables that were not restricted. A wildcard's tables may lack a column.
func (g *Guard) holdNoted() {
	for _, noted := range g.noted {
		noted.rule.Redactions = slices.DeleteFunc(noted.rule.Redactions, func(r rules.Redaction) bool { return r.ID == 0 })
		noted.rule.Where = slices.DeleteFunc(noted.rule.Where, func(c rules.Condition) bool { return c.ID == 0 })
		g.Hold(noted.table, noted.rule)
	}
	clear(g.noted)
}

// clauses returns those to record: the table file's, and the earlier ones for as long as a table's rule has them.
func (g *Guard) clauses() []rules.Clause {
	current := g.rules.Clauses.Stored(func(rules.Clause, match.Pattern) bool { return true })
	earlier := g.earlierClauses.Stored(func(clause rules.Clause, pattern match.Pattern) bool {
		return !slices.ContainsFunc(current, clause.Equal) && g.anyRecord(pattern, func(record *control.Withheld, _ schema.TableName) bool {
			return clause.IsIn(record.Rule, pattern.Name())
		})
	})
	return append(current, earlier...)
}
