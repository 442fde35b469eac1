package reconcile

import (
	"cmp"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// nameTopics gives each new table a topic that no other has.
func (p *Plan) nameTopics() {
	claims := p.in.Pipeline.Claims()
	for _, t := range p.Others {
		_ = claims.Add(t.Record.Topic.Name, t.Record.Name.String()) // each was claimed when it was published
	}
	for _, t := range p.Tables {
		record := t.Record
		name, err := p.in.Namer.For(p.in.Catalog.Engine).Topic(cmp.Or(p.in.Catalog.Database, p.in.State.Database), record.Name)
		if t.Stored == nil {
			record.Topic.Name = name
			t.Fail(err)
		} else if name != record.Topic.Name {
			p.advise(fault.New(fault.Advice, "table %s keeps topic %s", record.Name, record.Topic.Name).Fix("LSNFLOW_TOPIC applies to new tables only"))
		}
		if record.Topic.Name != "" {
			t.Fail(claims.Add(record.Topic.Name, record.Name.String()))
		}
	}
}

// Topics names those of Tables, each once.
func (p *Plan) Topics() []string {
	var names []string
	for _, t := range p.Tables {
		if t.Record.Topic.Name != "" {
			names = append(names, t.Record.Topic.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// CompareTopics holds the topics that exist, and their ends, against what was recorded of them.
func (p *Plan) CompareTopics(topics map[string]kafka.Topic, ends kafka.Offsets) {
	for _, t := range p.Tables {
		if t.Stored == nil {
			continue
		}
		pinned := t.Record.Topic
		topic := topics[pinned.Name]
		switch {
		case topic.ID != pinned.ID || lostRecords(t.Record, ends[pinned.Name]):
			t.NewTopic = true
			p.reportGap(t, "its topic was deleted, re-created or truncated (each destination then needs `lsnflow consume --rebuild`)", "")
		case topic.Partitions != pinned.Partitions:
			t.Fail(fault.New(fault.Topic, "topic %s went from %d to %d partitions, which would move keys and break their order",
				topic.Name, pinned.Partitions, topic.Partitions).Fix("%s", t.Record.StartAfresh()))
		case t.LostSchema != nil:
			t.Fail(t.LostSchema)
		case t.Source != nil && t.Published != nil && !sameKey(t.Published, t.Source.Published()):
			t.Fail(t.ChangedKey())
		}
	}
}

func lostRecords(t *control.Table, ends []int64) bool {
	for partition, end := range t.End {
		if partition >= len(ends) || ends[partition] < end {
			return true
		}
	}
	return false
}

func sameKey(was, is *schema.Table) bool {
	return slices.EqualFunc(was.Key, is.Key, func(a, b int) bool {
		return was.Columns[a].Name == is.Columns[b].Name && keepsValues(was.Columns[a].Type, is.Columns[b].Type)
	})
}

// ChangedKey is the problem of a table whose events could not replace those in its topic.
func (t *Table) ChangedKey() error {
	return fault.New(fault.Key, "the key of %s is no longer the one in its topic", t.Record.Name).
		Fix("put the key (or LSNFLOW_KEY_COLUMNS, the table file's key and LSNFLOW_SCHEMA_MODE) back, or rename its destination tables, %s", t.Record.StartAfresh())
}
