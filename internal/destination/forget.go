package destination

import (
	"context"
	"slices"
)

// Holding is what the bookkeeping has of a pipeline.
type Holding struct {
	// Rows lists the bookkeeping tables that have any.
	Rows []OwnRows
	// Pasts names the pipeline's tables that keep more than the present rows.
	Pasts []Name
	// Release is the statement with which a person makes this destination forget the pipeline.
	Release string
}

// OwnRows counts a pipeline's rows in one bookkeeping table.
type OwnRows struct {
	Table string
	Count int64
}

// presentTables returns the bookkeeping tables, given what hasBookkeeping found.
func (b *bookkeeping) presentTables() []string {
	return slices.DeleteFunc(slices.Clone(bookkeepingTables), func(table string) bool {
		return !b.upgraded && (table == proofsTable || table == identityTable)
	})
}

// Holding returns what Forget would delete.
func (d *Destination) Holding(ctx context.Context) (Holding, error) {
	const step = "read the bookkeeping"
	b := d.books
	if found, err := b.hasBookkeeping(ctx); !found {
		return Holding{}, failed(step, err)
	}
	holding := Holding{Release: owner{home: b.db.home(), pipeline: b.pipeline}.release()}
	for _, table := range b.presentTables() {
		count, err := b.db.count(ctx, b.own(table)+" WHERE pipeline = ?", b.pipeline)
		if err != nil {
			return Holding{}, failed(step, err)
		}
		if count > 0 {
			holding.Rows = append(holding.Rows, OwnRows{table, count})
		}
	}
	owners, err := b.readOwners(ctx, b.db.home())
	for _, o := range owners {
		if b.isOwn(o) && o.Layout.Mode.KeepsPast() {
			holding.Pasts = append(holding.Pasts, o.Name)
		}
	}
	return holding, failed(step, err)
}

// Forget deletes the pipeline's rows in the bookkeeping, in one transaction, which fences any worker. The bookkeeping's
// tables stay, as other pipelines may share them, and so do all of the user's.
func (d *Destination) Forget(ctx context.Context) error {
	const step = "delete the bookkeeping rows"
	b := d.books
	if found, err := b.hasBookkeeping(ctx); !found {
		return failed(step, err)
	}
	return failed(step, b.db.transactAlone(ctx, func() error {
		// The checkpoint comes first, as in a worker's transaction, so the two cannot deadlock.
		return b.forgetPipeline(ctx, b.presentTables()...)
	}))
}
