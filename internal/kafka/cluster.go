package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
)

const (
	connectTimeout = 6 * time.Second
	dialTimeout    = connectTimeout / 2
)

// Cluster is a connection to the brokers and the registry. It is safe for concurrent use.
type Cluster struct {
	Registry *Registry

	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
	// topicReplicas is zero unless it is configured.
	topicReplicas int
}

// Connect checks, within seconds, that the brokers and the registry answer and accept the credentials.
func Connect(ctx context.Context, config Config) (*Cluster, error) {
	return newCluster(ctx, config, true)
}

// ConnectBrokers is Connect for a Cluster without a Registry.
func ConnectBrokers(ctx context.Context, config Config) (*Cluster, error) {
	return newCluster(ctx, config, false)
}

func newCluster(ctx context.Context, config Config, withRegistry bool) (*Cluster, error) {
	options, err := config.clientOptions(ctx)
	if err != nil {
		return nil, err
	}
	log := &clientLog{}
	c := &Cluster{topicReplicas: config.TopicReplicas, options: append(options,
		kgo.ClientID("lsnflow"),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(dialTimeout),
		kgo.WithLogger(log),
		// A new topic or leader should show at once, not after the default five seconds.
		kgo.MetadataMinAge(100*time.Millisecond),
	)}
	if withRegistry {
		if c.Registry, err = newRegistry(config); err != nil {
			return nil, err
		}
	}
	// Its requests are small, so a dead connection can be given up sooner than by default.
	if c.client, err = c.Client(kgo.RequestTimeoutOverhead(5 * time.Second)); err != nil {
		return nil, fault.Settings("LSNFLOW_KAFKA_BROKERS: %w", err).Fix("give addresses such as localhost:9092")
	}
	c.admin = kadm.NewClient(c.client)

	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	err = c.client.Ping(ctx)
	if err == nil && config.staysOnLoopback() {
		err = c.checkAdvertised(ctx)
	}
	if err != nil {
		err = explainConnect(err, config)
	} else if withRegistry {
		err = c.Registry.ping(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	log.start(config.Logger)
	return c, nil
}

func explainConnect(err error, config Config) error {
	brokers := strings.Join(config.Brokers, ",")
	switch {
	case fault.Permanent(err), errors.Is(err, errNoCredentials):
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fault.Settings("Kafka at %s refused the login", brokers).Fix("%s", config.loginAdvice())
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return fault.Settings("Kafka at %s does not take SASL %s", brokers, config.SASL).Fix("check LSNFLOW_KAFKA_SASL")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fault.Settings("Kafka at %s: %w", brokers, err).Fix("give its authority's certificate in LSNFLOW_KAFKA_CA_FILE")
	}
	return fault.New(fault.Unavailable, "cannot connect to Kafka at %s: %w", brokers, err).
		Fix("check LSNFLOW_KAFKA_BROKERS, and that the LSNFLOW_KAFKA_TLS, LSNFLOW_KAFKA_CERT_FILE and LSNFLOW_KAFKA_SASL settings suit " +
			"the listener")
}

// Client returns a new client, which the caller closes.
func (c *Cluster) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.options, options)...)
}

// Close ends the Cluster's own connections.
func (c *Cluster) Close() { c.client.Close() }

// HasOpenTransaction reports whether the brokers say that a producer has begun a transaction and not asked to end it.
func (c *Cluster) HasOpenTransaction(ctx context.Context, transactionalID string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	described, err := c.admin.DescribeTransactions(ctx, transactionalID)
	return err == nil && described[transactionalID].Err == nil && described[transactionalID].State == "Ongoing"
}

// Explain names the step that failed, and marks a refusal by the brokers' ACLs as needing a person.
func Explain(step string, err error) error {
	if err == nil {
		return nil
	}
	for _, denial := range []error{
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	} {
		if errors.Is(err, denial) {
			return fault.New(fault.KafkaRights, "%s: %w", step, err).Fix("grant the ACLs that `lsnflow plan` lists")
		}
	}
	return fmt.Errorf("%s: %w", step, err)
}
