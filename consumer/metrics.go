package consumer

import (
	"context"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/telemetry"
	"github.com/lsnflow/lsnflow/schema"
)

// parkedInterval spaces the statements that count the parked rows.
const parkedInterval = 5 * time.Second

// meter reports a session's commits.
type meter struct {
	session  *session
	recorder *telemetry.Recorder
	// events and lsn are as of the commit before.
	events  int64
	lsn     schema.LSN
	counted time.Time
	// positions holds the committed ones, by topic. The session's own run ahead, in another goroutine.
	positions map[string][]destination.PartitionPosition
}

// recordCommits has each commit of an open session reported to the context's recorder, if there is one.
func (s *session) recordCommits(ctx context.Context) {
	m := &meter{session: s, recorder: telemetry.From(ctx), events: s.worker.summary.Events, lsn: s.checkpoint.Cut.LSN}
	if m.recorder == nil {
		return
	}
	m.positions = map[string][]destination.PartitionPosition{}
	for _, t := range s.tables {
		for _, p := range t.partitions {
			m.positions[p.Topic] = append(m.positions[p.Topic], p.PartitionPosition)
		}
	}
	s.meter = m
	m.recordStanding(ctx)
	progressed := s.progressed
	s.progressed = func() {
		progressed()
		m.recordCommit()
		m.recordStanding(ctx)
	}
}

// notePositions does nothing for a nil meter.
func (m *meter) notePositions(advances []destination.Advance) {
	if m == nil {
		return
	}
	for _, a := range advances {
		m.positions[a.Topic][a.Partition] = a.PartitionPosition
	}
}

// tablesApplied tells a table that is held or behind from those that stand at the cut.
func (m *meter) tablesApplied() telemetry.TablesApplied {
	tables := telemetry.TablesApplied{}
	for _, positions := range m.positions {
		for _, p := range positions {
			if p.Phase != destination.Stopped {
				tables.Note(p.Table, m.session.withSeenAt(p).SeenAt)
			}
		}
	}
	return tables
}

func (m *meter) recordCommit() {
	// A load's rows have no commit at the source, and the cut's time is not theirs.
	var sourceTime time.Time
	if cut := m.session.checkpoint.Cut; cut.LSN != m.lsn && !m.lsn.IsZero() {
		sourceTime = cut.SourceTime
	}
	m.recorder.Applied(m.session.worker.summary.Events-m.events, sourceTime)
	m.events, m.lsn = m.session.worker.summary.Events, m.session.checkpoint.Cut.LSN
}

func (m *meter) recordStanding(ctx context.Context) {
	if m.session.config.Consistency == TransactionConsistency {
		m.recorder.SetApplied(len(m.session.tables), m.session.checkpoint.Cut.PublishedAt)
		m.recorder.SetTablesApplied(m.tablesApplied())
	}
	if time.Since(m.counted) < parkedInterval {
		return
	}
	m.counted = time.Now()
	// If the connection is at fault, the next commit fails and says so.
	if parked, err := m.session.dest.CountParked(ctx); err == nil {
		m.recorder.SetParked(parked)
	}
}

// recordShare reports how far the partitions that this worker holds have been read. The caller holds the lock.
func (w *sharer) recordShare(ctx context.Context) {
	recorder := telemetry.From(ctx)
	if recorder == nil {
		return
	}
	if w.isOut() {
		recorder.SetConnecting()
		return
	}
	var oldest time.Time
	tables := telemetry.TablesApplied{}
	for p := range w.owned {
		tables.Note(p.Table, p.SeenAt)
		if oldest.IsZero() || (!p.SeenAt.IsZero() && p.SeenAt.Before(oldest)) {
			oldest = p.SeenAt
		}
	}
	recorder.SetApplied(len(w.tables), oldest)
	recorder.SetTablesApplied(tables)
	recorder.SetActive(len(w.owned) > 0)
}
