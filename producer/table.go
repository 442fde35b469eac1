package producer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// table is what a session needs to publish one table.
type table struct {
	// record runs ahead of the stored one. Whoever changes it has it saved.
	record  *control.Table
	unsaved bool
	source  *source.Table
	stream  *source.Stream
	layout  schema.Layout
	// foundEnd holds the partitions' ends as the session found them, aborted records included.
	foundEnd []int64
	// committedEnd is record.End as of the last commit. The brokers' answers move that one at any time.
	committedEnd []int64

	// These are made for the first event, as most tables of a large database stay idle.
	encoder      *schema.Encoder
	acknowledged func(*kgo.Record, error)
	// written counts the open transaction's records in each partition.
	written []int64

	// polls is nil for a table that is read from the log. committedWatermark is a polled table's as of the last commit.
	polls              *polls
	committedWatermark source.Watermark

	// reads holds those of the table itself that have begun, and are not yet published.
	reads []*pendingRead
	// chunkRows is the size of the next chunk, and chunksFit is true if the last was not cut short by its bytes.
	chunkRows int
	chunksFit bool
	// blockedUntil puts off all reads of the table, and restsUntil those that the stream does not need.
	blockedUntil, restsUntil time.Time
	// barrier ends the table's load. keyIndexed ends the checks of a named key that an index has taken over from.
	barrier, keyIndexed *source.Barrier
	// lastArrival is the last commit that gave a row a key. It is kept only if keysMayOverlap.
	keysMayOverlap bool
	lastArrival    schema.LSN
	// checkedLoad is the start of the latest load that has been checked for hidden rows.
	checkedLoad time.Time
}

// awaitsCheck reports whether the table may differ from the source until a check has ended. It counts as loading meanwhile.
func (t *table) awaitsCheck() bool {
	return t.record.Recheck != nil || t.record.Outdated || t.record.Cascaded || t.stream != nil && t.stream.Held
}

// isBeingLoaded reports whether the table's load has reads left.
func (t *table) isBeingLoaded() bool {
	return t.record.Phase == control.Loading || t.record.Phase == control.Sweeping
}

func (t *table) mayBeRead(now time.Time) bool {
	return now.After(t.blockedUntil) && now.After(t.restsUntil)
}

// mayPublish is false until a polled table's hashes equal its topic.
func (t *table) mayPublish() bool { return t.polls == nil || t.polls.recalled == nil }

func (t *table) keyOf(row schema.Row) control.Key {
	return control.NewKey(t.source.Table, t.source.KeyOf(row))
}

// identityOf is equal for two keys of a table only if their bytes are.
func identityOf(table *source.Table, key schema.Row) string {
	return control.NewKey(table.Table, key).Identity()
}

func (t *table) describe(event *schema.Event) string {
	return t.layout.Table.DescribeKey(t.layout.Table.KeyOf(event.Row()))
}

// noteCommit takes the record as stored.
func (t *table) noteCommit() {
	t.unsaved = false
	clear(t.written)
	copy(t.committedEnd, t.record.End)
	if t.polls != nil {
		t.polls.savedAt = time.Now()
		t.committedWatermark = t.record.Polling.Watermark
	}
}
