package control

import (
	"context"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// keysPerCommand bounds what the producer reads for one command.
	keysPerCommand = 500
	// keyBytesPerCommand keeps a command within a topic's default limit, although JSON can take six bytes for one.
	keyBytesPerCommand = 128 << 10
)

// RepublishCommands splits a request for any number of keys into commands of a safe size.
func RepublishCommands(table schema.TableName, keys []Key) []Command {
	var commands []Command
	for len(keys) > 0 {
		count := keysForOneCommand(keys)
		commands = append(commands, Command{Republish: &Republish{table, keys[:count]}})
		keys = keys[count:]
	}
	return commands
}

// keysForOneCommand returns how many of the first keys fit, and at least one.
func keysForOneCommand(keys []Key) int {
	bytes := 0
	for count, key := range keys {
		bytes += key.Bytes()
		if count == keysPerCommand || count > 0 && bytes > keyBytesPerCommand {
			return count
		}
	}
	return len(keys)
}

// Republisher queues any number of keys for republishing, and holds a bounded part of them.
type Republisher struct {
	pipeline Pipeline
	cluster  *kafka.Cluster
	keys     map[schema.TableName][]Key
	bytes    int
}

// NewRepublisher returns a Republisher, whose last keys only Flush sends.
func (p Pipeline) NewRepublisher(cluster *kafka.Cluster) *Republisher {
	return &Republisher{pipeline: p, cluster: cluster, keys: map[schema.TableName][]Key{}}
}

// Add takes a key, and sends those that wait once they are many.
func (r *Republisher) Add(ctx context.Context, table schema.TableName, key Key) error {
	const heldBytes = 2 << 20
	r.keys[table] = append(r.keys[table], key)
	r.bytes += key.Bytes()
	if r.bytes < heldBytes {
		return nil
	}
	return r.Flush(ctx)
}

// Flush sends the keys that wait.
func (r *Republisher) Flush(ctx context.Context) error {
	var commands []Command
	for table, keys := range r.keys {
		commands = append(commands, RepublishCommands(table, keys)...)
	}
	if len(commands) == 0 {
		return nil
	}
	clear(r.keys)
	r.bytes = 0
	_, err := r.pipeline.Send(ctx, r.cluster, commands...)
	return err
}
