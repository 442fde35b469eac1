package config

import (
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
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
