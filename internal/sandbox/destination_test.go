package sandbox_test

import (
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
)

func TestTemporaryTablesBelongToTheirSession(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int)", "CREATE TABLE #t (id int)")
	writer := c.another()
	writer.refuses(208, "SELECT 1 FROM #t")
	writer.exec("BEGIN TRAN; SELECT 1 FROM T WITH (UPDLOCK, HOLDLOCK)")
	c.refuses(1222, "SET LOCK_TIMEOUT 0; INSERT T VALUES (1)")
	c.exec("INSERT #t VALUES (1); BEGIN TRAN; TRUNCATE TABLE #t; INSERT #t VALUES (2); ROLLBACK")
	c.exec("CREATE TABLE #inner (id int); INSERT #t VALUES (@p1)", 3)
	c.expect("SELECT id, OBJECT_ID('tempdb..#inner'), OBJECT_ID('#t') FROM #t WHERE OBJECT_ID('tempdb..#t') > 0", "1 NULL NULL; 3 NULL NULL")

	must(t, c.conn.Close())
	if _, err := c.db.ExecContext(t.Context(), "SELECT 1 FROM #t"); errorNumber(err) != 208 {
		t.Errorf("after a reset: got %v, want error 208", err)
	}
}

func TestBulkCopyTakesVarcharAsRawBytes(t *testing.T) {
	c := start(t, "CREATE TABLE #t (id int, raw varchar(9), wide nvarchar(max), amount decimal(9,2) DEFAULT 7)")
	for _, keepNulls := range []bool{true, false} {
		copyIn, err := c.conn.PrepareContext(t.Context(), mssql.CopyIn("#t", mssql.BulkOptions{KeepNulls: keepNulls}, "amount", "raw", "wide"))
		must(t, err)
		for _, row := range [][]any{{"-1.25", "é", "é"}, {nil, "", nil}, {}} {
			_, err = copyIn.ExecContext(t.Context(), row...)
			must(t, err)
		}
		must(t, copyIn.Close())
	}
	c.expect("SELECT raw, wide, amount FROM #t", "Ã© é -1.25;  NULL NULL; Ã© é -1.25;  NULL 7.00")
}

func TestJoinedChanges(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int PRIMARY KEY, v int); CREATE TABLE #s (n int PRIMARY KEY, id int)",
		"INSERT T VALUES (1, 0), (2, 0), (3, 0); INSERT #s VALUES (1, 1), (2, 1), (3, 2), (4, 9)")
	c.expect("SELECT s.id, MAX(n) FROM #s s GROUP BY id ORDER BY 1", "1 2; 2 3; 9 4")
	c.expect("SELECT id % 2 FROM #s GROUP BY id % 2 HAVING COUNT(*) > 1", "1")
	c.refuses(8120, "SELECT n FROM #s GROUP BY id")
	result, err := c.conn.ExecContext(t.Context(), "UPDATE x SET x.v = v + 1 FROM T AS x JOIN #s s ON s.id = x.id")
	must(t, err)
	if n, _ := result.RowsAffected(); n != 2 {
		t.Errorf("%d rows affected, want 2", n)
	}
	c.exec("DELETE s FROM #s s WHERE EXISTS (SELECT 1 FROM #s l WHERE l.n > s.n AND CAST(l.id AS binary(4)) = CAST(s.id AS binary(4)))")
	c.exec("DELETE T FROM T LEFT JOIN #s s ON s.id = T.id WHERE s.n IS NULL")
	c.expect("SELECT T.id, v, n FROM T JOIN #s s ON s.id = T.id", "1 1 2; 2 1 3")
}

func TestIdentityInsert(t *testing.T) {
	c := start(t, "CREATE TABLE T (id int IDENTITY, v int); CREATE TABLE U (id int IDENTITY, twice AS id * 2, stamp rowversion)")
	c.exec("SET IDENTITY_INSERT T ON; INSERT T (id) VALUES (@p1)", 7)
	c.refuses(544, "INSERT T (id) VALUES (1)")
	c.exec("INSERT T VALUES (0); SET IDENTITY_INSERT T ON")
	for batch, number := range map[string]int32{
		"INSERT T VALUES (1, 1)":        8101,
		"INSERT T (v) VALUES (1)":       545,
		"UPDATE T SET id = 1":           8102,
		"SET IDENTITY_INSERT U ON":      8107,
		"UPDATE U SET twice = 1":        271,
		"UPDATE U SET stamp = 0x01":     272,
		"INSERT U (stamp) VALUES (0x1)": 273,
	} {
		c.refuses(number, batch)
	}
	c.expect("SELECT id FROM T", "7; 8")
}

func TestChecksAndForeignKeys(t *testing.T) {
	c := start(t, "CREATE TABLE P (id int PRIMARY KEY, v int CHECK (v > 0)); CREATE TABLE C (p int CONSTRAINT fk REFERENCES P (id))",
		"INSERT P VALUES (1, NULL), (2, 1); INSERT C VALUES (1), (NULL); UPDATE P SET id = 3 - id")
	for _, batch := range []string{"INSERT P VALUES (3, 0)", "INSERT C VALUES (3)", "UPDATE C SET p = 3", "DELETE P", "UPDATE P SET id = id + 5"} {
		c.refuses(547, batch)
	}
	c.exec("ALTER TABLE C NOCHECK CONSTRAINT ALL; DELETE P")
	c.refuses(4712, "TRUNCATE TABLE P")
	c.refuses(547, "ALTER TABLE C WITH CHECK CHECK CONSTRAINT fk")
	c.expect("SELECT name, is_disabled FROM sys.foreign_keys WHERE referenced_object_id = OBJECT_ID('P')", "fk true")
}

func TestAForeignKeyFindsItsParentInAnyKindOfIndex(t *testing.T) {
	c := start(t, `CREATE PARTITION FUNCTION halves (int) AS RANGE RIGHT FOR VALUES (2);
		CREATE PARTITION SCHEME s AS PARTITION halves ALL TO ([PRIMARY])`)
	for _, parent := range []string{"(id int, v int, PRIMARY KEY (id DESC))", "(id int PRIMARY KEY, v int) ON s (id)"} {
		c.exec("CREATE TABLE P " + parent + "; CREATE TABLE C (p int REFERENCES P)")
		c.exec("INSERT P VALUES (1, 0), (2, 0), (3, 0); INSERT C VALUES (1), (2); UPDATE P SET v = 1; DELETE P WHERE id = 3")
		c.refuses(547, "INSERT C VALUES (3)")
		c.refuses(547, "DELETE P WHERE id = 2")
		c.exec("DROP TABLE C, P")
	}
}

func TestSavepoints(t *testing.T) {
	c := startCaptured(t, "id int PRIMARY KEY")
	c.exec("BEGIN TRAN; INSERT T VALUES (1); SAVE TRANSACTION a; INSERT T VALUES (2); SAVE TRANSACTION a; CREATE TABLE #t (id int)")
	c.exec("SAVE TRANSACTION b; INSERT T VALUES (3); ROLLBACK TRANSACTION a")
	c.expect("SELECT COUNT(DISTINCT id), COUNT(DISTINCT id / 9), MAX(OBJECT_ID('tempdb..#t')) FROM T", "2 1 NULL")
	c.refuses(6401, "ROLLBACK TRANSACTION b")
	c.exec("ROLLBACK TRANSACTION a; COMMIT")
	c.expectChanges("id", "1")
}
