package sqlserver

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
)

// A table that is captured by a trigger has two objects of lsnflow's, whose names end in one number. Both are created in
// the table's schema, where they have its owner, so that a writer needs no right on the log.
const (
	triggerPrefix = "lsnflow_trigger_"
	logPrefix     = "lsnflow_log_"
)

// The log's own columns, which come before the table's key columns.
const (
	// LogVersion is a rowversion. A server without MIN_ACTIVE_ROWVERSION, such as Babelfish, has a log without it.
	LogVersion = "__lsnflow_version"
	// LogTime is a datetime2 in UTC.
	LogTime = "__lsnflow_time"
)

var (
	triggerName = regexp.MustCompile(`^` + triggerPrefix + `(\d+)$`)
	logName     = regexp.MustCompile(`^` + logPrefix + `\d+$`)
)

// TriggerName returns the name for a new trigger on a table.
func TriggerName(tableID int64) string { return triggerPrefix + strconv.FormatInt(tableID, 10) }

// LogOf returns the name of a trigger's log. It reports false for a trigger that is not lsnflow's.
func LogOf(trigger string) (log string, ours bool) {
	number := triggerName.FindStringSubmatch(trigger)
	if number == nil {
		return "", false
	}
	return logPrefix + number[1], true
}

// TriggerOf returns the name of a log's trigger.
func TriggerOf(log string) string { return triggerPrefix + strings.TrimPrefix(log, logPrefix) }

// IsTriggerLog reports whether a table is a trigger's log, which no catalog lists.
func IsTriggerLog(table string) bool { return logName.MatchString(table) }

// TriggerLogs lists those that the login can see, by id and name.
func (d *Database) TriggerLogs(ctx context.Context) (logs []*source.Origin, err error) {
	err = d.Each(ctx, "list the triggers' logs", "SELECT t.object_id, s.name, t.name FROM sys.tables t"+
		" JOIN sys.schemas s ON s.schema_id = t.schema_id WHERE t.name LIKE N'lsnflow%'", nil,
		func(rows *sql.Rows) error {
			log := new(source.Origin)
			err := rows.Scan(&log.ID, &log.Name.Schema, &log.Name.Name)
			if IsTriggerLog(log.Name.Name) {
				logs = append(logs, log)
			}
			return err
		})
	return logs, err
}
