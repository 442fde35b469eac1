package consumer

import (
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// table is a table that the session applies.
type table struct {
	*control.Table
	topic      *topic
	dest       *destination.Table
	partitions []*partition
	// tombstonesKept is how long the topic is sure to hold a delete, or zero for as long as it holds anything.
	tombstonesKept time.Duration
	// sweepDue is true from a resync until the rows that its load lacks are deleted.
	sweepDue bool

	changes     []destination.Change
	projections map[*schema.Table]projection
	// lostValues is true once an older event has had a value that the current column cannot hold.
	lostValues bool
}

// partition is one partition of a table. Its position is that after the last staged event.
type partition struct {
	destination.PartitionPosition
	// stored is the offset in the last commit that was started, which the next one compares and sets.
	stored int64
	// showsPolled is true in key consistency if the stored phase is polled. Phase is then behind, as it follows no cuts.
	showsPolled bool
	// moved is true while the partition is in stager.moved.
	moved bool
	// missedDeletes counts the tombstones that were published, and that compaction removed before they were read.
	missedDeletes int64
	// expected is the offset that comes next if nothing is left out. counted is true once the cuts' counts show that instead.
	expected int64
	counted  bool
}

// follows reports whether the table stands exactly at the destination's cut.
func (t *table) follows() bool {
	return !slices.ContainsFunc(t.partitions, func(p *partition) bool { return !p.Phase.FollowsCuts() })
}

func (t *table) hasUnread() bool {
	return slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.Next < t.End[p.Partition] })
}

// matches reports whether the table has positions, and has them in that very topic.
func (t *table) matches(topic kafka.Topic) bool {
	return len(t.partitions) == int(topic.Partitions) && t.partitions[0].Topic == topic.Name && t.partitions[0].TopicID == topic.ID
}

// rebuildError names the tables that only a rebuild can make right.
func rebuildError(cause string, tables ...*table) error {
	if len(tables) == 0 {
		return nil
	}
	const most = 20
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name.String()
	}
	patterns := names
	if len(names) > most {
		patterns = []string{"'*.*'"}
	}
	problem := fault.New(fault.EventsLost, "cannot go on with %s: %s", fault.Some(names, most), cause)
	problem.Table = tables[0].Name
	return problem.Fix("run `lsnflow consume --rebuild %s` to fill the destination again from Kafka", strings.Join(patterns, " --rebuild "))
}
