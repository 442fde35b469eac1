package engine

import (
	"cmp"
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// instance is a capture instance, kept with its change table.
type instance struct {
	name    string
	index   string
	columns []int // the source's column ids, in captured order
}

const (
	changeTables    = "change_tables"
	capturedColumns = "captured_columns"
	ddlHistory      = "ddl_history"
	timeMapping     = "lsn_time_mapping"

	startLSNAt = 4 // in cdc.change_tables
	endTimeAt  = 2 // in cdc.lsn_time_mapping
	firstData  = 5 // in a change table
)

var metadataTables = []struct{ name, key, columns string }{
	{changeTables, "object_id", `object_id int, version int, source_object_id int, capture_instance sysname, start_lsn binary(10),
		end_lsn binary(10), supports_net_changes bit, has_drop_pending bit, role_name sysname, index_name sysname,
		filegroup_name sysname, create_date datetime, partition_switch bit`},
	{capturedColumns, "object_id, column_ordinal", `object_id int, column_name sysname, column_id int, column_type sysname,
		column_ordinal int, is_computed bit, masking_function nvarchar(4000)`},
	{ddlHistory, "object_id, ddl_lsn", `source_object_id int, object_id int, required_column_update bit, ddl_command nvarchar(max),
		ddl_lsn binary(10), ddl_time datetime`},
	{timeMapping, "start_lsn", `start_lsn binary(10), tran_begin_time datetime, tran_end_time datetime, tran_id varbinary(10),
		tran_begin_lsn binary(10)`},
}

func cdcName(object string) syntax.Name { return syntax.Name{Schema: "cdc", Object: object} }

func (tx *transaction) metadata(name string) *table { return tx.mustFind(cdcName(name)) }

func (s *Session) createSystemTable(name string, columns []syntax.ColumnDef, key syntax.IndexDef) *table {
	t := s.createTable(&syntax.CreateTable{Table: cdcName(name), Elements: syntax.Elements{Columns: columns, Indexes: []syntax.IndexDef{key}}})
	t.system = true
	return t
}

func clusteredKey(columns ...string) syntax.IndexDef {
	return syntax.IndexDef{Columns: columns, Primary: true, Unique: true, Constraint: true, Clustered: true}
}

func (s *Session) requireCDC() {
	if !s.tx.settings().cdcEnabled {
		value.Raise(22901, "The database '%s' is not enabled for Change Data Capture.", s.tx.db.name)
	}
}

func (s *Session) enableDatabase(arguments) {
	s.requireCDCEdition()
	s.hold(s.tx.db.writer)
	if s.tx.db.name == "master" {
		value.Raise(22989, "Could not enable Change Data Capture for database 'master'. It is not supported on system databases.")
	}
	if s.tx.settings().cdcEnabled {
		return
	}
	if s.tx.settings().schemaID("cdc") == 0 {
		s.createSchema("cdc")
	}
	for _, m := range metadataTables {
		s.createSystemTable(m.name, syntax.ParseColumns(m.columns), clusteredKey(syntax.ParseIdentifiers(m.key)...))
	}
	s.changeSettings().cdcEnabled = true
}

// sourceTable takes both locks and finds the table that the arguments name.
func (s *Session) sourceTable(args arguments) *table {
	s.hold(s.tx.db.writer)
	s.holdCapture()
	s.requireCDC()
	name := syntax.Name{Schema: args["@source_schema"].S, Object: args["@source_name"].S}
	t := s.tx.find(name)
	if t == nil || t.system || t.view != nil {
		value.Raise(22931, "Source table '%s' does not exist in the current database.", name)
	}
	return t
}

func (s *Session) enableTable(args arguments) {
	source := s.sourceTable(args)
	in := &instance{name: cmp.Or(args["@capture_instance"].S, source.name.Schema+"_"+source.name.Object)}
	switch {
	case len([]rune(in.name)) > 100:
		value.Raise(22927, "Capture instance name '%s' exceeds the length limit of 100 characters.", in.name)
	case s.tx.find(cdcName(in.name+"_CT")) != nil:
		value.Raise(22926, "Could not create a capture instance because the capture instance name '%s' already exists in the current database.", in.name)
	case len(source.instances) == 2:
		value.Raise(22962, "Two capture instances already exist for source table '%s'.", source.name)
	}
	captured, key := source.capturedColumns(args["@captured_column_list"]), source.indexes[0]
	netChanges := args["@supports_net_changes"]
	if !netChanges.Valid {
		netChanges = value.OfBool(key.positions != nil)
	}
	if netChanges.N != 0 && key.positions == nil {
		value.Raise(22939, "The parameter @supports_net_changes is set to 1, but the source table does not have a primary key defined and no alternate unique index has been specified.")
	}
	if netChanges.N != 0 && slices.ContainsFunc(key.positions, func(at int) bool { return !slices.Contains(captured, at) }) {
		value.Raise(22953, "The captured column list must include the columns of index '%s'.", key.Name)
	}

	changes := s.createChangeTable(in, source, captured)
	id, start := value.OfInt(changes.id), s.tx.db.lastLSN.Add(1)
	in.index = key.Name
	s.tx.edit(s.tx.metadata(changeTables)).put(id, value.OfInt(0), value.OfInt(source.id), value.OfString(in.name), lsnValue(start),
		value.Null, netChanges, value.Null, args["@role_name"], textOrNull(key.Name), args["@filegroup_name"], changes.created, value.OfBool(true))
	columns := s.tx.edit(s.tx.metadata(capturedColumns))
	for i, at := range captured {
		c := &source.columns[at]
		columns.put(id, value.OfString(c.Name), value.OfInt(c.id), value.OfString(c.Type.Name()), value.OfInt(i+1), value.OfBool(c.Computed != nil), value.Null)
	}
	source = s.tx.edit(source)
	source.instances, source.untracked = append(slices.Clip(source.instances), changes.id), false
	s.tx.record(record{enabledAt: start})
}

// capturedColumns returns the places of the listed columns, in table order.
func (t *table) capturedColumns(list value.Value) (positions []int) {
	for _, name := range syntax.ParseIdentifiers(list.S) {
		if t.position(name) < 0 {
			value.Raise(22946, "Column '%s' of the captured column list is not a column of source table '%s'.", name, t.name)
		}
		positions = append(positions, t.position(name))
	}
	for at := 0; list.S == "" && at < len(t.columns); at++ {
		positions = append(positions, at)
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}

var changeColumns = syntax.ParseColumns(`__$start_lsn binary(10), __$end_lsn binary(10), __$seqval binary(10),
	__$operation int, __$update_mask varbinary(128), __$command_id int`)

func (s *Session) createChangeTable(in *instance, source *table, captured []int) *table {
	columns := slices.Clone(changeColumns[:firstData])
	for _, at := range captured {
		c := &source.columns[at]
		in.columns = append(in.columns, c.id)
		columns = append(columns, syntax.ColumnDef{Name: c.Name, Type: capturedType(c.Type), Masked: c.Masked})
	}
	t := s.createSystemTable(in.name+"_CT", append(columns, changeColumns[firstData]),
		clusteredKey("__$start_lsn", "__$command_id", "__$seqval", "__$operation"))
	t.instance, t.columns[len(columns)].NotNull = in, false
	return t
}

func capturedType(t value.Type) value.Type {
	if t.Kind == value.RowVersion {
		return value.Sized(value.Binary, 8)
	}
	return t
}

func (s *Session) disableTable(args arguments) {
	source, name := s.sourceTable(args), args["@capture_instance"].S
	kept := slices.DeleteFunc(slices.Clone(source.instances), func(id int) bool {
		drop := fold(name) == "all" || fold(name) == fold(s.tx.table(id).instance.name)
		if drop {
			s.dropInstance(id)
		}
		return drop
	})
	if len(kept) == len(source.instances) {
		value.Raise(22960, "Change data capture instance '%s' has not been enabled for the source table '%s'.", name, source.name)
	}
	s.tx.edit(source).instances = kept
}

func (s *Session) dropInstance(id int) {
	s.holdCapture()
	s.tx.remove(s.tx.table(id))
	for _, name := range []string{changeTables, capturedColumns, ddlHistory} {
		t := s.tx.edit(s.tx.metadata(name))
		t.purge(spanOf(t.keyOf(value.OfInt(id))))
	}
}

func (s *Session) cleanUp(args arguments) {
	s.holdCapture()
	s.requireCDC()
	changes := s.tx.find(cdcName(args["@capture_instance"].S + "_CT"))
	if changes == nil || changes.instance == nil {
		value.Raise(22960, "Change data capture instance '%s' has not been enabled.", args["@capture_instance"].S)
	}
	mapping, instances := s.tx.edit(s.tx.metadata(timeMapping)), s.tx.edit(s.tx.metadata(changeTables))
	row := instances.lookup(value.OfInt(changes.id))
	if mark := args["@low_water_mark"]; mark.Valid {
		if mapping.lookup(mark) == nil {
			value.Raise(22964, "LSN %s, specified as the new low endpoint, must represent the start_lsn value of an entry in the cdc.lsn_time_mapping table.",
				value.Format(mark, lsnType))
		}
		row[startLSNAt] = value.OfString(max(mark.S, row[startLSNAt].S))
		instances.put(row...)
	}
	s.tx.edit(changes).purge(span{high: changes.keyOf(row[startLSNAt])})
	lowest := row[startLSNAt].S
	for e := range instances.rows().Scan {
		lowest = min(lowest, instances.values(e)[startLSNAt].S)
	}
	mapping.purge(span{high: mapping.keyOf(value.OfString(lowest))})
}

func (s *Session) maxLSN([]value.Value) value.Value {
	mapping := s.tx.metadata(timeMapping)
	if e, ok := mapping.rows().Max(); ok {
		return mapping.values(e)[0]
	}
	return value.Null
}
