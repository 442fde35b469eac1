package consumer

import (
	"slices"
	"testing"

	"github.com/lsnflow/lsnflow/internal/kafka"
)

func TestAPartitionsShareOfAFetchFollowsWhatTheStreamsLack(t *testing.T) {
	for _, c := range []struct {
		streams int
		each    stream
		want    int32
	}{
		{1, stream{}, kafka.PartitionFetchBytes},
		{2, stream{target: 25_000, valueBytes: 300}, kafka.PartitionFetchBytes},
		{200, stream{next: 1000, target: 1100, valueBytes: 300}, 30_000},
		{16, stream{target: 1, valueBytes: 300}, kafka.FetchBytes / 16},
	} {
		if got := shareOfFetch(slices.Repeat([]*stream{&c.each}, c.streams)); got != c.want {
			t.Errorf("%d streams like %+v got %d bytes each, want %d", c.streams, c.each, got, c.want)
		}
	}
}
