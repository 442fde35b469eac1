package reconcile

import (
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Pair matches the stored tables with the source's, retires those that have no match, and plans the new ones.
func Pair(in Input) *Plan {
	p := &Plan{in: in, At: in.Checkpoint.Progress}
	stored := make([]*Table, len(in.State.Tables))
	for i, record := range in.State.Tables {
		stored[i] = &Table{Stored: record, Record: record.Clone()}
	}
	if in.Catalog == nil {
		p.in.Catalog = new(source.Catalog)
	}
	p.releaseWithheld()
	resumed := p.resume(stored)
	p.findOrigins(stored)
	for _, t := range stored {
		if t.Record.Phase != control.Retired && (resumed[t] || !p.CatchUp) && p.follow(t, in.Catalog != nil) {
			p.Tables = append(p.Tables, t)
		} else {
			p.Others = append(p.Others, t)
		}
	}
	if in.Catalog != nil && !p.CatchUp {
		p.adoptNewTables()
	}
	slices.SortFunc(p.Tables, func(a, b *Table) int { return a.Record.Name.Compare(b.Record.Name) })
	return p
}

// releaseWithheld lets go of each table that the settings no longer exclude, and that a resync names in full.
func (p *Plan) releaseWithheld() {
	guard := p.in.Guard
	for _, origin := range p.in.Catalog.Tables {
		if origin.Feed == nil || !guard.Withholds(origin) || !p.in.Resyncs.name(origin.Name) {
			continue
		}
		if p.in.Rules.Filter.Takes(origin.Name) && !guard.Excludes(origin) {
			guard.Release(origin)
		} else {
			p.advise(fault.New(fault.Advice, "skipped the resync of a table that this producer's settings leave out: %s", origin.Name))
		}
	}
}

// findOrigins follows a table by its id, which survives a rename. It goes by name where the id is gone or means
// nothing any more, and for a resync, which is how a table that was swapped for another is taken over.
func (p *Plan) findOrigins(stored []*Table) {
	byID := p.in.Catalog.ByID()
	byName := map[schema.TableName]*source.Origin{}
	for _, origin := range p.in.Catalog.Tables {
		// A withheld table does not get out by taking a published one's name.
		if !p.in.Guard.Withholds(origin) {
			byName[origin.Name] = origin
		}
	}
	taken := map[*source.Origin]bool{}
	pair := func(candidate func(*control.Table) *source.Origin) {
		for _, t := range stored {
			if t.Record.Phase == control.Retired || t.Origin != nil {
				continue
			}
			if origin := candidate(t.Record); origin != nil && !taken[origin] {
				t.Origin = origin
				taken[origin] = true
			}
		}
	}
	pair(func(t *control.Table) *source.Origin {
		namesake := byName[t.Name]
		takesOver := namesake != nil && namesake.Feed != nil && p.in.Resyncs.Remedy(t.Name) != source.NoRemedy
		if p.in.Broken != "" || takesOver {
			return nil
		}
		return byID[t.SourceID]
	})
	pair(func(t *control.Table) *source.Origin { return byName[t.Name] })
	pair(func(t *control.Table) *source.Origin { return byID[t.SourceID] })
}

// follow reports whether a stored table goes on being published. Otherwise it pauses or retires it, or finds a problem.
func (p *Plan) follow(t *Table, sourceKnown bool) bool {
	name := t.Record.Name
	switch {
	case !p.in.Rules.Filter.Takes(t.Names()...):
		// In a new epoch the table's place means nothing. A catch-up would take it up again and again.
		if p.in.Broken == "" && !p.CatchUp {
			t.Record.PauseAt(p.in.Checkpoint)
		} else {
			retire(t.Record)
		}
		return false
	case t.Origin != nil:
		if t.Origin.Name != name {
			p.advise(fault.New(fault.Advice, "table %s is now %s at the source", name, t.Origin.Name).Fix("its topic and destination tables keep the old name"))
		}
		t.Remedy = p.in.Resyncs.Remedy(t.Names()...)
		return true
	case !sourceKnown:
		return true
	case slices.Contains(p.in.Catalog.Denied, name):
		t.Problem = fault.New(fault.SourceRights, "the source login cannot see table %s", name).
			Fix("grant it SELECT, or list the table in LSNFLOW_EXCLUDE_TABLES")
		return true
	case slices.ContainsFunc(p.in.Catalog.Hidden, t.Record.Recording.Is):
		t.Problem = fault.New(fault.SourceRights, "the source login cannot see table %s", name).
			Fix("grant it SELECT (`lsnflow enable --print %s` writes the T-SQL), or if the table was dropped, disable capture instance %s "+
				"or list the table in LSNFLOW_EXCLUDE_TABLES", name, t.Record.Recording.Name)
		return true
	}
	published := "LSN " + p.At.LSN.String()
	if t.Record.Polling != nil {
		published = "its last poll"
	}
	p.advise(fault.New(fault.Advice, "a table was dropped at the source, with any changes after %s: %s", published, name).
		Fix("its topic and destination tables stay"))
	retire(t.Record)
	return false
}

// retire ends a table's publication. It is loaded again if it returns.
func retire(t *control.Table) {
	t.Phase = control.Retired
	t.Pause = nil
	t.SetBookmark(nil, source.Bookmark{})
	t.Sweep = nil
	t.Parked = nil
}

func (p *Plan) adoptNewTables() {
	// A paused table stays the same table, whatever it is called meanwhile.
	known := map[int64]bool{}
	byName := map[schema.TableName]*Table{}
	for _, t := range slices.Concat(p.Tables, p.Others) {
		byName[t.Record.Name] = t
		if t.Record.Pause != nil {
			known[t.Record.SourceID] = true
		} else if t.Record.Phase != control.Retired && t.Origin != nil {
			known[t.Origin.ID] = true
		}
	}
	uncaptured := p.findNamedTables()
	captured := false
	for _, origin := range p.in.Catalog.Tables {
		if origin.Feed == nil && !uncaptured[origin] {
			continue
		}
		// A table that has given its name to another was polled only under that name.
		if origin.Polled() && !known[origin.ID] && !p.in.Rules.Capture(origin.Name).Polls() {
			continue
		}
		taken := p.in.Rules.Filter.Takes(origin.Name)
		captured = captured || taken
		if p.in.Guard.Withholds(origin) {
			p.Withheld = append(p.Withheld, Withheld{Name: origin.Name, Listed: p.in.Guard.Excludes(origin), Suspected: origin.HasIDOfName()})
		} else if taken && !known[origin.ID] && (origin.Started() || origin.Feed == nil || p.in.Preview) {
			p.adopt(origin, byName[origin.Name])
		} else if !taken && origin.Polled() && byName[origin.Name] == nil {
			p.advise(fault.New(fault.Advice, "table %s has a capture in the table file, but LSNFLOW_TABLES leaves it out", origin.Name).
				Fix("list it there to publish it"))
		}
	}
	p.Others = slices.DeleteFunc(p.Others, func(t *Table) bool { return t.Returning && t.Record.Phase != control.Retired })
	for _, hidden := range p.in.Catalog.Hidden {
		if len(p.in.Rules.Filter.Include) == 0 {
			p.advise(fault.New(fault.Advice, "capture instance %s is left out, as the source login cannot see its table", hidden.Name).
				Fix("grant it SELECT, or name the other tables in LSNFLOW_TABLES"))
		}
	}
	if !captured && len(byName)+len(p.Problems) == 0 {
		p.Problems = append(p.Problems, NoTables(p.in.Catalog))
	}
}

// findNamedTables refuses a name in LSNFLOW_TABLES that matches nothing. It returns the tables that are named in full,
// and are neither captured nor published.
func (p *Plan) findNamedTables() (uncaptured map[*source.Origin]bool) {
	filter := p.in.Rules.Filter
	uncaptured = map[*source.Origin]bool{}
	for _, pattern := range filter.Include {
		if slices.ContainsFunc(p.in.State.Tables, func(t *control.Table) bool { return pattern.Table(t.Name) }) {
			continue
		}
		var found *source.Origin
		served := slices.ContainsFunc(p.in.Catalog.Tables, func(origin *source.Origin) bool {
			if !pattern.Table(origin.Name) {
				return false
			}
			found = origin
			return origin.Feed != nil || !filter.Takes(origin.Name)
		})
		switch {
		case served:
			continue
		case !pattern.Exact():
			p.advise(unmatchedWildcard(p.in.Catalog, pattern))
		case found == nil:
			p.Problems = append(p.Problems, unmatchedName(p.in.Catalog, pattern))
		default:
			uncaptured[found] = true
		}
	}
	return uncaptured
}

// adopt plans a table that is not being published. t is the stored table of its name, if there is one.
func (p *Plan) adopt(origin *source.Origin, t *Table) {
	switch {
	case t == nil:
		t = &Table{Record: &control.Table{Name: origin.Name}, Remedy: p.in.Resyncs.Remedy(origin.Name), NewTopic: true}
	case t.Record.Phase == control.Retired:
		t.Returning = true
		t.Remedy = source.Resync
		t.Record.Pause = nil
		t.Record.Resumed = p.in.Checkpoint.Cut + 1
	default:
		// The table of that name was renamed, and the method's check says what to do.
		return
	}
	t.Origin = origin
	t.Record.Phase = control.Streaming
	p.Tables = append(p.Tables, t)
}
