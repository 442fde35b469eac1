package enable

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// triggerDesign is the trigger and the log that a table should have.
type triggerDesign struct {
	table, name schema.TableName
	log         *source.Origin
	key         []source.Column
	// versioned is true for a log with a rowversion. A server that has none to offer, such as Babelfish, is not trusted to
	// chain ownership either.
	versioned bool
}

var (
	versionColumn = source.Column{Column: schema.Column{Name: sqlserver.LogVersion, Type: schema.NewType("rowversion", 0, 0, 0)}}
	timeColumn    = source.Column{Column: schema.Column{Name: sqlserver.LogTime, Type: schema.NewType("datetime2", 0, 0, 7)}}
)

func (d triggerDesign) ownColumns() []source.Column {
	if d.versioned {
		return []source.Column{versionColumn, timeColumn}
	}
	return []source.Column{timeColumn}
}

// install returns one transaction, so no write meets the trigger without its log. The old trigger goes first, which
// locks the table before the log, as a writer does.
func (d triggerDesign) install(found foundTrigger) string {
	statements := []string{"SET XACT_ABORT ON", "BEGIN TRANSACTION"}
	for _, old := range found.triggers {
		statements = append(statements, dropTrigger(schema.TableName{Schema: d.table.Schema, Name: old.name}))
	}
	switch {
	case !found.keepsLog && found.log != nil:
		statements = append(statements, dropTable(found.log.Name), d.createLog())
	case !found.keepsLog:
		statements = append(statements, dropTable(d.log.Name), d.createLog())
	case !found.logFitsKey:
		statements = append(statements, d.refitLog(found.log)...)
	}
	// The reader takes a log without a first entry for one that was pruned too far.
	firstEntry := fmt.Sprintf("INSERT INTO %s (%s) VALUES (NULL)", sqlserver.QuoteTable(d.log.Name), mssql.Quote(d.key[0].Name))
	create := "CREATE TRIGGER " + sqlserver.QuoteTable(d.name) + " ON " + sqlserver.QuoteTable(d.table) + d.body()
	statements = append(statements, ownBatch(firstEntry), ownBatch(create))
	if !d.versioned {
		statements = append(statements, d.openToWriters()...)
	}
	statements = append(statements, "COMMIT TRANSACTION")
	return "IF " + d.stillNeeded(found) + "\nBEGIN\n    " + strings.Join(statements, ";\n    ") + ";\nEND;"
}

// openToWriters serves a server that runs a trigger with the writer's rights, and lists it only to those who may execute it.
func (d triggerDesign) openToWriters() []string {
	return []string{
		"GRANT INSERT (" + columnList(d.key) + ") ON " + sqlserver.QuoteTable(d.log.Name) + " TO PUBLIC",
		"GRANT EXECUTE ON " + sqlserver.QuoteTable(d.name) + " TO PUBLIC",
	}
}

// stillNeeded returns the condition that keeps a script from replacing a sound trigger: its own, or one whose log is
// only hidden from the login that printed it.
func (d triggerDesign) stillNeeded(found foundTrigger) string {
	if found.lacksOnlyLog(d) {
		return "NOT EXISTS (SELECT 1 FROM sys.tables WHERE name = " + literal(d.log.Name.Name) + ")"
	}
	successor := "parent_id = " + objectID(d.table) + " AND name = " + literal(d.name.Name)
	for _, old := range found.triggers {
		successor += fmt.Sprint(" AND object_id <> ", old.id)
	}
	return "NOT EXISTS (SELECT 1 FROM sys.triggers WHERE " + successor + ")"
}

// body uses UNION ALL, since UNION would merge the two spellings of a key that changes its letter case.
func (d triggerDesign) body() string {
	return fmt.Sprintf(`
        AFTER INSERT, UPDATE, DELETE AS
        BEGIN
            SET NOCOUNT ON;
            INSERT INTO %s (%s)
            SELECT %[2]s FROM deleted UNION ALL SELECT %[2]s FROM inserted;
        END`, sqlserver.QuoteTable(d.log.Name), columnList(d.key))
}

// createLog gives the log no IDENTITY, which would change the writer's @@IDENTITY.
func (d triggerDesign) createLog() string {
	log, written := sqlserver.QuoteTable(d.log.Name), mssql.Quote(sqlserver.LogTime)
	columns := written + " datetime2(7) NOT NULL DEFAULT SYSUTCDATETIME(),\n        " + d.keyDefinitions()
	if d.versioned {
		return fmt.Sprintf("CREATE TABLE %s (\n        %s rowversion NOT NULL PRIMARY KEY CLUSTERED,\n        %s)", log, mssql.Quote(sqlserver.LogVersion), columns)
	}
	return fmt.Sprintf("CREATE TABLE %s (\n        %s);\n    CREATE CLUSTERED INDEX [lsnflow_time] ON %[1]s (%[3]s)", log, columns, written)
}

// refitLog leaves the old entries without keys. They lie before a gap, so nobody needs them.
func (d triggerDesign) refitLog(log *source.Origin) (statements []string) {
	alter := "ALTER TABLE " + sqlserver.QuoteTable(log.Name)
	for _, c := range log.Columns {
		if !slices.Contains([]string{sqlserver.LogVersion, sqlserver.LogTime}, c.Name) {
			statements = append(statements, alter+" DROP COLUMN "+mssql.Quote(c.Name))
		}
	}
	return append(statements, alter+" ADD "+d.keyDefinitions())
}

func (d triggerDesign) keyDefinitions() string {
	var definitions []string
	for _, c := range d.key {
		definition := mssql.Quote(c.Name) + " " + c.Type.String()
		if c.Collation != "" {
			definition += " COLLATE " + c.Collation
		}
		definitions = append(definitions, definition+" NULL")
	}
	return strings.Join(definitions, ",\n        ")
}

func columnList(columns []source.Column) string {
	var names []string
	for _, c := range columns {
		names = append(names, mssql.Quote(c.Name))
	}
	return strings.Join(names, ", ")
}

// ownBatch has a statement compiled only when its turn has come.
func ownBatch(statement string) string { return "EXEC sys.sp_executesql " + literal(statement) }

func dropTrigger(name schema.TableName) string {
	return "IF " + objectID(name) + " IS NOT NULL DROP TRIGGER " + sqlserver.QuoteTable(name)
}

func dropTable(name schema.TableName) string {
	return "IF " + objectID(name) + " IS NOT NULL DROP TABLE " + sqlserver.QuoteTable(name)
}
