package config

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/config/textfile"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/producer"
	"github.com/lsnflow/lsnflow/schema"
)

// Server is something that a command may need to reach.
type Server int

// The servers. Kafka stands for the brokers and their schema registry.
const (
	Source Server = iota
	Kafka
	Destination
)

// Require returns one error that names every setting which the servers need and do not have.
func (s *Settings) Require(servers ...Server) error {
	var missing []string
	note := func(lacking bool, name, form string) {
		if lacking {
			missing = append(missing, prefix+name+" ("+form+")")
		}
	}
	for _, server := range servers {
		switch server {
		case Source:
			note(s.SourceURL == "", "SOURCE_URL", "sqlserver://user:password@host:1433?database=NAME or mysql://user:password@host:3306/NAME")
		case Kafka:
			note(len(s.KafkaBrokers) == 0, "KAFKA_BROKERS", "host:9092")
			note(s.KafkaSASL == "" && s.KafkaUsername+s.KafkaPassword != "", "KAFKA_SASL", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
			note(s.KafkaSASL == "" && s.KafkaOAuthTokenURL+s.KafkaOAuthTokenFile != "", "KAFKA_SASL", kafka.OAuthBearer)
			note(s.needsKafkaPassword() && s.KafkaUsername == "", "KAFKA_USERNAME", "for SASL")
			note(s.needsKafkaPassword() && s.KafkaPassword == "", "KAFKA_PASSWORD", "for SASL")
			note(s.KafkaCertFile != "" && s.KafkaKeyFile == "", "KAFKA_KEY_FILE", "the client certificate's key")
			note(s.KafkaKeyFile != "" && s.KafkaCertFile == "", "KAFKA_CERT_FILE", "the client key's certificate")
			note(s.RegistryURL == "", "REGISTRY_URL", "http://host:8081")
			note(s.RegistryUsername == "" && s.RegistryPassword != "", "REGISTRY_USERNAME", "for the registry's password")
		case Destination:
			note(s.DestURL == "", "DEST_URL", "sqlserver://..., postgres://... or sqlite:PATH")
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fault.Settings("missing settings: set %s, in the environment or with --env-file", strings.Join(missing, ", "))
}

func (s *Settings) needsKafkaPassword() bool {
	if s.KafkaSASL == kafka.OAuthBearer {
		return s.KafkaOAuthTokenURL != ""
	}
	return s.KafkaSASL != "" && s.KafkaSASL != kafka.AWSMSKIAM
}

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

// Kafka returns how to reach the brokers and the registry. It reads the TLS files.
func (s *Settings) Kafka() (kafka.Config, error) {
	if err := s.Require(Kafka); err != nil {
		return kafka.Config{}, err
	}
	encryption, err := s.kafkaTLS()
	return kafka.Config{
		Brokers:          s.KafkaBrokers,
		TLS:              encryption,
		SASL:             s.KafkaSASL,
		Username:         s.KafkaUsername,
		Password:         s.KafkaPassword,
		RegistryURL:      s.RegistryURL,
		RegistryUsername: s.RegistryUsername,
		RegistryPassword: s.RegistryPassword,
		OAuthTokenURL:    s.KafkaOAuthTokenURL,
		OAuthTokenFile:   s.KafkaOAuthTokenFile,
		OAuthScopes:      s.KafkaOAuthScopes,
		OAuthExtensions:  s.KafkaOAuthExtensions,
		TopicReplicas:    int(s.TopicReplicas),
		Logger:           s.logger,

		AllowPlaintextPassword:         s.KafkaAllowPlaintextPassword == on,
		RegistryAllowPlaintextPassword: s.RegistryAllowPlaintextPassword == on,
	}, err
}

// kafkaTLS takes a TLS file as a wish for TLS, so that a forgotten switch never sends a password in the clear.
func (s *Settings) kafkaTLS() (*tls.Config, error) {
	hasFiles := s.KafkaCAFile != "" || s.KafkaCertFile != ""
	if s.KafkaTLS == off || s.KafkaTLS == unset && !hasFiles {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.KafkaCAFile != "" {
		authorities, err := textfile.Read(s.KafkaCAFile, largestFile)
		if err != nil {
			return nil, fault.Settings("LSNFLOW_KAFKA_CA_FILE must name a readable file: %w", err)
		}
		// The system's authorities stay, as the registry may have a public certificate beside private brokers.
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fault.Settings("LSNFLOW_KAFKA_CA_FILE holds no PEM certificate").Fix("convert a JKS, PKCS #12 or DER file to PEM")
		}
	}
	if s.KafkaCertFile != "" {
		certificate, err := textfile.Read(s.KafkaCertFile, largestFile)
		if err != nil {
			return nil, fault.Settings("LSNFLOW_KAFKA_CERT_FILE must name a readable file: %w", err)
		}
		key, err := textfile.Read(s.KafkaKeyFile, largestFile)
		if err != nil {
			return nil, fault.Settings("LSNFLOW_KAFKA_KEY_FILE must name a readable file: %w", err)
		}
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, fault.Settings("LSNFLOW_KAFKA_CERT_FILE and LSNFLOW_KAFKA_KEY_FILE must hold a PEM certificate "+
				"and its unencrypted key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Logger returns a logger of the chosen level and format. From then on, Kafka gives it to the Kafka client too.
func (s *Settings) Logger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(s.LogLevel)) // Load admits only names that slog knows
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(w, options)
	if s.LogFormat == "json" {
		handler = slog.NewJSONHandler(w, options)
	}
	s.logger = slog.New(handler)
	return s.logger
}
