package enable

import (
	"context"
	"database/sql"
	"regexp"
	"slices"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// installed is what a database has for polls, as far as the login sees it, whatever the table file says.
type installed struct {
	triggers []installedTrigger
	logs     []*source.Origin
	// tracksChanges is the database's switch, and tracked holds the ids of the tables that have Change Tracking.
	tracksChanges bool
	tracked       map[int64]bool
}

// installedTrigger is one of lsnflow's.
type installedTrigger struct {
	id, tableID int64
	// name is its present one, and madeAs the one that pairs it with its log.
	name, madeAs string
	disabled     bool
	// definition is empty without VIEW DEFINITION.
	definition string
}

func (g installedTrigger) log() string { return logOf(g.madeAs) }

func logOf(trigger string) string {
	log, _ := sqlserver.LogOf(trigger)
	return log
}

// definedName finds the name that a trigger was created under, which sp_rename leaves in its definition.
var definedName = regexp.MustCompile(`\.\[(\w+)\] ON \[`)

func readInstalled(ctx context.Context, db *sqlserver.Database) (in installed, err error) {
	if in.triggers, err = readTriggers(ctx, db); err != nil {
		return in, err
	}
	if in.logs, err = db.TriggerLogs(ctx); err != nil {
		return in, err
	}
	in.tracksChanges, err = db.Optional(ctx, "read the database's Change Tracking",
		"SELECT 1 FROM sys.change_tracking_databases WHERE database_id = DB_ID()", nil, new(int))
	if !in.tracksChanges {
		return in, err
	}
	in.tracked = map[int64]bool{}
	err = db.Each(ctx, "list the tables with Change Tracking", "SELECT object_id FROM sys.change_tracking_tables", nil,
		func(rows *sql.Rows) error {
			var id int64
			err := rows.Scan(&id)
			in.tracked[id] = true
			return err
		})
	return in, err
}

func readTriggers(ctx context.Context, db *sqlserver.Database) (triggers []installedTrigger, err error) {
	err = db.Each(ctx, "list triggers", "SELECT g.object_id, g.parent_id, g.name, g.is_disabled, m.definition FROM sys.triggers g"+
		" LEFT JOIN sys.sql_modules m ON m.object_id = g.object_id"+
		" WHERE g.name LIKE N'lsnflow%' OR m.definition LIKE N'%lsnflow%' ORDER BY g.name", nil,
		func(rows *sql.Rows) error {
			var (
				g          installedTrigger
				definition sql.NullString
			)
			err := rows.Scan(&g.id, &g.tableID, &g.name, &g.disabled, &definition)
			g.definition = definition.String
			g.madeAs = g.name
			if defined := definedName.FindStringSubmatch(g.definition); defined != nil && logOf(defined[1]) != "" {
				g.madeAs = defined[1]
			}
			if g.log() != "" {
				triggers = append(triggers, g)
			}
			return err
		})
	return triggers, err
}

// methodsOf returns the methods that a table is set up for. A log counts even without its trigger.
func (in installed) methodsOf(table *source.Origin) (methods []rules.Method) {
	if table.Tracked || table.Feed != nil && !table.Polled() {
		methods = append(methods, rules.CDC)
	}
	if in.tracked[table.ID] {
		methods = append(methods, rules.Tracking)
	}
	if len(in.triggersOn(table)) > 0 || in.findLog(logOf(in.triggerName(table))) != nil {
		methods = append(methods, rules.Trigger)
	}
	return methods
}

func (in installed) triggersOn(table *source.Origin) []installedTrigger {
	return slices.DeleteFunc(slices.Clone(in.triggers), func(g installedTrigger) bool { return g.tableID != table.ID })
}

// triggerName returns the name of a table's trigger, or one for a new trigger. A database that was copied by a script
// has other ids, so the table's own number may be taken.
func (in installed) triggerName(table *source.Origin) string {
	if present := in.triggersOn(table); len(present) > 0 {
		return present[0].madeAs
	}
	number := table.ID
	for in.isWritten(logOf(sqlserver.TriggerName(number))) {
		number++
	}
	return sqlserver.TriggerName(number)
}

// isWritten reports whether a log has a trigger, whose table's writes would fail without it.
func (in installed) isWritten(log string) bool {
	return slices.ContainsFunc(in.triggers, func(g installedTrigger) bool { return g.log() == log })
}

// findLog goes by the name alone, since a log stays behind when its table moves to another schema. It may return nil.
func (in installed) findLog(name string) *source.Origin {
	if at := slices.IndexFunc(in.logs, func(log *source.Origin) bool { return log.Name.Name == name }); at >= 0 {
		return in.logs[at]
	}
	return nil
}

// beside returns the name of an object in a table's schema.
func beside(table *source.Origin, name string) schema.TableName {
	return schema.TableName{Schema: table.Name.Schema, Name: name}
}
