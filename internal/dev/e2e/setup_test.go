package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/inspect/plan"
)

// expectOutput checks that standard output has all the words.
func (c *process) expectOutput(words ...string) *process {
	c.pipeline.t.Helper()
	for _, word := range words {
		if !strings.Contains(c.stdout.String(), word) {
			c.pipeline.t.Errorf("lsnflow %s: the output lacks %q:\n%s", strings.Join(c.Args[1:], " "), word, &c.stdout)
		}
	}
	return c
}

func outputAs[T any](c *process) (result T) {
	c.pipeline.t.Helper()
	c.pipeline.must(json.Unmarshal(c.stdout.Bytes(), &result))
	return result
}

// execScript runs what enable --print wrote, as sqlcmd would.
func (p *pipeline) execScript(script string) {
	p.t.Helper()
	p.exec(regexp.MustCompile(`(?m)^GO\n`).Split(strings.TrimSuffix(script, "GO\n"), -1)...)
}

// asNewLogin returns the pipeline under a login that has no rights at all, and the login's name.
func (p *pipeline) asNewLogin() (*pipeline, string) {
	p.t.Helper()
	const password = "Only-reads-1"
	name := testenv.Name(p.t)
	p.exec(fmt.Sprintf("CREATE LOGIN [%s] WITH PASSWORD = '%s'", name, password))
	p.t.Cleanup(func() { _, _ = p.source.Exec(fmt.Sprintf("DROP LOGIN [%s]", name)) })
	address, err := url.Parse(p.settings().SourceURL)
	p.must(err)
	address.User = url.UserPassword(name, password)
	return p.with("SOURCE_URL=" + address.String()), name
}

func (p *pipeline) expectInstances(want ...string) {
	p.t.Helper()
	rows, err := p.source.QueryContext(p.t.Context(), "SELECT capture_instance FROM cdc.change_tables")
	p.must(err)
	defer rows.Close()
	got, err := canonicalRows(rows)
	p.must(err)
	if slices.Sort(got); !strings.EqualFold(strings.Join(got, ", "), strings.Join(want, ", ")) {
		p.t.Errorf("capture instances: got %q, want %q", got, want)
	}
}

func TestThePrintedScriptGrantsAllThatThePipelineNeeds(t *testing.T) {
	t.Parallel()
	admin := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	const odd = "it's [odd]; --"
	admin.exec("CREATE TABLE dbo.Orders (id int PRIMARY KEY, v int); INSERT dbo.Orders VALUES (1, 1)",
		"CREATE TABLE dbo.[it's [odd]]; --] (id int PRIMARY KEY); INSERT dbo.[it's [odd]]; --] VALUES (7)",
		"CREATE TABLE dbo.Salaries (id int PRIMARY KEY)")
	reader, login := admin.asNewLogin()

	// The login cannot even open the database yet.
	script := reader.run(0, "enable", "Orders", "dbo.[it's [odd]]; --]", "--print", "--user", login, "--role", "gate").stdout.String()
	admin.execScript(script)
	admin.execScript(script)
	admin.expectInstances("dbo_Orders", "dbo_"+odd)

	reader.sync()
	admin.exec("INSERT dbo.Orders VALUES (2, 2)")
	reader.run(0, "resync", "Orders")
	reader.sync()
	reader.expect("Orders", "1|1", "2|2")
	reader.expect(odd, "7")
	reader.run(0, "doctor").expectOutput("scanned the log", "failures 0")
	reader.run(0, "status").expectOutput("assumed")

	db := openDatabase(t, "sqlserver", reader.settings().SourceURL)
	for _, statement := range []string{"SELECT id FROM dbo.Salaries", "DELETE dbo.Orders"} {
		if _, err := db.ExecContext(t.Context(), statement); err == nil {
			t.Errorf("the login may %s", statement)
		}
	}
	admin.exec("ALTER TABLE dbo.Orders ADD w int")
	reader.run(3, "enable", "Orders").expectMessage("db_owner", "--print")
	reader.run(0, "enable", "Orders", "--print").expectOutput("dbo_Orders_v2", "@role_name = N'gate'", "TO ["+login+"]")
}

func TestEnableFollowsNewColumnsAndDropsOnlyWhatThePipelineHasLeft(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.t (id int PRIMARY KEY, a int); INSERT dbo.t VALUES (1, 1)")
	p.run(2, "enable", "t", "nothing").expectMessage("nothing", "matches no table")
	p.run(0, "enable", "T")
	p.run(0, "enable", "dbo.*").expectOutput("captured already")
	p.expectInstances("dbo_t")
	p.sync()

	p.skipOnBabelfish("has a CDC shim that keeps no DDL history")
	p.exec("ALTER TABLE dbo.t ADD b int", "UPDATE dbo.t SET b = 2")
	p.with("EXCLUDE_COLUMNS=t.b").run(0, "enable", "t").expectOutput("captured already")
	p.run(0, "enable", "t")
	p.run(0, "enable", "t")
	p.run(3, "enable", "t", "--drop-old").expectMessage("still reads", "dbo_t_v2")
	p.with("PIPELINE=another").run(3, "enable", "t", "--drop-old").expectMessage("cannot tell")
	p.expectInstances("dbo_t", "dbo_t_v2")
	p.exec("INSERT dbo.t VALUES (2, 2, 2)")
	p.sync()
	p.run(0, "doctor").expectOutput("--drop-old")

	p.exec("ALTER TABLE dbo.t ADD c int")
	p.run(3, "enable", "t").expectMessage("only the two", "--drop-old")
	p.run(0, "enable", "t", "--drop-old")
	p.expectInstances("dbo_t_v2", "dbo_t_v3")
	p.exec("INSERT dbo.t VALUES (3, 3, 3, 3)")
	p.sync()
	p.expect("t", "1|1|2|NULL", "2|2|2|NULL", "3|3|3|3")
}

func TestEnableRefusesWhatWouldStopTheProducer(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.good (a int NOT NULL, b int NOT NULL, PRIMARY KEY (a, b))", "CREATE TABLE dbo.heap (id int NOT NULL)",
		"CREATE TABLE dbo.odd (id int PRIMARY KEY, v json)", "CREATE TABLE dbo.others (id int)")
	p.run(3, "enable", "good", "heap", "odd").expectMessage("dbo.heap", "LSNFLOW_KEY_COLUMNS", "dbo.odd.v", "LSNFLOW_EXCLUDE_COLUMNS")
	p.run(3, "enable", "heap", "--print").expectMessage("no primary key")
	p.run(0, "enable", "good")
	p.expectInstances("dbo_good")

	p.set("KEY_COLUMNS=dbo.heap.id", "EXCLUDE_COLUMNS=dbo.odd.v", "EXCLUDE_TABLES=others")
	p.run(0, "enable", "heap", "odd", "others")
	p.sync()
	p.exec("ALTER TABLE dbo.good ADD v json")
	p.run(3, "enable", "good", "--column", "v").expectMessage("dbo.good.v")
	p.expectInstances("dbo_good", "dbo_heap", "dbo_odd", "dbo_others")
}

func TestEnableWarnsOfTheLimitOnLargeValues(t *testing.T) {
	t.Parallel()
	p, _ := newEmbedded(t, "")
	p.exec("CREATE TABLE dbo.t (id int PRIMARY KEY, body nvarchar(max)); CREATE TABLE dbo.small (id int PRIMARY KEY)",
		"EXEC sp_configure 'max text repl size', 65536; RECONFIGURE")
	expectNoWarning := func(table string) {
		t.Helper()
		if output := p.run(0, "enable", table).stdout.String(); strings.Contains(output, "7139") {
			t.Errorf("a needless warning: %s", output)
		}
	}
	expectNoWarning("small")
	p.with("SOURCE_URL=").run(0, "enable", "t", "--print").expectOutput("7139", "sp_configure")
	for _, args := range [][]string{{"enable", "t", "--print"}, {"enable", "t"}, {"enable", "t"}} {
		p.run(0, args...).expectOutput("65536", "dbo.t.body", "7139", "sp_configure")
	}
	p.exec("EXEC sp_configure 'max text repl size', -1; RECONFIGURE")
	expectNoWarning("t")
}

func TestEnableKeepsNamesApartAndColumnsOut(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	long := strings.Repeat("x", 120)
	p.exec("CREATE SCHEMA a", "CREATE SCHEMA a_b", "CREATE TABLE a.b_c (id int PRIMARY KEY); CREATE TABLE a_b.c (id int PRIMARY KEY)",
		"CREATE TABLE a."+long+" (id int PRIMARY KEY)", "CREATE TABLE dbo.[two\nGO\nlines] (id int PRIMARY KEY)")
	p.run(0, "enable", "a*.*")
	p.expectInstances("a_b_c", "a_b_c_v2", "a_"+long[:92])
	p.run(2, "enable", "two*", "--print").expectMessage("line break")

	p.exec("ALTER TABLE a.b_c ADD secret int, note int")
	p.with("EXCLUDE_COLUMNS=a.b_c.secret").run(0, "enable", "a.b_c", "--print").expectOutput("N'a_b_c_v3'", "@captured_column_list = N'[id], [note]'")
}

func TestThePipelineRunsOnWhatWasMadeFromItsPlan(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		p.create("t", "id int PRIMARY KEY, price decimal(9, 2)", "1, 1.5")
		planned := outputAs[plan.Plan](p.run(0, "plan", "--json"))
		if len(planned.Topics) != 5 || len(planned.Subjects) != 2 || len(planned.Notes) > 0 {
			t.Fatalf("got %+v", planned)
		}
		if path, ok := strings.CutPrefix(p.settings().DestURL, "sqlite:"); ok {
			if _, err := os.Stat(path); err == nil {
				t.Error("plan created the destination's file")
			}
		}

		// Creating them fails if plan has.
		admin := kadm.NewClient(p.brokerClient())
		for _, topic := range planned.Topics {
			configs := map[string]*string{}
			for name, value := range topic.Configs {
				configs[name] = &value
			}
			_, err := admin.CreateTopic(t.Context(), topic.Partitions, -1, configs, topic.Name)
			p.must(err)
		}
		p.must(p.withDestination("t", func(db *sql.DB, _ string) (err error) {
			for _, name := range planned.Destination.Schemas {
				_, err = db.ExecContext(t.Context(), "CREATE SCHEMA "+name)
				p.must(err)
			}
			_, err = db.ExecContext(t.Context(), strings.Join(planned.Destination.DDL, ";\n"))
			return err
		}))
		p.sync()
		p.expect("t", "1|1.50")
		if got := p.producerState().Tables[0].Topic; got.Name != planned.Topics[4].Name || got.Partitions != 3 {
			t.Errorf("the producer wrote to %+v, and the plan had %+v", got, planned.Topics[4])
		}

		// Without the source, the tables come from Kafka.
		after := outputAs[plan.Plan](p.with("SOURCE_URL=").run(0, "plan", "--json"))
		if !slices.Equal(after.Subjects, planned.Subjects) || len(after.Destination.DDL) > 0 {
			t.Errorf("after the run, got %+v and %+v", after.Subjects, after.Destination)
		}
		p.exec("ALTER TABLE dbo.t ADD extra int")
		p.run(0, "enable", "t", "--column", "extra")
		p.run(0, "plan").expectOutput("ALTER TABLE", `ADD "extra"`)
		p.expect("t", "1|1.50")
	})
}

func TestPlanNeedsNeitherKafkaNorCDC(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), "")
	p.exec("CREATE TABLE dbo.t (id int PRIMARY KEY)")
	p.with("KAFKA_BROKERS=", "REGISTRY_URL=", "TABLES=t", "TOPIC=cdc.{table}").run(0, "plan").
		expectOutput("cdc.t-value", "partitions=3", "lsnflow enable dbo.t")
}
