package sandbox_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestQueries(t *testing.T) {
	c := start(t, "CREATE SCHEMA [a b]",
		"CREATE TABLE T (id int IDENTITY(10, 10) PRIMARY KEY, v int, note nvarchar(9) NOT NULL DEFAULT N'none')",
		"CREATE TABLE [a b].[x]]y] (t int, amount money)",
		"INSERT T (v) VALUES (2), (NULL), (1); INSERT [a b].[x]]y] VALUES (10, 1.5), (10, 2), (NULL, 4)")
	const other = "[a b].[x]]y]"
	for query, want := range map[string]string{
		"SELECT * FROM T ORDER BY v DESC":                                                                         "10 2 none; 30 1 none; 20 NULL none",
		"SELECT CONCAT(v, '-', id) FROM T WHERE note LIKE 'N_n%'":                                                 "2-10; -20; 1-30",
		"SELECT TOP (2) id FROM T ORDER BY id DESC":                                                               "30; 20",
		"SELECT id FROM T ORDER BY id DESC OFFSET 1 ROWS FETCH NEXT 1 ROWS ONLY":                                  "20",
		"SELECT COUNT(*), COUNT(v), SUM(v), MIN(v), MAX(id) FROM T":                                               "3 2 3 1 30",
		"SELECT MAX(id) FROM T WHERE id < 30":                                                                     "20",
		"SELECT SUM(v) FROM T WHERE id > 99":                                                                      "NULL",
		"SELECT id FROM T WHERE NOT v = 1":                                                                        "10",
		"SELECT id FROM T WHERE id IN (SELECT t FROM " + other + ")":                                              "10",
		"SELECT id FROM T WHERE id NOT IN (SELECT t FROM " + other + ")":                                          "",
		"SELECT (SELECT SUM(amount) FROM " + other + " WHERE t = id) FROM T":                                      "3.5000; NULL; NULL",
		"SELECT id, amount FROM T JOIN " + other + " o ON o.t = T.id":                                             "10 1.5000; 10 2.0000",
		"SELECT id FROM T LEFT JOIN " + other + " o ON t = id WHERE o.t IS NULL":                                  "20; 30",
		"SELECT 0 WHERE EXISTS (SELECT 1 FROM T WHERE id = 5) UNION ALL SELECT 1 WHERE EXISTS (SELECT 1 FROM T)":  "1",
		"SELECT CASE WHEN v IS NULL THEN 'n' ELSE note + '!' END, ISNULL(v, 0) FROM T WHERE id BETWEEN 10 AND 20": "none! 2; n 0",
		"SELECT 7 % 4, -7 / 2, 1.5 * 2.25, 1.0 / 3, CAST(2.9 AS int), CONCAT('a', NULL, 1)":                       "3 -3 3.375 0.333333333333 2 a1",
	} {
		c.expect(query, want)
	}
}

// Adding zero to a column keeps a condition's meaning, but rules out a seek.
func TestSeeksFindWhatScansFind(t *testing.T) {
	c := start(t, "CREATE TABLE T (a int, b int, c int NOT NULL UNIQUE, PRIMARY KEY (a, b))")
	for n := range 36 {
		c.exec("INSERT T VALUES (@p1 / 6, @p1 % 6, 30 - @p1)", n)
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var condition func(depth int) string
	condition = func(depth int) string {
		if depth == 0 || random.IntN(4) == 0 {
			return pick("a~", "a~", "b~", "c~") + pick("=", "=", "<", "<=", ">", ">=", "<>") + pick("0", "1", "2", "3", "5", "2.5", "NULL")
		}
		return "(" + condition(depth-1) + pick(" AND ", " OR ") + condition(depth-1) + ")"
	}
	for range 500 {
		query := "SELECT c FROM T WHERE " + condition(3) + " ORDER BY " + pick("a~, b~", "a~ DESC, b~ DESC", "a~, b~ DESC", "c~")
		c.expect(strings.ReplaceAll(query, "~", " "), c.query(strings.ReplaceAll(query, "~", " + 0 ")))
	}
}

func TestCatalogDescribesKeys(t *testing.T) {
	c := startCaptured(t, "a int DEFAULT -1, b hierarchyid, code varchar(5) DEFAULT 'x', CONSTRAINT pk PRIMARY KEY NONCLUSTERED (b, a)")
	c.exec("CREATE UNIQUE INDEX filtered ON T (code) WHERE code IS NOT NULL; INSERT T VALUES (1, 0x, NULL), (2, 0x, NULL), (3, 0x, 'x')")
	c.refuses(2601, "INSERT T (a, b) VALUES (4, 0x)")
	const sources = "(SELECT source_object_id FROM cdc.change_tables)"
	c.expect(`SELECT i.index_id, i.is_primary_key, k.column_id FROM sys.indexes i
		JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
		WHERE i.is_unique = 1 AND i.has_filter = 0 AND i.object_id IN `+sources+" ORDER BY i.index_id, k.key_ordinal", "2 true 2; 2 true 1")
	c.expect("SELECT TYPE_NAME(system_type_id), TYPE_NAME(user_type_id), is_nullable, collation_name FROM sys.columns WHERE object_id IN "+sources,
		"int int false NULL; NULL hierarchyid false NULL; varchar varchar true SQL_Latin1_General_CP1_CI_AS")
	c.expect("SELECT index_id, rows FROM sys.partitions WHERE index_id IN (0, 1) AND object_id IN "+sources, "0 3")
	c.expect("SELECT parent_column_id, definition FROM sys.default_constraints", "1 ((-1)); 3 ('x')")
	c.expect("SELECT s.name, t.name, is_tracked_by_cdc FROM sys.tables t JOIN sys.schemas s ON s.schema_id = t.schema_id WHERE is_ms_shipped = 0", "dbo T true")
	c.expect("SELECT name, is_cdc_enabled FROM sys.databases WHERE database_id = DB_ID()", "sandbox true")
}

func TestRefusals(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int PRIMARY KEY, v tinyint, s varchar(2), b binary(2), x xml)")
	for batch, number := range map[string]int32{
		"SELECT 1 FROM":                           102,
		"INSERT T (id) VALUES (1, )":              102,
		"SELECT 'open":                            105,
		"SELECT key FROM T":                       156,
		"SELECT (1 = 1)":                          102,
		"SELECT 1 WHERE 1":                        4145,
		"SELECT @missing":                         137,
		"SELECT nope FROM T":                      207,
		"SELECT 1 FROM nope":                      208,
		"SELECT 1 FROM cdc.change_tables":         208,
		"SELECT id FROM T a, T b":                 209,
		"SELECT z.id FROM T":                      4104,
		"SELECT id, COUNT(*) FROM T":              8120,
		"SELECT 1 FROM T WHERE x = x":             402,
		"SELECT 1 / 0":                            8134,
		"SELECT CAST('2023-02-29' AS date)":       241,
		"SELECT CAST('1600-01-01' AS datetime)":   242,
		"SELECT CAST('x' AS int)":                 245,
		"INSERT T VALUES (1)":                     213,
		"INSERT T (v) VALUES (1)":                 515,
		"INSERT T (id, v) VALUES (1, 256)":        8115,
		"INSERT T (id, s) VALUES (1, 'abc')":      2628,
		"INSERT T (id, b) VALUES (1, 'a')":        257,
		"INSERT T (id) VALUES (1), (1)":           2627,
		"CREATE TABLE T (id int)":                 2714,
		"CREATE TABLE nope.T (id int)":            2760,
		"ALTER TABLE T DROP COLUMN id":            5074,
		"EXEC nope":                               2812,
		"EXEC sys.sp_cdc_enable_table 'dbo', 'T'": 201,
		"COMMIT":   3902,
		"USE nope": 911,
		enableT:    22901,
		"INSERT T (id) VALUES (0)" + strings.Repeat(", (0)", 1000): 10738,
	} {
		c.refuses(number, batch)
	}
	c.refuses(8003, "SELECT 1", make([]any, 2099)...)
	c.expect("SELECT COUNT(*) FROM T", "0")
}

func TestAFailedStatementEndsItsTransactionOnlyWithXactAbort(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int PRIMARY KEY)")
	const batch = "BEGIN TRAN; INSERT T VALUES (%d); INSERT T VALUES (9), (9); COMMIT"
	c.refuses(2627, fmt.Sprintf(batch, 1))
	c.refuses(2627, "SET XACT_ABORT ON; "+fmt.Sprintf(batch, 2))
	c.expect("SELECT id, @@TRANCOUNT FROM T", "1 0")
}

func TestDatabasesAreSeparate(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int)", "CREATE DATABASE other", "USE other")
	c.expect("SELECT DB_NAME(), OBJECT_ID('T')", "other NULL")
	c.refuses(3702, "DROP DATABASE other")
	c.exec("USE master; DROP DATABASE other")
	c.expect("SELECT name FROM sys.databases", "master; sandbox")
}
