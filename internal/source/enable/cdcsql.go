package enable

import (
	"fmt"
	"strings"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

func (s *Script) enableDatabase() {
	s.add(step{what: "enable CDC on the database", otherwise: source.WithoutCDC,
		needs: "a sysadmin (db_owner on Azure SQL Database; on Amazon RDS, run msdb.dbo.rds_cdc_enable_db instead)",
		sql:   "IF NOT EXISTS (SELECT 1 FROM sys.databases WHERE database_id = DB_ID() AND is_cdc_enabled = 1)\n    EXEC sys.sp_cdc_enable_db;"})
}

// instance is a capture instance to create. Empty fields take the server's defaults.
type instance struct {
	table                 schema.TableName
	name, role, filegroup string
	columns               []string
}

func (s *Script) addFirstInstance(i instance) {
	s.addInstance(i, "enable CDC on "+i.table.String(), "source_object_id = "+objectID(i.table))
}

func (s *Script) addSecondInstance(i instance, why string) {
	s.addInstance(i, fmt.Sprintf("add capture instance %s to %s, %s", i.name, i.table, why),
		"capture_instance = "+literal(i.name))
}

// addInstance leaves net changes off: lsnflow does not use them, and they cost an index on the change table.
func (s *Script) addInstance(i instance, what, exists string) {
	role := "NULL"
	if i.role != "" {
		role = literal(i.role)
	}
	arguments := instanceArguments(i.table, i.name) + ",\n        @role_name = " + role + ", @supports_net_changes = 0"
	if i.filegroup != "" {
		arguments += ", @filegroup_name = " + literal(i.filegroup)
	}
	if i.columns != nil {
		quoted := make([]string, len(i.columns))
		for at, column := range i.columns {
			quoted[at] = mssql.Quote(column)
		}
		arguments += ",\n        @captured_column_list = " + literal(strings.Join(quoted, ", "))
	}
	s.add(step{what: what, needs: needsOwner,
		sql: "IF NOT EXISTS (SELECT 1 FROM cdc.change_tables WHERE " + exists + ")\n    EXEC sys.sp_cdc_enable_table " + arguments + ";"})
}

func (s *Script) dropInstance(table schema.TableName, name string) {
	s.add(step{what: fmt.Sprintf("drop capture instance %s of %s", name, table), needs: needsOwner,
		sql: "IF EXISTS (SELECT 1 FROM cdc.change_tables WHERE capture_instance = " + literal(name) + ")\n" +
			"    EXEC sys.sp_cdc_disable_table " + instanceArguments(table, name) + ";"})
}

func instanceArguments(table schema.TableName, name string) string {
	return "@source_schema = " + literal(table.Schema) + ", @source_name = " + literal(table.Name) + ", @capture_instance = " + literal(name)
}
