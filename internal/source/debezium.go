package source

import (
	"encoding/json"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// DebeziumOffset is the value that Kafka Connect stores for Debezium's SQL Server, MySQL or MariaDB connector.
type DebeziumOffset struct {
	CommitLSN string `json:"commit_lsn"`
	ChangeLSN string `json:"change_lsn"`
	// GTIDs holds the transactions that have been sent whole.
	GTIDs             string          `json:"gtids"`
	Snapshot          json.RawMessage `json:"snapshot"`
	SnapshotCompleted bool            `json:"snapshot_completed"`
	Incremental       string          `json:"incremental_snapshot_collections"`
	// Offsets is set instead in the reply of Connect's REST API.
	Offsets []struct {
		Offset DebeziumOffset `json:"offset"`
	} `json:"offsets"`
}

// ParseDebeziumOffset reads the one in LSNFLOW_START_FROM. It refuses one from which Debezium still had rows to load.
func ParseDebeziumOffset(text string) (offset DebeziumOffset, err error) {
	if err := json.Unmarshal([]byte(text), &offset); err != nil {
		return offset, fault.Settings("LSNFLOW_START_FROM is not a Debezium offset: %w", err)
	}
	if len(offset.Offsets) > 1 {
		return offset, fault.Settings("LSNFLOW_START_FROM holds the offsets of several databases").Fix("give this database's alone")
	}
	if len(offset.Offsets) == 1 {
		offset = offset.Offsets[0].Offset
	}
	if snapshot := string(offset.Snapshot); offset.Incremental != "" ||
		(snapshot != "" && snapshot != "null" && snapshot != "false" && !offset.SnapshotCompleted) {
		return offset, fault.Settings("LSNFLOW_START_FROM is from a snapshot that Debezium did not finish").
			Fix("let it finish, or unset the setting to load every table")
	}
	return offset, nil
}
