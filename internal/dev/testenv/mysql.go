package testenv

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"github.com/go-sql-driver/mysql"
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
	variable := map[string]string{"mysql": mysqlVariable, "mariadb": mariaDBVariable}[flavor]
	address := os.Getenv(variable)
	if address == "" {
		requireLocalService(t, variable)
		t.Skipf("needs a server: set %s (see deploy/local-services.sh)", variable)
	}
	server := parseServerURL(t, variable, address)
	config := mysql.NewConfig()
	config.Net, config.Addr = "tcp", server.Host
	config.User = server.User.Username()
	config.Passwd, _ = server.User.Password()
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
	return MySQL{URL: server.String(), Name: config.DBName, MariaDB: variable == mariaDBVariable, DB: db}
}
