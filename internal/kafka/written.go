package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxTimestampVersion is the first version of ListOffsets that finds a partition's newest record. An older broker takes
// the same request for one about the oldest.
const maxTimestampVersion = 7

// LastWritten returns the newest timestamp in each topic, and fetches no record. It leaves out a topic that is empty or
// gone, and all of them before Kafka 3.0.
func (c *Cluster) LastWritten(ctx context.Context, topics ...string) (map[string]time.Time, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	brokers, err := c.admin.ApiVersions(ctx)
	if err != nil {
		return nil, Explain("ask the brokers for their versions", err)
	}
	for _, broker := range brokers {
		if version, _ := broker.KeyMaxVersion(kmsg.ListOffsets.Int16()); broker.Err == nil && version < maxTimestampVersion {
			return nil, nil
		}
	}
	listed, err := c.admin.ListMaxTimestampOffsets(ctx, topics...)
	newest := map[string]time.Time{}
	for topic, partitions := range listed {
		for _, found := range partitions {
			if at := time.UnixMilli(found.Timestamp); found.Err == nil && found.Timestamp > 0 && at.After(newest[topic]) {
				newest[topic] = at
			}
		}
	}
	return newest, Explain("list the topics' newest records", err)
}
