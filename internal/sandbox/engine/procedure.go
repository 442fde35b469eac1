package engine

import (
	"maps"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// arguments holds a procedure's arguments by folded name; an omitted one is NULL.
type arguments map[string]value.Value

type procedure struct {
	params []*syntax.Declare // optional if declared with "= NULL"
	run    func(*Session, arguments)
}

func newProcedure(run func(*Session, arguments), params string) procedure {
	return procedure{syntax.ParseParameters(params), run}
}

var procedures = map[string]procedure{
	"sp_rename":    newProcedure((*Session).rename, "@objname nvarchar(1035), @newname sysname, @objtype varchar(13) = NULL"),
	"sp_configure": newProcedure((*Session).configure, "@configname varchar(35), @configvalue int"),
	// Every application lock is the database's writer lock.
	"sp_getapplock": newProcedure(func(s *Session, _ arguments) { s.hold(s.tx.db.writer) },
		"@Resource nvarchar(255), @LockMode varchar(32), @LockOwner varchar(32) = NULL, @LockTimeout int = NULL"),
	"sp_addextendedproperty": newProcedure((*Session).addProperty, `@name sysname, @value sql_variant = NULL,
		@level0type varchar(128) = NULL, @level0name sysname = NULL, @level1type varchar(128) = NULL, @level1name sysname = NULL,
		@level2type varchar(128) = NULL, @level2name sysname = NULL`),
	"sp_db_vardecimal_storage_format": newProcedure(func(*Session, arguments) {}, "@dbname sysname, @vardecimal_storage_format varchar(3)"),

	"sp_cdc_enable_db":  newProcedure((*Session).enableDatabase, ""),
	"sp_cdc_scan":       newProcedure((*Session).scanNow, ""),
	"sp_cdc_start_job":  jobProcedure(false, func(j *jobSettings, _ arguments) { j.stopped = false }, ""),
	"sp_cdc_stop_job":   jobProcedure(false, func(j *jobSettings, _ arguments) { j.stopped = true }, ""),
	"sp_cdc_drop_job":   jobProcedure(false, func(j *jobSettings, _ arguments) { j.missing = true }, ""),
	"sp_cdc_add_job":    jobProcedure(true, func(j *jobSettings, _ arguments) { j.missing, j.stopped = false, false }, ""),
	"sp_cdc_change_job": jobProcedure(false, (*jobSettings).change, ", @pollinginterval bigint = NULL, @retention bigint = NULL"),

	"sp_cdc_enable_table": newProcedure((*Session).enableTable,
		`@source_schema sysname, @source_name sysname, @capture_instance sysname = NULL, @supports_net_changes bit = NULL,
		@role_name sysname, @captured_column_list nvarchar(max) = NULL,
		@filegroup_name sysname = NULL, @allow_partition_switch bit = NULL`),
	"sp_cdc_disable_table": newProcedure((*Session).disableTable,
		"@source_schema sysname, @source_name sysname, @capture_instance sysname"),
	"sp_cdc_cleanup_change_table": newProcedure((*Session).cleanUp,
		"@capture_instance sysname, @low_water_mark binary(10), @threshold bigint = NULL"),
}

func (s *Session) call(name syntax.Name, args []Parameter) {
	isSystem := slices.Contains([]string{"", "sys", "dbo"}, fold(name.Schema))
	s.tx.find(name) // refuses another database's
	if isSystem && fold(name.Object) == "sp_executesql" {
		s.executeSQL(args)
		return
	}
	p, ok := procedures[fold(name.Object)]
	if !ok && isSystem && strings.HasPrefix(fold(name.Object), "sp_") {
		value.Raise(2812, "The stand-in cannot run the procedure '%s'.", name)
	} else if !ok || !isSystem {
		value.Raise(2812, "Could not find stored procedure '%s'.", name)
	}
	if strings.HasPrefix(fold(name.Object), "sp_cdc_") && !s.login.sysadmin {
		value.Raise(22904, "Caller is not authorized to initiate the requested action. DBO privileges are required.")
	}
	values := arguments{}
	for param, bound := range bind(name.Object, p.params, args) {
		values[param] = bound.Value
	}
	s.atomically(func() { p.run(s, values) })
	if fold(name.Object) == "sp_cdc_enable_table" && s.server.faults.brokenEnable.Swap(false) {
		s.atomically(func() { s.tx.edit(s.sourceTable(values)).untracked = true })
		value.Raise(22834, "Could not modify the verbose logging status for table. The error returned was 1205: "+
			"'Transaction was deadlocked on lock resources with another process and has been chosen as the deadlock victim.'")
	}
}

// bind matches arguments to parameters, by name or else by position.
func bind(procedure string, params []*syntax.Declare, args []Parameter) map[string]*Parameter {
	bound := make(map[string]*Parameter, len(args))
	for i, arg := range args {
		if i >= len(params) {
			value.Raise(8144, "Procedure or function %s has too many arguments specified.", procedure)
		}
		if arg.Name != "" && arg.Name != params[i].Name {
			i = slices.IndexFunc(params, func(p *syntax.Declare) bool { return fold(p.Name) == fold(arg.Name) })
		}
		if i < 0 {
			value.Raise(8145, "%s is not a parameter for procedure %s.", arg.Name, procedure)
		}
		p := &Parameter{Type: params[i].Type}
		p.assign(literal(arg.Type, arg.Value))
		bound[fold(params[i].Name)] = p
	}
	for _, p := range params {
		if p.Value == nil && bound[fold(p.Name)] == nil {
			value.Raise(201, "Procedure or function '%s' expects parameter '%s', which was not supplied.", procedure, p.Name)
		}
	}
	return bound
}

// executeSQL runs a batch whose variables, SET options and temporary tables end with the call.
func (s *Session) executeSQL(args []Parameter) {
	if len(args) == 0 || !args[0].Type.Unicode() {
		value.Raise(214, "Procedure expects parameter '@statement' of type 'ntext/nchar/nvarchar'.")
	}
	if len(args) > 2100 {
		value.Raise(8003, "The incoming request has too many parameters. The server supports a maximum of 2100 parameters.")
	}
	s.meetFaults(args[0].Value.S)
	var params []*syntax.Declare
	if len(args) > 1 {
		params = syntax.ParseParameters(args[1].Value.S)
	}
	caller, newest := s.frame, int(s.server.lastID.Load())
	defer func() {
		s.frame = caller
		maps.DeleteFunc(s.temporary, func(_ string, t *table) bool { return t == nil || t.id > newest })
	}()
	s.variables = bind("sp_executesql", params, args[min(2, len(args)):])
	err := value.Catch(func() { s.runBatch(syntax.Parse(args[0].Value.S)) })
	if err != nil {
		if s.xactAbort && s.firing == nil { // checked here, while the call's own setting is in force
			s.rollback()
		}
		err.Line = 0 // the call's own is the one that its author can find
		panic(err)
	}
}

// addProperty checks the table and the column that an extended property describes, and does not keep it.
func (s *Session) addProperty(args arguments) {
	if s.hold(s.tx.db.writer); fold(args["@level1type"].S) != "table" {
		return
	}
	t := s.tx.find(syntax.Name{Schema: args["@level0name"].S, Object: args["@level1name"].S})
	if t == nil || fold(args["@level2type"].S) == "column" && t.position(args["@level2name"].S) < 0 {
		value.Raise(15135, "Object is invalid. Extended properties are not permitted on '%s', or the object does not exist.", args["@level1name"].S)
	}
}

const textReplSize = "max text repl size (B)"

func (s *Session) configure(args arguments) {
	s.requireSysadmin(15247)
	if name := args["@configname"].S; !strings.Contains(fold(textReplSize), fold(name)) {
		value.Raise(15123, "The configuration option '%s' does not exist, or it may be an advanced option.", name)
	}
	s.server.textReplSize.Store(args["@configvalue"].N)
}
