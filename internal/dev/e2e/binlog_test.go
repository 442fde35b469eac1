package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestTheBinlogBringsEachChangeUnderRulesAndModes(t *testing.T) {
	fromEachMySQLToEachDestination(t, func(t *testing.T, p mysqlPipeline) {
		for _, table := range []string{"T", "S", "H"} {
			p.exec("CREATE TABLE "+table+" (id int PRIMARY KEY, v int, note text)", "INSERT "+table+" VALUES (1, 0, 'secret'), (2, 0, NULL)")
		}
		p.exec("CREATE TABLE L (v int)", "INSERT L VALUES (7)")
		p.set("CUT_EVENTS=2")
		p.capture("{match: DB.T, where: {v: {max: 5}}, redact: {note: blank}}", "{match: DB.S, destination: {mode: soft_delete}}",
			"{match: DB.H, destination: {mode: history}}", "{match: DB.L, destination: {mode: log}}")
		p.sync()
		for _, table := range []string{"T", "S", "H"} {
			p.execOn(table, "BEGIN; UPDATE ? SET v = 1; UPDATE ? SET v = 2 WHERE id = 1; COMMIT; UPDATE ? SET id = 3 WHERE id = 2;"+
				" BEGIN; DELETE FROM ?; ROLLBACK; UPDATE ? SET v = 9 WHERE id = 1")
		}
		p.exec("INSERT L VALUES (8), (8)", "DELETE FROM L WHERE v = 7")
		p.syncWithoutReads()
		p.expectStreamed("u 1|0|NULL > 1|1|NULL", "u 2|0|NULL > 2|1|NULL", "u 1|1|NULL > 1|2|NULL", "d 2|1|NULL > ", "c  > 3|1|NULL", "d 1|2|NULL > ")
		for table, check := range map[string][]string{
			"S": {"SELECT id, v FROM {table} WHERE _deleted_at IS NOT NULL", "2|1"},
			"H": {"SELECT v FROM {table} WHERE id = 1 ORDER BY _version", "0", "2", "9"},
			"L": {"SELECT _op, v FROM {table} ORDER BY _op", "c|8", "c|8", "d|7", "r|7"},
		} {
			if got, err := p.query(table, check[0]); err != nil || !slices.Equal(got, check[1:]) {
				t.Errorf("%s: got %q and %v, want %q", table, got, err, check[1:])
			}
		}
		if !p.storedCheckpoint().Consistent {
			t.Error("the destination is not consistent")
		}
	})
}

func TestTheCommandsLookIntoTheBinlog(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, v int)", "INSERT T VALUES (1, 10), (2, 20)")
		published, _ := p.sync()
		p.exec("UPDATE T SET v = 11 WHERE id = 1", "DELETE FROM T WHERE id = 2")
		p.run(0, "verify") // the changes are in flight
		for command, words := range map[string][]string{
			"doctor": {"may read the binlog"}, "status --json": {`"method":"binlog"`}, "plan": {"binlog"},
			"changes " + p.Name + ".T --from " + published.LSN.Next().String(): {"11", "20"},
		} {
			c := p.start(strings.Fields(command)...)
			if _ = c.Wait(); !containsAll(c.stdout.String(), words...) {
				t.Errorf("%s lacks %q:\n%s%s", command, words, &c.stdout, &c.stderr)
			}
		}
		p.execAtDestination("T", "UPDATE {table} SET v = 9 WHERE id = 1")
		p.run(3, "verify")

		backdated := p.with("PIPELINE="+p.settings().Pipeline+"2", "START_FROM="+published.LSN.Next().String())
		backdated.publish()
		backdated.expectStreamed("u 1|10 > 1|11", "d 2|20 > ")
	})
}

func TestATableThatWasLeftOutCatchesUpFromTheBinlog(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY)", "CREATE TABLE U (id int PRIMARY KEY)")
		p.sync()
		p.exec("INSERT T VALUES (1)", "INSERT U VALUES (1)")
		p.with("TABLES=" + p.Name + ".U").publish()
		p.exec("INSERT T VALUES (2)")
		p.syncWithoutReads()
		p.expectStreamed("c  > 1", "c  > 2")
		p.expect("U", "1")
	})
}

func TestAZeroDateInTheBinlogStopsTheProducerUntilItIsCorrected(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, d date NOT NULL)")
		p.sync()
		p.exec("INSERT T VALUES (1, 0)")
		p.producerStops("(id=1)", "text_dates")
		p.exec("UPDATE T SET d = '2020-01-02'")
		p.sync()
		p.expect("T", "1|2020-01-02")
	})
}

func TestTextDatesAreLoggedAsTheServerPrintsThem(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, d datetime(3), s timestamp(2) NULL)")
		p.set("SOURCE_URL=" + p.URL + "?text_dates=T.*")
		p.sync()
		p.execWith("time_zone", "'+02:00'", "INSERT T VALUES (1, '2020-01-02 03:04:05.6', '2020-01-02 03:04:05'), (2, '1969-01-02', 0), (3, '2020-00-15', NULL)")
		p.syncWithoutReads()
		p.expect("T", "1|2020-01-02 03:04:05.600|2020-01-02 01:04:05.00", "2|1969-01-02 00:00:00.000|0000-00-00 00:00:00.00", "3|2020-00-15 00:00:00.000|NULL")
	})
}

func TestATableMovesBetweenPollsAndTheBinlog(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY)", "INSERT T VALUES (0)")
		for _, method := range []string{"compare", "binlog", "compare"} {
			p.capture("{match: DB.T, capture: " + method + "}")
			for range 2 {
				p.exec("UPDATE T SET id = id + 1")
				p.sync()
				p.expect("T", p.sourceRows("T", "id")...)
			}
		}
	})
}

func TestAZeroDateThatIsNeverPublishedStopsNothing(t *testing.T) {
	for _, mode := range []string{"lossless", "debezium"} {
		t.Run(mode, func(t *testing.T) {
			fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
				p.exec("CREATE TABLE T (id int PRIMARY KEY, v int, d date, blanked date)", "INSERT T VALUES (1, 0, 0, NULL), (2, 1, NULL, 0)")
				p.set("SCHEMA_MODE=" + mode)
				p.capture("{match: DB.T, where: {v: 1}, redact: {blanked: blank}}")
				p.sync()
				p.exec("INSERT T VALUES (3, 0, 0, NULL), (4, 1, NULL, 0)")
				p.sync()
				p.expect("T", "2|1|NULL|NULL", "4|1|NULL|NULL")
				p.run(0, "verify")
			})
		})
	}
}
