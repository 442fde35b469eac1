package browser

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
)

// countedEvents adds up the rate's chart, as the number of events that it stands for.
const countedEvents = `fetch('api/overview').then(r => r.json()).then(({samples}) =>
	String(Math.round(samples.reduce((sum, s, i) => sum + (s.rate ? s.rate * (s.at - samples[i - 1].at) / 1000 : 0), 0))))`

func TestAHealthyPipeline(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	p.create("Customer", "id int PRIMARY KEY, name nvarchar(40) DEFAULT N'secret-default', ssn varchar(20), card varchar(20)",
		"1, N'secret-name', 'secret-ssn', 'secret-card-4242'", "2, N'secret-name', NULL, NULL")
	p.create("Orders", "id int, line int, region varchar(20), PRIMARY KEY (id, line)", "7, 1, 'secret-region'")
	p.exec("CREATE TABLE dbo.Product (id int PRIMARY KEY, price money)", "INSERT dbo.Product VALUES (1, 2)")
	p.useTableFile(`tables:
  - {match: dbo.Customer, redact: {ssn: drop, card: "last:4"}}
  - {match: dbo.Orders, where: {region: secret-region}, destination: {mode: history}}
  - {match: dbo.Product, capture: compare}`)
	p.set("TOPIC_PARTITIONS=3")
	p.startWorkers()
	page := p.serve()
	b := open(t, page)
	b.expect("#verdict", "Healthy")
	b.expect("#flow", "Source", "capturing", "Producer", "lag", "Kafka", "3 tables", "Consumer", "lag", "Destination", "equal to the source")
	b.expect("#tables tbody", "dbo.Customer cdc mirror streaming", "ago", "dbo.Orders cdc history streaming", "dbo.Product compare mirror polled")
	b.expect("#cleanup", "keeps changes for 3d")
	b.expectCount(".problem", 0)

	// The page follows without a reload, and counts neither tombstones nor transaction markers.
	b.press("#tables tbody a", "")
	for i, statement := range []string{
		"INSERT dbo.Customer VALUES (3, N'secret-new', NULL, NULL)", "UPDATE dbo.Customer SET name = N'secret-new' WHERE id = 1", "DELETE dbo.Customer WHERE id = 2",
	} {
		p.exec(statement)
		b.await(countedEvents, fmt.Sprint(i+1), func(count string) bool { return count == fmt.Sprint(i+1) })
	}
	b.expectValue("document.querySelector('#rate path').getBBox().height > 0", "true")
	b.look("healthy")
	light := b.text("getComputedStyle(document.body).backgroundColor")
	b.useScheme("dark")
	b.await("getComputedStyle(document.body).backgroundColor", "a dark page", func(colour string) bool { return colour != light })

	// The link has kept the focus through those refreshes.
	b.press("", kb.Enter)
	b.expect("#table", "dbo.Customer", "Columns", "id key int", "name nvarchar(40) published", "card", "redacted (last:4)", "ssn – withheld",
		"Recent events", "delete 2 ", "update 1 ", "insert 3 ", "read")
	b.look("table")
	b.press("", kb.Escape)
	b.expectValue("document.activeElement.textContent", "dbo.Customer")
	p.expectNowhere(page, []string{"dbo.Customer", "dbo.Orders"}, "secret-", "*4242", sourcePassword(p))
}

func TestALoad(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	rows := make([]string, 1000)
	for i := range rows {
		rows[i] = fmt.Sprint(i)
	}
	p.create("Large", "id int PRIMARY KEY", rows...)
	p.set("LOAD_ROWS_PER_SECOND=4")
	p.inBackground(p.producer(false))
	b := open(t, p.serve())
	b.expect("#tables tbody", "dbo.Large", "loading", "of ~1,000 rows", "left")
	p.inBackground(p.consumer(false))
	b.expect("#flow", "Destination", "not yet consistent")
	b.expect("#verdict", "Loading 1 table")
	first := b.text("String(document.querySelector('.load progress').value)")
	b.expectValue("document.querySelector('.load progress').value > "+first, "true")
	b.look("load")
}

func TestAStoppedWorker(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	p.execAtDestination("CREATE TABLE dbo_T (id INTEGER PRIMARY KEY, v INTEGER CONSTRAINT small_only CHECK (v < 5))")
	p.create("T", "id int PRIMARY KEY, v int", "1, 0", "2, 987654321")
	p.must(p.producer(true)(t.Context()))
	if err := p.consumer(true)(t.Context()); !errors.Is(err, fault.ErrNeedsPerson) {
		t.Fatalf("the consumer ended with %v", err)
	}
	// A producer that was killed leaves no reason, only a cut that grows old.
	p.alterSurveys(func(seen *inspect.Survey) {
		if state := seen.State; state != nil {
			state.PublishedAt, state.Clock = state.PublishedAt.Add(-60*time.Hour), state.Clock.Add(-60*time.Hour)
		}
	})
	page := p.serve()
	b := open(t, page)
	b.expect("#verdict", "Producer stalled, Consumer stopped")
	b.expect("#flow .bad", "Producer", "stalled", "Consumer", "stopped")
	b.expect("#problems", "Stalled at the producer stage", "no cut for 2d12h", "lsnflow produce", "The consumer", "stopped", "[row_refused]", "small_only", "Fix:")
	b.expect("#problems", "Cleanup is near")
	b.expectCount("#cleanup progress.bad", 1)
	b.expectCount("#tables .good", 0)
	b.look("stopped")
	p.expectNowhere(page, []string{"dbo.T"}, "987654321")

	p.alterSurveys(nil)
	p.set("ON_REJECT=park")
	p.startWorkers()
	b.expect("#notes", "has run well since", "small_only")
	b.expect("#verdict", "1 problem")
	b.press("#problems a", kb.Enter)
	b.expect("#table", "Rows are parked", "lsnflow parked --retry", "Parked keys", "2 destination", "small_only")
	b.look("parked")
	p.expectNowhere(page, []string{"dbo.T"}, "987654321")
}

func TestADestinationThatNoConsumerServes(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	p.create("T", "id int PRIMARY KEY", "1")
	p.must(p.producer(true)(t.Context()))
	p.must(p.consumer(true)(t.Context()))
	p.inBackground(p.producer(false))
	b := open(t, p.serve())
	b.expect("#verdict", "No consumer is running")
	b.expect("#flow", "Consumer", "not running")

	p.execAtDestination("DROP TABLE dbo_T")
	b.expect("#verdict", "Destination needs attention")
	b.expect("#flow", "not consistent")
	b.expect("#problems", "was dropped", "lsnflow consume --rebuild dbo.T")
	b.look("damaged")
}

func TestNoTables(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	b := open(t, p.serve())
	b.expect("#verdict", "Producer not started")
	b.expect("#tables", "No table is captured yet", "lsnflow enable")
	b.look("no-tables")

	p.create("First", "id int PRIMARY KEY", "1")
	p.exec("ALTER TABLE dbo.First ADD later int")
	b.expect("#tables tbody", "dbo.First cdc mirror new")
	b.press("#tables tbody a", kb.Enter)
	b.expect("#table", "id key int", "later – uncaptured", "The topic holds no event")
}

func TestAMySQLPipeline(t *testing.T) {
	t.Parallel()
	source := testenv.NewMySQL(t, "mysql")
	p := newPipelineFrom(t, source.URL)
	_, err := source.DB.Exec("CREATE TABLE orders (id bigint unsigned PRIMARY KEY); INSERT orders VALUES (18446744073709551615)")
	p.must(err)
	p.useTableFile("tables: [{match: '*.orders', capture: compare}]")
	p.startWorkers()
	b := open(t, p.serve())
	b.expect("#verdict", "Healthy")
	b.expect("#flow", "Source up", "every table is polled", "Producer")
	b.expect("#cleanup", "Every table is polled")
	b.expect("#tables tbody", ".orders compare mirror polled")
	b.expectValue("/CDC|SQL Server/i.test(document.body.innerText)", "false")
	b.look("mysql")
	b.press("#tables tbody a", kb.Enter)
	b.expect("#table", "is compared every 1h", "id key bigint unsigned", "read 18446744073709551615")
}
