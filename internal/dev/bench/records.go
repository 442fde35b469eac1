package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// fields is a record by paths: those of its value, "key" for the key's bytes without the schema id, and "header.NAME".
// The first record to use a schema also has that, under "schema.key" or "schema.value".
type fields map[string]any

// topicReader reads a topic as any other consumer would, with goavro and the registered schemas.
type topicReader struct {
	topic    string
	end      int64
	registry *kafka.Registry
	tail     *kafka.Tail
	codecs   map[int]*goavro.Codec
}

// endOf returns the offset after a topic's last record. It is not positive while there is none, or no topic.
func (l *lab) endOf(ctx context.Context, topic string) (int64, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(l.brokers, ",")...))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	end, _ := ends.Lookup(topic, 0)
	return end.Offset, err
}

func (l *lab) readTopic(ctx context.Context, cluster *kafka.Cluster, topic string) (r *topicReader, err error) {
	r = &topicReader{topic: topic, registry: cluster.Registry, codecs: map[int]*goavro.Codec{}}
	if r.end, err = l.endOf(ctx, topic); err != nil {
		return nil, err
	}
	if r.end <= 0 {
		return nil, fmt.Errorf("topic %s has no records", topic)
	}
	r.tail, err = cluster.Tail(ctx, topic, 0, 0)
	return r, err
}

// next returns nil at the topic's end.
func (r *topicReader) next(ctx context.Context) (fields, error) {
	const frameSize = 5
	record, err := r.tail.Before(ctx, r.end)
	if record == nil || err != nil {
		return nil, err
	}
	found := fields{"key": record.Key[frameSize:]}
	for _, header := range record.Headers {
		found["header."+header.Key] = string(header.Value)
	}
	if _, err := r.codecOf(ctx, record.Key, found, "schema.key"); err != nil || record.Value == nil {
		return found, err
	}
	codec, err := r.codecOf(ctx, record.Value, found, "schema.value")
	if err != nil {
		return nil, err
	}
	native, _, err := codec.NativeFromBinary(record.Value[frameSize:])
	found.addValue("", native)
	return found, err
}

// codecOf adds a schema that is new to the fields, without the topic's name.
func (r *topicReader) codecOf(ctx context.Context, framed []byte, found fields, path string) (*goavro.Codec, error) {
	id, err := schema.SchemaID(framed)
	if err != nil || r.codecs[id] != nil {
		return r.codecs[id], err
	}
	text, err := r.registry.Schema(ctx, id)
	if err != nil {
		return nil, err
	}
	var tree any
	if err := json.Unmarshal([]byte(strings.ReplaceAll(text, r.topic, "TOPIC")), &tree); err != nil {
		return nil, err
	}
	found.addSchema(path, tree)
	// Without logical types a decimal is compared by its bytes, and goavro accepts its default.
	r.codecs[id], err = goavro.NewCodec(strings.ReplaceAll(text, `"logicalType"`, `"unused"`))
	return r.codecs[id], err
}

// addValue leaves out the names of unions' branches, as an image's holds the topic.
func (f fields) addValue(path string, native any) {
	record, isRecord := native.(map[string]any)
	if !isRecord {
		f[path] = native
	}
	for name, value := range record {
		if len(record) == 1 {
			f.addValue(path, value)
		} else {
			f.addValue(strings.TrimPrefix(path+"."+name, "."), value)
		}
	}
}

// addSchema gives each attribute of a type or a field a path that ends in /ATTRIBUTE. A union is its one type, with
// the place of null as /null_branch, and a record lists its fields' names in /fields.
func (f fields) addSchema(path string, node any) {
	switch node := node.(type) {
	case string:
		f[path+"/type"] = strings.TrimPrefix(node, "TOPIC.")
	case []any:
		for i, branch := range node {
			if branch == "null" {
				f[path+"/null_branch"] = i
			} else {
				f.addSchema(path, branch)
			}
		}
	case map[string]any:
		for attribute, value := range node {
			switch attribute {
			case "type":
				f.addSchema(path, value)
			case "fields":
				f.addRecordFields(path, value)
			default:
				f[path+"/"+attribute] = value
			}
		}
	}
}

func (f fields) addRecordFields(path string, list any) {
	var names []string
	members, _ := list.([]any)
	for _, member := range members {
		field, _ := member.(map[string]any)
		name, _ := field["name"].(string)
		names = append(names, name)
		delete(field, "name")
		f.addSchema(path+"."+name, field)
	}
	f[path+"/fields"] = strings.Join(names, " ")
}
