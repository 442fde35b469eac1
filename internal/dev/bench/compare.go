package main

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/lsnflow/lsnflow/internal/kafka"
)

// ownFields name the writer or the time of writing, so they differ between any two producers.
var ownFields = []string{"ts_ms", "ts_us", "ts_ns", "source.version", "source.name"}

// absent stands for a path that only the other side has.
type absent struct{}

func (absent) String() string { return "nothing" }

// mismatch is a path at which two records differ, with its value in each.
type mismatch struct {
	path         string
	ours, theirs any
	// ourRecord and theirRecord have the other paths.
	ourRecord, theirRecord fields
}

func (m mismatch) String() string {
	return fmt.Sprintf("lsnflow has %.80q, and Debezium %.80q", fmt.Sprint(m.ours), fmt.Sprint(m.theirs))
}

// compareTopics reads two topics of one partition to their ends, and calls visit with what differs in each pair of records.
func (t *trial) compareTopics(ctx context.Context, ours, theirs string, visit func([]mismatch)) (records int, err error) {
	cluster, err := kafka.Connect(ctx, kafka.Config{Brokers: strings.Split(t.brokers, ","), RegistryURL: t.Registry})
	if err != nil {
		return 0, err
	}
	defer cluster.Close()
	var readers [2]*topicReader
	for i, topic := range []string{ours, theirs} {
		if readers[i], err = t.readTopic(ctx, cluster, topic); err != nil {
			return 0, err
		}
		defer readers[i].tail.Close()
	}
	for ; ; records++ {
		var pair [2]fields
		for i, reader := range readers {
			if pair[i], err = reader.next(ctx); err != nil {
				return 0, err
			}
		}
		switch {
		case pair[0] == nil && pair[1] == nil:
			return records, nil
		case pair[0] == nil:
			return 0, fmt.Errorf("lsnflow's topic ends after %d records, and Debezium's has more", records)
		case pair[1] == nil:
			return 0, fmt.Errorf("lsnflow's topic goes on after Debezium's %d records", records)
		}
		visit(mismatches(pair[0], pair[1]))
	}
}

func mismatches(ours, theirs fields) (found []mismatch) {
	for path, value := range ours {
		if other, has := theirs[path]; !has {
			found = append(found, mismatch{path, value, absent{}, ours, theirs})
		} else if !reflect.DeepEqual(value, other) {
			found = append(found, mismatch{path, value, other, ours, theirs})
		}
	}
	for path, value := range theirs {
		if _, has := ours[path]; !has {
			found = append(found, mismatch{path, absent{}, value, ours, theirs})
		}
	}
	return found
}
