// Package testenv gives tests their servers, so that the same test runs on embedded servers, on
// servers that are already running, and in containers. Only tests may import it.
//
// For each kind of server, the first of these that applies wins:
//
//   - the server that LSNFLOW_TEST_SQLSERVER_URL, LSNFLOW_TEST_KAFKA_BROKERS, LSNFLOW_TEST_POSTGRES_URL,
//     LSNFLOW_TEST_MYSQL_URL or LSNFLOW_TEST_MARIADB_URL names, whose user must have every right;
//   - with LSNFLOW_TEST_CONTAINERS=1, a container that the test process shares;
//   - an embedded server. PostgreSQL, MySQL and MariaDB have none, so their tests are skipped.
//
// The real schema registry, LSNFLOW_TEST_REGISTRY_URL, and the secured Kafka have no container. Nor has a MySQL or
// MariaDB server that one test has to itself.
//
// With LSNFLOW_TEST_REQUIRE_SERVICES=1, a test that gets no real Kafka, PostgreSQL, MySQL or MariaDB fails. Unless
// containers are on, so does one that lacks a server that has no container. So does one that finds no Chromium.
package testenv

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	sqlServerVariable  = "LSNFLOW_TEST_SQLSERVER_URL"
	kafkaVariable      = "LSNFLOW_TEST_KAFKA_BROKERS"
	postgresVariable   = "LSNFLOW_TEST_POSTGRES_URL"
	registryVariable   = "LSNFLOW_TEST_REGISTRY_URL"
	mysqlVariable      = "LSNFLOW_TEST_MYSQL_URL"
	mariaDBVariable    = "LSNFLOW_TEST_MARIADB_URL"
	containersVariable = "LSNFLOW_TEST_CONTAINERS"
	requireVariable    = "LSNFLOW_TEST_REQUIRE_SERVICES"
)

// adminTimeout bounds the creation and the removal of a test's database.
const adminTimeout = 2 * time.Minute

// Name returns a name that no other test has, as brokers and servers may be shared. It holds only
// lower-case letters and digits, so it suits a pipeline, a topic or a database.
func Name(t testing.TB) string {
	t.Helper()
	return "test" + strings.ToLower(rand.Text()[:12])
}

// SQLite returns the URL of a SQLite database that does not exist yet.
func SQLite(t testing.TB) string {
	t.Helper()
	return "sqlite:" + filepath.Join(t.TempDir(), "destination.db")
}

// realServer returns the address in variable, else that of the container if containers are on,
// else "".
func realServer(t testing.TB, variable string, container func() (string, error)) string {
	t.Helper()
	if address := os.Getenv(variable); address != "" {
		return address
	}
	if os.Getenv(containersVariable) != "1" {
		return ""
	}
	address, err := container()
	if err != nil {
		t.Fatalf("%s=1 needs a working Docker engine: %v", containersVariable, err)
	}
	return address
}

// requiredServer is realServer for the servers that LSNFLOW_TEST_REQUIRE_SERVICES insists on.
func requiredServer(t testing.TB, variable string, container func() (string, error)) string {
	t.Helper()
	address := realServer(t, variable, container)
	if address == "" && os.Getenv(requireVariable) == "1" {
		t.Fatalf("%s=1, but %s is not set; see deploy/local-services.sh", requireVariable, variable)
	}
	return address
}

// requireLocalService is called for an unset variable of a server that has no container.
func requireLocalService(t testing.TB, variable string) {
	t.Helper()
	if os.Getenv(requireVariable) == "1" && os.Getenv(containersVariable) != "1" {
		t.Fatalf("%s=1, but %s is not set; see deploy/local-services.sh", requireVariable, variable)
	}
}
