// Package reconcile decides how a pipeline goes on, given its state, the source's catalog, the rules and the waiting
// resyncs. It reads no server and changes no stored record, so the producer and the read-only commands share it.
//
// Its caller reads what each step needs: Pair, then Decide, and for a producer CompareTopics and Schedule.
package reconcile

import (
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/rules/withhold"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Input is what Pair goes by.
type Input struct {
	State *control.State
	// Catalog may be nil for a Preview.
	Catalog *source.Catalog
	Rules   *rules.Set
	// Guard has examined the catalog. It learns what the plan withholds and releases.
	Guard   *withhold.Guard
	Resyncs Resyncs
	// BeforeLoss holds the tables as their topics have them, if the state is lost.
	BeforeLoss map[*source.Origin]*schema.Table

	Pipeline control.Pipeline
	Namer    control.TopicNamer
	// Checkpoint is the State's, or the first of a new epoch.
	Checkpoint control.Checkpoint
	// Broken says why no table can go on from its stored place, if none can.
	Broken string
	// Backdated is true for a first run that streams from a point in the past, and loads nothing.
	Backdated                     bool
	ResyncOnGap, StreamNewColumns bool
	// Preview plans each table as it will be once capture and the producer have caught up.
	Preview bool
}

// Plan holds the decisions and the problems. It finds them all, so that one message can name them.
type Plan struct {
	// Tables holds those to publish, in name order, and Others the rest of the stored ones.
	Tables, Others []*Table
	Withheld       []Withheld
	// At is where Tables go on from.
	At source.Progress
	// CatchUp is true if Tables are paused ones that must first reach the checkpoint, while the Others wait. CatchUpWaits
	// is true if that is due once the checkpoint is whole.
	CatchUp, CatchUpWaits bool
	// Problems are those of no table in the plan. Advice stops nothing.
	Problems, Advice []error

	in Input
}

// Withheld is a captured table that an exclusion keeps back.
type Withheld struct {
	Name schema.TableName
	// Listed is false if only an earlier run's settings exclude it. Suspected is true if it may only have been taken for another.
	Listed, Suspected bool
}

// Table is what is decided for one table.
type Table struct {
	// Stored is nil for a new table. Record is what the next commit is to store.
	Stored, Record *control.Table
	// Origin is nil for a table that is not at the source.
	Origin *source.Origin
	// Returning is true for a table that was published before, and has lost its place.
	Returning bool
	Remedy    source.Remedy

	// Published is the table as its topic has it, which the caller sets before Decide. It is nil for a new table, and
	// if LostSchema says why.
	Published  *schema.Table
	LostSchema error

	// Source is nil if the table cannot be read.
	Source *source.Table
	// Gap says why changes are lost, if any are. It stops the producer unless there is a Remedy.
	Gap     *fault.Problem
	Problem error
	// HashKeyProblem stops a producer too. It stands apart, since whoever only looks at a pipeline need not have the key.
	HashKeyProblem error
	// NewTopic is true if the table's topic is to be created, or taken as it now is.
	NewTopic bool
	// Load says why a load begins, if one does.
	Load string

	// reloadCause says why the Remedy is a resync, if nobody has asked for it.
	reloadCause string
	// skippedReload says why it would be, were the table ever loaded.
	skippedReload string
	// altered holds the alterations that came after the last one recorded.
	altered []source.Alteration
}

// Names returns the name that the table is published under, and the one that it has at the source.
func (t *Table) Names() []schema.TableName {
	if t.Origin == nil {
		return []schema.TableName{t.Record.Name}
	}
	return []schema.TableName{t.Record.Name, t.Origin.Name}
}

// WasPublished reports whether the stored state has the table as being published.
func (t *Table) WasPublished() bool { return t.Stored != nil && t.Stored.Phase != control.Retired }

// Fail adds to the table's Problem.
func (t *Table) Fail(err error) { t.Problem = errors.Join(t.Problem, err) }

func (p *Plan) advise(advice error) { p.Advice = append(p.Advice, advice) }

// Records returns what the state is to hold of every table.
func (p *Plan) Records() []*control.Table {
	var records []*control.Table
	for _, t := range slices.Concat(p.Tables, p.Others) {
		records = append(records, t.Record)
	}
	return records
}

// Err returns all that stops the producer. An error that may pass by itself comes alone.
func (p *Plan) Err() error {
	var (
		errs        = slices.Clone(p.Problems)
		keyless     []string
		lostSchemas int
		gaps        gapReport
	)
	for _, t := range slices.Concat(p.Tables, p.Others) {
		errs = append(errs, t.HashKeyProblem)
		if t.Gap != nil && t.Remedy == source.NoRemedy {
			gaps = append(gaps, t.Gap)
		}
		if t.LostSchema != nil && errors.Is(t.Problem, t.LostSchema) {
			lostSchemas++
		}
		switch {
		case t.Problem != nil && !fault.Permanent(t.Problem):
			return t.Problem
		case errors.Is(t.Problem, source.ErrNoKey):
			keyless = append(keyless, t.Record.Name.String())
		// A registry that lacks one table's schema is likely to lack them all.
		case t.LostSchema == nil || lostSchemas <= namedTables:
			errs = append(errs, t.Problem)
		}
	}
	if len(keyless) > 0 {
		errs = append(errs, source.NoKeyError(keyless...))
	}
	if len(gaps) > 0 {
		errs = append(errs, gaps)
	}
	return errors.Join(errs...)
}
