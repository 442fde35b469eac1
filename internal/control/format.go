package control

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// A record has the lowest version whose readers know all in it that they must not ignore.
const (
	firstVersion = 1
	// ruleVersion is for a record that holds a redaction, a row filter or a table without a key.
	ruleVersion = 2
	// pollingVersion is for one that knows of a polled table.
	pollingVersion = 3
	latestVersion  = pollingVersion
)

// ruleHolder is a record that can need ruleVersion.
type ruleHolder interface{ holdsRule() bool }

// pollingHolder is a record that can need pollingVersion.
type pollingHolder interface{ holdsPolling() bool }

var (
	errNewerFormat = errors.New("a newer lsnflow wrote it")
	errForeign     = errors.New("lsnflow did not write it")
)

// versioned is the JSON object that holds a record.
type versioned[T any] struct {
	Version int `json:"version"`
	Record  T   `json:"record"`
}

func encode[T any](record T) []byte {
	version := firstVersion
	if holder, ok := any(record).(ruleHolder); ok && holder.holdsRule() {
		version = ruleVersion
	}
	if holder, ok := any(record).(pollingHolder); ok && holder.holdsPolling() {
		version = pollingVersion
	}
	data, err := json.Marshal(versioned[T]{version, record})
	if err != nil {
		panic(err) // the records hold nothing that JSON cannot
	}
	return data
}

// decode never quotes its input, which may be anyone's.
func decode[T interface{ valid() bool }](data []byte) (T, error) {
	var holder versioned[T]
	err := json.Unmarshal(data, &holder)
	switch {
	case holder.Version > latestVersion:
		err = fmt.Errorf("%w, in format %d", errNewerFormat, holder.Version)
	case err != nil || holder.Version < firstVersion || !holder.Record.valid():
		err = errForeign
	}
	return holder.Record, err
}

// unreadable explains a record that decode refused. remedy is for one that lsnflow did not write.
func unreadable(record *kgo.Record, err error, remedy string) error {
	if errors.Is(err, errNewerFormat) {
		remedy = "upgrade this worker"
	}
	return fault.New(fault.Format, "cannot read the record at offset %d of topic %s: %w", record.Offset, record.Topic, err).
		Fix("%s", remedy)
}
