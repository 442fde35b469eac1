package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/rules"
)

func TestEachMethodPublishesOnlyWhatHasChanged(t *testing.T) {
	eachPolling(t, pollings, func(t *testing.T, method polling) {
		for _, mode := range []string{"lossless", "debezium"} {
			p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
			p.set("SCHEMA_MODE=" + mode)
			p.loadPolled(method)
			p.exec("INSERT dbo.T (id, v) VALUES (4, 4)", "UPDATE dbo.T SET v = 1"+method.touch+" WHERE id = 1", "DELETE dbo.T WHERE id = 2")
			p.sync()
			p.syncComparing(method)
			p.syncComparing(method)
			p.expect("T", "1|1", "3|0", "4|4")
			p.expectChanges("c (id=4)", "u (id=1)", "d (id=2)")
			if phase := p.tableState("T").Phase; phase != control.Polled {
				t.Errorf("the table is %s", phase)
			}
		}
	})
}

// The hashes come back from the topic, in which some types have lost digits.
func TestAComparisonAfterARestartPublishesNoUnchangedValueOfAnyType(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"lossless", "debezium"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
			p.set("SCHEMA_MODE="+mode, "HASH_KEY="+hashKey)
			p.exec(`CREATE TABLE dbo.T (id int PRIMARY KEY, a datetime, b datetime2(7), c datetimeoffset(7), d time(7), e real, f decimal(38, 9),
				g char(5), h varbinary(max), i uniqueidentifier, j int DEFAULT 7, k smalldatetime, mail varchar(20), twice AS id * 2, gone int)`,
				`INSERT dbo.T (id, a, b, c, d, e, f, g, h, i, j, k, mail, gone) VALUES (1, '2026-01-02T03:04:05.997', '2026-01-02T03:04:05.1234567',
				'2026-01-02T03:04:05.1234567+05:30', '23:59:59.9999999', 0.1, -1.5, 'a', 0x00, NEWID(), NULL, '2026-01-02T03:04:00', 'a@b', 1)`,
				"INSERT dbo.T (id) VALUES (2)")
			p.pollBy(byComparison, "redact: {mail: hash}")
			p.publish()
			p.publish()
			p.exec("ALTER TABLE dbo.T DROP COLUMN gone")
			p.publish()
			p.expectChanges()
			p.exec("UPDATE dbo.T SET mail = 'secret' WHERE id = 1")
			p.publish()
			p.expectChanges("u (id=1)")
			if last := fmt.Sprint(p.events("T")); !strings.Contains(last, hashOf(hashKey, "secret")) {
				t.Errorf("no event has the hash: %v", last)
			}
		})
	}
}

func TestAFilterGivesAwayNoKeyOfAHiddenRow(t *testing.T) {
	eachPolling(t, pollings, func(t *testing.T, method polling) {
		const where = "where: {v: 0}"
		p := newPolled(t, method, where)
		p.exec("INSERT dbo.T (id, v) VALUES (7, 7), (8, 8), (9, 9)")
		p.sync()
		p.exec("DELETE dbo.T WHERE id = 7", "UPDATE dbo.T SET v = 1"+method.touch+" WHERE id IN (1, 8)", "UPDATE dbo.T SET v = 0"+method.touch+" WHERE id = 9")
		p.sync()
		p.expectChanges("d (id=1)", "c (id=9)")
		p.syncComparing(method, where)
		p.expectChanges("d (id=1)", "c (id=9)")
		p.expect("T", "2|0", "3|0", "9|0")
	})
}

func TestAKeyThatOnlyChangesItsCaseLeavesOneRow(t *testing.T) {
	eachPolling(t, pollings, func(t *testing.T, method polling) {
		p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
		p.createPolled(method, "code varchar(9) PRIMARY KEY, v int")
		p.exec("INSERT dbo.T (code, v) VALUES ('a', 0)")
		p.pollBy(method)
		p.run(0, "enable", "dbo.T")
		p.sync()
		p.exec("UPDATE dbo.T SET code = 'A'" + method.touch)
		p.sync()
		if rows, err := p.rows("T"); err != nil || len(without([]string{"A|0"}, rows)) > 0 {
			t.Errorf("a poll has left %q (%v)", rows, err)
		}
		if method != byTrigger {
			p.syncComparing(method)
		}
		p.expect("T", "A|0")
	})
}

func TestALookupThatFindsAnotherSpellingPublishesThatToo(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.T (code varchar(9) PRIMARY KEY, v int)", "INSERT dbo.T VALUES ('a', 0)")
	p.pollBy(byTrigger)
	p.run(0, "enable", "dbo.T")
	p.sync()
	// Only the old spelling is logged.
	trigger, _ := p.triggerObjects()
	p.exec("UPDATE dbo.T SET v = 1", "ALTER TABLE dbo.T DISABLE TRIGGER "+trigger, "UPDATE dbo.T SET code = 'A'", "ALTER TABLE dbo.T ENABLE TRIGGER "+trigger)
	p.sync()
	p.expect("T", "A|1")
}

func TestATableMovesBetweenAllMethodsWithoutLosingARow(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.createPolled(byRowversion, idAndValue)
	byCDC := polling{name: "cdc", options: "key: id"}
	p.set("EXCLUDE_COLUMNS=dbo.T.mark")
	var want []string
	p.exec("INSERT dbo.T (id, v) VALUES (100, 0)")
	for i, method := range []polling{byComparison, byCDC, byTrigger, byTracking, byRowversion, byCDC, byComparison} {
		// These are unread when the method changes.
		p.exec(fmt.Sprintf("INSERT dbo.T (id, v) VALUES (%d, 0)", i), "UPDATE dbo.T SET id = id + 1 WHERE id >= 100")
		p.pollBy(method)
		p.run(0, "enable", "dbo.T")
		p.sync()
		want = append(want, fmt.Sprintf("%d|1", i))
		p.exec(fmt.Sprintf("UPDATE dbo.T SET v = 1 WHERE id = %d", i))
		p.sync()
		p.expect("T", append(want, fmt.Sprintf("%d|0", 101+i))...)
		if got := p.tableState("T").Method(); (got == rules.CDC) != (method == byCDC) || p.storedCheckpoint().Consistent != (method == byCDC) {
			t.Errorf("by %s, the table has %s, and consistent is %t", method.name, got, p.storedCheckpoint().Consistent)
		}
	}
}

func TestAPolledTableKeepsItsMethodWhenTheFileIsLost(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byTrigger)
	p.set("CONFIG=")
	p.exec("DELETE dbo.T WHERE id = 1")
	p.expectOneWarning("keeps `capture: trigger`")
	p.sync()
	p.expectChanges("d (id=1)")
}

func TestAPolledTableThatWasLeftOutGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("Logged", idAndValue)
	p.loadPolled(byTrigger)
	p.exec("DELETE dbo.T WHERE id = 1", "INSERT dbo.Logged VALUES (1, 1)")
	p.with("TABLES=dbo.Logged").sync()
	p.exec("INSERT dbo.Logged VALUES (2, 2)")
	p.with("TABLES=dbo.Logged").sync()
	if summary, _ := p.sync(); summary.Loaded != 0 {
		t.Errorf("%d rows were loaded again", summary.Loaded)
	}
	p.expect("T", "2|0", "3|0")
	p.expect("Logged", "1|1", "2|2")
}

func TestAPolledTableHasTheLetterCaseThatItWasCreatedWith(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.MixEd ("+idAndValue+")", "CREATE TABLE dbo.lower ("+idAndValue+")")
	p.set(p.tableFile("{match: [MIXED, LOWER], capture: compare}"))
	p.publish()
	if got := fmt.Sprint(p.tableState("mixed").Name, p.tableState("lower").Name); got != "dbo.MixEd dbo.lower" {
		t.Errorf("the tables are %s", got)
	}
}

func TestAViewIsComparedByItsNamedKey(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.Base (n int PRIMARY KEY, id int, v int)", "INSERT dbo.Base VALUES (1, 1, 0), (2, 2, 0)",
		"CREATE VIEW dbo.T AS SELECT id, v + 1 AS w FROM dbo.Base", "CREATE VIEW dbo.Unasked AS SELECT n FROM dbo.Base")
	p.pollBy(byComparison)
	p.producerStops("dbo.", "key")

	p.set(p.tableFile("{match: 'dbo.*', capture: compare}", "{match: dbo.T, key: id}"))
	p.sync()
	p.exec("DELETE dbo.Base WHERE id = 1", "UPDATE dbo.Base SET v = 5")
	p.sync()
	p.expect("T", "2|6")
	if p.tableState("Unasked") != nil {
		t.Error("a wildcard has published a view")
	}

	p.exec("INSERT dbo.Base VALUES (3, 2, 7)")
	p.producerStops("more than one row", "id=2")
}

func TestAComparisonResumesAfterARestart(t *testing.T) {
	t.Parallel()
	p, _ := newPolledOnStandIn(t, byComparison, "every: 1ms")
	p.insert("T", idRows("%d, 0", 4, 200)...)
	p.sync()
	p.exec("UPDATE dbo.T SET v = 1 WHERE id IN (2, 199)", "DELETE dbo.T WHERE id IN (1, 200)")
	stop := p.with("LOAD_ROWS_PER_SECOND=8").startProducer()
	p.awaitRecords("T", 201)
	stop()
	before := p.tableState("T").Polling.Comparison
	if before == nil || p.tableState("T").LoadAfter == nil {
		t.Fatal("the rate limit has not held the comparison back")
	}

	// A comparison from the first row would find this.
	p.exec("UPDATE dbo.T SET v = 2 WHERE id = 2")
	p.pollBy(byComparison)
	stop = p.startProducer()
	p.eventually(func() error {
		if stored := p.tableState("T").Polling; stored.Comparison != nil || !stored.ComparedAt.Equal(before.Started) {
			return fmt.Errorf("the comparison has not ended: %+v", stored)
		}
		return nil
	})
	stop()
	p.expectChanges(append(idRows("c (id=%d)", 4, 200), "u (id=2)", "u (id=199)", "d (id=1)", "d (id=200)")...)
}

func TestATableAboveItsStatedSizeIsRefused(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.Base (id int PRIMARY KEY)", "INSERT dbo.Base VALUES (1), (2), (3)", "CREATE VIEW dbo.T AS SELECT id FROM dbo.Base")
	// The server counts no view's rows.
	for _, table := range []string{"dbo.Base", "dbo.T"} {
		p.with("PIPELINE="+p.settings().Pipeline+table, p.tableFile("{match: "+table+", key: id, capture: compare, max_rows: 2}")).
			producerStops("more than 2 rows", "max_rows")
	}
}

func TestMistakesInACaptureAreRefusedBeforeAnythingIsPublished(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY, v int, day date)", "CREATE VIEW dbo.V AS SELECT id FROM dbo.T")
	for entry, words := range map[string][]string{
		"T, capture: column, column: modified": {"t.yaml", "modified", "does not have"},
		"T, capture: column, column: day":      {"day date", "datetime2"},
		"V, key: id, capture: trigger":         {"is a view"},
		"TT, capture: compare":                 {"TT"},
	} {
		p.with(p.tableFile("{match: " + entry + "}")).producerRefuses(words...)
	}
	p.with(p.tableFile("{match: T, capture: column, column: modified}")).run(2, "plan").expectMessage("does not have")
	p.with(p.tableFile("{match: T, capture: trigger}")).producerStops("no trigger", "lsnflow enable")
	p.producerStops("does not have CDC", "capture: tracking", "compare")
	if state := p.producerState(); state.Cut != 0 {
		t.Errorf("cut %d was made", state.Cut)
	}
}

func TestAnOversizeRowOfAComparedTableIsParkedUntilItShrinksOrGoes(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY, note varchar(max))", "INSERT dbo.T VALUES (1, 'small')")
	p.set("ON_OVERSIZE=park", "MAX_EVENT_BYTES=2000")
	p.pollBy(byComparison)
	p.sync()
	p.exec("INSERT dbo.T VALUES (2, '')", "UPDATE dbo.T SET note = REPLICATE('x', 3000)")
	p.sync()
	if parked := p.tableState("T").Parked; len(parked) != 2 {
		t.Fatalf("%q are parked", parked)
	}
	p.exec("UPDATE dbo.T SET note = 'small'", "DELETE dbo.T WHERE id = 2")
	p.sync()
	p.expect("T", "1|small")
	if parked := p.tableState("T").Parked; len(parked) != 0 {
		t.Errorf("%q stay parked", parked)
	}
}

func TestAComparisonNeedsOnlySelectAndDeletesNoRowThatIsHidden(t *testing.T) {
	t.Parallel()
	// The database has CDC, to which the login has no right.
	admin, _ := newEmbedded(t, testenv.SQLite(t))
	admin.create("Logged", idAndValue)
	admin.exec("CREATE TABLE dbo.T ("+idAndValue+")", "INSERT dbo.T VALUES (1, 0), (2, 0), (3, 0)")
	p, login := admin.asNewLogin()
	admin.exec("CREATE USER "+login+" FOR LOGIN "+login, "GRANT SELECT ON dbo.T TO "+login)
	p.pollBy(byComparison)
	p.sync()
	admin.exec("DELETE dbo.T WHERE id = 3")
	p.sync()
	p.expect("T", "1|0", "2|0")

	admin.hideRows("1")
	p.producerStops("1 rows fewer in dbo.T")
	p.expectChanges("d (id=3)")
}

func TestAViewOverAMaskedColumnIsRefused(t *testing.T) {
	t.Parallel()
	admin, _ := newEmbedded(t, testenv.SQLite(t))
	admin.exec("CREATE TABLE dbo.Base (id int PRIMARY KEY, mail varchar(9))",
		"ALTER TABLE dbo.Base ALTER COLUMN mail ADD MASKED WITH (FUNCTION = 'default()')",
		"CREATE VIEW dbo.T AS SELECT id, mail FROM dbo.Base")
	p, login := admin.asNewLogin()
	admin.exec("CREATE USER "+login+" FOR LOGIN "+login, "GRANT SELECT ON SCHEMA::dbo TO "+login)
	p.pollBy(byComparison, "key: id")
	p.producerStops("mask", "dbo.T.mail")
}

func TestAPolledTableFollowsANewColumnAndANewTableOfItsName(t *testing.T) {
	eachPolling(t, []polling{byRowversion, byTime, byComparison}, func(t *testing.T, method polling) {
		p := newPolled(t, method)
		p.exec("ALTER TABLE dbo.T ADD w int NOT NULL DEFAULT 7")
		p.sync()
		p.expect("T", "1|0|7", "2|0|7", "3|0|7")
		p.exec("DROP TABLE dbo.T")
		p.createPolled(method, idAndValue+", w int")
		p.exec("INSERT dbo.T (id, v, w) VALUES (2, 2, 2)")
		p.sync()
		p.expect("T", "2|2|2")
	})
}

func TestAPolledTableThatTheLoginCanNoLongerSeeIsNotTakenForDropped(t *testing.T) {
	t.Parallel()
	admin, _ := newPolledOnStandIn(t, byComparison)
	p, login := admin.withLeastGrants()
	p.sync()
	admin.exec("REVOKE SELECT ON dbo.T FROM "+login, "DELETE dbo.T WHERE id = 1")
	p.producerStops("cannot see table dbo.T", "SELECT")
	p.run(3, "status").expectMessage("cannot see table dbo.T")
	admin.exec("GRANT SELECT ON dbo.T TO " + login)
	p.sync()
	p.expectChanges("d (id=1)")

	admin.exec("DROP TABLE dbo.T")
	p.expectOneWarning("dropped at the source", "its last poll")
}

func TestAViewThatNoLongerFitsItsTableStopsTheProducer(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.Base ("+idAndValue+")", "INSERT dbo.Base VALUES (1, 1)", "CREATE VIEW dbo.T AS SELECT id, v FROM dbo.Base")
	p.pollBy(byComparison, "key: id")
	p.sync()
	p.exec("ALTER TABLE dbo.Base DROP COLUMN v")
	p.producerStops("view dbo.T no longer fits", "alter the view")
	p.run(3, "doctor")
	p.exec("ALTER VIEW dbo.T AS SELECT id FROM dbo.Base", "INSERT dbo.Base VALUES (2)")
	p.sync()
	p.expect("T", "1|1", "2|NULL")
}
