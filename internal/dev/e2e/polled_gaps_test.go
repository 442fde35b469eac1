package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lsnflow/lsnflow/internal/sandbox"
	"github.com/lsnflow/lsnflow/internal/source/polled"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/producer"
)

// triggerObjects returns the names of the trigger on dbo.T and of its log.
func (p *pipeline) triggerObjects() (trigger, log string) {
	p.t.Helper()
	trigger = p.tableState("T").Recording.Name
	log, _ = sqlserver.LogOf(trigger)
	return trigger, "dbo." + log
}

func (p *pipeline) countAtSource(table string) (rows int) {
	p.t.Helper()
	p.must(p.source.QueryRowContext(p.t.Context(), "SELECT COUNT(*) FROM "+table).Scan(&rows))
	return rows
}

func TestADroppedOrDisabledTriggerIsAGap(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{"dropped": "DROP TRIGGER dbo.%s", "disabled": "ALTER TABLE dbo.T DISABLE TRIGGER %s"} {
		for _, seen := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/seen=%t", name, seen), func(t *testing.T) {
				t.Parallel()
				p := newPolled(t, byTrigger)
				trigger, _ := p.triggerObjects()
				p.exec(fmt.Sprintf(statement, trigger), "DELETE dbo.T WHERE id = 1")
				if seen {
					p.producerStops("gap in", "lsnflow enable")
				}
				p.run(0, "enable", "dbo.T")
				p.expectGapUntilResync("trigger")
				p.expect("T", "2|0", "3|0")
			})
		}
	}
}

func TestAGapOutlastsATriggerThatIsEnabledAgain(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTrigger, "every: 20ms")
	trigger, _ := p.triggerObjects()
	stopped := make(chan error, 1)
	config := p.producerConfig()
	go func() {
		_, err := producer.Run(t.Context(), config)
		stopped <- err
	}()
	p.exec("INSERT dbo.T VALUES (4, 4)")
	p.awaitRecords("T", 4)
	p.exec("ALTER TABLE dbo.T DISABLE TRIGGER "+trigger, "DELETE dbo.T WHERE id = 1")
	p.needsPerson(<-stopped, "gap in")

	p.exec("ALTER TABLE dbo.T ENABLE TRIGGER " + trigger)
	p.expectGapUntilResync("trigger")
	p.expect("T", "2|0", "3|0", "4|4")
}

func TestPruningKeepsWhatIsUnreadOrYoungAndAnotherPipelineNoticesIt(t *testing.T) {
	t.Parallel()
	p, server := newPolledOnStandIn(t, byTrigger)
	slow := p.with("PIPELINE=" + p.settings().Pipeline + ".slow")
	slow.publish()
	_, log := p.triggerObjects()
	p.insert("T", idRows("%d, 0", 10, 2500)...)
	p.publish()
	if entries := p.countAtSource(log); entries != 2492 {
		t.Fatalf("the log has %d entries, want all 2492", entries)
	}

	p.exec("INSERT dbo.T VALUES (4, 4)")
	server.SetClock(time.Now().UTC().Add(polled.LogRetention + time.Minute))
	p.exec("INSERT dbo.T VALUES (5, 5)")
	p.sync()
	p.sync()
	if entries := p.countAtSource(log); entries != 2 {
		t.Errorf("the log has %d entries, want the young one and the one before it", entries)
	}
	p.expect("T", append(idRows("%d|0", 10, 2500), "1|0", "2|0", "3|0", "4|4", "5|5")...)
	slow.producerStops("gap in", "removed from its trigger's log")
}

func TestAnEmptiedLogIsAGap(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTrigger)
	_, log := p.triggerObjects()
	p.exec("DELETE dbo.T WHERE id = 1", "DELETE "+log)
	p.producerStops("emptied", "lsnflow enable")
	p.run(0, "enable", "dbo.T")
	p.expectGapUntilResync("trigger")
	p.expect("T", "2|0", "3|0")
}

func TestExpiredChangeTrackingIsAGapUnlessTheProducerKeptUp(t *testing.T) {
	t.Parallel()
	p, server := newPolledOnStandIn(t, byTracking)
	p.exec("CREATE TABLE dbo.Other (id int PRIMARY KEY)", "ALTER TABLE dbo.Other ENABLE CHANGE_TRACKING", "INSERT dbo.Other VALUES (1)")
	p.sync()
	server.SetClock(time.Now().UTC().AddDate(0, 0, 10))
	p.exec("DELETE dbo.T WHERE id = 1")
	p.sync()

	p.exec("DELETE dbo.T WHERE id = 2")
	server.SetClock(time.Now().UTC().AddDate(0, 0, 20))
	p.expectGapUntilResync("cleanup")
	p.expect("T", "3|0")
}

func TestChangeTrackingThatWasOffForAWhileLosesNothing(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTracking)
	off := func(statement string) {
		p.exec("ALTER TABLE dbo.T DISABLE CHANGE_TRACKING", statement, "ALTER TABLE dbo.T ENABLE CHANGE_TRACKING")
	}
	// Before the database's first version, only the table's date shows it.
	off("DELETE dbo.T WHERE id = 1")
	p.sync()
	p.expect("T", "2|0", "3|0")

	p.exec("INSERT dbo.T VALUES (4, 4)")
	p.sync()
	off("DELETE dbo.T WHERE id = 2")
	p.expectGapUntilResync("turned off")
	p.expect("T", "3|0", "4|4")
}

func TestARestoreIsAGapEvenOnceItsVersionsHaveCaughtUp(t *testing.T) {
	eachPolling(t, pollings, func(t *testing.T, method polling) {
		p, server := newPolledOnStandIn(t, method)
		backup, err := server.Backup(sandbox.Database)
		p.must(err)
		p.exec("INSERT dbo.T (id, v) VALUES (4, 4)")
		p.sync()
		p.must(server.Restore(backup))
		p.exec("INSERT dbo.T (id, v) VALUES (5, 5)", "INSERT dbo.T (id, v) VALUES (6, 6)")
		p.expectGapUntilResync("restored")
		p.expect("T", "1|0", "2|0", "3|0", "5|5", "6|6")
	})
}

func TestOnGapResyncHealsAPolledTableUnderARunningProducer(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTracking, "every: 20ms")
	p.with("ON_GAP=resync").startProducer()
	p.startConsumer()
	p.exec("INSERT dbo.T VALUES (4, 4)")
	p.await("T", "1|0", "2|0", "3|0", "4|4")
	p.exec("TRUNCATE TABLE dbo.T", "INSERT dbo.T VALUES (5, 5)")
	p.await("T", "5|5")
}

func TestAPurgedTopicIsAGapForTheHashesThatComeFromIt(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byComparison)
	record := p.tableState("T")
	var purge kadm.Offsets
	for partition, end := range record.End {
		purge.Add(kadm.Offset{Topic: record.Topic.Name, Partition: int32(partition), At: end})
	}
	// The brokers purge only a topic that may delete, and learn of that in their own time.
	admin := kadm.NewClient(p.brokerClient())
	_, err := admin.AlterTopicConfigs(t.Context(),
		[]kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact,delete")}, {Name: "retention.ms", Value: new("-1")}}, record.Topic.Name)
	p.must(err)
	p.eventually(func() error {
		purged, err := admin.DeleteRecords(t.Context(), purge)
		return errors.Join(err, purged.Error())
	})
	p.exec("DELETE dbo.T WHERE id = 1")
	p.expectGapUntilResync("has lost the records of 3 rows")
	p.expect("T", "2|0", "3|0")
}
