package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// view is an object of the sys schema, whose rows are made for each statement.
// Either whole makes them all, or perTable makes those whose first column is
// one table's id.
type view struct {
	columns   []syntax.ColumnDef
	arguments int
	needs     string // a permission
	whole     func(s *Session, out *table)
	perTable  func(s *Session, t, out *table)
	withViews bool // perTable is also called for users' views
}

// findView knows the views of the server in any database, and the others in the current one.
func (s *Session) findView(name syntax.Name) *view {
	schema, object := fold(name.Schema), fold(name.Object)
	switch ofServer := object == "databases" || object == "sysdatabases"; {
	case name.Database != "" && fold(name.Database) != fold(s.tx.db.name) && !ofServer:
		return views[fold(name.String())]
	case schema == "sys", (schema == "" || schema == "dbo") && strings.HasPrefix(object, "sys"):
		return views[object]
	}
	return views[schema+"."+object]
}

func (v *view) fill(s *Session, src *source) {
	if v.needs != "" && !s.may(v.needs, syntax.Name{}) {
		value.Raise(map[string]int{viewDatabaseState: 297, viewServerState: 300, controlServer: 229}[v.needs],
			"The user does not have permission to perform this action.")
	}
	if v.whole != nil {
		v.whole(s, src.table)
		return
	}
	shows := func(t *table) bool { return s.sees(t) && (t.view == nil || v.withViews) }
	for b := range src.bounds(src.conditions) {
		if b.seeks(0) && b.op == "=" && b.limit.level == constantLevel {
			if t := s.tx.table(int(b.limit.eval().N)); shows(t) {
				v.perTable(s, t, src.table)
			}
			return
		}
	}
	for _, t := range s.tx.allTables() {
		if shows(t) {
			v.perTable(s, t, src.table)
		}
	}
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

var views = map[string]*view{
	"databases": {
		columns: syntax.ParseColumns("name sysname, database_id int, is_cdc_enabled bit, collation_name sysname, state_desc nvarchar(60), replica_id uniqueidentifier"),
		whole:   listDatabases,
	},
	"sysdatabases": {columns: syntax.ParseColumns("name sysname, dbid int"), whole: listDatabases},
	"sysobjects":   {columns: syntax.ParseColumns("id int, name sysname, type char(2), xtype char(2), sysstat smallint"), whole: listOldObjects},
	"database_recovery_status": {
		columns: syntax.ParseColumns("database_id int, database_guid uniqueidentifier, family_guid uniqueidentifier, recovery_fork_guid uniqueidentifier"),
		whole: func(s *Session, out *table) {
			for _, db := range s.server.allDatabases() {
				out.put(number(db.id), db.family, db.family, db.state.Load().fork)
			}
		},
	},
	"schemas": {
		columns: syntax.ParseColumns("name sysname, schema_id int, principal_id int"),
		whole: func(s *Session, out *table) {
			for i, name := range s.tx.settings().schemas {
				out.put(text(name), number(i+1), number(1)) // dbo owns everything
			}
		},
	},
	"tables": {
		columns: syntax.ParseColumns("object_id int, name sysname, schema_id int, create_date datetime, modify_date datetime, is_ms_shipped bit, is_tracked_by_cdc bit, principal_id int"),
		perTable: func(s *Session, t, out *table) {
			out.put(number(t.id), text(t.name.Object), number(s.tx.settings().schemaID(t.name.Schema)), t.created, t.modified, bit(t.system), bit(t.tracked()), value.Null)
		},
	},
	"views": {
		columns:   syntax.ParseColumns("object_id int, name sysname, schema_id int, create_date datetime, modify_date datetime, is_ms_shipped bit"),
		withViews: true,
		perTable:  listViews,
	},
	"objects": {
		columns: syntax.ParseColumns(`object_id int, name sysname, schema_id int, parent_object_id int, type char(2), create_date datetime,
			modify_date datetime, is_ms_shipped bit`),
		whole: listObjects,
	},
	"information_schema.tables": {
		columns: syntax.ParseColumns("TABLE_SCHEMA sysname, TABLE_NAME sysname"), withViews: true,
		perTable: func(_ *Session, t, out *table) { out.put(text(t.name.Schema), text(t.name.Object)) },
	},
	"sql_modules": {columns: syntax.ParseColumns("object_id int, definition nvarchar(max)"), whole: listModules},
	"triggers": {
		columns: syntax.ParseColumns(`parent_id int, name sysname, object_id int, parent_class tinyint, create_date datetime,
			modify_date datetime, is_disabled bit, is_not_for_replication bit, is_instead_of_trigger bit`),
		perTable: listTriggers,
	},
	"trigger_events": {columns: syntax.ParseColumns("object_id int, type int, type_desc nvarchar(128)"), whole: listTriggerEvents},
	"change_tracking_databases": {
		columns: syntax.ParseColumns(`database_id int, is_auto_cleanup_on tinyint, retention_period int, retention_period_units tinyint,
			retention_period_units_desc nvarchar(60)`),
		whole: listTrackedDatabases,
	},
	"change_tracking_tables": {
		columns: syntax.ParseColumns(`object_id int, is_track_columns_updated_on bit, min_valid_version bigint, begin_version bigint,
			cleanup_version bigint`),
		perTable: listTrackedTables,
	},
	"columns": {
		columns: syntax.ParseColumns(`object_id int, name sysname, column_id int, system_type_id tinyint, user_type_id int, max_length smallint,
			precision tinyint, scale tinyint, collation_name sysname, is_nullable bit, is_identity bit, is_computed bit,
			generated_always_type tinyint, default_object_id int`),
		withViews: true,
		perTable: func(s *Session, t, out *table) {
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
		},
	},
	"indexes": {
		columns: syntax.ParseColumns(`object_id int, name sysname, index_id int, type tinyint, is_unique bit, is_primary_key bit,
			is_unique_constraint bit, has_filter bit, is_disabled bit, ignore_dup_key bit, is_hypothetical bit, data_space_id int`),
		perTable: func(_ *Session, t, out *table) {
			for _, x := range t.listedIndexes() {
				out.put(number(t.id), textOrNull(x.Name), number(x.id), number(min(x.id, 2)), bit(x.Unique || x.disabled), bit(x.Primary),
					bit(x.Constraint && !x.Primary), bit(x.Filter != nil), bit(x.disabled), bit(false), bit(false), number(max(x.scheme, 1)))
			}
		},
	},
	"index_columns": {
		columns: syntax.ParseColumns(`object_id int, index_id int, index_column_id int, column_id int, key_ordinal tinyint,
			is_included_column bit, is_descending_key bit, partition_ordinal tinyint`),
		perTable: listIndexColumns,
	},
	"partitions": {
		columns:  syntax.ParseColumns("object_id int, index_id int, partition_number int, rows bigint, partition_id bigint"),
		perTable: listPartitions,
	},
	"partition_schemes": {columns: syntax.ParseColumns("data_space_id int, function_id int"), whole: listPartitionSchemes},
	"partition_functions": {
		columns: syntax.ParseColumns("function_id int, name sysname, fanout int, boundary_value_on_right bit, modify_date datetime"),
		whole:   listPartitionFunctions,
	},
	"partition_range_values": {columns: syntax.ParseColumns("function_id int, boundary_id int, value nvarchar(4000)"), whole: listBoundaries},
	"default_constraints": {
		columns: syntax.ParseColumns("parent_object_id int, parent_column_id int, name sysname, definition nvarchar(max), object_id int"),
		perTable: func(s *Session, t, out *table) {
			for _, c := range t.columns {
				if c.Default != nil {
					definition := value.Value{S: c.Default.Text, Valid: s.may(viewDefinition, t.name)}
					out.put(number(t.id), number(c.id), text(c.Default.Name), definition, number(t.defaultID(&c)))
				}
			}
		},
	},
	"foreign_keys": {
		columns: syntax.ParseColumns(`parent_object_id int, name sysname, object_id int, referenced_object_id int, is_disabled bit,
			is_not_trusted bit, delete_referential_action tinyint, update_referential_action tinyint`),
		perTable: func(_ *Session, t, out *table) {
			for _, r := range t.rules {
				if r.Check == nil {
					out.put(number(t.id), text(r.Name), number(r.id), number(r.parent), bit(r.disabled), bit(r.untrusted),
						number(actionCodes[r.Actions["DELETE"]]), number(actionCodes[r.Actions["UPDATE"]]))
				}
			}
		},
	},
	"check_constraints": {
		columns: syntax.ParseColumns("parent_object_id int, name sysname, object_id int"),
		perTable: func(_ *Session, t, out *table) {
			for _, r := range t.rules {
				if r.Check != nil {
					out.put(number(t.id), text(r.Name), number(r.id))
				}
			}
		},
	},
	"masked_columns": {
		columns: syntax.ParseColumns("object_id int, name sysname, column_id int"),
		perTable: func(_ *Session, t, out *table) {
			for _, c := range t.columns {
				if c.Masked {
					out.put(number(t.id), text(c.Name), number(c.id))
				}
			}
		},
	},
	"security_policies": {
		columns: syntax.ParseColumns("object_id int, name sysname, is_enabled bit"),
		whole: func(s *Session, out *table) {
			for _, p := range s.visiblePolicies() {
				out.put(number(p.id), text(p.name.Object), bit(true))
			}
		},
	},
	"security_predicates": {
		columns: syntax.ParseColumns("object_id int, target_object_id int, predicate_type int"),
		whole: func(s *Session, out *table) {
			for _, p := range s.visiblePolicies() {
				out.put(number(p.id), number(p.table), number(0))
			}
		},
	},
	"configurations": {
		columns: syntax.ParseColumns("name nvarchar(35), value sql_variant, value_in_use sql_variant"),
		whole: func(s *Session, out *table) {
			out.put(text(textReplSize), intVariant(s.server.textReplSize.Load()), intVariant(s.server.textReplSizeInUse.Load()))
		},
	},
	"dm_server_services": {
		columns: syntax.ParseColumns("servicename nvarchar(256), status int"),
		needs:   viewServerState,
		whole:   listServices,
	},
	"msdb.dbo.cdc_jobs": {
		columns: syntax.ParseColumns("database_id int, job_type nvarchar(20), retention bigint, pollinginterval bigint"),
		needs:   controlServer,
		whole:   listJobs,
	},
	"dm_db_log_stats": {
		columns:   syntax.ParseColumns("database_id int, log_end_lsn nvarchar(24), log_truncation_holdup_reason nvarchar(60)"),
		arguments: 1,
		needs:     viewDatabaseState,
		whole: func(s *Session, out *table) {
			// A database with CDC gives this reason long after capture has caught up.
			holdup := cmp.Or(s.server.faults.holdup.Load(), new("REPLICATION"))
			out.put(number(s.tx.db.id), value.Value{S: lsnText(s.tx.base.lsn), Valid: !s.server.readOnly.Load()}, text(*holdup))
		},
	},
	"dm_cdc_log_scan_sessions": {
		columns: syntax.ParseColumns(`session_id int, start_time datetime, end_time datetime, scan_phase nvarchar(200), error_count int,
			tran_count bigint, empty_scan_count int`),
		needs: viewDatabaseState,
		whole: listScans,
	},
	"dm_cdc_errors": {
		columns: syntax.ParseColumns("session_id int, entry_time datetime, error_number int, error_severity int, error_message nvarchar(1024)"),
		needs:   viewDatabaseState,
		whole: func(s *Session, out *table) {
			for _, scan := range s.tx.db.job.sessions() {
				if scan.failure != nil {
					out.put(number(scan.id), scan.ended, number(scan.failure.Number), number(16), text(scan.failure.Message))
				}
			}
		},
	},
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

func listScans(s *Session, out *table) {
	scans := s.tx.db.job.sessions()
	if s.server.readOnly.Load() || len(scans) == 0 {
		return
	}
	var failures, transactions, empty int
	for _, scan := range scans {
		phase, failed := "Done", 0
		if scan.failure != nil {
			phase, failed = "Phase 3: Scanning log", 1
		}
		out.put(number(scan.id), scan.began, scan.ended, text(phase), number(failed), number(scan.transactions), number(scan.emptyScans))
		failures, transactions, empty = failures+failed, transactions+scan.transactions, empty+scan.emptyScans
	}
	out.put(number(0), scans[0].began, scans[len(scans)-1].ended, text("Aggregate"), number(failures), number(transactions), number(empty))
}
