package producer

import (
	"log/slog"
	"time"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// Kafka says how to reach the brokers and the schema registry.
type Kafka = kafka.Config

// Config configures Run. Each field stands for the setting of the same name, and its zero value for the default.
type Config struct {
	// SourceURL is a sqlserver:// or mysql:// URL, or an ADO.NET connection string. It is required.
	SourceURL string
	Kafka     Kafka
	// Pipeline is the identity that topics, groups and the transactional id derive from. The default is lsnflow.
	Pipeline string
	// Topic is the template for event topics. The default is {pipeline}.{database}.{schema}.{table}.
	Topic string
	// TopicPartitions applies to the event topics that Run creates. The default is 1.
	TopicPartitions int

	// Tables, ExcludeTables and SkipLoad hold schema.table patterns.
	Tables, ExcludeTables, SkipLoad []string
	// AcceptRowSecurity holds patterns of tables whose security policy is known to let the source login see every row.
	AcceptRowSecurity []string
	// Columns, ExcludeColumns and KeyColumns hold schema.table.column patterns.
	Columns, ExcludeColumns, KeyColumns []string
	// TableFile is the path of a table file, as LSNFLOW_CONFIG gives it. Run reads it once.
	TableFile string
	// HashKey is the secret for the columns that the table file redacts with hash.
	HashKey string

	// StartFrom is an LSN, a time, a set of GTIDs or a Debezium offset. A pipeline's first run streams from there, and loads nothing.
	StartFrom string
	// LoadRowsPerSecond caps the reads of loads. Zero means no cap.
	LoadRowsPerSecond int
	SchemaMode        schema.Mode
	// StreamNewColumns leaves a newly captured column empty in rows that do not change, instead of loading the table.
	StreamNewColumns bool
	// ResyncOnGap loads a table again when changes to it were lost, instead of stopping.
	ResyncOnGap bool
	// MaxEventBytes bounds an event's key and value together. The default is 8 MiB.
	MaxEventBytes int
	// ParkOversize sets a larger event's key aside, instead of stopping.
	ParkOversize bool

	// PollInterval is the time between polls of an idle source. The default is 100 ms. After a minute with nothing to
	// publish it is at least two seconds, unless a table is polled.
	PollInterval time.Duration
	// LoadChunkRows bounds one read of a load. The default is 10,000.
	LoadChunkRows int
	// LoadReaders is how many source connections read tables at once, from 1 to 16. The default is 2.
	LoadReaders int
	// CutEvents is how many events make a Kafka transaction commit in the middle of a window. The default is 50,000.
	CutEvents int

	// StallTimeout is how long the source may send nothing. The default is 45 seconds.
	StallTimeout time.Duration

	// Once makes Run return when it has finished all loads and commands, and published all that was committed
	// before it started.
	Once bool
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}
