package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/mysqld"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func TestWhatTheBinlogHidesIsAGap(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, v int, j json) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (2), PARTITION b VALUES LESS THAN MAXVALUE)")
		p.sync()
		cases := []struct{ variable, value, statements, cause string }{
			{"sql_mode", "''", "/* twice */ TRUNCATE `T`; INSERT T (id) VALUES (5); truncate table T", "TRUNCATE"},
			{"sql_mode", "''", "ALTER TABLE T TRUNCATE PARTITION a", "partitions"},
			{"binlog_format", "STATEMENT", "UPDATE T SET v = 12345; UPDATE T SET v = v + 1", "binlog_format"},
			{"binlog_row_image", "MINIMAL", "UPDATE T SET v = 3", "without all of their values"},
			{"binlog_row_value_options", "PARTIAL_JSON", "UPDATE T SET v = 4, j = JSON_SET(j, '$.a', 2)", "without all of their values"},
		}
		if p.MariaDB {
			cases = cases[:4]
		}
		for i, c := range cases {
			p.exec(`REPLACE T VALUES (1, 0, '{"a": 1, "b": "a long value, so that a partial update is shorter"}'), (2, 0, NULL)`)
			p.execWith(c.variable, c.value, c.statements)
			// A resync that comes first needs no second one.
			if i != 1 {
				p.producerStops("gap in "+p.Name+".T", c.cause, "lsnflow resync")
				p.run(0, "consume", "--once")
				if p.storedCheckpoint().Consistent {
					t.Errorf("the destination is consistent after %s", c.statements)
				}
			}
			p.run(0, "resync", p.Name+".T")
			p.sync()
			p.expect("T", p.sourceRows("T", "id", "v", "j")...)
		}
	})
}

// These concern all readers of a server, so they take turns on one.
func TestOnlyWhatIsCommittedLeavesTheBinlog(t *testing.T) {
	onOwnMySQL(t, func(t *testing.T, server testenv.OwnMySQL) {
		p := newMySQLPipeline(t, server.NewDatabase(t), testenv.SQLite(t))
		p.exec("CREATE TABLE T (id int PRIMARY KEY)", "CREATE TABLE Big (id int PRIMARY KEY AUTO_INCREMENT, b longblob)", "CREATE TABLE M (id int) ENGINE = MyISAM")
		p.set("EXCLUDE_TABLES=" + p.Name + ".Big," + p.Name + ".M")
		p.sync()
		// A prepared transaction outlives its session.
		prepare := func(id, statements string) {
			p.must(server.Exec(t.Context(), "USE "+p.Name+"; XA START '"+id+"'; "+statements+"; XA END '"+id+"'; XA PREPARE '"+id+"'"))
		}
		finish := func(statement string) { p.eventually(func() error { return server.Exec(t.Context(), statement) }) }
		const large = "INSERT Big (b) VALUES (REPEAT('x', 3000000))"
		prepare("undone", "INSERT T VALUES (-1)")
		prepare("late", "INSERT T VALUES (3)")
		p.exec("XA START 'one'; INSERT T VALUES (1); " + large + "; XA END 'one'; XA COMMIT 'one' ONE PHASE")
		p.exec("XA START 'two'; INSERT T VALUES (2); XA END 'two'; XA PREPARE 'two'; XA COMMIT 'two'")
		p.syncWithoutReads()
		p.expect("T", "1", "2")
		finish("XA ROLLBACK 'undone'")
		finish("XA COMMIT 'late'")
		// After a write that cannot be undone, MariaDB logs the rows that a savepoint takes back.
		lasting := map[bool]string{true: "INSERT M VALUES (1)", false: "DO 0"}[p.MariaDB]
		p.exec("BEGIN; INSERT T VALUES (4); SAVEPOINT a; INSERT T VALUES (-2); " + lasting + "; ROLLBACK TO A; INSERT T VALUES (5); COMMIT")
		p.exec("BEGIN; INSERT T VALUES (6); SAVEPOINT a; INSERT T VALUES (-3); " + large + "; " + lasting + "; ROLLBACK TO a; " + large + "; COMMIT")
		if p.MariaDB {
			p.exec("SET GLOBAL log_bin_compress = ON, log_bin_compress_min_len = 10", "INSERT T VALUES (7), (8), (9)")
		} else {
			p.execWith("binlog_transaction_compression", "ON", "BEGIN; INSERT T VALUES (7), (8); "+large+"; COMMIT; INSERT T VALUES (9)")
		}
		p.syncWithoutReads()
		p.expectStreamed(idRows("c  > %d", 1, 9)...)

		if !p.MariaDB {
			p.execWith("binlog_transaction_compression", "ON", "SET cte_max_recursion_depth = 40000; BEGIN; DELETE FROM T WHERE id = 9; INSERT Big (b)"+
				" WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 34000) SELECT RANDOM_BYTES(1024) FROM n; COMMIT")
			p.producerStops("32 MiB", "binlog_transaction_compression", "lsnflow resync")
			p.with("ON_GAP=resync").sync()
			p.expect("T", idRows("%d", 1, 8)...)
		}

		p.PurgeBinlog(t)
		p.syncWithoutReads()
		p.exec("DELETE FROM T WHERE id > 1")
		p.PurgeBinlog(t)
		p.producerStops("purged", "lsnflow resync")
		p.with("ON_GAP=resync").sync()
		p.expect("T", "1")
	})
}

func TestAFailoverGoesOnUnlessItLosesWhatWasPublished(t *testing.T) {
	onOwnMySQL(t, func(t *testing.T, primary testenv.OwnMySQL) {
		replica := primary.Another(t)
		p := newMySQLPipeline(t, primary.NewDatabase(t), testenv.SQLite(t))
		p.exec("CREATE TABLE T (id int PRIMARY KEY)")
		p.sync()
		// A replica of MariaDB logs this commit under the second of its INSERT.
		p.exec("BEGIN; INSERT T VALUES (1); DO SLEEP(1.1); COMMIT")
		p.sync()
		p.exec("INSERT T VALUES (2)")
		p.must(replica.Follow(t.Context(), primary.Server))
		atReplica := openDatabase(t, "mysql", mysqld.User+":"+mysqld.Password+"@tcp("+replica.Address+")/")
		p.eventually(func() error { return atReplica.QueryRow("SELECT id FROM " + p.Name + ".T WHERE id = 2").Scan(new(int)) })
		p.must(replica.Promote(t.Context()))
		write := func(on testenv.OwnMySQL, id string) {
			p.must(on.Exec(t.Context(), "INSERT "+p.Name+".T VALUES ("+id+")"))
		}
		write(replica, "3")
		moved := replica.URL()
		moved.Path = p.Name
		p.set("SOURCE_URL=" + moved.String())
		p.syncWithoutReads()
		p.expectStreamed(idRows("c  > %d", 1, 3)...)

		// The old primary never had 3, and has gone on by itself.
		write(primary, "4")
		write(primary, "5")
		p.set("SOURCE_URL=" + p.URL)
		p.producerStops("failover that lost transactions", "lsnflow resync")
		p.with("ON_GAP=resync").sync()
		p.expect("T", "1", "2", "4", "5")

		// A restored server gives the same GTIDs to other transactions.
		backup := filepath.Join(t.TempDir(), "backup")
		restart := func(between func() error) {
			primary.Kill()
			p.must(between())
			p.must(primary.Start(t.Context()))
		}
		restart(func() error {
			return errors.Join(os.Remove(filepath.Join(primary.Data, "socket")), os.CopyFS(backup, os.DirFS(primary.Data)))
		})
		write(primary, "6")
		p.sync()
		restart(func() error { return errors.Join(os.RemoveAll(primary.Data), os.Rename(backup, primary.Data)) })
		p.must(primary.Exec(t.Context(), "DO SLEEP(1)")) // MariaDB's times are in seconds
		write(primary, "7")
		write(primary, "8")
		p.producerStops("restore", "lsnflow resync")
	})
}

func TestATableWhoseEngineLogsTooLittleIsRefused(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY) ENGINE = MEMORY", "CREATE TABLE Part (id int PRIMARY KEY) ENGINE = MyISAM",
			"CREATE TABLE Whole (id int PRIMARY KEY) ENGINE = MERGE UNION = (Part)")
		p.producerStops("engine MEMORY", "engine MRG_MYISAM", "written through a MERGE table", "InnoDB")
		p.exec("DROP TABLE Whole", "ALTER TABLE T ENGINE = InnoDB")
		p.sync()
	})
}

func TestATimeWithoutAWholeBinlogIsAGapOnceTheServerIsMended(t *testing.T) {
	onOwnMySQL(t, func(t *testing.T, server testenv.OwnMySQL) {
		p := newMySQLPipeline(t, server.NewDatabase(t), testenv.SQLite(t))
		p.exec("CREATE TABLE T (id int PRIMARY KEY)", "INSERT T VALUES (1)")
		p.sync()
		restart := func(options ...string) {
			server.Kill()
			p.must(server.Start(t.Context(), options...))
		}
		restart("--binlog-do-db=" + p.Name)
		p.must(server.Exec(t.Context(), "USE mysql; TRUNCATE "+p.Name+".T"))
		p.producerStops("binlog-do-db", "take the option out")
		p.run(0, "consume", "--once")
		if p.storedCheckpoint().Consistent {
			t.Error("the destination is consistent")
		}
		restart()
		p.producerStops("has run with binlog-do-db", "lsnflow resync")
		p.with("ON_GAP=resync").sync()
		p.expect("T")
	})
}
