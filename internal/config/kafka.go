package config

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/lsnflow/lsnflow/internal/config/textfile"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
)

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
