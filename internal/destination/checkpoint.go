package destination

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// Phase says how a partition stands to the checkpoint's cut.
type Phase string

// The phases. Only a streaming partition is at the cut.
const (
	Streaming Phase = "streaming"
	Polled    Phase = "polled"  // loaded, but not from the source's log, so no LSN describes it
	Loading   Phase = "loading" // a source load is under way, or the producer has parked rows
	Behind    Phase = "behind"  // not following cuts
	Stopped   Phase = "stopped" // dropped or filtered out, and so no longer part of the copy
)

// FollowsCuts reports whether a partition in this phase has all events up to the checkpoint's cut, and no later one.
// In key consistency a polled partition does not, whatever this says.
func (p Phase) FollowsCuts() bool { return p == Streaming || p == Polled || p == Loading }

// PartitionPosition says how far one partition has been applied.
type PartitionPosition struct {
	Table          schema.TableName
	Topic, TopicID string
	Partition      int32
	Next           int64
	LSN            schema.LSN
	Phase          Phase
	SeenAt         time.Time
	// Deletes is the consumer's count for the partition, up to Next. It is -1 if unknown.
	Deletes int64
}

// partitionID names a partition of a source table.
type partitionID struct {
	table     schema.TableName
	partition int32
}

func (p PartitionPosition) id() partitionID { return partitionID{p.Table, p.Partition} }

// AppliedCut is the last producer commit that was applied. It is zero until the first is stored.
type AppliedCut struct {
	TopicID                   string
	NextOffset, Epoch, Number int64
	LSN                       schema.LSN
	SourceTime, PublishedAt   time.Time
	// Consistent says that the streaming partitions equal the source at LSN.
	Consistent bool
}

// Checkpoint is all that the destination remembers of a pipeline's progress.
type Checkpoint struct {
	Cut AppliedCut
	// Shared is set if the last claim was in key consistency.
	Shared bool
	// Consistent is what readers see: Cut.Consistent, with some position streaming and none loading or behind, and
	// no row parked and no table unproven, except among the polled ones.
	Consistent bool
	// Positions are in order of table and partition.
	Positions []PartitionPosition
	// Proofs has the proofs of the tables with positions, except those that are zero.
	Proofs map[schema.TableName]Proof

	// revisions has, for each of Proofs, the id of the write that stored it.
	revisions map[schema.TableName]string
}

// Advance moves a partition to PartitionPosition. From is the Next that the worker last read or wrote.
type Advance struct {
	From int64
	PartitionPosition
}

// checkpointer reads and writes the checkpoint, each write under this worker's claim.
type checkpointer struct {
	db     *connection
	books  *bookkeeping
	shared bool  // Config.Shared
	claim  claim // zero before Claim
}

// Checkpoint reads the checkpoint in one statement. It is zero if there is none.
func (d *Destination) Checkpoint(ctx context.Context) (Checkpoint, error) {
	if found, err := d.books.hasBookkeeping(ctx); !found {
		return Checkpoint{}, failed("read the checkpoint", err)
	}
	checkpoint, _, err := d.checkpointer.readCheckpoint(ctx)
	if err == nil && d.checkpointer.shared {
		d.checkpointer.claim.see(checkpoint.Positions)
	}
	return checkpoint, failed("read the checkpoint", err)
}

// readCheckpoint also returns the claim of a worker that has just written the checkpoint.
func (c *checkpointer) readCheckpoint(ctx context.Context) (checkpoint Checkpoint, stored claim, err error) {
	additions := "-1, NULL, NULL, '', '', ''"
	tables := c.books.own(checkpointTable) + " c LEFT JOIN " + c.books.own(offsetsTable) + " o ON o.pipeline = c.pipeline"
	if c.books.upgraded {
		additions = `COALESCE(CASE WHEN o.counted_offset = o.next_offset THEN o.deletes END, -1),
			p.unproven, p.sweep_due, COALESCE(p.break_id, ''), COALESCE(p.cause, ''), COALESCE(p.revision, '')`
		tables += " LEFT JOIN " + c.books.own(proofsTable) + " p ON " + sameTable("p", "o")
	}
	var (
		cut                = &checkpoint.Cut
		p                  PartitionPosition
		proof              Proof
		unproven, sweepDue sql.NullBool
		revision           string
	)
	into := []any{&stored.id, &stored.version, &checkpoint.Shared, &checkpoint.Consistent, &cut.Consistent, &cut.TopicID, &cut.NextOffset,
		&cut.Epoch, &cut.Number, parsedText{&cut.LSN}, parsedText{&cut.SourceTime}, parsedText{&cut.PublishedAt},
		&p.Table.Schema, &p.Table.Name, &p.Topic, &p.TopicID, &p.Partition, &p.Next, parsedText{&p.LSN}, &p.Phase, parsedText{&p.SeenAt},
		&p.Deletes, &unproven, &sweepDue, &proof.Break, &proof.Cause, &revision}
	err = c.db.query(ctx, into, func() error {
		if p.Partition >= 0 {
			checkpoint.Positions = append(checkpoint.Positions, p)
			proof.Unproven, proof.SweepDue = unproven.Bool, sweepDue.Bool
			checkpoint.addProof(p.Table, proof, revision)
		}
		p = PartitionPosition{} // a NULL in the next row would leave this one's value
		return nil
	}, `SELECT c.id, c.version, c.shared, c.consistent, c.cut_consistent, c.cut_topic_id, c.cut_next_offset,
			c.epoch, c.cut_number, c.lsn, c.source_time, c.published_at,
			COALESCE(o.source_schema, ''), COALESCE(o.source_table, ''), COALESCE(o.topic, ''), COALESCE(o.topic_id, ''),
			COALESCE(o.partition_number, -1), COALESCE(o.next_offset, 0), o.lsn, COALESCE(o.phase, ''), o.seen_at, `+additions+`
		FROM `+tables+` WHERE c.pipeline = ?`, c.books.pipeline)
	slices.SortFunc(checkpoint.Positions, comparePositions)
	stored.cut = cut.Number
	stored.offsets = map[partitionID]int64{}
	stored.see(checkpoint.Positions)
	return checkpoint, stored, err
}

// sameTable returns the condition that two bookkeeping rows are about one source table.
func sameTable(left, right string) string {
	return fmt.Sprintf("%[1]s.pipeline = %[2]s.pipeline AND %[1]s.source_schema = %[2]s.source_schema AND %[1]s.source_table = %[2]s.source_table", left, right)
}

func comparePositions(a, b PartitionPosition) int {
	return cmp.Or(cmp.Compare(a.Table.Schema, b.Table.Schema), cmp.Compare(a.Table.Name, b.Table.Name), cmp.Compare(a.Partition, b.Partition))
}

// advance stores positions by compare-and-set, in one order so that shared workers cannot deadlock.
func (c *checkpointer) advance(ctx context.Context, advances []Advance) error {
	update := "UPDATE " + c.books.own(offsetsTable) + ` SET topic = ?, topic_id = ?, next_offset = ?, lsn = ?, phase = ?, seen_at = ?,
		deletes = ?, counted_offset = ? WHERE ` + ofTable + " AND partition_number = ? AND next_offset = ?"
	byPosition := func(a, b Advance) int { return comparePositions(a.PartitionPosition, b.PartitionPosition) }
	for _, a := range slices.SortedStableFunc(slices.Values(advances), byPosition) {
		from, stored := c.claim.offsets[a.id()]
		if c.shared {
			from = a.From
		} else if !stored {
			c.insertPosition(a.PartitionPosition)
			continue
		}
		c.db.enqueue(queued{Statement: Statement{Text: update, Args: append(c.positionArgs(a.PartitionPosition), from)}, then: fencedIfNone})
		c.rememberOffset(a.PartitionPosition)
	}
	return c.db.flush(ctx)
}

func fencedIfNone(updated int64) error {
	if updated == 0 {
		return ErrFenced
	}
	return nil
}

func (c *checkpointer) insertPosition(p PartitionPosition) {
	c.db.execLater("INSERT INTO "+c.books.own(offsetsTable)+` (topic, topic_id, next_offset, lsn, phase, seen_at, deletes, counted_offset,
		pipeline, source_schema, source_table, partition_number) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, c.positionArgs(p)...)
	c.rememberOffset(p)
}

func (c *checkpointer) rememberOffset(p PartitionPosition) {
	c.db.afterCommit(func() { c.claim.offsets[p.id()] = p.Next })
}

func (c *checkpointer) positionArgs(p PartitionPosition) []any {
	deletes := sql.NullInt64{Int64: p.Deletes, Valid: p.Deletes >= 0}
	return []any{p.Topic, p.TopicID, p.Next, p.LSN.String(), string(p.Phase), timeText(p.SeenAt), deletes, p.Next,
		c.books.pipeline, p.Table.Schema, p.Table.Name, p.Partition}
}

// storeCut writes cut, unless it is nil, and brings consistent up to date. In key consistency that stays false.
func (c *checkpointer) storeCut(ctx context.Context, cut *AppliedCut) error {
	if cut != nil {
		_, err := c.db.exec(ctx, "UPDATE "+c.books.own(checkpointTable)+` SET cut_consistent = ?, cut_topic_id = ?, cut_next_offset = ?,
			epoch = ?, cut_number = ?, lsn = ?, source_time = ?, published_at = ? WHERE pipeline = ?`,
			cut.Consistent && !c.shared, cut.TopicID, cut.NextOffset, cut.Epoch, cut.Number, cut.LSN.String(),
			timeText(cut.SourceTime), timeText(cut.PublishedAt), c.books.pipeline)
		if err != nil {
			return err
		}
		c.db.afterCommit(func() { c.claim.cut = cut.Number })
	}
	if c.shared {
		return nil
	}
	return c.computeConsistent(ctx)
}

// computeConsistent works out whether readers may take the tables as equal to the source. With no table, nothing is.
func (c *checkpointer) computeConsistent(ctx context.Context) error {
	pipeline := c.books.pipeline
	_, err := c.db.exec(ctx, "UPDATE "+c.books.own(checkpointTable)+` SET consistent = CASE
		WHEN NOT EXISTS (SELECT 1 FROM `+c.books.own(offsetsTable)+` WHERE pipeline = ? AND phase = ?)
			OR EXISTS (SELECT 1 FROM `+c.books.own(offsetsTable)+` WHERE pipeline = ? AND phase IN (?, ?))
			OR EXISTS (SELECT 1 FROM `+c.books.own(parkedTable)+` k WHERE k.pipeline = ? AND NOT EXISTS (
				SELECT 1 FROM `+c.books.own(offsetsTable)+` o WHERE `+sameTable("o", "k")+` AND o.phase = ?))
			OR EXISTS (SELECT 1 FROM `+c.books.own(proofsTable)+` p JOIN `+c.books.own(offsetsTable)+` o ON `+sameTable("o", "p")+`
				WHERE p.pipeline = ? AND p.unproven = ? AND o.phase NOT IN (?, ?)) THEN ?
		ELSE cut_consistent END WHERE pipeline = ?`,
		pipeline, string(Streaming), pipeline, string(Loading), string(Behind), pipeline, string(Polled),
		pipeline, true, string(Stopped), string(Polled), false, pipeline)
	return err
}
