package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/kafka"
	"github.com/testcontainers/testcontainers-go/wait"
)

const (
	kafkaImage     = "confluentinc/confluent-local:7.5.0"
	mariaDBImage   = "mariadb:10.11"
	mysqlImage     = "mysql:8.4"
	postgresImage  = "postgres:17-alpine"
	sqlServerImage = "mcr.microsoft.com/mssql/server:2022-latest"

	// containerTimeout covers pulling an image as well as starting it.
	containerTimeout = 8 * time.Minute
)

// Each container starts on first use. Testcontainers' reaper removes it after the tests have ended.
var (
	kafkaContainer     = startOnce(startKafka)
	mariaDBContainer   = startOnce(startMariaDB)
	mysqlContainer     = startOnce(startMySQL)
	postgresContainer  = startOnce(startPostgres)
	sqlServerContainer = startOnce(startSQLServer)
)

func startOnce(start func(context.Context) (string, error)) func() (string, error) {
	return sync.OnceValues(func() (address string, err error) {
		defer func() {
			// Testcontainers panics when it finds no Docker engine.
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		ctx, cancel := context.WithTimeout(context.Background(), containerTimeout)
		defer cancel()
		return start(ctx)
	})
}

func startKafka(ctx context.Context) (string, error) {
	const port = "9093/tcp" // the module's listener for clients
	broker, err := kafka.Run(ctx, kafkaImage, onLoopback(port), testcontainers.WithEnv(map[string]string{
		"KAFKA_AUTO_CREATE_TOPICS_ENABLE":    "false",
		"KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS": "1000",
	}))
	if err != nil {
		return "", err
	}
	return broker.PortEndpoint(ctx, port, "")
}

func startPostgres(ctx context.Context) (string, error) {
	password := rand.Text()
	return startDatabase(ctx, database{
		image:  postgresImage,
		port:   "5432/tcp",
		env:    map[string]string{"POSTGRES_PASSWORD": password},
		driver: "pgx",
		url:    url.URL{Scheme: "postgres", User: url.UserPassword("postgres", password), Path: "/postgres", RawQuery: "sslmode=disable"},
		ready:  "SELECT 1",
	})
}

func startMySQL(ctx context.Context) (string, error) {
	return startWithBinlog(ctx, mysqlImage, "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
}

func startMariaDB(ctx context.Context) (string, error) {
	return startWithBinlog(ctx, mariaDBImage, "--log-bin=binlog", "--binlog-format=ROW", "--gtid-strict-mode", "--log-slave-updates")
}

// startWithBinlog runs MySQL's image or MariaDB's, which reads the same variables.
func startWithBinlog(ctx context.Context, image string, options ...string) (string, error) {
	password := rand.Text()
	return startDatabase(ctx, database{
		image:   image,
		port:    "3306/tcp",
		env:     map[string]string{"MYSQL_ROOT_PASSWORD": password},
		command: append(options, "--binlog-row-metadata=FULL", "--max-connections=1000"),
		driver:  "mysql",
		url:     url.URL{Scheme: "mysql", User: url.UserPassword("root", password)},
		dsn:     func(server url.URL) string { return mysqlConfig(server).FormatDSN() },
		ready:   "SELECT 1",
	})
}

// agentRunning fails until SQL Server Agent has connected. Enabling CDC on a table starts Agent
// jobs, which is refused while the Agent is still starting.
const agentRunning = `IF NOT EXISTS (SELECT 1 FROM sys.dm_exec_sessions WHERE program_name = N'SQLAgent - Generic Refresher')
	THROW 50000, 'SQL Server Agent is not running yet', 1`

func startSQLServer(ctx context.Context) (string, error) {
	password := "aA1-" + rand.Text() // SQL Server demands three classes of characters
	return startDatabase(ctx, database{
		image:  sqlServerImage,
		port:   "1433/tcp",
		env:    map[string]string{"ACCEPT_EULA": "Y", "MSSQL_PID": "Developer", "MSSQL_AGENT_ENABLED": "true", "MSSQL_SA_PASSWORD": password},
		driver: "sqlserver",
		// Some builds of the image make a certificate with a negative serial number, which Go rejects.
		url:   url.URL{Scheme: "sqlserver", User: url.UserPassword("sa", password), RawQuery: "encrypt=disable"},
		ready: agentRunning,
	})
}

// database describes a database server's container.
type database struct {
	image   string
	port    nat.Port
	env     map[string]string
	command []string // replaces the image's, if it is set
	driver  string
	url     url.URL              // lacks the host, which is known once the container runs
	dsn     func(url.URL) string // is set for a driver that takes no URL
	ready   string               // a statement that succeeds once the server can be used
}

func startDatabase(ctx context.Context, d database) (string, error) {
	urlAt := func(host string, port nat.Port) string {
		address := d.url
		address.Host = host + ":" + port.Port()
		if d.dsn != nil {
			return d.dsn(address)
		}
		return address.String()
	}
	ready := wait.ForSQL(d.port, d.driver, urlAt).WithQuery(d.ready).WithPollInterval(time.Second).WithStartupTimeout(containerTimeout)
	server, err := testcontainers.Run(ctx, d.image,
		testcontainers.WithExposedPorts(string(d.port)),
		onLoopback(d.port),
		testcontainers.WithEnv(d.env),
		testcontainers.WithCmd(d.command...),
		testcontainers.WithWaitStrategyAndDeadline(containerTimeout, ready))
	if err != nil {
		return "", fmt.Errorf("run %s: %w", d.image, err)
	}
	d.url.Host, err = server.PortEndpoint(ctx, d.port, "")
	return d.url.String(), err
}

// onLoopback publishes port on a free loopback port, where Docker's default is every interface.
func onLoopback(port nat.Port) testcontainers.ContainerCustomizer {
	return testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
		host.PortBindings = nat.PortMap{port: {{HostIP: "127.0.0.1"}}}
	})
}
