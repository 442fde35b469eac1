package e2e

import (
	"fmt"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

// alterations each leave rows that no logged change brings, amid changes in the old definition and in the new.
var alterations = []struct{ name, statements string }{
	{"added", "ALTER TABLE ? ADD w int NOT NULL DEFAULT 7"},
	{"rounded", "ALTER TABLE ? MODIFY v decimal(9,0)"},
	{"and_back", "ALTER TABLE ? MODIFY v int; ALTER TABLE ? MODIFY v decimal(9,2)"},
	{"readded", "ALTER TABLE ? DROP v; ALTER TABLE ? ADD v decimal(9,2) DEFAULT 5 AFTER id"},
	{"not_null", "/* a note */ alter table `?` change s s varchar(9) NOT NULL"},
	{"recoded", "ALTER TABLE ? CONVERT TO CHARSET ascii"},
	{"rekeyed", "ALTER TABLE ? MODIFY id int AUTO_INCREMENT"},
	{"recreated", "DROP TABLE ?; CREATE TABLE ? (id int PRIMARY KEY, v decimal(9,2), s varchar(9)); INSERT ? VALUES (3, 1, 'new')"},
	{"swapped", "CREATE TABLE _?_gho LIKE ?; INSERT _?_gho SELECT id, v * 2, s FROM ? WHERE id > 0; RENAME TABLE ? TO _?_del, _?_gho TO ?"},
}

func TestAlterTableIsFollowedThroughTheBinlog(t *testing.T) {
	for name, live := range map[string]bool{"as it happens": true, "afterwards": false} {
		t.Run(name, func(t *testing.T) {
			fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
				for _, a := range alterations {
					p.execOn(a.name, "CREATE TABLE ? (id int PRIMARY KEY, v decimal(9,2), s varchar(9)); INSERT ? VALUES (0, 1.5, NULL), (1, 2.25, 'é')")
				}
				p.sync()
				stop := func() {}
				if live {
					stopProducer := p.startProducer()
					stop = func() { stopProducer() }
				}
				for _, a := range alterations {
					p.execOn(a.name, "UPDATE ? SET v = v + 1.11; UPDATE ? SET id = 5 WHERE id = 1")
					if live {
						p.awaitRecords(a.name, 7)
					}
					p.execWith("sql_mode", "''", onTable(a.name, a.statements))
					p.execOn(a.name, "INSERT ? (id, v, s) VALUES (9, 3, 'x')")
				}
				if live {
					p.awaitRecords("swapped", 9)
				}
				stop()
				p.sync()
				for _, a := range alterations {
					got, err := p.query(a.name, "SELECT id, printf('%.2f', v), s FROM {table}")
					p.must(err)
					if want := p.sourceRows(a.name, "id", "FORMAT(v, 2)", "s"); len(got) != len(want) || len(without(want, got)) > 0 {
						t.Errorf("%s: got %q, want %q", a.name, got, want)
					}
				}
				p.run(0, "verify")
				if p.tableState("_swapped_gho") != nil || p.tableState("_swapped_del") != nil {
					t.Error("a copy of the swapped table was published")
				}
			})
		})
	}
}

func TestAnAlterationThatKeepsTheValuesLoadsNothing(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		const create = "CREATE TABLE IF NOT EXISTS T (id int PRIMARY KEY, s varchar(2), e enum('a'))"
		p.exec(create, "INSERT T VALUES (0, '', 'a')")
		p.sync()
		stop := p.startProducer()
		for i, statement := range []string{
			create, "ALTER TABLE T ADD INDEX (s), COMMENT 'DROP s, TRUNCATE'", "ALTER TABLE T MODIFY s varchar(200), MODIFY e enum('a', 'b')", "OPTIMIZE TABLE T", "DO 0",
		} {
			p.exec(fmt.Sprintf("INSERT T VALUES (%d, '', 'a')", i+1))
			p.awaitRecords("T", i+2)
			p.exec(statement)
		}
		p.exec("INSERT T VALUES (9, 'long', 'b')")
		p.awaitRecords("T", 7)
		if loaded := stop().Loaded; loaded > 0 {
			t.Errorf("%d rows were loaded again", loaded)
		}
		p.syncWithoutReads()
		p.expect("T", p.sourceRows("T", "id", "s", "e")...)
	})
}

func TestInDebeziumsModeAnOlderChangeGetsTheDefaultOfANewColumn(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY)")
		p.set("SCHEMA_MODE=debezium")
		p.sync()
		p.exec("INSERT T VALUES (1)", "ALTER TABLE T ADD a int NOT NULL DEFAULT 7, ADD b date, ADD c int NOT NULL", "INSERT T VALUES (2, 8, NULL, 9)")
		p.sync()
		p.expectStreamed("c  > 1|7|NULL|0", "c  > 2|8|NULL|9")
		p.expect("T", "1|7|NULL|0", "2|8|NULL|9")
	})
}

func TestAKeyThatWasSharedForATimeLosesNoRow(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, v int)", "CREATE TABLE U (id int NOT NULL, v int, UNIQUE a (id))", "INSERT T VALUES (1, 1)", "INSERT U VALUES (1, 1)")
		p.sync()
		const twin = "; INSERT ? VALUES (1, 2); DELETE FROM ? WHERE v = 1; "
		p.execOn("T", "ALTER TABLE ? DROP PRIMARY KEY"+twin+"ALTER TABLE ? ADD PRIMARY KEY (id)")
		p.execOn("U", "DROP INDEX a ON ?"+twin+"CREATE UNIQUE INDEX b ON ? (id)")
		p.sync()
		p.expect("T", "1|2")
		p.expect("U", "1|2")
	})
}

func TestSystemVersioningLeavesNoPastRowAndHidesNoCascade(t *testing.T) {
	t.Parallel()
	p := newMySQLPipeline(t, testenv.NewMySQL(t, "mariadb"), testenv.SQLite(t))
	p.exec("CREATE TABLE T (id int PRIMARY KEY, v int)", "INSERT T VALUES (1, 1), (2, 2)",
		"CREATE TABLE P (id int PRIMARY KEY) WITH SYSTEM VERSIONING", "INSERT P VALUES (1), (2)",
		"CREATE TABLE C (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES P (id) ON DELETE CASCADE)", "INSERT C VALUES (1, 1), (2, 2)")
	p.set("EXCLUDE_TABLES=" + p.Name + ".P")
	p.sync()
	p.exec("ALTER TABLE T ADD SYSTEM VERSIONING", "UPDATE T SET v = 9", "DELETE FROM T WHERE id = 1", "DELETE FROM P WHERE id = 1")
	p.producerStops("system-versioned", "drop its versioning")
	p.exec("ALTER TABLE T DROP SYSTEM VERSIONING")
	p.sync()
	p.expect("T", "2|9")
	p.expect("C", "2|2")
}

func TestRowsThatNoReorganizedPartitionTakesLeaveTheCopy(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY) PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2), PARTITION b VALUES IN (3))", "INSERT T VALUES (1), (2), (3)")
		p.sync()
		p.exec("ALTER TABLE T REORGANIZE PARTITION a, b INTO (PARTITION c VALUES IN (1, 3))")
		p.sync()
		p.expect("T", p.sourceRows("T", "id")...)
	})
}

func TestAColumnThatALatin1SessionReplacesIsLoadedAgain(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, é int DEFAULT 7)", "INSERT T VALUES (1, 1)")
		p.sync()
		p.execWith("character_set_client", "latin1", "ALTER TABLE T DROP `\xe9`; ALTER TABLE T ADD `\xe9` int DEFAULT 7")
		p.sync()
		p.expect("T", "1|7")
	})
}
