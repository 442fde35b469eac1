// Package verify compares a destination with its source, row by row, while both change. A scan finds the rows that
// disagree, which are only candidates; each is then held against what the source had at the destination's position.
// docs/operate/verify.md gives the argument.
package verify

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"log/slog"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/reconcile"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Config says what to compare, and how. Run closes none of its connections.
type Config struct {
	// Source keeps to Wait only if it was opened as impatient.
	Source      *source.Source
	Destination *destination.Destination
	Cluster     *kafka.Cluster
	Pipeline    control.Pipeline

	// Rules has the consumer's choice of tables. Tables, unless it is empty, narrows it.
	Rules  *rules.Set
	Tables match.List
	// Repair queues the keys of the rows that differ for republishing.
	Repair bool
	// RowsPerSecond bounds the rows and keys read from the source. Zero is no limit.
	RowsPerSecond int
	// Wait bounds each wait for capture to reach the present, for a replica to catch up, or for a lock in either database.
	Wait time.Duration
	// MostListed bounds the differences that a table's report names. All are counted and repaired.
	MostListed int

	// Finished gets each table's report. Progress, if it is a terminal, gets a progress bar.
	Finished func(*TableReport)
	Progress io.Writer
	Logger   *slog.Logger
}

// run is what the comparisons of all tables share.
type run struct {
	config    Config
	inspector *destination.Inspector
	seed      maphash.Seed
	bar       *progressBar

	// polls is true if the pipeline has a polled table, or is about to.
	polls bool
	// These are as they were at the start. resyncs holds the tables that the producer has been asked to load again.
	firstState *control.State
	gaps       map[schema.TableName]error
	resyncs    reconcile.Resyncs

	// These are as they were last read.
	catalog *source.Catalog
	origins map[int64]*source.Origin

	backlog backlog
	// ownCommands holds repairs of keys that have been confirmed. No later batch reads them back.
	ownCommands control.OffsetRange
	// confirmTime is how long the last group's candidates took.
	confirmTime time.Duration
	throttle    *source.Throttle
	// captureStalled is set once a whole Wait has gone by in vain, so that a stopped capture job costs one wait.
	captureStalled bool
	// These do the same for a source that is a replica, for its locks, and for an open transaction that holds polls back.
	replicaStalled, locksStalled, pollsStalled bool
}

// Run compares the chosen tables. It writes only to the destination's bookkeeping: that a table differs, that an
// unproven one has been found equal, or that a repair is to fill an emptied one.
func Run(ctx context.Context, config Config) (*Report, error) {
	r := &run{config: config, seed: maphash.MakeSeed(), throttle: source.NewThrottle(config.RowsPerSecond), bar: newProgressBar(config.Progress)}
	defer r.bar.clear()
	if err := r.chooseCaptures(ctx); err != nil {
		return nil, err
	}
	var tables []*control.Table
	err := r.retryBlocked(ctx, func() (err error) {
		tables, err = r.survey(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	if r.inspector, err = r.config.Destination.Inspect(ctx, r.config.Wait); err != nil {
		return nil, err
	}
	before, err := r.inspector.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	report := new(Report)
	for size := groupSize(len(tables)); len(tables) > 0; {
		group, err := r.compareGroup(ctx, tables[:min(size, len(tables))])
		if err != nil {
			return nil, err
		}
		for _, c := range group {
			if err := c.stop(c.allowRefill(ctx)); err != nil {
				return nil, err
			}
			c.report.conclude()
			c.disprove(ctx)
			if err := c.prove(ctx, before); err != nil {
				return nil, err
			}
			report.add(c.report)
			r.bar.clear()
			r.config.Finished(c.report)
		}
		tables = tables[len(group):]
	}
	return report, nil
}

// retryBlocked repeats a read that gives way to the application's locks, while another try would end within Wait.
func (r *run) retryBlocked(ctx context.Context, read func() error) error {
	const pause = 250 * time.Millisecond
	for began := time.Now(); ; {
		if err := read(); !errors.Is(err, source.ErrBlocked) {
			return err
		}
		if r.locksStalled || time.Since(began)+pause+source.ShortLockWait > r.config.Wait {
			r.locksStalled = true
			return postponed("the application holds locks at the source; verify again later, or raise --wait")
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// postponed is why a table cannot be compared at present. It ends that table's comparison, and not the run.
type postponed string

func (n postponed) Error() string { return string(n) }

const (
	notBegun    postponed = "the consumer has not begun to fill it"
	loading     postponed = "it is being loaded"
	redefined   postponed = "its definition has changed, and the workers have not both followed"
	rebuilding  postponed = "the consumer is filling it again"
	unpublished postponed = "it is captured, but the producer does not publish it; run the producer, or list the table in LSNFLOW_EXCLUDE_TABLES"
)

// errStopped ends the scan of a table whose report already says why.
var errStopped = errors.New("the comparison has stopped")
