// Package config reads lsnflow's settings from the environment and from an env file.
// Its messages name a setting and where it was set, but never its value.
package config

import (
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/config/defaults"
	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	prefix     = "LSNFLOW_"
	fileSuffix = "_FILE"
)

// Settings holds every setting, as docs/reference/settings.md describes it.
//
// env is the name, for caarlos0/env. oneOf lists the words that a setting takes, in any letter case, and
// secret marks a url or a password, which can also come from the file that <NAME>_FILE names.
// guard marks a setting that keeps data back, and says what the environment may not do to an env file's value.
type Settings struct {
	SourceURL string `env:"SOURCE_URL" secret:"url"`
	DestURL   string `env:"DEST_URL" secret:"url"`

	KafkaBrokers  addresses `env:"KAFKA_BROKERS"`
	KafkaTLS      toggle    `env:"KAFKA_TLS"`
	KafkaCAFile   string    `env:"KAFKA_CA_FILE"`
	KafkaCertFile string    `env:"KAFKA_CERT_FILE"`
	KafkaKeyFile  string    `env:"KAFKA_KEY_FILE"`
	KafkaSASL     string    `env:"KAFKA_SASL" oneOf:"PLAIN SCRAM-SHA-256 SCRAM-SHA-512 OAUTHBEARER AWS_MSK_IAM"`
	KafkaUsername string    `env:"KAFKA_USERNAME"`
	KafkaPassword string    `env:"KAFKA_PASSWORD" secret:"password"`

	KafkaOAuthTokenURL   string `env:"KAFKA_OAUTH_TOKEN_URL"`
	KafkaOAuthTokenFile  string `env:"KAFKA_OAUTH_TOKEN_FILE"`
	KafkaOAuthScopes     list   `env:"KAFKA_OAUTH_SCOPES"`
	KafkaOAuthExtensions list   `env:"KAFKA_OAUTH_EXTENSIONS"`

	KafkaAllowPlaintextPassword    toggle `env:"KAFKA_ALLOW_PLAINTEXT_PASSWORD"`
	RegistryAllowPlaintextPassword toggle `env:"REGISTRY_ALLOW_PLAINTEXT_PASSWORD"`

	RegistryURL      string `env:"REGISTRY_URL" secret:"url"`
	RegistryUsername string `env:"REGISTRY_USERNAME"`
	RegistryPassword string `env:"REGISTRY_PASSWORD" secret:"password"`

	Pipeline      string `env:"PIPELINE"`
	Tables        list   `env:"TABLES" guard:"empty"`
	ExcludeTables list   `env:"EXCLUDE_TABLES" guard:"change"`
	TableFile     string `env:"CONFIG" guard:"change"`
	HashKey       string `env:"HASH_KEY" secret:"password"`

	Topic             string   `env:"TOPIC"`
	TopicPartitions   count    `env:"TOPIC_PARTITIONS"`
	TopicReplicas     count    `env:"TOPIC_REPLICAS"`
	Columns           list     `env:"COLUMNS" guard:"change"`
	ExcludeColumns    list     `env:"EXCLUDE_COLUMNS" guard:"change"`
	KeyColumns        list     `env:"KEY_COLUMNS"`
	AcceptRowSecurity list     `env:"ACCEPT_ROW_SECURITY"`
	SkipLoad          list     `env:"SKIP_LOAD"`
	StartFrom         string   `env:"START_FROM"`
	LoadRowsPerSecond ceiling  `env:"LOAD_ROWS_PER_SECOND"`
	SchemaMode        string   `env:"SCHEMA_MODE" oneOf:"lossless debezium"`
	OnNewColumn       string   `env:"ON_NEW_COLUMN" oneOf:"load stream"`
	OnGap             string   `env:"ON_GAP" oneOf:"stop resync"`
	MaxEventBytes     size     `env:"MAX_EVENT_BYTES"`
	OnOversize        string   `env:"ON_OVERSIZE" oneOf:"stop park"`
	PollInterval      interval `env:"POLL_INTERVAL"`
	LoadChunkRows     count    `env:"LOAD_CHUNK_ROWS"`
	LoadReaders       readers  `env:"LOAD_READERS"`
	CutEvents         count    `env:"CUT_EVENTS"`

	Consistency  string `env:"CONSISTENCY" oneOf:"transaction key"`
	DestTable    string `env:"DEST_TABLE"`
	DestRename   list   `env:"DEST_RENAME"`
	DestCase     string `env:"DEST_CASE" oneOf:"keep lower snake"`
	DestTriggers string `env:"DEST_TRIGGERS" oneOf:"fire skip"`
	OnReject     string `env:"ON_REJECT" oneOf:"stop park"`

	DestTimes       string `env:"DEST_TIMES" oneOf:"exact microseconds"`
	DestTimeZone    string `env:"DEST_TIME_ZONE"`
	OnBadText       string `env:"ON_BAD_TEXT" oneOf:"stop park replace"`
	OnDroppedColumn string `env:"ON_DROPPED_COLUMN" oneOf:"keep drop"`

	StallTimeout interval      `env:"STALL_TIMEOUT"`
	HTTPAddr     listenAddress `env:"HTTP_ADDR"`
	UIPassword   string        `env:"UI_PASSWORD" secret:"password"`
	LogLevel     string        `env:"LOG_LEVEL" oneOf:"debug info warn error"`
	LogFormat    string        `env:"LOG_FORMAT" oneOf:"text json"`

	// Warnings has a line for each unknown LSNFLOW_ variable of the environment, and for each unencrypted database.
	Warnings []error

	// logger is nil until Logger has made it.
	logger *slog.Logger
}

// defaultSettings takes a default that the workers' Configs have too from where they take it.
var defaultSettings = Settings{
	Pipeline: control.DefaultPipeline, Topic: control.DefaultTopic, TopicPartitions: defaults.TopicPartitions,
	SchemaMode: string(schema.Lossless), OnNewColumn: "load", OnGap: "stop", MaxEventBytes: defaults.MaxEventBytes, OnOversize: "stop",
	PollInterval: interval(defaults.PollInterval), LoadChunkRows: defaults.LoadChunkRows, LoadReaders: defaults.LoadReaders, CutEvents: defaults.CutEvents,
	Consistency: string(consumer.TransactionConsistency), DestTable: destination.DefaultTemplate, DestCase: "keep", DestTriggers: "fire",
	DestTimes: "exact", OnBadText: "stop", OnDroppedColumn: "keep",
	OnReject: "stop", StallTimeout: interval(stall.DefaultTimeout), LogLevel: "info", LogFormat: "text",
}

// definition is what the tags of one field of Settings say.
type definition struct {
	name    string // with the prefix
	field   string
	choices []string
	secret  string
	guard   string
	isList  bool
}

var definitions = define()

func define() []definition {
	var all []definition
	for field := range reflect.TypeFor[Settings]().Fields() {
		if name := field.Tag.Get("env"); name != "" {
			all = append(all, definition{
				name:    prefix + name,
				field:   field.Name,
				choices: strings.Fields(field.Tag.Get("oneOf")),
				secret:  field.Tag.Get("secret"),
				guard:   field.Tag.Get("guard"),
				isList:  field.Type == reflect.TypeFor[list](),
			})
		}
	}
	return all
}

// variableNames returns the names under which the setting can be given.
func (d definition) variableNames() []string {
	if d.secret == "" {
		return []string{d.name}
	}
	return []string{d.name, d.name + fileSuffix}
}

func knownNames() []string {
	var names []string
	for _, d := range definitions {
		names = slices.Concat(names, d.variableNames())
	}
	return names
}
