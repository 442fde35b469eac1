package enable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/cdc"
	"github.com/lsnflow/lsnflow/internal/source/mysql"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// Removable lists the methods that leave something at the source.
var Removable = []rules.Method{rules.CDC, rules.Tracking, rules.Trigger}

// Removal says what to take off which tables.
type Removal struct {
	// Tables may also match a log that has no trigger, such as a dropped table's.
	Tables match.List
	// Methods names what to remove, whoever set it up. Without any, only what a Request would have set up goes.
	Methods []rules.Method
	Rules   *rules.Set
}

type remover struct {
	Removal
	Script
	installed installed
	// removed holds the methods that a table loses, and dropped the names of the logs that go.
	removed map[rules.Method]bool
	dropped map[string]bool
}

// Prepare implements Job.
func (removal Removal) Prepare(ctx context.Context, connection string) (*Script, error) {
	if mysql.IsURL(connection) {
		return nil, nothingToRemoveFromMySQL()
	}
	db, err := sqlserver.Connect(ctx, connection, false)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	r := &remover{Removal: removal, Script: Script{database: db.Name()}, removed: map[rules.Method]bool{}, dropped: map[string]bool{}}
	if r.installed, err = readInstalled(ctx, db); err != nil {
		return nil, err
	}
	tables, err := r.resolve(ctx, db)
	if err != nil {
		return nil, err
	}
	var problems []error
	for _, table := range tables {
		problems = append(problems, r.disable(table))
	}
	r.sweepLogs()
	r.sayWhatStays()
	return &r.Script, errors.Join(problems...)
}

func (r *remover) resolve(ctx context.Context, db *sqlserver.Database) ([]*source.Origin, error) {
	catalog, err := cdc.New(db, nil).Source().CatalogOrNames(ctx)
	unnamed := func(t *source.Origin) bool { return !r.Tables.Table(t.Name) }
	tables := slices.DeleteFunc(catalog.Tables, unnamed)
	// The login of polled tables may have no right to the schema cdc.
	if err != nil && (!sqlserver.IsWithheld(err) || slices.ContainsFunc(tables, r.mayLoseCDC)) {
		return nil, err
	}
	views, err := db.Views(ctx)
	if err != nil {
		return nil, err
	}
	tables = append(tables, slices.DeleteFunc(views, unnamed)...)
	known := slices.Concat(tables, r.installed.logs)
	for _, pattern := range r.Tables {
		switch {
		case slices.ContainsFunc(known, func(t *source.Origin) bool { return pattern.Table(t.Name) }):
		case sqlserver.IsTriggerLog(pattern.Name()):
			r.note("there is no log %s", pattern)
		default:
			return nil, noMatch(pattern).Fix("give a renamed table's new name; for a dropped table, name its log%s", r.listOrphans())
		}
	}
	return tables, nil
}

func (r *remover) mayLoseCDC(table *source.Origin) bool {
	return table.Tracked && (len(r.Methods) == 0 || slices.Contains(r.Methods, rules.CDC))
}

func (r *remover) disable(table *source.Origin) error {
	present := r.installed.methodsOf(table)
	if len(r.Methods) == 0 && len(present) > 1 {
		return fault.Settings("%s is set up for several methods, %v, and its capture is %s", table.Name, present, methodOf(r.Rules, table)).
			Fix("name each one to remove, as in `lsnflow disable %s --capture %s`", table.Name, r.otherThanOwn(table, present))
	}
	stepsBefore := len(r.steps)
	for _, method := range present {
		if r.takes(table, method) {
			r.remove(table, method)
		} else {
			r.note("%s stays set up for `capture: %s`; to remove that, whoever uses it, add --capture %[2]s", table.Name, method)
		}
	}
	if len(r.steps) == stepsBefore && namesInFull(r.Tables, table) {
		r.note("nothing to remove from %s", table.Name)
	}
	return nil
}

func (r *remover) otherThanOwn(table *source.Origin, methods []rules.Method) rules.Method {
	if methods[0] == methodOf(r.Rules, table) {
		return methods[1]
	}
	return methods[0]
}

// takes reports whether a method's setup is to go. Only a trigger shows that it is lsnflow's. Of the others, unless the
// user names them, it takes what the same settings would have enable make.
func (r *remover) takes(table *source.Origin, method rules.Method) bool {
	switch {
	case len(r.Methods) > 0:
		return slices.Contains(r.Methods, method)
	case method == rules.Trigger:
		return true
	case method != methodOf(r.Rules, table), !namesInFull(r.Tables, table) && !r.Rules.Filter.Takes(table.Name):
		return false
	}
	foreign := func(i *cdc.Instance) bool {
		return !strings.EqualFold(i.Name, instanceName(table.Name, version(i.Name)))
	}
	return !slices.ContainsFunc(cdc.Instances(table), foreign)
}

func (r *remover) remove(table *source.Origin, method rules.Method) {
	stepsBefore := len(r.steps)
	switch method {
	case rules.CDC:
		for _, instance := range cdc.Instances(table) {
			r.dropInstance(table.Name, instance.Name)
		}
	case rules.Tracking:
		r.untrack(table.Name)
	default:
		r.removeTrigger(table)
	}
	r.removed[method] = true
	for _, step := range r.steps[stepsBefore:] {
		r.warn("This will %s.", step.what)
	}
	if method == methodOf(r.Rules, table) && r.Rules.Filter.Takes(table.Name) {
		r.warn("The settings still have the pipeline read %s that way. List it in LSNFLOW_EXCLUDE_TABLES, or change its capture.", table.Name)
	}
}

// removeTrigger drops the triggers before their logs, so that no write finds the log missing.
func (r *remover) removeTrigger(table *source.Origin) {
	logs := []string{logOf(r.installed.triggerName(table))}
	for _, g := range r.installed.triggersOn(table) {
		r.add(step{what: fmt.Sprintf("drop trigger %s of %s", g.name, table.Name), needs: needsAlter, sql: dropTrigger(beside(table, g.name)) + ";"})
		logs = append(logs, g.log())
	}
	r.installed.triggers = slices.DeleteFunc(r.installed.triggers, func(g installedTrigger) bool { return g.tableID == table.ID })
	for _, name := range logs {
		// A log that the login cannot see may be there all the same.
		r.dropLog(cmp.Or(r.installed.findLog(name), &source.Origin{Name: beside(table, name)}))
	}
}

// dropLog checks in T-SQL too that no trigger is left, since a script goes on after a step that has failed.
func (r *remover) dropLog(log *source.Origin) {
	if r.dropped[log.Name.Name] || r.installed.isWritten(log.Name.Name) {
		return
	}
	r.dropped[log.Name.Name] = true
	writers := "SELECT 1 FROM sys.triggers g LEFT JOIN sys.sql_modules m ON m.object_id = g.object_id\n" +
		"        WHERE g.name = " + literal(sqlserver.TriggerOf(log.Name.Name)) + " OR m.definition LIKE " + literal("%"+log.Name.Name+"]%")
	r.add(step{what: "drop the log " + log.Name.String(), needs: needsOwner, sql: "IF NOT EXISTS (" + writers + ")\n    " + dropTable(log.Name) + ";"})
}

// sweepLogs drops the logs that were named, if they have no trigger.
func (r *remover) sweepLogs() {
	for _, log := range r.installed.logs {
		switch {
		case !r.Tables.Table(log.Name), len(r.Methods) > 0 && !slices.Contains(r.Methods, rules.Trigger):
		case !r.installed.isWritten(log.Name.Name):
			r.dropLog(log)
		case namesInFull(r.Tables, log):
			r.note("%s stays, as a trigger writes to it; name that trigger's table", log.Name)
		}
	}
}

func (r *remover) listOrphans() (list string) {
	for _, log := range r.installed.logs {
		if !r.dropped[log.Name.Name] && !r.installed.isWritten(log.Name.Name) {
			list += " " + log.Name.String()
		}
	}
	return list
}

func (r *remover) sayWhatStays() {
	if orphans := r.listOrphans(); orphans != "" {
		r.note("some logs have no trigger; to drop them, run `lsnflow disable%s`", orphans)
	}
	if len(r.removed) == 0 {
		return
	}
	r.warn("Changes that were not read yet are lost. A producer that still reads them stops, and needs `enable` and a resync.")
	if r.removed[rules.CDC] || r.removed[rules.Tracking] {
		r.warn("lsnflow cannot know who set CDC or Change Tracking up, or what other programs read it.")
	}
	if r.removed[rules.CDC] {
		r.note("CDC stays on for the database; once no table needs it, a sysadmin can run EXEC sys.sp_cdc_disable_db")
	}
	if r.removed[rules.Tracking] {
		r.note("Change Tracking stays on for the database; once no table needs it, run ALTER DATABASE CURRENT SET CHANGE_TRACKING = OFF")
	}
	r.note("users and their grants stay")
}
