package e2e

import (
	"errors"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

const equalToSource = "equal to the source at that LSN\n"

func TestStatusNamesADamagedTableThatNoConsumerHasSeen(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		for _, table := range []string{"Dropped", "Emptied", "Intact"} {
			p.create(table, "id int PRIMARY KEY, FullName int", "1, 1")
		}
		p.sync()
		// Other names than the consumer's are no damage.
		p.with("DEST_TABLE=other_{table}", "DEST_CASE=snake").run(0, "status").expectOutput(equalToSource)

		p.execAtDestination("Dropped", "DROP TABLE {table}")
		p.execAtDestination("Emptied", "DELETE FROM {table}")
		shown := p.run(3, "status")
		shown.expectOutput("not consistent, after a change at the destination to dbo.Dropped, dbo.Emptied\n").expectNoOutput("equal", "No stall")
		if outputAs[statusOutput](p.run(3, "status", "--json")).Destination.Consistent {
			t.Error("the JSON calls the destination consistent")
		}
		p.run(0, "consume", "--once", "--rebuild", "dbo.Dropped,dbo.Emptied")
		p.run(0, "status").expectOutput(equalToSource)
	})
}

func TestAStopIsNotOverWhileItsTableIsLeftOut(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("a", "id int PRIMARY KEY", "1")
	p.create("b", "id int PRIMARY KEY", "1")
	p.execAtDestination("b", "CREATE TABLE {table} (id INTEGER PRIMARY KEY CONSTRAINT small_only CHECK (id < 5))")
	p.sync()
	p.insert("b", "9")
	p.publish()
	p.consumerStops("small_only")

	partial := p.with("TABLES=dbo.a")
	partial.run(0, "consume", "--once")
	p.run(0, "status").expectOutput("apart from dbo.b\n", "does not apply these tables: dbo.b\n", "STOPPED").expectNoOutput("has run well")
	partial.run(0, "status").expectOutput(equalToSource, "has run well")

	p.with("ON_REJECT=park").sync()
	p.run(0, "status").expectOutput("has run well").expectNoOutput("does not apply")
}

func TestADifferenceStandsUntilVerifyFindsTheTableEqual(t *testing.T) {
	t.Parallel()
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			onEachDestination(t, func(_ *testing.T, p *pipeline) {
				p.set("CONSISTENCY=" + consistency)
				p.create("t", "id int PRIMARY KEY", "1", "2")
				p.sync()
				p.execAtDestination("t", "DELETE FROM {table} WHERE id = 2")
				p.run(3, "verify")
				p.expectConsistent(false)
				p.run(0, "status").expectOutput("dbo.t is unproven", "verify dbo.t --repair").expectNoOutput(equalToSource)

				p.run(0, "verify", "--repair")
				p.sync()
				p.expectConsistent(false)
				p.run(0, "verify").expectOutput("proved")
				p.expectConsistent(consistency == "transaction")
				p.run(0, "status").expectNoOutput("unproven")
			})
		})
	}
}

func TestStatusSaysWhenNoConsumerIsRunning(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("t", "id int PRIMARY KEY", "1")
	p.sync()
	p.run(0, "status", "--max-lag", "1h").expectOutput("No consumer is running")

	type output struct {
		Destination struct {
			Running bool `json:"consumer_running"`
		}
	}
	defer p.startConsumer()()
	p.eventually(func() error {
		if !outputAs[output](p.run(0, "status", "--json")).Destination.Running {
			return errors.New("status sees no consumer")
		}
		return nil
	})
	p.run(0, "status").expectNoOutput("No consumer")
}

func TestDoctorRefusesPositionsInARemovedPipelinesTopics(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("t", "id int PRIMARY KEY", "1")
	p.sync()
	p.with("DEST_URL="+testenv.SQLite(t)).run(0, "remove", "--yes")
	p.publish()
	p.run(3, "status").expectMessage("was re-created")
	p.run(3, "doctor").expectOutput("was re-created", "consume --rebuild dbo.t")
	p.run(0, "consume", "--once", "--rebuild", "dbo.t")
	p.run(0, "doctor").expectOutput("present topics")
}
