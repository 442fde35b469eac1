// Package defaults holds the values that the command's settings and the producer's Config both fall back on.
package defaults

import "time"

// Each is the default of the setting of its name.
const (
	TopicPartitions = 1
	MaxEventBytes   = 8 << 20
	PollInterval    = 100 * time.Millisecond
	LoadChunkRows   = 10_000
	LoadReaders     = 2
	CutEvents       = 50_000
)

// MostLoadReaders bounds the memory that their chunks take.
const MostLoadReaders = 16
