package destination

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/lsnflow/lsnflow/schema"
)

// claim is the checkpoint as a worker last read or wrote it. Every write compares it with what is stored, so neither
// another worker's claim nor a restore goes unnoticed.
type claim struct {
	id string
	// version rises with each claim, and with each transaction of a sole worker.
	version int64
	// cut is the stored cut's number. It is compared too, because after a restore the same version can be reached again.
	cut     int64
	offsets map[partitionID]int64
}

// see notes how far partitions have got. They go back only in a rebuild or a restore.
func (c claim) see(positions []PartitionPosition) {
	if c.offsets == nil {
		return
	}
	for _, p := range positions {
		c.offsets[p.id()] = max(c.offsets[p.id()], p.Next)
	}
}

func (c claim) forget(table schema.TableName) {
	maps.DeleteFunc(c.offsets, func(id partitionID, _ int64) bool { return id.table == table })
}

var errNotClaimed = errors.New("the destination is not claimed")

// Claim fences every other worker, except that shared workers leave each other be. It returns the checkpoint as of
// the claim. Call Init first.
func (d *Destination) Claim(ctx context.Context) (checkpoint Checkpoint, err error) {
	var stored claim
	if d.checkpointer.shared && d.db.conn != nil {
		if checkpoint, stored, err = d.checkpointer.readCheckpoint(ctx); err != nil {
			return Checkpoint{}, failed("claim the destination", err)
		}
	}
	if !checkpoint.Shared {
		err = d.db.transact(ctx, func() error {
			if err := d.checkpointer.raiseVersion(ctx); err != nil {
				return err
			}
			checkpoint, stored, err = d.checkpointer.readCheckpoint(ctx)
			return err
		})
	}
	if err != nil {
		return Checkpoint{}, failed("claim the destination", err)
	}
	d.checkpointer.claim = stored
	return checkpoint, nil
}

func (c *checkpointer) raiseVersion(ctx context.Context) error {
	stored, shared, err := c.books.lockCheckpoint(ctx, true)
	if err != nil {
		return err
	}
	switch {
	case stored.version == 0:
		err = errors.New("the pipeline has no checkpoint row")
	case !c.shared:
		_, err = c.db.exec(ctx, "UPDATE "+c.books.own(checkpointTable)+" SET version = version + 1, shared = ? WHERE pipeline = ?", false, c.books.pipeline)
	case !shared:
		_, err = c.db.exec(ctx, "UPDATE "+c.books.own(checkpointTable)+" SET version = version + 1, shared = ?, cut_consistent = ?, consistent = ? WHERE pipeline = ?",
			true, false, false, c.books.pipeline)
	}
	if err != nil || shared == c.shared {
		return err
	}
	return c.forgetPolled(ctx)
}

// forgetPolled marks the polled partitions as behind when the consistency changes, since only in transaction consistency
// does that phase say that they stand at the cut. Those that stood there have seen all that was published before it.
func (c *checkpointer) forgetPolled(ctx context.Context) error {
	assignments, args := "phase = ?", []any{string(Behind)}
	if c.shared {
		assignments += ", seen_at = COALESCE((SELECT published_at FROM " + c.books.own(checkpointTable) + " WHERE pipeline = ?), seen_at)"
		args = append(args, c.books.pipeline)
	}
	_, err := c.db.exec(ctx, "UPDATE "+c.books.own(offsetsTable)+" SET "+assignments+" WHERE pipeline = ? AND phase = ?",
		append(args, c.books.pipeline, string(Polled))...)
	return err
}

// lockCheckpoint reads the pipeline's row and holds it until the transaction ends, alone or with other shared workers.
func (b *bookkeeping) lockCheckpoint(ctx context.Context, alone bool) (stored claim, shared bool, err error) {
	lock := b.db.traits.LockShared
	if alone {
		lock = b.db.traits.LockAlone
	}
	if alone && b.db.traits.SharedHint != "" {
		if _, err := b.db.exec(ctx, "UPDATE "+b.own(checkpointTable)+" SET version = version WHERE pipeline = ?", b.pipeline); err != nil {
			return claim{}, false, err
		}
	}
	err = b.db.queryRow(ctx, []any{&stored.id, &stored.version, &shared},
		"SELECT id, version, shared FROM "+b.own(checkpointTable)+" "+b.db.traits.SharedHint+" WHERE pipeline = ? "+lock, b.pipeline)
	return stored, shared, err
}

// fence fails unless this worker's claim stands, and holds off other claims until the transaction ends.
func (c *checkpointer) fence(ctx context.Context) error { return c.holdClaim(ctx, false) }

// fenceAlone is fence that also holds off the commits of shared workers.
func (c *checkpointer) fenceAlone(ctx context.Context) error { return c.holdClaim(ctx, true) }

// transactFenced runs work in a transaction that starts with fenceAlone.
func (c *checkpointer) transactFenced(ctx context.Context, work func() error) error {
	return c.db.transact(ctx, func() error {
		if err := c.fenceAlone(ctx); err != nil {
			return err
		}
		return work()
	})
}

func (c *checkpointer) holdClaim(ctx context.Context, alone bool) error {
	if c.claim.version == 0 {
		return errNotClaimed
	}
	if !c.shared {
		return c.renewClaim(ctx)
	}
	stored, _, err := c.books.lockCheckpoint(ctx, alone)
	if err == nil && (stored.version != c.claim.version || stored.id != c.claim.id) {
		return ErrFenced
	}
	return err
}

// renewClaim raises the version by compare-and-set, which fences every other worker. Call it once in a transaction.
func (c *checkpointer) renewClaim(ctx context.Context) error {
	updated, err := c.db.exec(ctx, "UPDATE "+c.books.own(checkpointTable)+" SET version = version + 1 WHERE pipeline = ? AND id = ? AND version = ? AND cut_number = ?",
		c.books.pipeline, c.claim.id, c.claim.version, c.claim.cut)
	if err != nil {
		return err
	}
	if updated == 0 {
		return ErrFenced
	}
	next := c.claim.version + 1
	c.db.afterCommit(func() { c.claim.version = next })
	return nil
}

// auditCheckpoint returns ErrFenced if the stored checkpoint is not the one that this worker last read or wrote.
func (c *checkpointer) auditCheckpoint(ctx context.Context) error {
	if c.claim.version == 0 {
		return errNotClaimed
	}
	_, stored, err := c.readCheckpoint(ctx)
	if err != nil {
		return err
	}
	if stored.id != c.claim.id || stored.version != c.claim.version || stored.cut != c.claim.cut {
		return ErrFenced
	}
	for id, known := range c.claim.offsets {
		if next, found := stored.offsets[id]; !found || next < known {
			return fmt.Errorf("the position of %s has gone back: %w", id.table, ErrFenced)
		}
	}
	c.claim.offsets = stored.offsets
	return nil
}
