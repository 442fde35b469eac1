package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

const stamped = "at timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), KEY (at)"

func TestMySQLIsLoadedAndThenPolledByEachMethod(t *testing.T) {
	fromEachMySQLToEachDestination(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE A (id bigint unsigned PRIMARY KEY, v int, "+stamped+")", "INSERT A (id, v) VALUES (1, 0), (2, 0), (3, 0)",
			"CREATE TABLE B (id varchar(9) PRIMARY KEY, v int)", "INSERT B VALUES ('a', 0), ('b', 0), ('c', 0)",
			"CREATE VIEW V AS SELECT id, v + 1 AS w FROM B")
		p.capture("{match: DB.A, capture: column, column: at, compare_every: 1s, redact: {at: drop}}", "{match: DB.B, capture: compare}",
			"{match: DB.V, capture: compare, key: [id]}")
		p.run(0, "doctor")
		if plan := p.run(0, "plan").stdout.String(); !strings.Contains(plan, p.settings().Pipeline+"."+p.Name+".A") {
			t.Errorf("the plan lacks the topic:\n%s", plan)
		}
		p.sync()
		p.exec("UPDATE A SET v = 1 WHERE id = 1", "DELETE FROM A WHERE id = 2", "INSERT A (id, v) VALUES (18446744073709551615, 0)",
			"UPDATE B SET id = 'A' WHERE id = 'a'", "DELETE FROM B WHERE id = 'b'", "BEGIN; DELETE FROM B; ROLLBACK")
		p.eventually(func() error {
			p.sync()
			return p.holds("A", "1|1", "3|0", "18446744073709551615|0")
		})
		p.expect("B", "A|0", "c|0")
		p.expect("V", "A|1", "c|1")
		p.run(0, "status")
		p.run(0, "doctor")
		p.run(0, "verify")

		p.execAtDestination("B", "UPDATE {table} SET v = 9")
		p.run(3, "verify")
		p.run(0, "resync", p.Name+".B")
		p.sync()
		p.expect("B", "A|0", "c|0")
		p.run(0, "verify")
	})
}

func TestAMySQLCommitThatComesLateIsPolled(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, " + stamped + ")")
		p.capture("{match: DB.T, capture: column, column: at, compare_every: never, overlap: 1h, redact: {at: drop}}")
		p.sync()
		late, err := p.DB.Begin()
		p.must(err)
		defer func() { _ = late.Rollback() }()
		_, err = late.Exec("INSERT T (id) VALUES (1)")
		p.must(err)
		p.exec("INSERT T (id) VALUES (2)")
		p.sync()
		p.expect("T", "2")
		p.must(late.Commit())
		p.sync()
		p.expect("T", "1", "2")
	})
}

func TestMySQLArrivesWhileItIsWrittenToAndAltered(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id varchar(9) PRIMARY KEY, v int, " + stamped + ")")
		p.set("LOAD_CHUNK_ROWS=7")
		p.capture("{match: DB.T, capture: column, column: at, compare_every: 1s, redact: {at: drop}}")
		write := func(round uint64) {
			var writers sync.WaitGroup
			for writer := range uint64(3) {
				writers.Go(func() {
					r := rand.New(rand.NewPCG(round, writer))
					for range 200 {
						statement := []string{"REPLACE T (v, id) VALUES (?, ?)", "UPDATE T SET v = ? WHERE id = ?", "DELETE FROM T WHERE v < ? AND id = ?"}[r.IntN(3)]
						_, err := p.DB.Exec(statement, r.IntN(1000), fmt.Sprintf("%c%d-%d", "kK"[r.IntN(2)], writer, r.IntN(40)))
						if err != nil && !strings.Contains(err.Error(), "Deadlock") {
							t.Error(err)
						}
					}
				})
			}
			writers.Wait()
		}
		write(0)
		p.startProducer()
		p.startConsumer()
		p.await("T", p.sourceRows("T", "id", "v")...)
		write(1)
		p.exec("ALTER TABLE T MODIFY v bigint, ADD w int NOT NULL DEFAULT 3")
		p.eventually(func() error {
			if withheld := p.tableState("T").WithheldNames(); !slices.Contains(withheld, "w") {
				return fmt.Errorf("only %q are withheld", withheld)
			}
			return nil
		})
		p.run(0, "resync", p.Name+".T", "--reveal", "w") // beside a withheld column, a new one needs that
		write(2)
		p.await("T", p.sourceRows("T", "id", "v", "w")...)
	})
}

func TestAMySQLDateColumnBecomesTextAfterItsLoad(t *testing.T) {
	fromEachMySQLToEachDestination(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, at datetime)", "INSERT T VALUES (1, '2020-01-02')")
		p.capture(compareAll)
		p.sync()
		p.exec("INSERT T VALUES (2, 0)")
		p.run(3, "produce", "--once")
		p.set("SOURCE_URL=" + p.URL + "?text_dates=T.at")
		p.publish()
		// SQLite has its times as text anyway.
		if !strings.HasPrefix(p.settings().DestURL, "sqlite:") {
			p.run(3, "consume", "--once").expectMessage("--rebuild")
			p.execAtDestination("T", "DROP TABLE {table}")
			p.run(0, "consume", "--once", "--rebuild", p.Name+".T")
		}
		p.sync()
		p.expect("T", "1|2020-01-02 00:00:00", "2|0000-00-00 00:00:00")
	})
}

func TestMySQLTablesTakeRulesAndModes(t *testing.T) {
	fromEachMySQLToEachDestination(t, func(t *testing.T, p mysqlPipeline) {
		for _, table := range []string{"R", "S", "H", "L"} {
			p.exec("CREATE TABLE "+table+" (id int PRIMARY KEY, region enum('EU','US'), span time, sum decimal(65,0))",
				"INSERT "+table+" VALUES (1, 'EU', '100:00:00', -"+strings.Repeat("9", 65)+"), (2, 'US', NULL, 1), (3, 'EU', NULL, 1)")
		}
		p.set("HASH_KEY=" + hashKey)
		p.capture(compareAll, "{match: DB.R, where: {region: eu}, redact: {span: hash, sum: 'last:2'}}", "{match: DB.S, destination: {mode: soft_delete}}",
			"{match: DB.H, destination: {mode: history}}", "{match: DB.L, destination: {mode: log}}")
		p.sync()
		for _, table := range []string{"R", "S", "H", "L"} {
			p.exec("UPDATE "+table+" SET region = 'EU' WHERE id = 2", "DELETE FROM "+table+" WHERE id = 3")
		}
		p.sync()
		p.expect("R", "1|EU|"+hashOf(hashKey, "100:00:00")+"|"+strings.Repeat("*", 64)+"99", "2|EU|NULL|*")
		for table, check := range map[string][]string{
			"S": {"SELECT id FROM {table} WHERE _deleted_at IS NOT NULL", "3"},
			"H": {"SELECT id, region FROM {table} WHERE _valid_to IS NOT NULL ORDER BY id", "2|US", "3|EU"},
			"L": {"SELECT id, _op FROM {table} WHERE _op <> 'r' ORDER BY id", "2|u", "3|d"},
		} {
			if got, err := p.query(table, check[0]); err != nil || !slices.Equal(got, check[1:]) {
				t.Errorf("%s: got %q and %v, want %q", table, got, err, check[1:])
			}
		}
		p.run(0, "verify")
	})
}

func TestAMySQLAlterationIsFollowed(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, span time(1), "+stamped+")", "INSERT T (id, span) VALUES (1, '01:02:03.4')")
		p.capture("{match: DB.T, capture: column, column: at, compare_every: never, redact: {at: drop}}")
		p.sync()
		p.exec("INSERT T (id, at) VALUES (2, '2001-01-01')", "ALTER TABLE T MODIFY span time")
		p.sync()
		p.expect("T", "1|01:02:03", "2|NULL")
		p.exec("ALTER TABLE T ADD n int NOT NULL DEFAULT 7")
		p.publish()
		p.run(0, "resync", p.Name+".T", "--reveal", "n") // beside a withheld column, a new one needs that
		p.sync()
		p.expect("T", "1|01:02:03|7", "2|NULL|7")
	})
}

func TestAZeroDateStopsTheProducerUntilItsColumnIsText(t *testing.T) {
	fromEachMySQLToEachDestination(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, d date, at datetime(1), ts timestamp NULL DEFAULT 0)",
			"INSERT T VALUES (1, '2020-01-02', '2020-01-02 03:04:05.6', '2020-01-02')")
		p.capture("{match: DB.T, capture: column, column: at, compare_every: never}")
		if report := p.run(0, "doctor").stdout.String(); !strings.Contains(report, "text_dates="+p.Name+".T.ts") {
			t.Errorf("doctor does not warn of the default:\n%s", report)
		}
		p.exec("INSERT T VALUES (2, 0, 0, 0), (3, '2020-00-15', '2021-02-31', NULL)")
		p.run(3, "produce", "--once").expectMessage("(id=2)", "text_dates="+p.Name+".T.d")

		p.set("SOURCE_URL=" + p.URL + "?text_dates=T.*")
		p.sync()
		p.exec("INSERT T VALUES (4, '0000-01-01', '2021-03-01', NULL)")
		p.sync()
		p.expect("T", "1|2020-01-02|2020-01-02 03:04:05.6|2020-01-02 00:00:00", "2|0000-00-00|0000-00-00 00:00:00.0|0000-00-00 00:00:00",
			"3|2020-00-15|2021-02-31 00:00:00.0|NULL", "4|0000-01-01|2021-03-01 00:00:00.0|NULL")
		p.run(0, "verify")
	})
}

func TestWhatMySQLLacksIsRefusedWithTheRemedy(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		table := p.Name + ".T"
		p.exec("CREATE TABLE T (id int PRIMARY KEY, n int)")
		p.run(2, "enable", table).expectMessage("DBA", "--print")
		p.run(2, "disable", table).expectMessage("nothing in MySQL", "LSNFLOW_EXCLUDE_TABLES")
		for options, words := range map[string]string{
			"capture: tracking": "only SQL Server", "capture: trigger": "only SQL Server", "capture: column, column: n": "DATETIME",
		} {
			p.capture("{match: DB.T, " + options + "}")
			p.producerRefuses(words)
		}
	})
}

// SQL Server takes keys for one that differ only in trailing spaces or zeros, and MySQL may not.
func TestKeysThatOnlyMySQLTellsApartAreNeverMerged(t *testing.T) {
	fromEachMySQLToEachDestination(t, func(t *testing.T, p mysqlPipeline) {
		collation := map[bool]string{false: "utf8mb4_0900_bin", true: "utf8mb4_nopad_bin"}[p.MariaDB]
		p.exec("CREATE TABLE T (id varchar(5) COLLATE "+collation+" PRIMARY KEY, v int)", "INSERT T VALUES ('a', 1)",
			"CREATE TABLE B (id varbinary(5) PRIMARY KEY, v int)", "INSERT B VALUES (X'01', 1)")
		p.capture(compareAll)
		p.sync()
		p.exec("INSERT T VALUES ('a ', 2)", "INSERT B VALUES (X'0100', 2)")
		p.publish()
		if p.intoSQLServer() {
			p.run(3, "consume", "--once").expectMessage("tells keys apart")
			p.with("ON_REJECT=park").run(0, "consume", "--once")
			p.expect("T", "a|1")
			p.expect("B", "0x01|1")
			p.exec("DELETE FROM T WHERE v = 2", "DELETE FROM B WHERE v = 2")
			p.sync()
			p.expect("T", "a|1")
			p.expect("B", "0x01|1")
			return
		}
		p.sync()
		p.expect("T", "a|1", "a |2")
		p.expect("B", "0x01|1", "0x0100|2")
	})
}
