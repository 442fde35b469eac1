package e2e

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
)

const (
	readerPassword = "s3cret/p@ss"
	logRights      = "REPLICATION SLAVE, REPLICATION CLIENT ON *.*"
)

// asShipped undoes the settings that package mysqld gives a server.
var asShipped = map[string][]string{
	"mysql":   {"--gtid-mode=OFF", "--enforce-gtid-consistency=OFF", "--binlog-row-metadata=MINIMAL"},
	"mariadb": {"--skip-log-bin", "--binlog-format=MIXED", "--binlog-row-metadata=NO_LOG", "--skip-gtid-strict-mode", "--skip-log-slave-updates"},
}

func forEachFlavor(t *testing.T, test func(t *testing.T, flavor string)) {
	t.Helper()
	t.Parallel()
	for _, flavor := range testenv.MySQLFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			test(t, flavor)
		})
	}
}

// loggedInAs returns the pipeline under another login, and with options in its URL.
func (p mysqlPipeline) loggedInAs(user, password, options string) *pipeline {
	address, err := url.Parse(p.URL)
	p.must(err)
	address.User, address.RawQuery = url.UserPassword(user, password), options
	return p.with("SOURCE_URL=" + address.String())
}

// newReader returns the pipeline under a new user, who has the database's name.
func (p mysqlPipeline) newReader(rights ...string) *pipeline {
	p.exec("CREATE USER " + p.Name + " IDENTIFIED BY '" + readerPassword + "'")
	p.t.Cleanup(func() { _, _ = p.DB.Exec("DROP USER " + p.Name) })
	p.grantReader(rights...)
	return p.loggedInAs(p.Name, readerPassword, "")
}

func (p mysqlPipeline) grantReader(rights ...string) {
	for _, right := range rights {
		p.exec("GRANT " + right + " TO " + p.Name)
	}
}

// expectNoSQLServer fails if the command has used words that mean nothing to MySQL's users.
func (c *process) expectNoSQLServer() *process {
	c.pipeline.t.Helper()
	foreign := regexp.MustCompile(`.*(CDC|sp_cdc|capture instance|capture job|SQL Server|T-SQL).*`)
	if line := foreign.FindString(c.stdout.String() + c.stderr.String()); line != "" {
		c.pipeline.t.Errorf("lsnflow %s says: %s", c.Args[1], line)
	}
	return c
}

func TestThePrintedScriptPreparesAMySQLServerAsItIsShipped(t *testing.T) {
	forEachFlavor(t, func(t *testing.T, flavor string) {
		server := testenv.StartMySQL(t, flavor, asShipped[flavor]...)
		p := newMySQLPipeline(t, server.NewDatabase(t), testenv.SQLite(t))
		p.exec("CREATE TABLE P (id int PRIMARY KEY)", "CREATE TABLE C (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES P (id) ON DELETE CASCADE)",
			"INSERT P VALUES (1), (2)", "INSERT C VALUES (1, 1), (2, 2)")
		reader := p.newReader()
		reader.diagnose(3).has(fault.Failure, "GRANT SELECT", "enable --print")
		script := reader.run(0, "enable", "--print", p.Name+".*").expectNoSQLServer().stdout.String()
		t.Log(script)

		p.grantReader("SELECT ON P")
		missing := []string{"binlog_row_metadata", "gtid_mode"}
		if p.MariaDB {
			missing = []string{"binlog_row_metadata", "binlog_format", "log_bin"}
		}
		reader.diagnose(3).has(fault.Failure, missing...).has(fault.Failure, logRights)
		p.grantReader("REPLICATION CLIENT ON *.*")
		reader.diagnose(3).has(fault.Failure, logRights)
		p.exec("REVOKE ALL PRIVILEGES, GRANT OPTION FROM " + p.Name)

		p.must(server.Exec(t.Context(), script))
		if p.MariaDB {
			server.Kill()
			var options []string
			for _, line := range regexp.MustCompile(`(?m)^-- +(\w+) = (\w+)$`).FindAllStringSubmatch(script, -1) {
				options = append(options, "--"+line[1]+"="+line[2])
			}
			p.must(server.Start(t.Context(), options...))
		}
		reader.diagnose(0).has(fault.OK, "may read the binlog")
		reader.run(0, "enable", "--print", p.Name+".*").expectOutput("has the settings that it needs").expectNoOutput("SET GLOBAL", "SET PERSIST")

		// The log has older transactions than it can serve.
		if !p.MariaDB {
			reader.with("START_FROM=2020-01-01").run(2, "produce", "--once").expectMessage("before the server's oldest")
		}
		reader.sync()
		reader.sync()
		p.must(server.Exec(t.Context(), "USE "+p.Name+"; DELETE FROM P WHERE id = 1; INSERT C VALUES (3, 2)"))
		reader.sync()
		p.expect("C", "2|2", "3|2")
		reader.run(0, "verify")
		reader.run(0, "changes", p.Name+".C").expectOutput("3")
		cleanup := map[bool]string{false: "cleanup could cause a gap in", true: "removes no change by age"}[p.MariaDB]
		reader.run(0, "status").expectOutput(cleanup, "No stall")
	})
}

func TestMySQLsGrantsAreTheLeastAndKeepNamesAsData(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE G (id int PRIMARY KEY)", "CREATE TABLE Other (id int PRIMARY KEY)",
			"CREATE TABLE `a``'; -- b` (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES G (id) ON DELETE CASCADE)",
			"CREATE TABLE C (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES `a``'; -- b` (id) ON DELETE CASCADE)",
			"INSERT G VALUES (1), (2)", "INSERT `a``'; -- b` VALUES (1), (2)", "INSERT C VALUES (1), (2)")
		reader := p.newReader().with("TABLES=" + p.Name + ".C")
		p.exec(p.run(0, "enable", "--print", p.Name+".C", "--user", p.Name).expectNoOutput("Other", "`.*").stdout.String())
		reader.sync()
		p.exec("DELETE FROM G WHERE id = 1")
		reader.sync()
		p.expect("C", "2")

		p.run(0, "enable", "--print", p.Name+".C", "--user", "o`dd@10.%").expectOutput("TO `o``dd`@`10.%`;")
		p.run(2, "enable", "--print", p.Name+".C", "--user", "a\nDROP USER b").expectMessage("line break")
		p.run(2, "enable", "--print", "C").expectMessage(p.Name + ".TABLE")
		p.run(2, "enable", "--print", p.Name+".C", "--role", "r").expectMessage("--role")
		p.capture(compareAll)
		p.run(0, "enable", "--print", p.Name+".*").expectOutput("GRANT SELECT").expectNoOutput("REPLICATION", "binlog")
	})
}

func TestAGrantOnAMySQLDatabaseOpensNoOther(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		named, other := p.Name+"_a", p.Name+"xa"
		p.exec("CREATE DATABASE "+named, "CREATE DATABASE "+other)
		t.Cleanup(func() { _, _ = p.DB.Exec("DROP DATABASE " + named + "; DROP DATABASE " + other) })
		reader := p.newReader()
		in := func(database string) *pipeline {
			return reader.with("SOURCE_URL=" + strings.TrimSuffix(reader.settings().SourceURL, p.Name) + database)
		}
		p.exec(in(named).run(0, "enable", "--print", named+".*").stdout.String())
		in(named).diagnose(3).has(fault.OK, "logged in")
		in(other).diagnose(3).has(fault.Failure, "cannot open database")
	})
}

func TestForeignKeysThatMySQLsUserCannotSeeAreAStop(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE G (id int PRIMARY KEY)",
			"CREATE TABLE P (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES G (id) ON DELETE CASCADE)",
			"CREATE TABLE C (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES P (id) ON DELETE CASCADE)")
		reader := p.newReader(logRights, "SELECT (id) ON C").with("TABLES=" + p.Name + ".C")
		stopsFor := func(table string) {
			t.Helper()
			grant := "GRANT SELECT ON `" + p.Name + "`.`" + table + "`"
			reader.run(3, "produce", "--once").expectMessage(grant)
			reader.diagnose(3).has(fault.Failure, grant)
		}
		stopsFor("C")
		p.grantReader("SELECT ON C")
		stopsFor("P")
		p.grantReader("SELECT (id) ON P")
		stopsFor("P")
		p.grantReader("SELECT ON P")
		stopsFor("G")
		p.grantReader("SELECT ON G")
		reader.sync()
	})
}

func TestMySQLsUsersHearNothingOfSQLServer(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.run(3, "produce", "--once").expectNoSQLServer().expectMessage("no table")
		p.run(3, "doctor").expectNoSQLServer()
		p.exec("CREATE TABLE T (id int PRIMARY KEY, twice int AS (id * 2))", "CREATE TABLE _T_gho (id int)", "INSERT T (id) VALUES (1)")
		p.with("TABLES=T").run(2, "produce", "--once").expectNoSQLServer().expectMessage(p.Name + ".table")
		p.with("TABLES="+p.Name+".T,x.*").run(0, "doctor").expectNoSQLServer().expectOutput("matches no table")
		p.run(0, "produce", "--once").expectNoSQLServer()
		p.run(0, "consume", "--once").expectNoSQLServer()
		for _, command := range []string{"doctor", "status", "verify"} {
			p.run(0, command).expectNoSQLServer().expectOutput("twice")
		}
		p.run(0, "plan").expectNoSQLServer()
		p.run(2, "changes", "T").expectNoSQLServer().expectMessage(p.Name + ".table")
		p.run(3, "changes", p.Name+"._T_gho").expectNoSQLServer()
	})
}

func TestAMySQLURLOfAnotherFormOrWithASlipIsExplained(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, born date)")
		reader := p.newReader(logRights, "SELECT ON T").settings().SourceURL
		for address, cause := range map[string]string{
			"jdbc:mysql://127.0.0.1/shop?user=u&password=s3cret": "JDBC", "jdbc:mariadb://127.0.0.1/shop?password=s3cret": "JDBC",
			"u:s3cret=;@tcp(127.0.0.1:3306)/shop": "DSN", "mysql://u:s3cret@tcp(127.0.0.1:3306)/shop": "DSN",
			reader + "?text_dates=T.born,T.bron": "can see: T.bron", reader + "?text_dates=T.id": "T.id", reader + "?text_date=T.born": "text_dates",
		} {
			refused := p.with("SOURCE_URL="+address).run(2, "produce", "--once").expectNoSQLServer()
			refused.expectMessage(cause)
			if strings.Contains(refused.stderr.String(), "s3cret") {
				t.Errorf("the password is in: %s", &refused.stderr)
			}
		}
		p.with("SOURCE_URL="+reader+"?text_dates=T.born").run(0, "produce", "--once")
	})
}

func TestAMySQLPipelineTakesOverAtASetOfGTIDs(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY)", "INSERT T VALUES (1)")
		var gtids string
		p.must(p.DB.QueryRow("SELECT /*!80000 @@GLOBAL.gtid_executed */ /*M! @@GLOBAL.gtid_binlog_pos */").Scan(&gtids))
		p.exec("INSERT T VALUES (2)")
		foreign := regexp.MustCompile(`^[^:]+:`).ReplaceAllString(gtids, "11111111-1111-1111-1111-111111111111:")
		if p.MariaDB {
			foreign = "7" + gtids
		}
		for start, cause := range map[string]string{
			foreign: "no place in this server's binlog", "binlog.000003:154": "cannot read",
			`{"file":"binlog.000003","pos":154}`: "no set of GTIDs", `{"gtids":"` + gtids + `","snapshot":"INITIAL"}`: "did not finish",
		} {
			p.with("START_FROM="+start).run(2, "produce", "--once").expectNoSQLServer().expectMessage(cause)
		}
		for _, start := range []string{gtids, `{"ts_sec":1,"file":"binlog.000003","pos":154,"gtids":"` + gtids + `","row":1,"server_id":1,"event":2}`} {
			taking := p.with("START_FROM="+start, "PIPELINE="+testenv.Name(t), "DEST_URL="+testenv.SQLite(t))
			taking.sync()
			taking.expect("T", "2")
		}
	})
}

// Docker is not needed for this much of a profile: its server's options, its sample and its producer's login.
func TestEachMySQLProfileOfComposeServesItsProducer(t *testing.T) {
	forEachFlavor(t, func(t *testing.T, flavor string) {
		var compose struct {
			Services map[string]struct {
				Command     []string
				Environment map[string]string
			}
		}
		read := func(path string) []byte {
			text, err := os.ReadFile("../../../" + path)
			if err != nil {
				t.Fatal(err)
			}
			return text
		}
		if err := yaml.Unmarshal(read("docker-compose.yml"), &compose); err != nil {
			t.Fatal(err)
		}
		server := testenv.StartMySQL(t, flavor, slices.Concat(asShipped[flavor], compose.Services[flavor].Command)...)
		p := newMySQLPipeline(t, server.NewDatabase(t), testenv.SQLite(t))
		p.must(server.Exec(t.Context(), string(read("deploy/mysql/sample.sql"))))
		address := compose.Services[flavor+"-producer"].Environment["LSNFLOW_SOURCE_URL"]
		p.set("SOURCE_URL=" + strings.Replace(address, flavor+":3306", server.Address, 1))
		p.run(0, "doctor").expectNoOutput("WARN")
		p.sync()
		p.exec("DELETE FROM shop.customers WHERE id = 1")
		p.sync()
		p.run(0, "verify").expectOutput("shop.orders: equal (1 row)")
	})
}
