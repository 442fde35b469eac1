package producer

import (
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// mostParked bounds a table's state record.
const mostParked = 1000

func (p *publisher) park(t *table, event *schema.Event, size int) error {
	record, key := t.record, t.keyOf(event.Row())
	t.unpark(key)
	mayPark := p.worker.config.ParkOversize && !t.source.Keyless()
	if !mayPark || len(record.Parked) >= mostParked {
		remedy := "set LSNFLOW_ON_OVERSIZE=park"
		if t.source.Keyless() {
			remedy = "give the table a key, without which no row can be parked"
		} else if mayPark {
			remedy = fmt.Sprintf("clear some of the table's %d parked rows with `lsnflow parked --retry`", len(record.Parked))
		}
		return fault.New(fault.Oversize, "the event for row %s of %s takes at least %d bytes, and the limit is %d",
			t.describe(event), record.Name, size, t.source.RowLimit).
			Fix("raise LSNFLOW_MAX_EVENT_BYTES and max.message.bytes of topic %s, list the large column in LSNFLOW_EXCLUDE_COLUMNS, or %s",
				record.Topic.Name, remedy)
	}
	record.Parked = append(record.Parked, key)
	p.worker.log.Warn("parked a row that is too large to publish", "table", record.Name, "key", t.describe(event), "bytes", size)
	return nil
}

func (t *table) unpark(key control.Key) {
	t.record.Parked = slices.DeleteFunc(t.record.Parked, func(parked control.Key) bool { return slices.Equal(parked, key) })
}

func (t *table) isParked(row schema.Row) bool {
	if len(t.record.Parked) == 0 {
		return false
	}
	key := t.keyOf(row)
	return slices.ContainsFunc(t.record.Parked, func(parked control.Key) bool { return slices.Equal(parked, key) })
}
