// Package control holds the records that steer a pipeline: the producer's state, its cuts, and commands to it.
// docs/internals/architecture.md describes their formats.
package control

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// Pipeline is a pipeline's name, from which the names of all that it owns in Kafka derive.
type Pipeline string

// The defaults of LSNFLOW_PIPELINE and LSNFLOW_TOPIC.
const (
	DefaultPipeline = "lsnflow"
	DefaultTopic    = "{pipeline}.{database}.{schema}.{table}"
)

const longestTopic = 249

var topicCharacters = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// NewPipeline checks a name. An empty one stands for the default.
func NewPipeline(name string) (Pipeline, error) {
	name = cmp.Or(name, DefaultPipeline)
	if !topicCharacters.MatchString(name) || len(name) > 200 {
		return "", fault.Settings("LSNFLOW_PIPELINE is %q", name).Fix("use up to 200 letters, digits, dots, hyphens and underscores")
	}
	return Pipeline(name), nil
}

// StateTopic holds the producer's checkpoint.
func (p Pipeline) StateTopic() string { return string(p) + ".lsnflow.state" }

// CutsTopic holds one record for each producer commit.
func (p Pipeline) CutsTopic() string { return string(p) + ".lsnflow.cuts" }

// CommandsTopic holds requests to the producer.
func (p Pipeline) CommandsTopic() string { return string(p) + ".lsnflow.commands" }

// StopsTopic holds why each worker last stopped. It exists from the first stop on.
func (p Pipeline) StopsTopic() string { return string(p) + ".lsnflow.stops" }

// OwnTopics lists those that hold no events.
func (p Pipeline) OwnTopics() []string {
	return []string{p.StateTopic(), p.CutsTopic(), p.CommandsTopic(), p.StopsTopic()}
}

// ProducerID is both the producers' group and their transactional id.
func (p Pipeline) ProducerID() string { return string(p) + ".lsnflow.producer" }

// ConsumerGroup is the group of one destination's consumers.
func (p Pipeline) ConsumerGroup(destinationID string) string {
	return string(p) + ".lsnflow.consumer." + destinationID
}

// TopicNamer names event topics.
type TopicNamer struct {
	pipeline Pipeline
	template string
	escape   func(string) string
}

var placeholder = regexp.MustCompile(`\{(pipeline|database|schema|table)\}`)

// TopicNamer checks a template. In Debezium's mode, names lose what Kafka cannot hold in the way that Debezium's do.
func (p Pipeline) TopicNamer(template string, mode schema.Mode) (TopicNamer, error) {
	namer := TopicNamer{p, cmp.Or(template, DefaultTopic), escapeReversibly}
	if mode == schema.Debezium {
		namer.escape = func(name string) string { return outsideTopic.ReplaceAllString(name, "_") }
	}
	if !topicCharacters.MatchString(placeholder.ReplaceAllString(namer.template, "x")) {
		return namer, fault.Settings("LSNFLOW_TOPIC is %q", template).
			Fix("use {pipeline}, {database}, {schema} and {table}, with letters, digits, dots, hyphens and underscores")
	}
	return namer, nil
}

// For returns the namer for an engine's tables. MySQL's schema is its database, which a name then has only once.
func (n TopicNamer) For(engine schema.Engine) TopicNamer {
	if engine == schema.MySQL {
		n.template = strings.ReplaceAll(n.template, "{database}.{schema}", "{database}")
	}
	return n
}

// Topic returns the name of a table's topic.
func (n TopicNamer) Topic(database string, table schema.TableName) (string, error) {
	topic := strings.NewReplacer("{pipeline}", string(n.pipeline), "{database}", n.escape(database),
		"{schema}", n.escape(table.Schema), "{table}", n.escape(table.Name)).Replace(n.template)
	if len(topic) > longestTopic {
		return "", fault.Settings("the topic name for %s would have %d characters, and Kafka allows %d", table, len(topic), longestTopic).
			Fix("shorten LSNFLOW_TOPIC, or list the table in LSNFLOW_EXCLUDE_TABLES")
	}
	return topic, nil
}

var (
	outsideTopic = regexp.MustCompile(`[^A-Za-z0-9._-]`)
	// needsEscape also finds the dot, which parts names, and an underscore that would read as the start of an escape.
	needsEscape = regexp.MustCompile(`[^A-Za-z0-9_-]|_x[0-9A-F]{4}`)
)

// escapeReversibly writes a character as _xHHHH_, as SQL Server does in XML names.
func escapeReversibly(name string) string {
	return needsEscape.ReplaceAllStringFunc(name, func(found string) string {
		runes := []rune(found)
		return fmt.Sprintf("_x%04X_%s", runes[0], string(runes[1:]))
	})
}

// TopicClaims finds topics that would serve two purposes.
type TopicClaims map[string]string

// Claims starts with the pipeline's own topics.
func (p Pipeline) Claims() TopicClaims {
	claims := TopicClaims{}
	for _, topic := range p.OwnTopics() {
		_ = claims.Add(topic, "lsnflow's own records")
	}
	return claims
}

// Add claims a topic. Kafka takes names that differ only in dots and underscores to collide.
func (c TopicClaims) Add(topic, owner string) error {
	folded := strings.ReplaceAll(topic, "_", ".")
	if other, taken := c[folded]; taken {
		return fault.Settings("%s and %s would share topic %s", other, owner, topic).
			Fix("change LSNFLOW_TOPIC, or list one in LSNFLOW_EXCLUDE_TABLES")
	}
	c[folded] = owner
	return nil
}
