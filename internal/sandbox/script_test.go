package sandbox_test

import (
	"errors"
	"strings"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func TestDatesAreReadAsInUSEnglish(t *testing.T) {
	c := start(t)
	for want, spellings := range map[string][]string{
		"1996-07-04T00:00:00Z": {"'1996/7/4'", "'7/4/1996'", "'07-04-96'", "'7.4.1996'", "'19960704'", "'960704'", "'Jul 4, 1996'", "'4 JULY 96'",
			"'04-Jul-1996'", "'1996 jul 4'", "'Jul  4 1996 12:00AM'", "0x000089B000000000"},
		"1950-01-01T00:00:00Z":    {"'1/1/50'", "'1950'", "'January 1950'"},
		"2049-12-31T16:00:00Z":    {"'12/31/49 4 PM'", "'2049-12-31T16:00:00Z'", "'31 Dec 2049 16:00'"},
		"1900-01-01T12:30:05.02Z": {"'12:30:05:20'", "'12:30:05.02 pm'"},
		"1900-01-01T00:00:00Z":    {"''", "'12am'"},
	} {
		for _, spelling := range spellings {
			c.expect("SELECT CAST("+spelling+" AS datetime)", want)
		}
	}
	c.expect("SELECT CAST(0x89B00001 AS smalldatetime), CAST(0x01000A AS date)", "1996-07-04T00:01:00Z 1795-04-27T00:00:00Z")
	for _, spelling := range []string{"31/1/2024", "2/30/2024", "2024-31-01", "2024 1 2", "Juli 4 1996", "1/2/2024T10:00:00", "2024-01-02T10:00",
		"2024-01-02 10", "13:00 AM", "2024-01-02 24:00", "0000-01-01"} {
		c.refuses(241, "SELECT CAST('"+spelling+"' AS datetime2)")
	}
}

func (c *client) failure(batch string) mssql.Error {
	_, err := c.conn.ExecContext(c.t.Context(), batch)
	failure, _ := errors.AsType[mssql.Error](err)
	return failure
}

func TestWhatCannotRunIsNamed(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int PRIMARY KEY, v int); INSERT T VALUES (1, 1), (2, 2)",
		"CREATE TABLE C (t int REFERENCES T ON DELETE SET NULL ON UPDATE CASCADE); INSERT C VALUES (1)")
	for batch, construct := range map[string]string{
		"MERGE T":                                           "MERGE",
		"SELECT NOPE()":                                     "NOPE",
		"SET NOPE ON":                                       "SET NOPE ON",
		"SET DATEFORMAT dmy":                                "SET DATEFORMAT DMY",
		"create proc p AS SELECT 1":                         "CREATE PROC",
		"CREATE SEQUENCE s":                                 "CREATE SEQUENCE",
		"WITH x AS (SELECT 1) SELECT 1":                     "common table expressions",
		"BEGIN TRY SELECT 1 END TRY":                        "BEGIN TRY",
		"DECLARE @t TABLE (a int)":                          "table variables",
		"SELECT id INTO U FROM T":                           "SELECT INTO",
		"DELETE T OUTPUT deleted.id":                        "OUTPUT",
		"UPDATE T SET v += 1":                               "+=",
		"INSERT T VALUES (3, DEFAULT)":                      "DEFAULT as a value",
		"SELECT 1 FROM other.dbo.T":                         "another database",
		"DELETE T":                                          "ON DELETE SET NULL",
		"UPDATE T SET id = 3 - id":                          "ON UPDATE CASCADE",
		"SELECT CONVERT(date, '1/2/2024', 103)":             "CONVERT with a style",
		"ALTER TABLE T ADD DEFAULT dbo.f() FOR v":           "dbo.f",
		"CREATE TRIGGER g ON T INSTEAD OF INSERT AS RETURN": "INSTEAD OF",
		"CREATE UNIQUE INDEX x ON T (v) WITH (IGNORE_DUP_KEY = ON)":              "IGNORE_DUP_KEY = ON",
		"CREATE CLUSTERED COLUMNSTORE INDEX x ON T":                              "COLUMNSTORE",
		"CREATE TABLE U (a datetime2 GENERATED ALWAYS AS ROW START)":             "GENERATED ALWAYS",
		"CREATE TABLE U (a int) WITH (MEMORY_OPTIMIZED = ON)":                    "MEMORY_OPTIMIZED = ON",
		"CREATE DATABASE d COLLATE Latin1_General_CS_AS":                         "COLLATE LATIN1_GENERAL_CS_AS",
		"ALTER DATABASE CURRENT SET RECURSIVE_TRIGGERS ON":                       "RECURSIVE_TRIGGERS ON",
		"ALTER DATABASE sandbox SET OFFLINE WITH ROLLBACK IMMEDIATE":             "OFFLINE",
		"ALTER TABLE T ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)": "TRACK_COLUMNS_UPDATED",
		"SET ANSI_PADDING OFF; CREATE TABLE U (a varchar(5))":                    "ANSI_PADDING OFF",
		"SET ANSI_NULLS OFF; DELETE C WHERE t <> NULL":                           "ANSI_NULLS OFF",
		`SET QUOTED_IDENTIFIER OFF; UPDATE T SET v = "id"`:                       "QUOTED_IDENTIFIER OFF",
	} {
		if got := c.another().failure(batch); got.Number != value.Unsupported || !strings.Contains(got.Message, construct) {
			t.Errorf("%s: got %v, want a refusal of %s", batch, got, construct)
		}
	}
	c.expect("SELECT id, v, (SELECT t FROM C) FROM T", "1 1 1; 2 2 1")
	c.exec("DELETE T WHERE id = 2") // no row refers to it, so there is nothing to cascade
	c.expect("SELECT delete_referential_action, update_referential_action FROM sys.foreign_keys", "2 1")
}

func TestScriptedDefinitionsAreCheckedAndFound(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int IDENTITY CONSTRAINT pk PRIMARY KEY, v int CONSTRAINT ck CHECK (v & 1 = 0),)",
		"ALTER TABLE T ADD CONSTRAINT df DEFAULT 4 FOR v")
	c.expect("SELECT type FROM sys.objects WHERE object_id IN (OBJECT_ID('pk'), OBJECT_ID('dbo.CK'), OBJECT_ID('sandbox.dbo.df', 'D'))", "C ; PK; D ")
	c.expect("SELECT found = name FROM sysobjects WHERE id = OBJECT_ID('T') AND sysstat & 0xf = 3", "T")
	c.expect("SELECT name FROM master.dbo.sysdatabases WHERE name = DB_NAME()", "sandbox")
	for batch, number := range map[string]int32{
		"ALTER TABLE T ADD DEFAULT 2 FOR v":                                1781,
		"ALTER TABLE T ADD DEFAULT 2 FOR id":                               1752,
		"ALTER TABLE T ADD FOREIGN KEY (v) REFERENCES T ON DELETE CASCADE": 1785,
		"INSERT T VALUES (3)":                                              547,
		"CREATE INDEX x ON T (v) INCLUDE (nope)":                           207,
		"SELECT NEWSEQUENTIALID()":                                         302,
		"DROP PROCEDURE nope":                                              3701,
		"ALTER DATABASE nope SET RECOVERY FULL":                            5011,
		"SELECT DISTINCT FROM T":                                           156,
		"UPDATE T SET v = 2 id = 1":                                        102,
		"CREATE TABEL U (a int)":                                           102,
		"EXEC sp_addextendedproperty 'a', 'b', 'SCHEMA', 'dbo', 'TABLE', 'T', 'COLUMN', 'nope'": 15135,
	} {
		c.refuses(number, batch)
	}
	c.exec("ALTER TABLE T DROP CONSTRAINT IF EXISTS df; ALTER TABLE T DROP CONSTRAINT IF EXISTS df")
	c.expect("SELECT OBJECT_ID('df'), 'a\\\r\nb'", "NULL ab")
}

func TestAnErrorHasTheLineOfItsBatch(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int)", "CREATE TRIGGER g ON T AFTER INSERT AS\n\n\n\n\nSELECT 1 / 0")
	for batch, line := range map[string]int32{
		"/* a\nb */ SELECT 'c\nd',\n)":              4,
		"\nIF 1 = 1\nBEGIN\n  DROP TABLE nope\nEND": 4,
		"\nINSERT T VALUES (1)":                     2,
		"\nEXEC sp_executesql N'\n\n\nSELECT FROM'": 2,
	} {
		if got := c.failure(batch); got.LineNo != line {
			t.Errorf("%q: %v is at line %d, want %d", batch, got, got.LineNo, line)
		}
	}
}
