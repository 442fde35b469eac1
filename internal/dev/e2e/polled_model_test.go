package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/schema"
)

// Each method meets each kind of key, and the destinations take turns.
func TestRandomChangesLeaveAPolledTableEqualToTheModel(t *testing.T) {
	t.Parallel()
	destinations := []func(testing.TB) string{testenv.SQLite, testenv.SQLServer, testenv.Postgres}
	for i, method := range pollings {
		for j, kind := range keyKinds {
			t.Run(method.name+"/"+kind.name, func(t *testing.T) {
				t.Parallel()
				t.Logf("-seed %d", *seed)
				p := newPipelineFrom(t, testenv.SQLServer(t), destinations[(i+j)%len(destinations)](t))
				p.allowStringKeys()
				m := newModel(kind, i*len(keyKinds)+j)
				m.touch = method.touch
				pollModel(p, m, method)
			})
		}
	}
}

func pollModel(p *pipeline, m *model, method polling) {
	change := func(transactions int) {
		for range transactions {
			p.exec(m.transaction())
			time.Sleep(5 * time.Millisecond) // lets chunks and polls fall between the transactions
		}
	}
	p.createPolled(method, m.definition())
	var inserts []string
	for _, slot := range m.random.Perm(slots)[:slots/2] {
		inserts = append(inserts, m.insert(slot))
	}
	p.exec(strings.Join(inserts, "; "))

	// A method that names every key must do without the comparison, which would hide its mistakes.
	namesEveryKey := method == byTrigger || method == byTracking && m.kind.name != "string"
	options := []string{"every: 20ms"}
	if namesEveryKey {
		options = append(options, "compare_every: never")
	} else if method != byComparison {
		options = append(options, "compare_every: 200ms")
	}
	p.pollBy(method, options...)
	p.run(0, "enable", "dbo.T")
	p.set("LOAD_CHUNK_ROWS=17")

	stopProducer := p.with("LOAD_ROWS_PER_SECOND=7").startProducer()
	p.awaitRecords("T", 1)
	stopConsumer := p.startConsumer()
	change(15)
	stopProducer()
	for range 3 {
		change(5)
		stopProducer = p.startProducer()
		change(20)
		stopProducer()
	}
	stopProducer = p.startProducer()
	change(20)
	p.await("T", m.texts()...)
	stopProducer()
	stopConsumer()

	// A comparison that the stop has cut short ends here, so the next one begins after the last changes.
	p.publish()
	change(20)
	if namesEveryKey {
		p.sync()
	} else {
		p.syncComparing(method)
	}
	p.expect("T", m.texts()...)

	// Any other reader of the topic must reach the same rows. With hashes, it never gets a change that says nothing.
	latest := map[string]string{}
	for _, e := range p.events("T") {
		misnamed := e.op != schema.OpRead && (e.after == latest[e.key] || (e.op == schema.OpCreate) != (latest[e.key] == ""))
		if misnamed && !namesEveryKey {
			p.t.Errorf("%s follows %q", e, latest[e.key])
		}
		latest[e.key] = e.after
	}
	var replayed []string
	for _, row := range latest {
		if row != "" {
			replayed = append(replayed, row)
		}
	}
	p.expect("T", replayed...)
}
