package destination

import (
	"context"

	"github.com/lsnflow/lsnflow/schema"
)

// Proof says whether anything has shown that a table, once it has applied its events, equals the source.
type Proof struct {
	// Break is the consumer's id of the last break in the table's history that the proof takes into account.
	Break string
	// Unproven keeps the checkpoint from being consistent, unless the table is stopped or polled.
	Unproven bool
	// SweepDue is set while the table may hold rows that its latest load lacks.
	SweepDue bool
	// Cause says why the table is unproven.
	Cause string
}

const causeDiffered = "`verify` found it different, and has not found it equal since"

// Differed reports whether the table is unproven only because a comparison found a difference.
func (p Proof) Differed() bool { return p.Cause == causeDiffered }

func (c *Checkpoint) addProof(table schema.TableName, proof Proof, revision string) {
	if proof == (Proof{}) {
		return
	}
	if c.Proofs == nil {
		c.Proofs = map[schema.TableName]Proof{}
		c.revisions = map[schema.TableName]string{}
	}
	c.Proofs[table] = proof
	c.revisions[table] = revision
}

// SetProofs stores proofs and brings consistent up to date, in one fenced transaction.
func (d *Destination) SetProofs(ctx context.Context, proofs map[schema.TableName]Proof) error {
	if len(proofs) == 0 {
		return nil
	}
	return failed("store the tables' proofs", d.checkpointer.transactFenced(ctx, func() error {
		for table, proof := range proofs {
			d.checkpointer.writeProof(table, proof)
		}
		return d.checkpointer.storeCut(ctx, nil)
	}))
}

// writeProof queues its statements.
func (c *checkpointer) writeProof(table schema.TableName, proof Proof) {
	c.books.forget(proofsTable, table)
	c.db.execLater("INSERT INTO "+c.books.own(proofsTable)+" ("+tableKey+", unproven, sweep_due, cause, break_id, revision) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
		c.books.tableArgs(table, proof.Unproven, proof.SweepDue, proof.Cause, proof.Break, NewID())...)
}

// Prove records that a comparison, begun after since was read, found an unproven table equal to the source. It
// reports false, and changes nothing, if the table's break is not breakID, a sweep is due, or the proof has been
// stored again since, as it is by an enrolment. It needs no claim, and fences nobody.
func (d *Destination) Prove(ctx context.Context, table schema.TableName, breakID string, since Checkpoint) (bool, error) {
	if proof := since.Proofs[table]; !proof.Unproven || proof.SweepDue || proof.Break != breakID {
		return false, nil
	}
	var updated int64
	err := d.checkpointer.amendProofs(ctx, func() (err error) {
		updated, err = d.db.exec(ctx, "UPDATE "+d.books.own(proofsTable)+" SET unproven = ?, cause = '' WHERE revision = ? AND "+ofTable,
			append([]any{false, since.revisions[table]}, d.books.tableArgs(table)...)...)
		return err
	})
	return err == nil && updated > 0, failed("record that "+table.String()+" equals the source", err)
}

// disprove records that a comparison found a table different from the source. One that is unproven keeps its cause.
// It needs no claim, and fences nobody.
func (d *Destination) disprove(ctx context.Context, table schema.TableName) error {
	proofs, key := d.books.own(proofsTable), d.books.tableArgs(table)
	return failed("record that "+table.String()+" differs from the source", d.checkpointer.amendProofs(ctx, func() error {
		stored, err := d.db.exists(ctx, proofs+" WHERE "+ofTable, key...)
		if err != nil {
			return err
		}
		if !stored {
			d.checkpointer.writeProof(table, Proof{})
		}
		// The new revision keeps a comparison that began earlier from clearing the mark.
		d.db.execLater("UPDATE "+proofs+" SET cause = ? WHERE unproven = ? AND "+ofTable, append([]any{causeDiffered, false}, key...)...)
		d.db.execLater("UPDATE "+proofs+" SET unproven = ?, revision = ? WHERE "+ofTable, append([]any{true, NewID()}, key...)...)
		return nil
	}))
}

// amendProofs runs work and brings consistent up to date, in one transaction. It needs no claim, and fences nobody.
func (c *checkpointer) amendProofs(ctx context.Context, work func() error) error {
	return c.db.transact(ctx, func() error {
		// Every worker takes this lock before any other row's.
		if _, _, err := c.books.lockCheckpoint(ctx, true); err != nil {
			return err
		}
		if err := work(); err != nil {
			return err
		}
		return c.computeConsistent(ctx)
	})
}

// withdrawConsistent is distrust in a transaction of its own.
func (c *checkpointer) withdrawConsistent(ctx context.Context) error {
	return failed("mark the checkpoint as not consistent", c.transactFenced(ctx, func() error { return c.distrust(ctx) }))
}

// distrust turns consistent false until a later commit at a cut.
func (c *checkpointer) distrust(ctx context.Context) error {
	_, err := c.db.exec(ctx, "UPDATE "+c.books.own(checkpointTable)+" SET cut_consistent = ?, consistent = ? WHERE pipeline = ?", false, false, c.books.pipeline)
	return err
}
