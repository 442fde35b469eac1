package destination_test

import (
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	latin   = "SQL_Latin1_General_CP1_CI_AS"
	chinese = "Chinese_PRC_CI_AS"
)

func startSQLServer(t *testing.T) *database {
	t.Parallel()
	return sqlserver.start(t)
}

// keyedBy returns dbo.name (k, v).
func keyedBy(name string, of schema.Type, collation string) *schema.Table {
	source := table(name, column("v", intType))
	source.Columns[0] = schema.Column{Name: "k", Type: of, Collation: collation}
	return source
}

func TestSQLServerRefusesValuesThatItWouldChange(t *testing.T) {
	db := startSQLServer(t)
	money, moment, bytes := schema.NewType("money", 0, 0, 0), schema.NewType("datetime2", 0, 0, 7), schema.NewType("varbinary", 9, 0, 0)
	const codePage = "does not fit its code page"
	for i, c := range []struct {
		declared          string
		of                schema.Type
		good, bad, reason string
	}{
		{"tinyint", intType, "255", "300", "is out of range"},
		{"tinyint", intType, "0", "-1", "is out of range"},
		{"decimal(9,2)", intType, "5", "10000000", "is out of range"},
		{"decimal(4,2)", money, "-0.0100", "0.0010", "is out of range or would be rounded"},
		{"smallmoney", money, "-214748.3648", "214748.3648", "is out of range"},
		{"datetime", moment, "1753-01-01T00:00:00.007", "1600-01-01T00:00:00", "is out of range"},
		{"datetime", moment, "2020-01-01T00:00:00.003", "2020-01-01T00:00:00.001", "is out of range or would be rounded"},
		{"datetime2(3)", moment, "2020-01-01T00:00:00.001", "2020-01-01T00:00:00.0001", "is out of range or would be rounded"},
		{"nvarchar(6)", textType, "宽宽宽宽宽宽", "secret ", "is too long"},
		{"nvarchar(3)", textType, "a😀", "😀😀", "is too long"},
		{"nchar(7)", textType, "a      ", "secret", "would be padded"},
		{"nvarchar(2)", intType, "42", "100", "is too long"},
		{"binary(2)", bytes, "0x0100", "0x01", "would be padded"},
		{"varbinary(2)", bytes, "0x", "0x010000", "is too long"},
		{"varchar(9) COLLATE " + latin, textType, "año €?", "secret客", codePage},
		{"text COLLATE " + latin, textType, "año", "secret客", codePage},
		{"varchar(9) COLLATE " + chinese, textType, "客户", "secret😀", codePage},
		{"varchar(4) COLLATE " + chinese, textType, "客户", "客户 ", codePage},
		{"char(4) COLLATE " + chinese, textType, "客户", "客", codePage},
	} {
		if db.babelfish && c.reason == codePage {
			continue // Babelfish stores varchar as UTF-8, whatever its collation
		}
		source := table("t"+strconv.Itoa(i), column("v", c.of))
		db.exec("CREATE TABLE " + source.Name.Name + " (id int PRIMARY KEY, v " + c.declared + ")")
		good, bad := parse(t, c.of, c.good), parse(t, c.of, c.bad)
		w := db.claim(destination.Config{})
		target := w.prepare(source)
		w.apply(target, put(1, bad), put(1, good))
		expectRows(t, target, []schema.Row{put(1, good).Row})
		db.expectError(w.tryApply(target, put(2, bad)), fault.ErrNeedsPerson, "(id=2)", `"v" `+c.reason)
		db.must(w.Close())
	}
}

func TestSQLServerKeepsIdentitiesAndLeavesGeneratedColumns(t *testing.T) {
	db := startSQLServer(t)
	db.exec("CREATE TABLE by_id (id int IDENTITY PRIMARY KEY, v int CHECK (v < 100), twice AS v * 2)",
		"CREATE TABLE numbered (id int PRIMARY KEY, v int IDENTITY)",
		"CREATE TABLE surrogate (own int IDENTITY PRIMARY KEY, id int, v int UNIQUE)")
	w := db.claim(destination.Config{ParkRejected: true})
	byID := w.prepare(table("by_id", column("v", intType), column("twice", intType)))
	numbered, surrogate := w.prepare(table("numbered", column("v", intType))), w.prepare(table("surrogate", column("v", intType)))
	w.stage(byID, put(70, 1, 0), put(71, 100, 0))
	w.stage(numbered, put(1, 10), put(2, 20))
	w.apply(surrogate, put(5, 50))
	w.expectParked("by_id 71")
	w.apply(surrogate, put(6, 60))

	w.stage(byID, put(70, 4, 0))
	w.stage(numbered, del(1, nil), put(1, 30), put(2, 20))
	w.apply(surrogate, put(5, 70), put(6, 50), put(7, 60))
	db.expect("SELECT * FROM by_id", "70 4 8")
	db.expect("SELECT * FROM numbered", "1 30", "2 20")
	db.expect("SELECT * FROM surrogate WHERE id < 7", "1 5 70", "2 6 50")
}

func TestSQLServerNumbersItsOwnRowVersions(t *testing.T) {
	db := startSQLServer(t)
	if db.babelfish {
		t.Skip("Babelfish refuses rowversion columns by default")
	}
	db.exec("CREATE TABLE theirs (id int PRIMARY KEY, v rowversion)")
	w := db.claim(destination.Config{})
	for name, copied := range map[string]string{"ours": "1", "theirs": "0"} {
		target := w.prepare(table(name, column("v", schema.NewType("rowversion", 0, 0, 0))))
		w.apply(target, put(1, "11111111"))
		w.apply(target, put(1, "22222222"))
		db.expect("SELECT id FROM "+name, "1")
		db.expect("SELECT COUNT(*) FROM "+name+" WHERE v = 0x3232323232323232", copied)
	}
}

func TestSQLServerFollowsKeysThatItTakesAsEqual(t *testing.T) {
	db := startSQLServer(t)
	db.exec("CREATE TABLE keyless (k varchar(20), v int)")
	w := db.claim(destination.Config{})
	var collation string
	db.must(db.outside.QueryRow("SELECT collation_name FROM sys.columns WHERE object_id = OBJECT_ID('keyless') AND name = 'k'").Scan(&collation))
	for _, name := range []string{"keyless", "keyed"} {
		target, all := w.prepare(keyedBy(name, schema.NewType("varchar", 20, 0, 0), collation)), "SELECT * FROM "+name
		w.apply(target, put("a", 1), put("b", 2), put("é", 3))
		w.apply(target, del("A", nil), del("b ", nil), del("É", nil))
		db.expect(all, "a 1", "b 2", "é 3")

		w.apply(target, put("A", schema.Unavailable()), put("b ", 4))
		db.expect(all, "A 1", "b  4", "é 3")

		w.apply(target, put("c", 5), put("C ", 6), put("C", 7), del("c", nil), del("é", nil), put("É", 8), del("b ", nil))
		db.expect(all, "A 1", "C 7", "É 8")

		two := []destination.PartitionPosition{position(0, 0), position(1, 0)}
		db.expectError(w.enrol(target, two, destination.Adopt), fault.ErrNeedsPerson, name, "2 partitions", "LSNFLOW_TOPIC_PARTITIONS=1")
		db.must(w.enrol(target, two[:1], destination.Adopt))
	}

	zoned := schema.NewType("datetimeoffset", 0, 0, 0)
	noon, one := parse(t, zoned, "2020-01-01T12:00:00+00:00"), parse(t, zoned, "2020-01-01T13:00:00+01:00")
	if db.babelfish {
		return // it cannot tell the two apart by their local times
	}
	target := w.prepare(keyedBy("moments", zoned, ""))
	w.apply(target, put(noon, 1))
	w.apply(target, put(one, 2), del(noon, nil))
	expectRows(t, target, []schema.Row{put(one, 2).Row})
}

func TestSQLServerTakesOtherKeysThatItFoldsFromOnePartitionOnly(t *testing.T) {
	db := startSQLServer(t)
	w, two := db.claim(destination.Config{}), []destination.PartitionPosition{position(0, 0), position(1, 0)}
	for _, of := range []schema.Type{schema.NewType("varbinary", 4, 0, 0), schema.NewType("datetimeoffset", 0, 0, 0)} {
		target := w.prepare(keyedBy("by_"+of.Name, of, ""))
		db.expectError(w.enrol(target, two, destination.Adopt), fault.ErrNeedsPerson, "a "+of.Name+" key", "LSNFLOW_TOPIC_PARTITIONS=1")
		db.must(w.enrol(target, two[:1], destination.Adopt))
	}
	db.must(w.enrol(w.prepare(keyedBy("by_binary", schema.NewType("binary", 4, 0, 0), "")), two, destination.Adopt))
}

func TestSQLServerNamesAnOutsideTableThatStopsARebuild(t *testing.T) {
	db := startSQLServer(t)
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v nvarchar(20))", "CREATE TABLE notes (item int CONSTRAINT has_item REFERENCES items (id))",
		"INSERT items VALUES (1, 'secret')", "INSERT notes VALUES (1)")
	w := db.claim(destination.Config{})
	err := w.enrol(w.prepare(items()), []destination.PartitionPosition{position(0, 0)}, destination.Rebuild)
	db.expectError(err, fault.ErrNeedsPerson, `delete the rows of "dbo"."notes"`, "has_item")
	db.expect("SELECT id FROM items", "1")
}

func TestSQLServerMustKeepApartWhatTheSourceDoes(t *testing.T) {
	db := startSQLServer(t)
	for i, c := range []struct {
		source, declared string
		refused          bool
	}{
		{"Latin1_General_CS_AS", "varchar(9) COLLATE Latin1_General_CI_AS", true},
		{"Latin1_General_CI_AS", "varchar(9) COLLATE Latin1_General_CI_AI", true},
		{"Latin1_General_BIN2", "varchar(9) COLLATE Latin1_General_CS_AS", true},
		{chinese, "varchar(9) COLLATE Latin1_General_CI_AS", true},
		{latin, "nvarchar(9) COLLATE " + latin, true},
		{"", "varchar(9) COLLATE " + latin, true},
		{chinese, "nvarchar(9) COLLATE " + chinese, false},
		{"Latin1_General_CI_AI", "varchar(9) COLLATE Latin1_General_CS_AS", false},
		{chinese, "nvarchar(9) COLLATE Latin1_General_BIN2", false},
	} {
		if db.babelfish && c.source == "Latin1_General_CI_AI" {
			continue // Babelfish reports Latin1 collations under names of its own
		}
		name := "t" + strconv.Itoa(i)
		db.exec("CREATE TABLE " + name + " (k " + c.declared + ", v int)")
		err := db.claim(destination.Config{}).tryPrepare(keyedBy(name, schema.NewType("varchar", 9, 0, 0), c.source))
		if c.refused {
			db.expectError(err, fault.ErrNeedsPerson, name, `"k"`, "keeps apart")
		} else {
			db.must(err)
		}
	}
}

func TestSQLServerAppliesTablesInTheOrderOfTheirForeignKeys(t *testing.T) {
	db := startSQLServer(t)
	db.exec("CREATE TABLE parent (id int PRIMARY KEY)",
		"CREATE TABLE child (id int PRIMARY KEY, parent int CONSTRAINT has_parent REFERENCES parent (id))",
		"CREATE TABLE baby (id int PRIMARY KEY, child int REFERENCES child (id))")
	parent, child := family()
	w := db.claim(destination.Config{})
	babies, children, parents := w.prepare(table("baby", column("child", intType))), w.prepare(child), w.prepare(parent)
	if len(w.TiedTables()) != 1 {
		t.Error("enforced foreign keys do not ask for consistent commits")
	}
	w.stage(babies, put(100, 10))
	w.stage(children, put(10, 1))
	w.apply(parents, put(1))

	w.stage(parents, del(1), put(2))
	w.apply(children, put(10, 2))
	db.expect("SELECT b.id, c.id, p.id FROM baby b, child c, parent p", "100 10 2")

	w.stage(parents, del(2))
	w.stage(children, del(10, nil))
	w.apply(babies, del(100, nil))
	db.expect("SELECT * FROM parent")
	db.expectError(w.tryApply(children, put(11, 3)), fault.ErrNeedsPerson, "(id=11)", "has_parent")

	db.expectError(db.claim(destination.Config{Shared: true}).tryPrepare(parent, child), fault.ErrNeedsPerson, `NOCHECK CONSTRAINT "has_parent"`, "LSNFLOW_CONSISTENCY")

	db.exec("CREATE TABLE staff (id int PRIMARY KEY, boss int CONSTRAINT has_boss REFERENCES staff (id))",
		"CREATE TABLE coded (id int PRIMARY KEY, code int)", "CREATE UNIQUE INDEX one_code ON coded (code)",
		"CREATE TABLE uses (id int CONSTRAINT is_coded REFERENCES coded (id))")
	staff := table("staff", column("boss", intType))
	db.expectError(db.claim(destination.Config{}).tryPrepare(staff, table("coded", column("code", intType)), table("uses")),
		fault.ErrNeedsPerson, `NOCHECK CONSTRAINT "has_boss"`, "circle", `NOCHECK CONSTRAINT "is_coded"`, "one_code")
	if !db.babelfish { // whose catalog does not show a foreign key as disabled
		db.exec("ALTER TABLE staff NOCHECK CONSTRAINT has_boss")
		w = db.claim(destination.Config{})
		w.apply(w.prepare(staff), put(1, 2))
	}
}

func TestSQLServerRefusesACascadingForeignKey(t *testing.T) {
	db := startSQLServer(t)
	db.exec("CREATE TABLE parent (id int PRIMARY KEY)")
	db.skipOnStandIn("has no referential actions")
	db.exec("CREATE TABLE child (id int PRIMARY KEY, parent int CONSTRAINT has_parent REFERENCES parent (id) ON DELETE CASCADE)")
	db.expectError(db.claim(destination.Config{}).tryPrepare(family()), fault.ErrNeedsPerson, `NOCHECK CONSTRAINT "has_parent"`, "action")
}

func TestSQLServerRefusesAnIndexThatDropsRows(t *testing.T) {
	db := startSQLServer(t)
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v nvarchar(20))")
	db.skipOnStandIn("has no IGNORE_DUP_KEY")
	if db.babelfish {
		t.Skip("Babelfish has no IGNORE_DUP_KEY")
	}
	db.exec("CREATE UNIQUE INDEX one_v ON items (v) WITH (IGNORE_DUP_KEY = ON)")
	db.expectError(db.claim(destination.Config{}).tryPrepare(items()), fault.ErrNeedsPerson, "one_v", "IGNORE_DUP_KEY")
}

func TestSQLServerStopsAtATriggerThatEndsTheTransaction(t *testing.T) {
	db := startSQLServer(t)
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v nvarchar(20))")
	db.skipOnStandIn("has no triggers")
	db.exec("CREATE TRIGGER guard ON items AFTER INSERT AS IF EXISTS (SELECT 1 FROM inserted WHERE id = 2) THROW 50001, 'secret', 1")
	w := db.claim(destination.Config{ParkRejected: true})
	db.expectError(w.tryApply(w.prepare(items()), put(1, "a"), put(2, "b"), put(3, "c")), fault.ErrNeedsPerson, "trigger")
	db.expect("SELECT * FROM items")
}

func TestSQLServerWidensColumnsAsTheyWere(t *testing.T) {
	db := startSQLServer(t)
	if db.babelfish {
		t.Skip("Babelfish's ALTER COLUMN takes neither COLLATE nor NOT NULL")
	}
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v varchar(4) COLLATE " + chinese + " NOT NULL, price varchar(9))")
	sized := func(length, scale int) *schema.Table {
		return table("items", schema.Column{Name: "v", Type: schema.NewType("varchar", length, 0, 0), Collation: chinese},
			column("price", schema.NewType("decimal", 0, 4+scale, scale)))
	}
	w := db.claim(destination.Config{ParkRejected: true})
	old := w.prepare(sized(4, 0))
	w.apply(old, put(1, "客户", "1"), put(2, "订单", "2"), put(3, "😀", "3"))
	w.apply(w.prepare(sized(8, 2)), put(4, "客户订单", "4.50"), put(5, nil, "5.00"))
	db.expect("SELECT * FROM items", "1 客户 1.00", "2 订单 2.00", "4 客户订单 4.50")
	w.expectParked("items 3", "items 5")
}

func TestSQLServerURLProblemsNameTheSetting(t *testing.T) {
	db := startSQLServer(t)
	address, err := url.Parse(db.url)
	db.must(err)
	address.User, address.RawQuery = url.UserPassword("nobody", "secret"), ""
	for _, bad := range []string{address.String(), "sqlserver://u:secret@127.0.0.1:port?database=d"} {
		_, err := dialects.Open(t.Context(), bad, destination.Config{})
		db.expectError(err, fault.ErrSettings, "LSNFLOW_DEST_URL")
	}
}

func TestSQLServerEvictsAFrozenWorker(t *testing.T) {
	db := startSQLServer(t)
	db.skipOnStandIn("lists no sessions")
	idle, frozen := db.claim(destination.Config{Pipeline: "idle"}), db.claim(destination.Config{})
	db.must(frozen.Freeze(t.Context()))
	began := time.Now()
	db.claim(destination.Config{})
	if waited := time.Since(began); waited < 8*time.Second {
		t.Errorf("a worker that may have been alive was ended after %s", waited)
	}
	idle.apply(idle.prepare(items()), put(1, "still connected"))
}

func TestSQLServerSparesASessionThatHasTakenAFrozenOnesID(t *testing.T) {
	db := startSQLServer(t)
	db.skipOnStandIn("lists no sessions")
	frozen, spare := db.claim(destination.Config{}), db.claim(destination.Config{Pipeline: "spare"})
	id, err := frozen.Scalar(t.Context(), "SELECT @@SPID")
	db.must(err)
	db.must(frozen.Freeze(t.Context()))
	time.Sleep(11 * time.Second) // after which it counts as frozen
	db.must(spare.Evict(t.Context(), destination.Blocker{Session: id, Started: "2001-01-01 00:00:00.000"}))
	_, err = frozen.Scalar(t.Context(), "SELECT 1")
	db.must(err)
}

func TestSQLServerRefusesASecurityPolicyThatHidesRows(t *testing.T) {
	db := startSQLServer(t)
	if db.babelfish {
		t.Skip("Babelfish has no security policies")
	}
	w, target := db.fill(destination.Config{})
	db.exec("CREATE FUNCTION dbo.above(@id int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS yes WHERE @id > 1",
		"CREATE SECURITY POLICY dbo.hiding ADD FILTER PREDICATE dbo.above(id) ON dbo.items")
	db.expectRetry(w.tryApply(target, del(1, nil, nil)))
	db.expectError(db.tryRestart(destination.Config{}, destination.Rebuild), fault.ErrNeedsPerson, "row-level security")
	w.expectConsistent(false)

	db.exec("DROP SECURITY POLICY dbo.hiding")
	w = db.claim(destination.Config{})
	w.apply(w.prepare(pairs()), del(1, nil, nil))
	db.expect("SELECT id FROM items", "2")
}
