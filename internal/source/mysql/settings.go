package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
)

const (
	withoutBinlog = "give the tables `capture: column` or `capture: compare` in the table file, and leave out any others with " +
		"LSNFLOW_TABLES (docs/sources/mysql.md)"
	// LogGrants let a user read the binlog.
	LogGrants = "REPLICATION SLAVE, REPLICATION CLIENT"
)

// variables holds the server's global ones by name. It lacks those that the server does not have.
type variables map[string]string

// Setting is a global variable, with its value and the one that it needs.
type Setting struct {
	Variable, Is, Needs string
	// lapses is true if another value leaves changes out, and the log keeps no trace of them.
	lapses bool
}

// requirements holds the values without which the binlog lacks changes, or what it takes to read them.
var requirements = []Setting{
	{Variable: "log_bin", Needs: "ON", lapses: true},
	{Variable: "binlog_format", Needs: "ROW"},
	{Variable: "binlog_row_image", Needs: "FULL"},
	{Variable: "binlog_row_metadata", Needs: "FULL"},
	{Variable: "binlog_row_value_options", Needs: ""},
	{Variable: "gtid_mode", Needs: "ON"},
}

func (c *logConn) variables(ctx context.Context) (variables, error) {
	names := []string{
		"read_only", "log_slave_updates", "log_replica_updates", "gtid_binlog_pos", "gtid_slave_pos",
		"lower_case_table_names", "binlog_expire_logs_seconds", "binlog_expire_logs_auto_purge", "expire_logs_days", "sync_binlog",
		"gtid_strict_mode", "replica_preserve_commit_order", "slave_preserve_commit_order", "partial_revokes",
	}
	for _, r := range requirements {
		names = append(names, r.Variable)
	}
	rows, err := c.show(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('"+strings.Join(names, "', '")+"')")
	all := variables{}
	for _, row := range rows {
		all[row[0]] = row[1]
	}
	return all, err
}

func (v variables) unmet() (settings []Setting) {
	for _, r := range requirements {
		if value, has := v[r.Variable]; has && value != r.Needs {
			r.Is = value
			settings = append(settings, r)
		}
	}
	if v.logsNoReplication() && v.isReplica() {
		settings = append(settings, Setting{Variable: "log_slave_updates", Is: "OFF on this replica", Needs: "ON", lapses: true})
	}
	return settings
}

// isOff takes the names that a variable has in different versions.
func (v variables) isOff(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return v[name] == "OFF" })
}

// logsNoReplication reports whether the server would leave out of its binlog what it replicates from another.
func (v variables) logsNoReplication() bool {
	return v.isOff("log_replica_updates", "log_slave_updates")
}

// isReplica also knows a MariaDB that is not read-only, by what it has replicated and not logged.
func (v variables) isReplica() bool {
	server := binlog.Server{MariaDB: true}
	logged, _ := server.ParseSet(v["gtid_binlog_pos"]) // the server's own sets are well formed
	replicated, _ := server.ParseSet(v["gtid_slave_pos"])
	return v["read_only"] != "OFF" || !logged.Covers(replicated)
}

// retention is zero if the server purges nothing by age.
func (v variables) retention() time.Duration {
	if v.isOff("binlog_expire_logs_auto_purge") {
		return 0
	}
	if seconds, _ := strconv.ParseInt(v["binlog_expire_logs_seconds"], 10, 64); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	days, _ := strconv.ParseFloat(v["expire_logs_days"], 64)
	return time.Duration(days * 24 * float64(time.Hour))
}

// checkLog is checkSettings on a connection of its own.
func (d *Database) checkLog(ctx context.Context) error {
	return d.withLog(ctx, func(c *logConn) error {
		_, err := c.checkSettings(ctx)
		return err
	})
}

// checkSettings refuses a server whose binlog would not have each change of the database in full.
func (c *logConn) checkSettings(ctx context.Context) (variables, error) {
	v, err := c.variables(ctx)
	if err != nil {
		return nil, err
	}
	var wrong []string
	lapsed := false
	for _, s := range v.unmet() {
		lapsed = lapsed || s.lapses
		wrong = append(wrong, fmt.Sprintf("%s is %s, and must be '%s'", s.Variable, s.Is, s.Needs))
	}
	if len(wrong) > 0 {
		stop := fault.New(fault.NotCaptured, "the server's binlog cannot serve: %s", strings.Join(wrong, "; ")).
			Fix("%s, or %s", askForScript(c.db.name), withoutBinlog)
		if lapsed {
			return v, &source.LapseError{Cause: "the server has run without logging its changes", Stop: stop}
		}
		return v, stop
	}
	status, err := c.status(ctx)
	if err == nil && status.filtered {
		stop := fault.New(fault.NotCaptured, "binlog-do-db or binlog-ignore-db is set, so the binlog can lack changes of database %s, "+
			"such as a TRUNCATE from a session in another database", c.db.name).
			Fix("take the option out of the server's file and restart it, or %s", withoutBinlog)
		return v, &source.LapseError{Cause: "the server has run with binlog-do-db or binlog-ignore-db", Stop: stop}
	}
	return v, err
}

func askForScript(database string) string {
	return fmt.Sprintf("have a DBA run what `lsnflow enable --print '%s.*'` writes", match.Quote(database))
}

// explainLog adds the remedy to a lack of rights on the binlog.
func (d *Database) explainLog(err error) error {
	if !is(err, lacksPrivilege) && !errors.Is(err, binlog.ErrDenied) {
		return err
	}
	return fault.New(fault.SourceRights, "user %s may not read the server's binlog", d.address.user).
		Fix("GRANT %s ON *.* to it, or %s", LogGrants, withoutBinlog)
}

// shortRetention leaves too little time to mend a pipeline that stops on a Friday.
const shortRetention = 72 * time.Hour

// advise warns of settings under which a gap is likely.
func (v variables) advise(report *fault.Report) {
	warn := func(message, fix string) { report.Add("binlog", fault.Warning, message, fix) }
	if kept := v.retention(); kept > 0 && kept < shortRetention {
		warn("the server purges its binlog after "+fault.Span(kept), "raise binlog_expire_logs_seconds to at least 259200")
	}
	if v["sync_binlog"] != "1" {
		warn("sync_binlog is "+v["sync_binlog"]+", so a crash of the server's machine can lose changes from the binlog that the tables keep", "set it to 1")
	}
	if v.isOff("gtid_strict_mode") {
		warn("gtid_strict_mode is OFF, so GTIDs can come out of order, which is a gap", "set it ON, on each server")
	}
	if v.logsNoReplication() {
		warn("log_slave_updates is OFF, so a failover to a server like this one is a gap", "set it ON in each server's file")
	}
	if v.isReplica() && v.isOff("replica_preserve_commit_order", "slave_preserve_commit_order") {
		warn("this replica may commit in another order than its source", "set replica_preserve_commit_order ON")
	}
}
