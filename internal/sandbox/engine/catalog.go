package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// systemView is a catalog or management view, whose rows are made for each statement.
type systemView struct {
	columns   []syntax.ColumnDef
	arguments int
	needs     string // a permission
	rows      func(s *Session, src *source)
}

func wholeView(columns string, rows func(s *Session, out *table)) *systemView {
	return &systemView{columns: syntax.ParseColumns(columns), rows: func(s *Session, src *source) { rows(s, src.table) }}
}

// objectView has rows for each table or view that the login sees. A condition on its first column, their id, picks one.
func objectView(columns string, rowsOf func(s *Session, t, out *table)) *systemView {
	return &systemView{columns: syntax.ParseColumns(columns), rows: func(s *Session, src *source) {
		for _, t := range s.tablesAskedFor(src) {
			if s.sees(t) {
				rowsOf(s, t, src.table)
			}
		}
	}}
}

func (s *Session) tablesAskedFor(src *source) []*table {
	for b := range src.bounds(src.conditions) {
		if b.seeks(0) && b.op == "=" && b.limit.level == constantLevel {
			return []*table{s.tx.table(int(b.limit.eval().N))}
		}
	}
	return s.tx.allTables()
}

// tableView is an objectView that leaves out users' views.
func tableView(columns string, rowsOf func(s *Session, t, out *table)) *systemView {
	return objectView(columns, func(s *Session, t, out *table) {
		if t.view == nil {
			rowsOf(s, t, out)
		}
	})
}

func (v *systemView) needing(permission string) *systemView {
	v.needs = permission
	return v
}

func (v *systemView) taking(arguments int) *systemView {
	v.arguments = arguments
	return v
}

// findSystemView knows the views of the server in any database, and the others in the current one.
func (s *Session) findSystemView(name syntax.Name) *systemView {
	schema, object := fold(name.Schema), fold(name.Object)
	switch ofServer := object == "databases" || object == "sysdatabases"; {
	case name.Database != "" && fold(name.Database) != fold(s.tx.db.name) && !ofServer:
		return systemViews[fold(name.String())]
	case schema == "sys", (schema == "" || schema == "dbo") && strings.HasPrefix(object, "sys"):
		return systemViews[object]
	}
	return systemViews[schema+"."+object]
}

func (v *systemView) fill(s *Session, src *source) {
	if v.needs != "" && !s.may(v.needs, syntax.Name{}) {
		value.Raise(map[string]int{viewDatabaseState: 297, viewServerState: 300, controlServer: 229}[v.needs],
			"The user does not have permission to perform this action.")
	}
	v.rows(s, src)
}

// Short names for the rows below.
var (
	number = value.OfInt[int]
	text   = value.OfString
	bit    = value.OfBool
)

var actionCodes = map[string]int{"CASCADE": 1, "SET NULL": 2, "SET DEFAULT": 3}

func either[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

// systemViews are by name, which has no schema for those of sys.
var systemViews = map[string]*systemView{
	"sysobjects":                oldObjectsView,
	"views":                     viewsView,
	"objects":                   objectsView,
	"sql_modules":               modulesView,
	"triggers":                  triggersView,
	"trigger_events":            triggerEventsView,
	"change_tracking_databases": trackedDatabasesView,
	"change_tracking_tables":    trackedTablesView,
	"index_columns":             indexColumnsView,
	"partitions":                partitionsView,
	"partition_schemes":         partitionSchemesView,
	"partition_functions":       partitionFunctionsView,
	"partition_range_values":    boundariesView,
	"dm_server_services":        servicesView,
	"msdb.dbo.cdc_jobs":         jobsView,
	"dm_cdc_log_scan_sessions":  scansView,

	"databases": wholeView(`name sysname, database_id int, is_cdc_enabled bit, collation_name sysname, state_desc nvarchar(60),
		replica_id uniqueidentifier`, listDatabases),
	"sysdatabases": wholeView("name sysname, dbid int", listDatabases),
	"database_recovery_status": wholeView(`database_id int, database_guid uniqueidentifier, family_guid uniqueidentifier,
		recovery_fork_guid uniqueidentifier`, func(s *Session, out *table) {
		for _, db := range s.server.allDatabases() {
			out.put(number(db.id), db.family, db.family, db.state.Load().fork)
		}
	}),
	"schemas": wholeView("name sysname, schema_id int, principal_id int", func(s *Session, out *table) {
		for i, name := range s.tx.settings().schemas {
			out.put(text(name), number(i+1), number(1)) // dbo owns everything
		}
	}),
	"tables": tableView(`object_id int, name sysname, schema_id int, create_date datetime, modify_date datetime, is_ms_shipped bit,
		is_tracked_by_cdc bit, principal_id int`, func(s *Session, t, out *table) {
		out.put(number(t.id), text(t.name.Object), number(s.tx.settings().schemaID(t.name.Schema)), t.created, t.modified, bit(t.system), bit(t.tracked()), value.Null)
	}),
	"information_schema.tables": objectView("TABLE_SCHEMA sysname, TABLE_NAME sysname", func(_ *Session, t, out *table) {
		out.put(text(t.name.Schema), text(t.name.Object))
	}),
	"columns": objectView(`object_id int, name sysname, column_id int, system_type_id tinyint, user_type_id int, max_length smallint,
		precision tinyint, scale tinyint, collation_name sysname, is_nullable bit, is_identity bit, is_computed bit,
		generated_always_type tinyint, default_object_id int`, func(s *Session, t, out *table) {
		for _, c := range t.columns {
			collation := value.Null
			if c.Type.Collation != nil && c.Type.Kind != value.XML {
				collation = text(c.Type.Collation.Name)
			}
			out.put(number(t.id), text(c.Name), number(c.id), number(c.Type.SystemID()),
				number(cmp.Or(s.tx.settings().aliasID(c.Alias), c.Type.UserID())), number(c.Type.Size()),
				number(c.Type.Digits()), number(c.Type.Scale), collation, bit(!c.NotNull), bit(c.Identity), bit(c.Computed != nil),
				number(0), number(t.defaultID(&c)))
		}
	}),
	"indexes": tableView(`object_id int, name sysname, index_id int, type tinyint, is_unique bit, is_primary_key bit,
		is_unique_constraint bit, has_filter bit, is_disabled bit, ignore_dup_key bit, is_hypothetical bit,
		data_space_id int`, func(_ *Session, t, out *table) {
		for _, x := range t.listedIndexes() {
			out.put(number(t.id), textOrNull(x.Name), number(x.id), number(min(x.id, 2)), bit(x.Unique || x.disabled), bit(x.Primary),
				bit(x.Constraint && !x.Primary), bit(x.Filter != nil), bit(x.disabled), bit(false), bit(false), number(max(x.scheme, 1)))
		}
	}),
	"default_constraints": tableView(`parent_object_id int, parent_column_id int, name sysname, definition nvarchar(max),
		object_id int`, func(s *Session, t, out *table) {
		for _, c := range t.columns {
			if c.Default != nil {
				definition := value.Value{S: c.Default.Text, Valid: s.may(viewDefinition, t.name)}
				out.put(number(t.id), number(c.id), text(c.Default.Name), definition, number(t.defaultID(&c)))
			}
		}
	}),
	"foreign_keys": tableView(`parent_object_id int, name sysname, object_id int, referenced_object_id int, is_disabled bit,
		delete_referential_action tinyint, update_referential_action tinyint`, func(_ *Session, t, out *table) {
		for _, r := range t.rules {
			if r.Check == nil {
				out.put(number(t.id), text(r.Name), number(r.id), number(r.parent), bit(r.disabled),
					number(actionCodes[r.Actions["DELETE"]]), number(actionCodes[r.Actions["UPDATE"]]))
			}
		}
	}),
	"check_constraints": tableView("parent_object_id int, name sysname, object_id int", func(_ *Session, t, out *table) {
		for _, r := range t.rules {
			if r.Check != nil {
				out.put(number(t.id), text(r.Name), number(r.id))
			}
		}
	}),
	"masked_columns": tableView("object_id int, name sysname, column_id int", func(_ *Session, t, out *table) {
		for _, c := range t.columns {
			if c.Masked {
				out.put(number(t.id), text(c.Name), number(c.id))
			}
		}
	}),
	"security_policies": wholeView("object_id int, name sysname, is_enabled bit", func(s *Session, out *table) {
		for _, p := range s.visiblePolicies() {
			out.put(number(p.id), text(p.name.Object), bit(true))
		}
	}),
	"security_predicates": wholeView("object_id int, target_object_id int, predicate_type int", func(s *Session, out *table) {
		for _, p := range s.visiblePolicies() {
			out.put(number(p.id), number(p.table), number(0))
		}
	}),
	"configurations": wholeView("name nvarchar(35), value sql_variant, value_in_use sql_variant", func(s *Session, out *table) {
		out.put(text(textReplSize), intVariant(s.server.textReplSize.Load()), intVariant(s.server.textReplSizeInUse.Load()))
	}),
	"dm_db_log_stats": wholeView(`database_id int, log_end_lsn nvarchar(24),
		log_truncation_holdup_reason nvarchar(60)`, func(s *Session, out *table) {
		// A database with CDC gives this reason long after capture has caught up.
		holdup := cmp.Or(s.server.faults.holdup.Load(), new("REPLICATION"))
		out.put(number(s.tx.db.id), value.Value{S: lsnText(s.tx.base.lsn), Valid: !s.server.readOnly.Load()}, text(*holdup))
	}).needing(viewDatabaseState).taking(1),
	"dm_cdc_errors": wholeView(`session_id int, entry_time datetime, error_number int, error_severity int,
		error_message nvarchar(1024)`, func(s *Session, out *table) {
		for _, scan := range s.tx.db.job.sessions() {
			if scan.failure != nil {
				out.put(number(scan.id), scan.ended, number(scan.failure.Number), number(16), text(scan.failure.Message))
			}
		}
	}).needing(viewDatabaseState),
}

// listedIndexes returns the indexes as the catalog has them: index 0 stands for
// the rows of a table that has no clustered index.
func (t *table) listedIndexes() []index {
	listed := slices.DeleteFunc(slices.Clone(t.indexes), func(x index) bool { return x.positions == nil })
	if slices.ContainsFunc(listed, func(x index) bool { return x.Clustered }) {
		return listed
	}
	return append([]index{{}}, listed...)
}

// listDatabases also fills sysdatabases, which reads only the first columns.
func listDatabases(s *Session, out *table) {
	for _, db := range s.server.allDatabases() {
		out.put(text(db.name), number(db.id), bit(db.state.Load().cdcEnabled), text(value.DefaultCollation.Name), text("ONLINE"),
			value.Value{S: db.family.S, Valid: s.server.faults.holdup.Load() != nil})
	}
}
