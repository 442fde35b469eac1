package consumer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/kafka"
)

// reportInterval is how often the group's offsets are brought up to date, for lag tools.
const reportInterval = 2 * time.Second

// storedOffsets returns, for lag tools, the offsets that the destination holds for the partitions that mine picks.
func (s *session) storedOffsets(mine func(*partition) bool) kafka.ByPartition[kgo.EpochOffset] {
	offsets := kafka.ByPartition[kgo.EpochOffset]{}
	for _, t := range s.tables {
		for i, p := range t.partitions {
			if at := p.stored; mine(p) {
				// The marker after a cut's last record is no lag.
				if p.Phase.FollowsCuts() && at > t.Begin[i] {
					at++
				}
				offsets.Set(p.Topic, p.Partition, kgo.EpochOffset{Epoch: -1, Offset: at})
			}
		}
	}
	s.lastReport = time.Now()
	return offsets
}

// report shows lag tools the offsets of the last commit, unless that has failed.
func (f *follower) report(ctx context.Context) error {
	if err := f.stager.writer.wait(); err != nil {
		return err
	}
	f.election.Report(ctx, f.storedOffsets(func(*partition) bool { return true }))
	return nil
}
