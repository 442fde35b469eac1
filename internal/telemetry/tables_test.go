package telemetry

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

func TestEachTableHasItsOwnLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := func(name string) schema.TableName { return schema.TableName{Schema: "dbo", Name: name} }
		ago := func(seconds time.Duration) time.Time { return time.Now().Add(-seconds * time.Second) }
		expect := func(r *Recorder, want map[string]float64) {
			t.Helper()
			families, err := r.registry().Gather()
			got := map[string]float64{}
			for _, family := range families {
				for _, metric := range family.GetMetric() {
					if labels := metric.GetLabel(); family.GetName() == "lsnflow_table_lag_seconds" {
						got[labels[len(labels)-1].GetValue()] = metric.GetGauge().GetValue()
					}
				}
			}
			if err != nil || !maps.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		}

		producer := NewRecorder(Producer, "p")
		producer.SetBacklog(&Backlog{Age: 7 * time.Second})
		producer.Published(Publication{Streaming: []schema.TableName{table("logged")}, Polls: []Polls{
			{PolledTable: PolledTable{Name: table("late")}, Poll: Recurring{ago(9), time.Second}, Comparison: Recurring{ago(90), time.Hour}},
			{PolledTable: PolledTable{Name: table("compared")}, Comparison: Recurring{ago(90), time.Hour}},
			{PolledTable: PolledTable{Name: table("loading")}},
		}})
		expect(producer, map[string]float64{"logged": 7, "late": 8, "compared": 0})

		consumer, applied := NewRecorder(Consumer, "p"), TablesApplied{}
		for _, upTo := range []time.Time{ago(2), ago(30), {}} {
			applied.Note(table("held"), upTo)
		}
		applied.Note(table("free"), ago(2))
		consumer.SetTablesApplied(applied)
		time.Sleep(time.Second)
		expect(consumer, map[string]float64{"held": 31, "free": 3})
		consumer.SetActive(false)
		expect(consumer, nil)
	})
}
