package consumer

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/heap"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// stageBytes is the size of a batch of decoded changes. Two may be in memory: one at the destination, and the next.
	stageBytes = 16 << 20
	// firstBatchBytes lets a commit's first batch take room from the other. A commit that fits loads its new rows directly.
	firstBatchBytes = stageBytes * 3 / 2
	// changeBytes is what a change takes until it is staged, apart from its values, and valueBytes what a value
	// takes, apart from its text.
	changeBytes, valueBytes = 128, 32
	// A change above largeChangeBytes counts twice, to leave room for the large records and buffers that come with it.
	largeChangeBytes = 64 << 10
)

// stager decodes records into changes, and takes them to the destination with the positions that they lead to.
type stager struct {
	dest    *destination.Destination
	byTopic map[string]*table
	// committed is called by the writer after each commit. A nil cut has left the stored one.
	committed func(cut *destination.AppliedCut, advances []destination.Advance, events int64)

	// moved lists the partitions whose positions the next commit stores.
	moved        []*partition
	waiting      []*table
	waitingBytes int
	events       int64
	rows         heap.Blocks[schema.Value]
	// writingBytes is the size of the batch that the writer last took. flushed is true if that was a part of the next commit.
	writingBytes int
	flushed      bool
	// writer works at the destination while the next changes are decoded. Until it has finished, nothing else may use
	// the connection.
	writer background
}

// stage decodes a run of one partition's records, and moves its position past them.
func (s *stager) stage(ctx context.Context, records []*kgo.Record) error {
	t := s.byTopic[records[0].Topic]
	p := t.partitions[records[0].Partition]
	event := decoded{rows: &s.rows, stamped: t.dest.NeedsStamps()}
	for i, record := range records {
		if record.Value == nil && !record.Attrs.IsControl() && p.Deletes != uncounted {
			p.Deletes++
		}
		change, news, err := t.changeOf(ctx, record, &event)
		if err != nil {
			return err
		}
		if !news {
			continue
		}
		if len(t.changes) == 0 {
			s.waiting = append(s.waiting, t)
			t.changes = make([]destination.Change, 0, len(records)-i)
		}
		t.changes = append(t.changes, change)
		if !event.CommitLSN.IsZero() {
			p.LSN = event.CommitLSN
		}
		s.events++
		s.waitingBytes += sizeOfChange(change)
		if err := s.makeRoom(ctx); err != nil {
			return err
		}
	}
	last := records[len(records)-1]
	if last.Timestamp.After(p.SeenAt) {
		p.SeenAt = last.Timestamp
	}
	p.Next = last.Offset + 1
	s.move(p)
	return nil
}

// makeRoom keeps the decoded changes within the size of two batches.
func (s *stager) makeRoom(ctx context.Context) error {
	switch {
	case s.waitingBytes >= firstBatchBytes, s.waitingBytes >= stageBytes && s.flushed:
		return s.flush(ctx)
	case s.waitingBytes+s.writingBytes >= 2*stageBytes:
		return s.writer.wait()
	}
	return nil
}

// changeOf reports false for a record that brings no news.
func (t *table) changeOf(ctx context.Context, record *kgo.Record, event *decoded) (change destination.Change, news bool, err error) {
	if t.dest.KeepsEvents() {
		if err := t.checkNoHole(t.partitions[record.Partition], record); err != nil {
			return change, false, err
		}
	}
	if t.dest.KeepsPast() && t.isDispensable(record) {
		return change, false, nil
	}
	if news, err := t.topic.decode(ctx, record, event); !news || err != nil {
		return change, false, err
	}
	change = destination.Change{Delete: event.Op == schema.OpDelete, Partition: record.Partition, Offset: record.Offset}
	change.New = event.Op == schema.OpCreate || event.Op == schema.OpRead && t.isFilling(t.partitions[record.Partition])
	change.Row, err = t.project(record, event.table, event.Row())
	if err == nil && event.stamped {
		err = t.stamp(&change, record, event)
	}
	return change, true, err
}

// isFilling reports whether the rows that a partition's reads bring are likely to be new to the destination.
func (t *table) isFilling(p *partition) bool {
	return !t.sweepDue && !p.showsPolled && (p.Phase == destination.Loading || p.Phase == destination.Behind)
}

func sizeOfChange(change destination.Change) int {
	size := changeBytes + sizeOfRow(change.Row)
	if change.Stamp != nil {
		size += changeBytes + stampBytes + sizeOfRow(change.Stamp.Before) // a mode may copy the change
	}
	if size > largeChangeBytes {
		return 2 * size
	}
	return size
}

func sizeOfRow(row schema.Row) int {
	size := valueBytes * len(row)
	for _, value := range row {
		size += len(value.Text())
	}
	return size
}

// move has the next commit store a partition's position.
func (s *stager) move(p *partition) {
	if !p.moved {
		p.moved = true
		s.moved = append(s.moved, p)
	}
}

func (s *stager) takeWaiting() []destination.Batch {
	batches := make([]destination.Batch, len(s.waiting))
	for i, t := range s.waiting {
		batches[i] = destination.Batch{Table: t.dest, Changes: t.changes}
		t.changes = nil
	}
	// A block keeps the texts of all its rows in memory, so each batch starts a new one.
	s.waiting = nil
	s.writingBytes, s.waitingBytes = s.waitingBytes, 0
	s.rows = heap.Blocks[schema.Value]{}
	return batches
}

// flush starts to stage the waiting changes.
func (s *stager) flush(ctx context.Context) error {
	batches := s.takeWaiting()
	s.flushed = true
	return s.writer.start(func() error { return s.dest.Stage(ctx, batches...) })
}

// startCommit starts to apply all changes so far, with the positions that they lead to. A nil cut leaves the stored one.
func (s *stager) startCommit(ctx context.Context, cut *destination.AppliedCut) error {
	batches := s.takeWaiting()
	s.flushed = false
	events := s.events
	advances := make([]destination.Advance, len(s.moved))
	for i, p := range s.moved {
		advances[i] = destination.Advance{From: p.stored, PartitionPosition: p.PartitionPosition}
		if p.showsPolled {
			advances[i].Phase = destination.Polled
		}
		p.stored = p.Next
		p.moved = false
	}
	s.moved = s.moved[:0]
	s.events = 0
	return s.writer.start(func() error {
		if err := s.dest.Commit(ctx, cut, advances, batches...); err != nil {
			return err
		}
		s.committed(cut, advances, events)
		return nil
	})
}

// commit applies all changes so far, without a cut, unless no partition has moved.
func (s *stager) commit(ctx context.Context) error {
	if len(s.moved) == 0 {
		return nil
	}
	return cmp.Or(s.startCommit(ctx, nil), s.writer.wait())
}
