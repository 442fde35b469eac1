// Package mysqld runs a MySQL or MariaDB server on loopback, with a binlog that lsnflow can read.
package mysqld

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	_ "github.com/go-sql-driver/mysql" // the driver

	"github.com/lsnflow/lsnflow/internal/retry"
)

// ProgramVariable names the one that deploy/local-services.sh sets to the server's program, for mysql or mariadb.
func ProgramVariable(flavor string) string {
	return "LSNFLOW_TEST_" + strings.ToUpper(flavor) + "_PROGRAM"
}

// User has all rights on each server, and the same Password on all that one process creates.
const User = "lsnflow"

// Password is that of User.
var Password = rand.Text()

var lastServerID atomic.Int64

// Server keeps its address and its data when it is killed.
type Server struct {
	Address string
	MariaDB bool
	// Data is the directory of its files.
	Data string

	program, home string
	options       []string
	process       *exec.Cmd
	exited        chan struct{}
}

// Create makes a server's files in an empty directory. Its options come after the defaults, and so override them.
func Create(ctx context.Context, program, home string, options ...string) (*Server, error) {
	account, err := user.Current()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	s := &Server{Address: listener.Addr().String(), MariaDB: strings.Contains(filepath.Base(program), "mariadb"), program: program, home: home}
	s.Data = filepath.Join(home, "data")
	files := []string{"--no-defaults", "--datadir=" + s.Data, "--tmpdir=" + home, "--user=" + account.Username, "--innodb-buffer-pool-size=32M"}
	if s.MariaDB {
		files = append(files, "--innodb-log-file-size=16M")
	}
	install := exec.CommandContext(ctx, program, append(files, "--initialize-insecure", "--innodb-flush-method=nosync")...)
	own := []string{"--mysqlx=OFF", "--performance-schema=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON"}
	if s.MariaDB {
		install = exec.CommandContext(ctx, "mariadb-install-db", append(files, "--skip-test-db", "--skip-name-resolve")...)
		own = []string{"--binlog-format=ROW", "--gtid-strict-mode", "--log-slave-updates"}
	}
	if output, err := install.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("create the server's data: %w: %s", err, output)
	}
	_, port, _ := net.SplitHostPort(s.Address)
	script := filepath.Join(home, "start.sql")
	s.options = slices.Concat(files, own, []string{
		"--bind-address=127.0.0.1", "--port=" + port, "--socket=socket", "--init-file=" + script, "--skip-name-resolve", "--character-set-server=utf8mb4",
		fmt.Sprint("--server-id=", lastServerID.Add(1)), "--log-bin=binlog", "--relay-log=relay", "--binlog-row-metadata=FULL",
	}, options)
	// The account stays out of the log, or a replica's own would be a transaction that its source lacks.
	statements := fmt.Sprintf("SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS %[1]s IDENTIFIED BY '%[2]s';\nGRANT ALL ON *.* TO %[1]s WITH GRANT OPTION;\n",
		User, Password)
	return s, os.WriteFile(script, []byte(statements), 0o600)
}

// URL has no database.
func (s *Server) URL() url.URL {
	return url.URL{Scheme: "mysql", User: url.UserPassword(User, Password), Host: s.Address}
}

// Exec runs statements, which may be several in one text.
func (s *Server) Exec(ctx context.Context, statements string) error {
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/?multiStatements=true", User, Password, s.Address))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statements)
	return err
}

// Start returns once the server answers. It takes options for this run alone. Its output goes to server.log, beside the data.
func (s *Server) Start(ctx context.Context, once ...string) error {
	path := filepath.Join(s.home, "server.log")
	log, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	process, exited := exec.Command(s.program, slices.Concat(s.options, once)...), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		return err
	}
	s.process, s.exited = process, exited
	running, stop := context.WithTimeout(ctx, 3*time.Minute)
	defer stop()
	go func() {
		_ = process.Wait() // it ends by a signal
		stop()
		close(exited)
	}()
	for s.Exec(running, "DO 0") != nil {
		if retry.Sleep(running, 50*time.Millisecond) != nil {
			output, _ := os.ReadFile(path)
			return fmt.Errorf("the server did not start: %s", output[max(0, len(output)-2000):])
		}
	}
	return nil
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have ended
		<-s.exited
	}
}

// Follow makes the server a read-only replica of another, from the transactions that it has.
func (s *Server) Follow(ctx context.Context, primary *Server) error {
	_, port, _ := net.SplitHostPort(primary.Address)
	statements := "SET GLOBAL read_only = ON; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, SOURCE_USER = '%s'," +
		" SOURCE_PASSWORD = '%s', SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 3600, SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA"
	if s.MariaDB {
		statements = "SET GLOBAL read_only = ON, gtid_slave_pos = @@gtid_binlog_pos; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s," +
			" MASTER_USER = '%s', MASTER_PASSWORD = '%s', MASTER_CONNECT_RETRY = 1, MASTER_USE_GTID = slave_pos; START REPLICA"
	}
	return s.Exec(ctx, fmt.Sprintf(statements, port, User, Password))
}

// Promote has a replica take writes. What it has not applied is lost.
func (s *Server) Promote(ctx context.Context) error {
	return s.Exec(ctx, "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF")
}
