package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"

	"github.com/lsnflow/lsnflow/internal/dev/mysqld"
)

// withMySQL calls measure with a new MySQL server that has the table orders. Its database is named dbo, so that tables
// have the names that they have on SQL Server.
func (l *lab) withMySQL(ctx context.Context, columns columnSet, measure func(*trial) error) error {
	if err := l.findMySQL(ctx); err != nil {
		return err
	}
	home, err := os.MkdirTemp(l.scratch, "mysql-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(home) }()
	log.Println("starting MySQL")
	server, err := mysqld.Create(ctx, l.mysqlProgram, home, "--innodb-buffer-pool-size=1G", "--default-time-zone=+00:00")
	if err != nil {
		return err
	}
	defer server.Kill()
	if err := server.Start(ctx); err != nil {
		return err
	}
	if err := server.Exec(ctx, "CREATE DATABASE dbo"); err != nil {
		return err
	}
	address := server.URL()
	dsn := fmt.Sprintf("%s@tcp(%s)/dbo?multiStatements=true", address.User, address.Host)
	return l.withSource(ctx, origin{dialect: mysqlDialect, columns: columns, url: address.String() + "/dbo", dsn: dsn}, orders, measure)
}

func (l *lab) findMySQL(ctx context.Context) error {
	if l.mysqlProgram != "" {
		return nil
	}
	_, startErr := l.services(ctx, "sources")
	variables, err := l.services(ctx, "env")
	l.mysqlProgram = exported(variables, mysqld.ProgramVariable("mysql"))
	return cmp.Or(startErr, err)
}

// measureBinlog shows that memory does not grow with a transaction of MySQL's.
func (l *lab) measureBinlog(ctx context.Context) error {
	return l.withMySQL(ctx, mysqlColumns, func(t *trial) error {
		return t.measureBacklog(ctx, "binlog_transaction", (*workload).writeOneTransaction, l.binlogRows)
	})
}

// mysqlConnectorSettings have Debezium's MySQL connector publish every table but numbers. Whatever shapes its events is
// the default.
func (t *trial) mysqlConnectorSettings(name string) map[string]string {
	server, _ := url.Parse(t.Source) // withMySQL wrote it
	return map[string]string{
		"connector.class":                           "io.debezium.connector.mysql.MySqlConnector",
		"database.hostname":                         server.Hostname(),
		"database.port":                             server.Port(),
		"database.user":                             mysqld.User,
		"database.password":                         mysqld.Password,
		"database.server.id":                        "5400",
		"database.ssl.mode":                         "disabled",
		"driver.allowPublicKeyRetrieval":            "true",
		"database.include.list":                     "dbo",
		"table.exclude.list":                        "dbo.numbers",
		"topic.prefix":                              name,
		"errors.max.retries":                        "0",
		"include.schema.changes":                    "false",
		"schema.history.internal":                   "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename":     filepath.Join(t.scratch, name+".history"),
		"topic.creation.default.partitions":         "1",
		"topic.creation.default.replication.factor": "1",
		"heartbeat.interval.ms":                     "1000",
	}
}
