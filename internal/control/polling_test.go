package control

import (
	"bytes"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

func TestFormat3Opens(t *testing.T) {
	stored, at := storedRecords(t, "format3"), time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	table := Table{Name: orders, SourceID: 5, Phase: Polled, Topic: kafka.Topic{Name: "t", ID: "e", Partitions: 1}, Begin: []int64{0}, End: []int64{4}}
	table.Polling = &source.Polling{
		Capture:  rules.Capture{Method: rules.Column, Column: "modified", Every: time.Second, CompareEvery: time.Hour, Overlap: time.Minute, MaxRows: 9},
		PolledAt: at, ComparedAt: at, Comparison: &source.Comparison{Started: at, Sweep: []int64{1}, SweepEnd: []int64{4}}, Rows: 2,
		Watermark: source.Watermark{
			Mark: 7, Tracking: source.Tracking{Began: 3, HadRows: true, Modified: at},
			Overlap: source.Overlap{Latest: 9, Pending: 8, PendingSince: at, Began: at, UTCOffset: time.Hour, HeldUntil: at},
		},
	}
	expectVersion(t, 3, stored[0], table)
	expectVersion(t, 3, stored[1], Cut{Epoch: 1, Number: 2, Whole: true, Polled: []schema.TableName{orders}})
	expectVersion(t, 3, stored[2], Checkpoint{Epoch: 1, Cut: 2, Unlogged: true})
}

func TestAPolledTableThatContradictsItselfIsRefused(t *testing.T) {
	for was, is := range map[string]string{
		`"phase":"polled"`:  `"phase":"streaming"`,
		`"method":"column"`: `"method":"guess"`,
		`"polling":`:        `"other":`,
		`"sweep_end":[4]`:   `"sweep_end":[4,4]`,
	} {
		if _, err := decode[Table](bytes.Replace(storedRecords(t, "format3")[0], []byte(was), []byte(is), 1)); err == nil {
			t.Errorf("a record with %s opens", is)
		}
	}
}
