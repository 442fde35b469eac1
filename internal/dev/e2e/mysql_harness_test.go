package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

// mysqlPipeline has its tables at the destination under dbo, where the harness looks for them.
type mysqlPipeline struct {
	*pipeline
	testenv.MySQL
}

func newMySQLPipeline(t *testing.T, from testenv.MySQL, destURL string) mysqlPipeline {
	t.Helper()
	p := &pipeline{t: t, source: from.DB, sourceSchema: from.Name}
	p.set("SOURCE_URL="+from.URL, "DEST_URL="+destURL, "PIPELINE="+testenv.Name(t), "DEST_TABLE=dbo.{table}",
		"KAFKA_BROKERS="+strings.Join(testenv.Kafka(t), ","), "REGISTRY_URL="+testenv.SharedRegistry(t),
		"TOPIC_PARTITIONS=1", "POLL_INTERVAL=20ms")
	return mysqlPipeline{p, from}
}

// fromEachMySQL runs a test on a pipeline from each server into SQLite.
func fromEachMySQL(t *testing.T, test func(*testing.T, mysqlPipeline)) {
	t.Helper()
	t.Parallel()
	testenv.OnEachMySQL(t, func(t *testing.T, from testenv.MySQL) { test(t, newMySQLPipeline(t, from, testenv.SQLite(t))) })
}

// fromEachMySQLToEachDestination runs a test on all six routes.
func fromEachMySQLToEachDestination(t *testing.T, test func(*testing.T, mysqlPipeline)) {
	t.Helper()
	t.Parallel()
	for name, destination := range map[string]func(testing.TB) string{"sqlite": testenv.SQLite, "postgres": testenv.Postgres, "sqlserver": testenv.SQLServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.OnEachMySQL(t, func(t *testing.T, from testenv.MySQL) { test(t, newMySQLPipeline(t, from, destination(t))) })
		})
	}
}

// capture sets the table file. In an entry, DB stands for the database's name.
func (p mysqlPipeline) capture(entries ...string) {
	for i, entry := range entries {
		entries[i] = strings.ReplaceAll(entry, "DB.", p.Name+".")
	}
	p.set(p.tableFile(entries...))
}

// compareAll has each run of the producer compare every table.
const compareAll = "{match: 'DB.*', capture: compare}"

// onOwnMySQL runs a test on each kind of server, which it has to itself.
func onOwnMySQL(t *testing.T, test func(*testing.T, testenv.OwnMySQL)) {
	t.Helper()
	t.Parallel()
	for _, flavor := range testenv.MySQLFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			test(t, testenv.StartMySQL(t, flavor))
		})
	}
}

// execWith runs statements in a session that has a variable set.
func (p mysqlPipeline) execWith(variable, value, statements string) {
	p.t.Helper()
	p.exec(fmt.Sprintf("SET @was = @@SESSION.%[1]s; SET SESSION %[1]s = %[2]s; %[3]s; SET SESSION %[1]s = @was", variable, value, statements))
}

// sourceRows returns some columns of a table, as the harness writes rows.
func (p mysqlPipeline) sourceRows(table string, columns ...string) (texts []string) {
	p.t.Helper()
	rows, err := p.DB.Query("SELECT CONCAT_WS('|', COALESCE(CAST(" + strings.Join(columns, " AS BINARY), 'NULL'), COALESCE(CAST(") + " AS BINARY), 'NULL')) FROM " + table)
	p.must(err)
	defer rows.Close()
	for rows.Next() {
		texts = append(texts, "")
		p.must(rows.Scan(&texts[len(texts)-1]))
	}
	p.must(rows.Err())
	return texts
}

// syncWithoutReads fails the test if any row had to be read from its table.
func (p mysqlPipeline) syncWithoutReads() {
	p.t.Helper()
	if published, _ := p.sync(); published.Loaded > 0 {
		p.t.Errorf("%d rows were read from the tables", published.Loaded)
	}
}

// onTable puts a table's name for each question mark.
func onTable(table, statements string) string { return strings.ReplaceAll(statements, "?", table) }

func (p mysqlPipeline) execOn(table, statements string) {
	p.t.Helper()
	p.exec(onTable(table, statements))
}
