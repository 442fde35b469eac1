package testenv

import (
	"context"
	"database/sql"
	"net/url"
	"os"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/lsnflow/lsnflow/internal/dev/mysqld"
)

// MySQL is a new, empty database on MySQL or MariaDB, which is dropped when the test ends.
type MySQL struct {
	URL, Name string
	MariaDB   bool
	// DB has sessions in UTC and in no strict mode, and takes several statements at once.
	DB *sql.DB
}

// MySQLFlavors names the servers that NewMySQL takes.
var MySQLFlavors = []string{"mysql", "mariadb"}

// OnEachMySQL runs a test in parallel on MySQL and on MariaDB.
func OnEachMySQL(t *testing.T, test func(*testing.T, MySQL)) {
	t.Helper()
	for _, flavor := range MySQLFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			test(t, NewMySQL(t, flavor))
		})
	}
}

// NewMySQL skips the test if the server is missing.
func NewMySQL(t *testing.T, flavor string) MySQL {
	t.Helper()
	variable, container := mysqlVariable, mysqlContainer
	if flavor == "mariadb" {
		variable, container = mariaDBVariable, mariaDBContainer
	}
	address := requiredServer(t, variable, container)
	if address == "" {
		t.Skipf("needs a server: set %s (see deploy/local-services.sh) or %s=1", variable, containersVariable)
	}
	return newMySQLOn(t, *parseServerURL(t, variable, address), flavor)
}

func mysqlConfig(server url.URL) *mysql.Config {
	config := mysql.NewConfig()
	config.Net, config.Addr = "tcp", server.Host
	config.User = server.User.Username()
	config.Passwd, _ = server.User.Password()
	return config
}

func newMySQLOn(t *testing.T, server url.URL, flavor string) MySQL {
	t.Helper()
	config := mysqlConfig(server)
	config.MultiStatements = true
	config.Params = map[string]string{"time_zone": "'+00:00'", "sql_mode": "'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'"}
	config.DBName = createDatabase(t, "mysql", config.FormatDSN(), func(ctx context.Context, admin *sql.DB, name string) error {
		_, err := admin.ExecContext(ctx, "DROP DATABASE IF EXISTS "+name)
		return err
	})
	db, err := sql.Open("mysql", config.FormatDSN())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	server.Path = "/" + config.DBName
	return MySQL{URL: server.String(), Name: config.DBName, MariaDB: flavor == "mariadb", DB: db}
}

// StartMySQL starts a server for one test alone, which may then change its settings, purge its log or restore it.
func StartMySQL(t *testing.T, flavor string, options ...string) OwnMySQL {
	t.Helper()
	program := os.Getenv(mysqld.ProgramVariable(flavor))
	if program == "" {
		requireLocalService(t, mysqld.ProgramVariable(flavor))
		t.Skipf("needs a server's program: set %s (see deploy/local-services.sh)", mysqld.ProgramVariable(flavor))
	}
	server, err := mysqld.Create(t.Context(), program, t.TempDir(), options...)
	if err == nil {
		t.Cleanup(server.Kill)
		err = server.Start(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return OwnMySQL{server, flavor}
}

// OwnMySQL is a server that ends with its test.
type OwnMySQL struct {
	*mysqld.Server
	flavor string
}

// NewDatabase is NewMySQL on this server.
func (s OwnMySQL) NewDatabase(t *testing.T) MySQL {
	t.Helper()
	return newMySQLOn(t, s.URL(), s.flavor)
}

// Another starts a second server of the same kind.
func (s OwnMySQL) Another(t *testing.T) OwnMySQL {
	t.Helper()
	return StartMySQL(t, s.flavor)
}

// PurgeBinlog removes all that the server has logged. MariaDB keeps a file until the engine has flushed its commits, and
// each server while a reader has it open.
func (m MySQL) PurgeBinlog(t *testing.T) {
	t.Helper()
	statements := "FLUSH BINARY LOGS"
	for range 600 {
		files := 0
		rows, err := m.DB.QueryContext(t.Context(), statements+"; FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS; PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY; SHOW BINARY LOGS")
		if err != nil {
			t.Fatal(err)
		}
		for rows.Next() {
			files++
		}
		if err := rows.Close(); files == 1 && err == nil {
			return
		}
		statements = "DO SLEEP(0.1)"
	}
	t.Fatal("the server keeps its old binlog files")
}
