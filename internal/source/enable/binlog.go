package enable

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source/mysql"
)

// gtidModes holds the values of gtid_mode, in the order in which a running server takes them.
var gtidModes = []string{"OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"}

const needsVariablesAdmin = "SYSTEM_VARIABLES_ADMIN"

// setUpBinlog changes only the settings that are wrong. MySQL keeps them by itself, and MariaDB needs them in its file too.
func (s *Script) setUpBinlog(database string, server mysql.SetUp) {
	scope, needs := "PERSIST", needsVariablesAdmin
	if server.MariaDB {
		scope, needs = "GLOBAL", "SUPER or BINLOG ADMIN"
	}
	var (
		statements, file []string
		gtidMode         string
		restart          bool
	)
	for _, setting := range server.Unmet {
		switch setting.Variable {
		case "gtid_mode":
			gtidMode = setting.Is
		case "log_bin":
			file, restart = append(file, "log_bin = binlog"), true
		case "log_slave_updates":
			file, restart = append(file, "log_slave_updates = ON"), true
		default:
			statements = append(statements, fmt.Sprintf("SET %s %s = '%s';", scope, setting.Variable, setting.Needs))
			if server.MariaDB {
				file = append(file, setting.Variable+" = "+setting.Needs)
			}
		}
	}
	if len(statements) > 0 {
		s.add(step{
			what: "log each change in full", needs: needs, sql: strings.Join(statements, "\n"),
			then: []string{"a session that is open keeps its binlog_format and binlog_row_image, so have applications connect again"},
		})
	}
	if gtidMode != "" {
		s.turnOnGTIDs(gtidMode)
	}
	s.addToServerFile(file, restart)
	if server.LeftOut {
		s.warn("binlog-do-db or binlog-ignore-db can hide changes of database %s; take it out of the server's file, and restart the server", database)
	}
	if len(server.Unmet) == 0 && !server.LeftOut {
		s.note("the server's binlog has the settings that it needs")
	}
	for _, advice := range server.Advice {
		s.note("advice: %s; %s", advice.Message, advice.Fix)
	}
}

func (s *Script) turnOnGTIDs(from string) {
	s.warn("GTIDs make the server refuse some statements, such as a transaction that writes to both InnoDB and MyISAM")
	s.warn("on a server in use, run the steps for GTIDs one at a time; with replicas, run each on every server before the next")
	set := func(what, assignment string, then ...string) {
		s.add(step{what: what, needs: needsVariablesAdmin, sql: "SET " + assignment + ";", then: then})
	}
	if from == "OFF" {
		set("log the statements that GTIDs forbid", "GLOBAL enforce_gtid_consistency = WARN",
			"go on once the usual workload leaves no such warning in the error log")
	}
	set("refuse the statements that GTIDs forbid", "PERSIST enforce_gtid_consistency = ON")
	for _, mode := range gtidModes[slices.Index(gtidModes, from)+1:] {
		var then []string
		if mode == "ON_PERMISSIVE" {
			then = []string{"go on once SHOW STATUS LIKE 'Ongoing_anonymous_transaction_count' gives 0, and each replica has caught up"}
		}
		set("move gtid_mode to "+mode, "PERSIST gtid_mode = "+mode, then...)
	}
}

// addToServerFile comes first in the script, as comments.
func (s *Script) addToServerFile(lines []string, restart bool) {
	switch {
	case restart:
		s.warn("put these lines into the server's file (my.cnf), under [mysqld], and restart it:")
	case len(lines) > 0:
		s.warn("put these lines into the server's file (my.cnf), under [mysqld], or a restart undoes this script:")
	}
	for _, line := range lines {
		s.warn("    %s", line)
	}
}
