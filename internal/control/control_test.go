package control

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

var (
	orders = schema.TableName{Schema: "dbo", Name: "Orders"}
	moment = time.Date(2026, 1, 5, 9, 0, 0, 3e6, time.UTC)

	sampleCut = Cut{
		Epoch: 1, Number: 7, LSN: schema.LSN{9: 1}, SourceTime: moment, Whole: true, Generation: 2,
		Loading: []schema.TableName{orders}, Parked: []schema.TableName{orders}, Offsets: []PartitionEnd{{Topic: "t", Partition: 1, Next: 40}},
	}
	sampleCheckpoint = Checkpoint{
		Database: "shop", Lineage: "a/b", Epoch: 1, Cut: 7, Generation: 2,
		Progress: source.Progress{LSN: schema.LSN{9: 1}, Clock: moment, SourceTime: moment, Window: &source.Window{
			First: schema.LSN{9: 2}, Last: schema.LSN{9: 3}, Clock: moment, Table: orders,
			Position: source.Position{LSN: schema.LSN{9: 2}, Command: 4, Seqval: schema.LSN{9: 5}, Operation: 2},
		}},
		CutsTopicID: "c", CutsOffset: 12, CommandsTopicID: "d", ResyncOffset: 3, RepublishOffset: 2,
	}
	sampleTable = Table{
		Name: orders, SourceID: 5, Phase: Loading, Topic: kafka.Topic{Name: "t", ID: "e", Partitions: 2},
		Cursor: source.Cursor{
			Recording: source.Pin{Name: "dbo_Orders", ID: 6, Created: moment, Start: schema.LSN{9: 1}},
			Successor: &source.Pin{Name: "dbo_Orders_2", ID: 7, Created: moment, Start: schema.LSN{9: 9}},
		},
		KeySchemaID: 1, ValueSchemaID: 2, Begin: []int64{0, 1}, LoadBegin: []int64{2, 3}, End: []int64{4, 40},
		LoadAfter: Key{"7"}, LoadedRows: 7, EstimatedRows: 9, LoadStarted: moment, Sweep: []int64{0, 0}, Parked: []Key{{"3"}},
	}
	sampleResync    = Command{Resync: &Resync{Tables: []string{"dbo.*"}, AcceptLoss: true}}
	sampleRepublish = Command{Republish: &Republish{orders, []Key{{"1"}, {"2"}}}}
)

// storedRecords returns the samples of a format. Its file never changes: releases have stored their like.
func storedRecords(t testing.TB, format string) [][]byte {
	data, err := os.ReadFile("testdata/" + format + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var records [][]byte
	for line := range strings.Lines(string(data)) {
		records = append(records, []byte(strings.TrimSpace(line)))
	}
	return records
}

func expectDecoded[T interface{ valid() bool }](t *testing.T, stored []byte, want T) {
	t.Helper()
	for _, data := range [][]byte{stored, encode(want)} {
		if got, err := decode[T](data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", data, got, err)
		}
	}
}

func TestFormat1Opens(t *testing.T) {
	stored := storedRecords(t, "format1")
	expectDecoded(t, stored[0], sampleCut)
	expectDecoded(t, stored[1], sampleCheckpoint)
	expectDecoded(t, stored[2], sampleTable)
	expectDecoded(t, stored[3], sampleResync)
	expectDecoded(t, stored[4], sampleRepublish)
}

func TestANewerFormatAsksForAnUpgrade(t *testing.T) {
	_, err := DecodeCut(&kgo.Record{Value: []byte(`{"version":4,"record":"anything"}`)})
	if !errors.Is(err, fault.ErrNeedsPerson) || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestTopicNames(t *testing.T) {
	for _, c := range []struct {
		mode        schema.Mode
		table, want string
	}{
		{schema.Lossless, "Dim_Customer-2", "p.shop.dbo.Dim_Customer-2"},
		{schema.Lossless, "客户", "p.shop.dbo._x5BA2__x6237_"},
		{schema.Lossless, "a.b c", "p.shop.dbo.a_x002E_b_x0020_c"},
		{schema.Lossless, "a_x002E_b", "p.shop.dbo.a_x005F_x002E_b"},
		{schema.Debezium, "a b", "p.shop.dbo.a_b"},
	} {
		namer, err := Pipeline("p").TopicNamer("", c.mode)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := namer.Topic("shop", schema.TableName{Schema: "dbo", Name: c.table}); got != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.table, got, err, c.want)
		}
	}
}

func TestTopicsThatWouldLoseRecordsAreRefused(t *testing.T) {
	p := Pipeline("p")
	for _, c := range []struct {
		topic  string
		policy kafka.Policy
		fix    string
	}{
		{p.StateTopic(), kafka.Policy{Compacts: true}, ""},
		{p.StateTopic(), kafka.Policy{Compacts: true, Deletes: true}, "cleanup.policy=compact"},
		{p.CutsTopic(), kafka.Policy{Compacts: true}, "cleanup.policy=delete"},
		{"events", kafka.Policy{Deletes: true, Retention: -1, RetentionBytes: -1}, ""},
		{"events", kafka.Policy{Deletes: true, Retention: time.Minute, RetentionBytes: -1}, "retention.ms"},
		{"events", kafka.Policy{Deletes: true, Retention: -1, RetentionBytes: 1 << 30}, "retention.bytes"},
		{"events", kafka.Policy{Compacts: true}, "min.compaction.lag.ms"},
		{"events", kafka.Policy{Compacts: true, CompactionLag: time.Hour, UncleanElection: true}, "unclean"},
	} {
		err := p.CheckTopic(kafka.Topic{Name: c.topic, Partitions: 1}, c.policy)
		if (err == nil) != (c.fix == "") || (err != nil && !strings.Contains(err.Error(), c.fix)) {
			t.Errorf("%s with %+v: got %v, want the fix %q", c.topic, c.policy, err, c.fix)
		}
	}
}

// expectStable checks that what was accepted means the same after it is written again.
func expectStable[T interface{ valid() bool }](t *testing.T, accepted T) {
	t.Helper()
	written := encode(accepted)
	if again, err := decode[T](written); err != nil || string(encode(again)) != string(written) {
		t.Errorf("%s reads back as %+v, %v", written, again, err)
	}
}

func FuzzCutsAndCommands(f *testing.F) {
	for _, record := range storedRecords(f, "format1") {
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if cut, err := DecodeCut(&kgo.Record{Value: data}); err == nil {
			expectStable(t, cut)
		}
		if command, err := DecodeCommand(&kgo.Record{Value: data}); err == nil {
			expectStable(t, command)
		}
	})
}

func FuzzState(f *testing.F) {
	stored := storedRecords(f, "format1")
	f.Add(stored[1], stored[2])
	f.Fuzz(func(t *testing.T, checkpoint, table []byte) {
		var log stateLog
		log.add(&kgo.Record{Key: []byte(tableKeyPrefix + "dbo.Orders"), Value: table})
		log.add(&kgo.Record{Key: []byte(checkpointKey), Value: checkpoint})
		state, err := log.state()
		if err != nil {
			return
		}
		if state.Cut > 0 {
			expectStable(t, state.Checkpoint)
		}
		for _, table := range state.Tables {
			expectStable(t, *table)
			// The workers index these by partition, and make slices of that size.
			if n := int(table.Topic.Partitions); len(table.Begin) != n || len(table.End) != n || len(table.Sweep) > len(table.LoadBegin) {
				t.Errorf("accepted %+v", table)
			}
		}
	})
}
