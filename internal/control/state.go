package control

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
)

// Checkpoint is the state's record for the pipeline as a whole.
type Checkpoint struct {
	Database string `json:"database"`
	// Lineage changes when the database is restored. It is empty if the server does not tell.
	Lineage string `json:"lineage,omitempty"`
	Epoch   int64  `json:"epoch"`
	// Cut is the number of the last cut, or zero before the first.
	Cut int64 `json:"cut"`
	// Generation rises when a table is added, retired, altered or given another topic.
	Generation int64 `json:"generation"`

	source.Progress
	// Unlogged is true while every table is polled. Progress then stands still, and begins anew for a table of the log.
	Unlogged bool `json:"unlogged,omitempty"`

	// CutsTopicID pins the topic in which the last cut lies, at CutsOffset or later.
	CutsTopicID string `json:"cuts_topic_id"`
	CutsOffset  int64  `json:"cuts_offset"`
	// CommandsTopicID pins the topic in which the commands below these offsets are carried out.
	// A resync goes ahead of waiting repairs, so each kind has its own.
	CommandsTopicID string `json:"commands_topic_id"`
	ResyncOffset    int64  `json:"resync_offset"`
	RepublishOffset int64  `json:"republish_offset"`

	// Filter is the last producer's choice of tables, or nil if it has not recorded that.
	Filter *Filter `json:"filter,omitempty"`
}

// Filter holds the settings of the same names.
type Filter struct {
	Tables        []string `json:"tables,omitempty"`
	ExcludeTables []string `json:"exclude_tables,omitempty"`
}

func (c Checkpoint) holdsPolling() bool { return c.Unlogged }

func (c Checkpoint) valid() bool {
	return c.Epoch > 0 && c.Cut > 0 && min(c.CutsOffset, c.ResyncOffset, c.RepublishOffset) >= 0
}

// WasRestored reports whether the source's lineage is known to have changed since the checkpoint.
func (c Checkpoint) WasRestored(lineage string) bool {
	return lineage != "" && c.Lineage != "" && lineage != c.Lineage
}

// CheckDatabase refuses another database than the one that a pipeline has published.
func (p Pipeline) CheckDatabase(published Checkpoint, database string) error {
	if published.Cut == 0 || published.Database == database {
		return nil
	}
	return fault.Settings("pipeline %s publishes database %s, but LSNFLOW_SOURCE_URL names %s", p, published.Database, database).
		Fix("give each database its own LSNFLOW_PIPELINE")
}

const (
	checkpointKey  = "pipeline"
	tableKeyPrefix = "table:"
)

// TableRecord returns the state record of a table.
func (p Pipeline) TableRecord(table *Table) *kgo.Record {
	return &kgo.Record{Topic: p.StateTopic(), Key: []byte(tableKeyPrefix + table.Name.String()), Value: encode(table)}
}

// CheckpointRecord returns the state record of the pipeline. It must be the last one of its transaction.
func (p Pipeline) CheckpointRecord(checkpoint Checkpoint) *kgo.Record {
	return &kgo.Record{Topic: p.StateTopic(), Key: []byte(checkpointKey), Value: encode(checkpoint)}
}
