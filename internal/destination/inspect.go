package destination

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/schema"
)

// stalledLockWait applies once a whole wait has gone by in vain, so that many locked tables cost one wait.
const stalledLockWait = 100 * time.Millisecond

// LockLimit says how to bound a connection's waits for locks. It is zero for a database that has no server to do so.
type LockLimit struct {
	// Session is the statement that sets the limit for good.
	Session string
	// Begin starts a transaction with the limit, where no setting may outlast one.
	Begin string
}

// Inspector reads a destination beside its consumer, and bounds each wait for a lock.
type Inspector struct {
	d *Destination
	// A wait is made of tries that each end before the server would count as silent.
	wait, tryWait time.Duration
	limit         LockLimit
}

// Inspect changes how long the connection waits for locks, so it is not for a consumer's Destination.
func (d *Destination) Inspect(ctx context.Context, wait time.Duration) (*Inspector, error) {
	i := &Inspector{d: d}
	return i, i.setWait(ctx, max(wait, time.Millisecond))
}

func (i *Inspector) setWait(ctx context.Context, wait time.Duration) error {
	tries := wait/stall.From(ctx).LockTimeout() + 1
	i.wait = wait
	i.tryWait = max(wait/tries, time.Millisecond)
	i.limit = i.d.db.dialect.LimitLockWait(i.tryWait)
	return failed("limit the wait for locks", i.d.db.run(ctx, i.limit.Session))
}

// repeat tries again after ErrLocked while the wait lasts, unless mayRepeat says no.
func (i *Inspector) repeat(ctx context.Context, mayRepeat func() bool, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if !errors.Is(err, ErrLocked) {
			return err
		}
		if time.Since(began)+i.tryWait/2 >= i.wait {
			return cmp.Or(i.setWait(ctx, min(i.wait, stalledLockWait)), err)
		}
		if !mayRepeat() {
			return err
		}
	}
}

// patiently is repeat for work that only reads.
func (i *Inspector) patiently(ctx context.Context, mayRepeat func() bool, read func() error) error {
	return i.repeat(ctx, mayRepeat, func() error {
		if i.limit.Begin == "" {
			return read()
		}
		err := i.d.db.run(ctx, i.limit.Begin)
		if err == nil {
			err = read()
		}
		return cmp.Or(err, i.d.db.run(ctx, "ROLLBACK"))
	})
}

func always() bool { return true }

// Checkpoint is Destination.Checkpoint.
func (i *Inspector) Checkpoint(ctx context.Context) (checkpoint Checkpoint, err error) {
	err = i.patiently(ctx, always, func() (err error) {
		checkpoint, err = i.d.Checkpoint(ctx)
		return err
	})
	return checkpoint, err
}

// EachParked is Destination.EachParked, and may give a row twice.
func (i *Inspector) EachParked(ctx context.Context, handle func(ParkedRow) error) error {
	return i.patiently(ctx, always, func() error { return i.d.EachParked(ctx, handle) })
}

// Prove is Destination.Prove.
func (i *Inspector) Prove(ctx context.Context, table schema.TableName, breakID string, since Checkpoint) (proved bool, err error) {
	err = i.repeat(ctx, always, func() (err error) {
		proved, err = i.d.Prove(ctx, table, breakID, since)
		return err
	})
	return proved, err
}

// Disprove marks a table as unproven, because a comparison has found it different from the source.
func (i *Inspector) Disprove(ctx context.Context, table schema.TableName) error {
	return i.repeat(ctx, always, func() error { return i.d.disprove(ctx, table) })
}

// Found is a table's Reader, or why it has none.
type Found struct {
	Reader *Reader
	Err    error
}

// Tables finds the tables that a consumer has prepared for sources. It reads the catalog once for all of them.
func (i *Inspector) Tables(ctx context.Context, sources []*schema.Table) (map[schema.TableName]Found, error) {
	mappings := make([]*mapping, len(sources))
	for n, source := range sources {
		mappings[n] = &mapping{source: source}
	}
	if err := i.patiently(ctx, always, func() error { return i.describeRecorded(ctx, mappings) }); err != nil {
		return nil, failed("describe the destination's tables", err)
	}
	found := make(map[schema.TableName]Found, len(mappings))
	for _, m := range mappings {
		reader, err := i.newReader(m)
		found[m.source.Name] = Found{reader, err}
	}
	return found, nil
}

// describeRecorded reads each mapping's record, and describes the table that it names.
func (i *Inspector) describeRecorded(ctx context.Context, mappings []*mapping) error {
	if found, err := i.d.books.hasBookkeeping(ctx); !found {
		return err
	}
	if err := i.d.books.readRecords(ctx, mappings); err != nil {
		return err
	}
	recorded := slices.DeleteFunc(slices.Clone(mappings), func(m *mapping) bool { return m.record.Source == nil })
	names := make([]Name, len(recorded))
	for n, m := range recorded {
		names[n] = m.record.Name
	}
	tables, err := i.d.db.describe(ctx, names)
	for n, existing := range tables {
		recorded[n].existing = existing
	}
	return err
}
