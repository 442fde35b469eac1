package fault

// Code is a problem's kind. docs/operate/runbook.md is indexed by it, and scripts may rely on it.
type Code string

// The codes. All but the first three need a person.
const (
	WrongSettings Code = "settings"
	// Unavailable may pass by itself, and Advice stops nothing.
	Unavailable Code = "unavailable"
	Advice      Code = "advice"

	Gap          Code = "gap"
	NotCaptured  Code = "not_captured"
	SourceRights Code = "source_rights"
	HiddenValues Code = "hidden_values"
	Key          Code = "key"
	Value        Code = "value"
	Oversize     Code = "oversize"

	Topic          Code = "topic"
	ForeignRecords Code = "foreign_records"
	Registry       Code = "registry"
	KafkaRights    Code = "kafka_rights"
	Format         Code = "format"
	NotPublished   Code = "not_published"
	EventsLost     Code = "events_lost"

	DestinationTable   Code = "destination_table"
	DestinationChanged Code = "destination_changed"
	DestinationOwner   Code = "destination_owner"
	DestinationRule    Code = "destination_rule"
	DestinationRights  Code = "destination_rights"
	RowRefused         Code = "row_refused"

	// CheckFailed is the verdict of doctor, status or verify.
	CheckFailed Code = "check_failed"
)
