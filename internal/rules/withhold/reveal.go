package withhold

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Resync is a request to the producer, and the only way to publish what was withheld.
type Resync struct {
	request control.Resync
	tables  match.List
	rehash  bool
}

// NewResync reads the request's patterns. With rehash, it asks for the hash key of the settings that it is sent with.
func NewResync(request control.Resync, rehash bool) (Resync, error) {
	if len(request.Tables) == 0 {
		return Resync{}, fault.Settings("resync needs a table, such as sales.Orders")
	}
	tables, err := match.Tables("resync", request.Tables)
	return Resync{request, tables, rehash}, err
}

// Send refuses a resync that would do nothing, and so most likely has a slip in it.
func (r Resync) Send(ctx context.Context, cluster *kafka.Cluster, pipeline control.Pipeline, set *rules.Set, logger *slog.Logger) error {
	if err := r.describe(set); err != nil {
		return err
	}
	state, err := pipeline.ReadSettledState(ctx, cluster)
	if err != nil {
		return err
	}
	// A pipeline without a state has no names to check against: its first run met a gap, or its state is lost.
	if state.Cut == 0 && len(r.request.Reveal) == 0 {
		logger.Warn("the pipeline has no state; check LSNFLOW_PIPELINE if that is a surprise", "pipeline", pipeline)
	} else if err := New(state, set).checkResync(pipeline, r); err != nil {
		return err
	}
	_, err = pipeline.Send(ctx, cluster, control.Command{Resync: &r.request})
	return err
}

// describe adds what the sender's settings say of all that the request lifts, so that no producer publishes more than that.
func (r *Resync) describe(set *rules.Set) error {
	r.request.Clauses = set.Clauses.Stored(func(clause rules.Clause, pattern match.Pattern) bool {
		return clause.Test == nil && slices.ContainsFunc(r.request.Reveal, pattern.ColumnName)
	})
	if !r.rehash {
		return nil
	}
	r.request.HashKey = set.HashKey.Fingerprint()
	if r.request.HashKey == "" {
		return fault.Settings("--rehash needs the new key").Fix("set LSNFLOW_HASH_KEY or LSNFLOW_HASH_KEY_FILE")
	}
	return nil
}

func (g *Guard) checkResync(pipeline control.Pipeline, r Resync) error {
	var (
		withheld []column
		ruled    []ruledTable
	)
	reveal := r.request.Reveal
	for _, pattern := range r.tables {
		columns, known := g.withheldUnder(pattern, reveal)
		tables := g.ruledUnder(pattern)
		ruled = append(ruled, tables...)
		if !known && len(tables) == 0 {
			return fault.Settings("pipeline %s publishes no table that matches %s", pipeline, pattern).
				Fix("`lsnflow status` lists its tables")
		}
		if table, _ := match.ParseTable(pattern.String()); pattern.Exact() && g.rules.Filter.Exclude.Table(table) {
			return fault.Settings("LSNFLOW_EXCLUDE_TABLES leaves out %s", pattern).
				Fix("take it off the list, here and for every producer, then ask again")
		}
		withheld = append(withheld, columns...)
	}
	for _, name := range reveal {
		if err := g.checkReveal(withheld, ruled, name); err != nil {
			return err
		}
	}
	if r.request.Widen {
		if err := g.checkWiden(ruled); err != nil {
			return err
		}
	}
	if r.rehash && !slices.ContainsFunc(ruled, func(t ruledTable) bool { return t.rule.HashKey != "" && t.rule.HashKey != r.request.HashKey }) {
		return fault.Settings("--rehash: none of those tables is hashed with another key than LSNFLOW_HASH_KEY").Fix("set it to the new key")
	}
	return nil
}

type ruledTable struct {
	name schema.TableName
	rule *rules.Rule
}

// ruledUnder returns the recorded rules of a pattern's tables. A table may have several.
func (g *Guard) ruledUnder(pattern match.Pattern) (ruled []ruledTable) {
	add := func(name schema.TableName, rule *rules.Rule) {
		if pattern.Table(name) && !rule.IsEmpty() {
			ruled = append(ruled, ruledTable{name, rule})
		}
	}
	for _, t := range g.state.Tables {
		add(t.Name, t.Rule)
	}
	for _, record := range g.state.Withheld {
		add(record.Name, record.Rule)
	}
	// A new table that waits because of an earlier pattern has no record yet.
	if table, _ := match.ParseTable(pattern.String()); pattern.Exact() && len(ruled) == 0 && g.state.Table(table) == nil {
		add(table, g.earlierClauses.For(table))
	}
	return ruled
}

func (g *Guard) checkWiden(ruled []ruledTable) error {
	ruled = slices.DeleteFunc(slices.Clone(ruled), func(t ruledTable) bool { return t.rule.FilterFingerprint() == "" })
	if len(ruled) == 0 {
		return fault.Settings("--widen: none of those tables is filtered").Fix("leave the flag out")
	}
	for _, t := range ruled {
		if len(g.rules.Clauses.For(t.name).Where) > 0 {
			return fault.Settings("--widen: the settings still have a filter for %s", t.name).
				Fix("to publish every row, take out its where, here and for every producer, then ask again; a changed where needs no resync")
		}
	}
	return nil
}

type column struct {
	table schema.TableName
	name  string
}

// withheldUnder returns the withheld columns of a pattern's tables, and whether the pipeline knows of any such table.
func (g *Guard) withheldUnder(pattern match.Pattern, reveal []string) (withheld []column, known bool) {
	for _, t := range g.state.Tables {
		if pattern.Table(t.Name) {
			known = true
			for _, name := range t.WithheldNames() {
				withheld = append(withheld, column{t.Name, name})
			}
		}
	}
	if !pattern.Exact() {
		return withheld, known
	}
	for _, record := range g.state.Withheld {
		if pattern.Table(record.Name) {
			known = true
			for _, c := range record.Columns {
				withheld = append(withheld, column{record.Name, c.Name})
			}
		}
	}
	// A table that waits because a column of its key is withheld has no record of either kind yet.
	table, _ := match.ParseTable(pattern.String()) // it has been parsed as a pattern
	for _, name := range reveal {
		if !known && g.earlierColumns.Exclude.Column(table, name) {
			withheld = append(withheld, column{table, name})
		}
	}
	return withheld, known || len(withheld) > 0
}

// redactedColumns returns those of which the settings show more than is recorded. Its error is for a named one of which they do not.
func (g *Guard) redactedColumns(ruled []ruledTable, name string) (loosened []column, err error) {
	for _, t := range ruled {
		wanted := g.rules.Clauses.For(t.name)
		for _, held := range t.rule.Redactions {
			if !wanted.MaskOf(0, held.Column).Within(held.Mask) {
				loosened = append(loosened, column{t.name, held.Column})
			} else if strings.EqualFold(held.Column, name) {
				err = fault.Settings("the settings still redact %s.%s as much as before", t.name, held.Column).
					Fix("change %s, here and for every producer, then ask again", wanted.PlaceOf(name))
			}
		}
	}
	return loosened, err
}

func (g *Guard) checkReveal(withheld []column, ruled []ruledTable, name string) error {
	loosened, stillRedacted := g.redactedColumns(ruled, name)
	withheld = slices.Concat(withheld, loosened)
	var others []string
	for _, c := range withheld {
		if !strings.EqualFold(c.name, name) {
			others = append(others, c.name)
		} else if g.rules.Columns.Excludes(c.table, c.name) {
			return fault.Settings("the settings still leave out %s.%s", c.table, c.name).
				Fix("change %s, here and for every producer, then ask again", g.rules.Columns.Place([]schema.TableName{c.table}, c.name))
		}
	}
	switch {
	case len(others) < len(withheld):
		return nil
	case stillRedacted != nil:
		return stillRedacted
	case len(others) == 0:
		return fault.Settings("--reveal %s: no column of those tables is withheld or redacted", name).
			Fix("`lsnflow doctor` says why one does not arrive")
	}
	slices.Sort(others)
	return fault.Settings("--reveal %s: no such column is withheld or redacted", name).Fix("name one of %s", strings.Join(slices.Compact(others), ", "))
}
