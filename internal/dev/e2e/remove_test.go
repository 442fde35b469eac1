package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func TestRemoveListsThenDeletesAndThePipelineStartsAfresh(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		p.create("T", "id int PRIMARY KEY", "1", "2")
		p.sync()
		p.with("TOPIC=no topic").producerRefuses("LSNFLOW_TOPIC")
		name, topic := p.controlTopics(), p.tableState("T").Topic.Name
		owned := []string{topic + "\n", topic + "-key", topic + "-value", name.ConsumerGroup(""), "lsnflow_offsets: 3"}
		owned = append(owned, name.OwnTopics()...)

		p.run(0, "remove").expectOutput(owned...).expectOutput("Nothing was deleted")
		p.run(0, "remove", "--yes").expectOutput(owned...).expectOutput("is removed")
		p.run(0, "remove", "--yes").expectOutput("nothing to remove").expectNoOutput("Left alone")
		p.expect("T", "1", "2")

		p.exec("DELETE dbo.T WHERE id = 1")
		p.publish()
		p.consumerStops("--rebuild")
		p.rebuildTables("dbo.T")
		p.expect("T", "2")
	})
}

func TestRemoveRefusesWhileAWorkerRuns(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY", "1")
	stop := p.startProducer()
	p.awaitRecords("T", 1)
	p.run(3, "remove", "--yes").expectMessage("is running", p.controlTopics().ProducerID())
	stop()

	other := p.with("DEST_URL="+testenv.SQLite(t), "CONSISTENCY=key")
	other.startConsumer()
	other.await("T", "1")
	p.run(3, "remove", "--yes").expectOutput("Other destinations").expectMessage("is running", p.controlTopics().ConsumerGroup(""))
	p.sync()
	p.expect("T", "1")
}

func TestRemoveLeavesWhatAnotherPipelineUses(t *testing.T) {
	t.Parallel()
	p, _ := newEmbedded(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY", "1")
	p.create("Idle", "id int PRIMARY KEY")
	p.create("Taken", "id int PRIMARY KEY", "1")
	name := p.settings().Pipeline
	p.set("TOPIC=" + name + ".{table}")
	p.sync()
	p.dropTopic(name + ".Taken")

	// The neighbour's topics and groups all begin with the pipeline's name, and it shares the template and the destination.
	neighbour := p.with("PIPELINE="+p.controlTopics().ConsumerGroup("x"), "EXCLUDE_TABLES=dbo.T", "DEST_TABLE=n_{table}")
	neighbour.sync()
	before := neighbour.run(0, "remove").stdout.String()
	p.run(0, "remove", "--yes").expectOutput(name+".T-value", name+".Idle and its subjects", name+".Taken and its subjects")
	after := neighbour.run(0, "remove").stdout.String()
	for line := range strings.Lines(before) {
		if !strings.Contains(after, line) && !strings.Contains(line, "Idle and its subjects") {
			t.Errorf("the neighbour has lost %q", line)
		}
	}
	p.insert("Idle", "1")
	p.insert("Taken", "2")
	neighbour.sync()
	neighbour.run(0, "verify").expectOutput("Total: 2 tables (2 equal), 3 rows")
}

func TestRemoveLeavesTheBookkeepingOfANamesakeInAnotherCluster(t *testing.T) {
	t.Parallel()
	p, _ := newEmbedded(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY", "1")
	p.sync()
	namesake, _ := newEmbedded(t, p.settings().DestURL)
	namesake.set("PIPELINE=" + p.settings().Pipeline)
	namesake.create("T", "id int PRIMARY KEY", "7")
	namesake.publish()
	namesake.run(0, "remove", "--yes").expectOutput("is removed", `DELETE FROM "lsnflow_checkpoint"`)
	p.insert("T", "2")
	p.sync()
	p.expect("T", "1", "2")
}

func TestRemoveSaysWhatIsForgottenAndGoesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY, v int, ssn varchar(9), card varchar(9)", "1, 1, 'a', 'b'")
	p.create("Hidden", "id int PRIMARY KEY")
	p = p.ruled("redact: {ssn: drop, card: blank}, destination: {mode: history}")
	p.set("EXCLUDE_TABLES=dbo.Hidden")
	p.sync()
	p.exec("UPDATE dbo.T SET v = 2")
	p.publish()
	topic := p.tableState("T").Topic.Name

	var down atomic.Bool
	servers.Registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fails := down.Load() && r.Method == http.MethodDelete
		if fails {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return fails
	})
	down.Store(true)
	p.run(1, "remove", "--yes").
		expectOutput("dbo.T withholds ssn", "dbo.T redacts card", "dbo.Hidden is withheld whole", "only copy of their past", "not applied all events of dbo.T").
		expectMessage("not finished")
	down.Store(false)
	p.run(0, "remove", "--yes").expectOutput(topic+"-key", "is removed").expectNoOutput(topic + "\n")
	p.run(0, "remove").expectOutput("nothing to remove")

	p.exec("UPDATE dbo.T SET v = 3")
	p.publish()
	p.rebuildTables("dbo.T")
	if got, err := p.query("T", "SELECT _version, v FROM {table} ORDER BY 1"); err != nil || strings.Join(got, " ") != "1|1 2|3" {
		t.Errorf("the past is %q, %v", got, err)
	}
}
