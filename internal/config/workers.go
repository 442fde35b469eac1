package config

import (
	"time"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/producer"
	"github.com/lsnflow/lsnflow/schema"
)

// Producer returns the configuration of a producer that runs until it is stopped.
func (s *Settings) Producer() (producer.Config, error) {
	if err := s.Require(Source, Kafka); err != nil {
		return producer.Config{}, err
	}
	brokers, err := s.Kafka()
	return producer.Config{
		SourceURL:         s.SourceURL,
		Kafka:             brokers,
		Pipeline:          s.Pipeline,
		Topic:             s.Topic,
		TopicPartitions:   int(s.TopicPartitions),
		Tables:            s.Tables,
		ExcludeTables:     s.ExcludeTables,
		TableFile:         s.TableFile,
		HashKey:           s.HashKey,
		SkipLoad:          s.SkipLoad,
		Columns:           s.Columns,
		ExcludeColumns:    s.ExcludeColumns,
		KeyColumns:        s.KeyColumns,
		AcceptRowSecurity: s.AcceptRowSecurity,
		StartFrom:         s.StartFrom,
		LoadRowsPerSecond: int(s.LoadRowsPerSecond),
		SchemaMode:        schema.Mode(s.SchemaMode),
		StreamNewColumns:  s.OnNewColumn == "stream",
		ResyncOnGap:       s.OnGap == "resync",
		MaxEventBytes:     int(s.MaxEventBytes),
		ParkOversize:      s.OnOversize == "park",
		StallTimeout:      time.Duration(s.StallTimeout),
		PollInterval:      time.Duration(s.PollInterval),
		LoadChunkRows:     int(s.LoadChunkRows),
		LoadReaders:       int(s.LoadReaders),
		CutEvents:         int(s.CutEvents),
	}, err
}

// Consumer returns the configuration of a consumer that runs until it is stopped.
func (s *Settings) Consumer() (consumer.Config, error) {
	if err := s.Require(Kafka, Destination); err != nil {
		return consumer.Config{}, err
	}
	brokers, err := s.Kafka()
	return consumer.Config{
		DestURL:        s.DestURL,
		Kafka:          brokers,
		Pipeline:       s.Pipeline,
		Tables:         s.Tables,
		ExcludeTables:  s.ExcludeTables,
		ExcludeColumns: s.ExcludeColumns,
		TableFile:      s.TableFile,
		Consistency:    consumer.Consistency(s.Consistency),
		DestTable:      s.DestTable,
		DestRename:     s.DestRename,
		DestCase:       s.DestCase,
		CutTimes:       s.DestTimes == "microseconds",
		DestTimeZone:   s.DestTimeZone,
		OnBadText:      s.OnBadText,
		DropColumns:    s.OnDroppedColumn == "drop",
		SkipTriggers:   s.DestTriggers == "skip",
		StallTimeout:   time.Duration(s.StallTimeout),
		ParkRejected:   s.OnReject == "park",
	}, err
}

// Rules compiles the settings about single tables and columns.
func (s *Settings) Rules() (*rules.Set, error) {
	return rules.Compile(rules.Settings{
		Tables: s.Tables, ExcludeTables: s.ExcludeTables, SkipLoad: s.SkipLoad, AcceptRowSecurity: s.AcceptRowSecurity,
		Columns: s.Columns, ExcludeColumns: s.ExcludeColumns, KeyColumns: s.KeyColumns, DestRename: s.DestRename, File: s.TableFile,
		HashKey: s.HashKey,
	})
}

// Destination returns the consumer's view of the destination, for the commands that only read it.
func (s *Settings) Destination(set *rules.Set) destination.Config {
	return destination.Config{
		Pipeline: s.Pipeline, Shared: s.Consistency == "key", SkipTriggers: s.DestTriggers == "skip", DropColumns: s.OnDroppedColumn == "drop",
		Values: destination.Values{CutTimes: s.DestTimes == "microseconds", TimeZone: s.DestTimeZone, BadText: s.OnBadText},
		Naming: destination.Naming{Template: s.DestTable, Case: s.DestCase, Rules: set},
	}
}
