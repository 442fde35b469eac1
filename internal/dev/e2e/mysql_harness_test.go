package e2e

import (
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
	p := &pipeline{t: t, source: from.DB}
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
