package syntax

import (
	"cmp"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// lacking lists valid T-SQL at which the parser stops, as patterns for match. One without a name is called by its own words.
var lacking = []struct{ pattern, name string }{
	{"CREATE|ALTER|DROP PROC|PROCEDURE|FUNCTION|SEQUENCE|SYNONYM|ROLE|RULE|DEFAULT|STATISTICS|ASSEMBLY|AGGREGATE|CERTIFICATE|AUTHORIZATION|QUEUE|SERVICE|CREDENTIAL", ""},
	{"CREATE|ALTER|DROP FULLTEXT|SPATIAL|XML|PRIMARY|MASTER|SYMMETRIC|EXTERNAL|SERVER|EVENT|RESOURCE|COLUMN name|INDEX|KEY|TABLE|FILE", ""},
	{"ALTER SCHEMA|USER|LOGIN|SECURITY", ""},
	{"DROP USER|PARTITION", ""},
	{"OR ALTER PROC|PROCEDURE|FUNCTION", "CREATE OR ALTER of a procedure or a function"},
	{"UPDATE|SET STATISTICS", ""},
	{"UPDATE|DELETE|INSERT TOP", ""},
	{"BEGIN TRY|DISTRIBUTED", ""},
	{"BULK INSERT", ""},
	{"( BULK", "OPENROWSET"},
	{"INDEX ALL", "ALTER INDEX ALL"},
	{"COLUMN IF EXISTS", "DROP COLUMN IF EXISTS"},
	{"AS NODE|EDGE", "graph tables"},
	{"NONCLUSTERED HASH", "hash indexes"},
	{"DEFAULT VALUES", ""},
	{"INSTEAD OF", "INSTEAD OF triggers"},
	{"ON DATABASE|ALL", "DDL triggers"},
	{"UPDATE (", "UPDATE(column)"},
	{"TRANSACTION ISOLATION", "an isolation level other than READ COMMITTED"},
	{"SET @", "SET @variable"},
	{"@ =", "an assignment to a variable"},
	{"@|AS TABLE", "table variables and table types"},
	{"name CURSOR", "cursors"},
	{"EXEC|EXECUTE (|@", "EXEC of a string or into a variable"},
	{"WITH name AS|(", "common table expressions (WITH)"},
	{"WITH|WITHOUT SCHEMABINDING|ENCRYPTION|VALUES|TIES|ROLLUP|DEFAULT_SCHEMA|LOGIN|EXECUTE|CHECK", ""},
	{"WITH ( name = name|ON|OFF )", ""},
	{"INTO name", "SELECT INTO"},
	{"RIGHT|FULL|CROSS JOIN", ""},
	{"RIGHT|FULL OUTER JOIN", ""},
	{"OUTER APPLY", ""},
	{"( VALUES", "VALUES as a table"},
	{"FOR XML|JSON|SYSTEM_TIME", ""},
	{"VALUE FOR", "NEXT VALUE FOR"},
	{"GENERATED ALWAYS", ""},
	{"PERIOD FOR SYSTEM_TIME", ""},
	{"MASKED|ENCRYPTED WITH", ""},
	{"TIME ZONE", "AT TIME ZONE"},
	{"ROWS|RANGE BETWEEN", ""},
	{"+|-|*|/ =", "compound assignments, such as +="},
	{": :", "a type's methods (::)"},
	{"{", "ODBC escapes, such as {d '2024-01-31'}"},
	{"$ #", "money literals, such as $1.50"},
	{"(|,|= DEFAULT", "DEFAULT as a value"},
	{"INDEX name", "an index inside a table's definition"},
	{"LEFT|RIGHT|NULLIF|TRY_CONVERT|CONTAINS|FREETEXT|ANY|SOME|ALL (", ""},
	{"MERGE|WHILE|GOTO|RAISERROR|THROW|WAITFOR|DBCC|BACKUP|RESTORE|CHECKPOINT|DENY|KILL|OPEN|FETCH|REVERT|WRITETEXT|UPDATETEXT", ""},
	{"UNION|EXCEPT|INTERSECT|PIVOT|UNPIVOT|OUTPUT|OFFSET|OPTION|ESCAPE|PERCENT|HAVING|OVER|TABLESAMPLE|DISTINCT|^|~", ""},
	{"COLUMNSTORE|FILESTREAM|AUTHORIZATION|REBUILD|REORGANIZE|CURRENT_USER|SESSION_USER|SYSTEM_USER", ""},
}

// fail ends the parse. It names the construct that starts at this token or the one before, if the stand-in is known to lack it.
func (p *parser) fail() {
	for _, construct := range lacking {
		for _, start := range []int{p.previous, p.token.start} {
			probe := newParser(p.sql[start:])
			// A reserved word that the parser has passed is one that it knows.
			if probe.match(construct.pattern) && (start == p.token.start || !reserved[probe.words(0)]) {
				value.Refuse("%s", cmp.Or(construct.name, probe.words(0)))
			}
		}
	}
	const doubt = "Either that is a slip, or the stand-in cannot run this form of the statement."
	switch {
	case p.token.kind == endToken:
		value.Raise(102, "Incorrect syntax near '%s'.", p.sql[p.previous:p.consumed])
	case reserved[p.token.keyword]:
		value.Raise(156, "Incorrect syntax near the keyword '%s'. %s", p.token.text, doubt)
	}
	value.Raise(102, "Incorrect syntax near '%s'. %s", p.token.text, doubt)
}

// words returns what has been consumed since an offset, for a message.
func (p *parser) words(start int) string {
	return strings.ToUpper(strings.Join(strings.Fields(strings.TrimSuffix(p.sql[start:p.consumed], "(")), " "))
}
