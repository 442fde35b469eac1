package destination_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

var (
	fineType   = schema.NewType("datetime2", 0, 0, 7)
	offsetType = schema.NewType("datetimeoffset", 0, 0, 7)
	longType   = schema.NewType("decimal", 0, 30, 2)

	cutting = destination.Config{Values: destination.Values{CutTimes: true}}
)

// differing returns the ids of the rows that verify would find different from the source's. It reads with no settings.
func (db *database) differing(source *schema.Table, changes ...destination.Change) (ids []int64) {
	db.Helper()
	w := db.open(destination.Config{})
	defer func() { db.must(w.Close()) }()
	reader, err := w.Read(db.Context(), source)
	db.must(err)
	for _, change := range changes {
		equal := false
		db.must(reader.Lookup(db.Context(), []schema.Row{source.KeyOf(change.Row)}, func(row schema.Row) {
			same := true
			for i := range row {
				same = same && reader.Kept(i, row[i]) == reader.Kept(i, change.Row[i])
			}
			equal = equal || same
		}))
		if !equal {
			ids = append(ids, change.Row[0].Int())
		}
	}
	return ids
}

func (db *database) expectDiffering(source *schema.Table, changes []destination.Change, want ...int64) {
	db.Helper()
	if got := db.differing(source, changes...); !slices.Equal(got, want) {
		db.Fatalf("rows %v differ, want %v", got, want)
	}
}

// putAll returns a write of each text, with ids from 1.
func putAll(t testing.TB, of schema.Type, texts ...string) (changes []destination.Change) {
	for i, text := range texts {
		changes = append(changes, put(i+1, parse(t, of, text)))
	}
	return changes
}

// withCompanions runs a test on each dialect that has companions, with a type that needs one and two of its values
// that only the companion tells apart.
func withCompanions(t *testing.T, test func(t *testing.T, db *database, of schema.Type, first, second string)) {
	t.Parallel()
	t.Run(postgres.name, func(t *testing.T) {
		t.Parallel()
		test(t, postgres.start(t), fineType, "2026-01-05T23:00:00.1234567", "2026-01-05T23:00:00.1234568")
	})
	t.Run(sqlite.name, func(t *testing.T) {
		t.Parallel()
		test(t, sqlite.start(t), longType, "90071992547409930.01", "90071992547409930.02")
	})
}

func (db *database) inMode(mode string) destination.Config {
	db.Helper()
	return db.withOptions("mode: " + mode)
}

// asCommit makes a change the nth of its topic, in a source commit of its own.
func asCommit(n int, change destination.Change) destination.Change {
	change.Offset = int64(n)
	change.Stamp = &destination.Stamp{Op: schema.OpUpdate, LSN: schema.LSN{9: byte(n)}, At: time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC)}
	return change
}

func TestPostgresComparesAndSortsTimes(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	w := db.claim(destination.Config{})
	for i, c := range []struct {
		of     schema.Type
		texts  []string
		filter string
		want   []string
	}{
		{
			fineType, []string{"2026-01-05T09:00:00", "2026-01-05T23:00:00.000001", "9999-12-31T23:59:59.9999999"},
			"v BETWEEN '2026-01-05 12:00' AND '9999-12-31 23:59:59.999999'", []string{"2 NULL", "3 9999-12-31T23:59:59.9999999"},
		},
		{schema.NewType("time", 0, 0, 7), []string{"09:00:00", "23:59:59.9999999"}, "v > '9:30' AND v < '24:00'", []string{"2 23:59:59.9999999"}},
		{
			offsetType, []string{"2026-01-05T09:00:00+09:00", "2026-01-05T01:00:00-08:00", "2026-01-05T05:00:00+00:00"},
			"v > '2026-01-05 04:00Z'", []string{"2 2026-01-05T01:00:00.0000000-08:00", "3 NULL"},
		},
	} {
		source, changes := table(fmt.Sprint("t", i), column("v", c.of)), putAll(t, c.of, c.texts...)
		w.apply(w.prepare(source), changes...)
		db.expect("SELECT id, v__exact FROM "+source.Name.Name+" WHERE "+c.filter, c.want...)
		db.expectDiffering(source, changes)
	}
}

func TestSQLiteComparesDecimalsAsNumbers(t *testing.T) {
	t.Parallel()
	db := sqlite.start(t)
	short, whole, money := schema.NewType("decimal", 0, 15, 2), schema.NewType("decimal", 0, 18, 0), schema.NewType("money", 0, 0, 0)
	source := table("items", column("a", short), column("b", whole), column("c", money))
	changes := []destination.Change{put(1, "9.50", "9", "99999999999.9999"), put(2, "100.00", "999999999999999999", "922337203685477.5807")}
	w := db.claim(destination.Config{})
	w.apply(w.prepare(source), changes...)
	db.expect("SELECT MAX(a) / 8, MAX(b), MAX(c) > 1e14 FROM items", "12.5 999999999999999999 1")
	db.expect("SELECT name FROM pragma_table_info('items') WHERE cid > 3", "c__exact")
	db.expect("SELECT c__exact FROM items", "NULL", "922337203685477.5807")
	db.expectDiffering(source, changes)

	db.exec("CREATE TABLE theirs (id int PRIMARY KEY, v decimal(30,2))")
	source, changes = table("theirs", column("v", longType)), putAll(t, longType, "100.00", "123456789012345000.00", "123456789012345678.00")
	db.expectError(w.tryPrepare(source), fault.ErrNeedsPerson, "15 digits", `add a TEXT column "v__exact"`)
	db.exec("ALTER TABLE theirs ADD v__exact TEXT")
	w = db.claim(destination.Config{})
	w.apply(w.prepare(source), changes...)
	db.expectDiffering(source, changes)
}

func TestKeysThatOnlyACompanionWouldTellApartStayApart(t *testing.T) {
	withCompanions(t, func(t *testing.T, db *database, of schema.Type, first, second string) {
		source := items()
		source.Columns[0].Type = of
		w := db.claim(cutting)
		w.apply(w.prepare(source), put(parse(t, of, first), "a"), put(parse(t, of, second), "b"))
		db.expect("SELECT * FROM items", first+" a", second+" b")
	})
}

func TestAKeyThatOutgrowsItsNumberAsksForANewTable(t *testing.T) {
	t.Parallel()
	db := sqlite.start(t)
	narrow, wide := items(), items()
	narrow.Columns[0].Type, wide.Columns[0].Type = schema.NewType("decimal", 0, 9, 2), longType
	w := db.claim(destination.Config{})
	w.apply(w.start(narrow, destination.RequireEmpty), put("9.50", "a"), put("100.00", "b"))
	db.expect("SELECT v FROM items WHERE id > 50", "b")
	db.expectDiffering(narrow, []destination.Change{put("9.50", "a"), put("100.00", "b")})
	db.expectError(w.tryPrepare(wide), fault.ErrNeedsPerson, "key column id", "drop", "--rebuild")
	db.exec("DROP TABLE items")
	db.claim(destination.Config{}).start(wide, destination.Rebuild)
}

func TestACompanionIsLoadedKeptAndCompared(t *testing.T) {
	withCompanions(t, func(t *testing.T, db *database, of schema.Type, first, second string) {
		source := table("items", column("v", of))
		changes := putAll(t, of, slices.Repeat([]string{first}, destination.BulkRows)...)
		w := db.claim(destination.Config{})
		target := w.prepare(source)
		w.apply(target, changes...)
		w.apply(target, put(1, schema.Unavailable()), put(2, nil), put(3, parse(t, of, second)), put(3, schema.Unavailable()))
		db.expect("SELECT id, v__exact FROM items WHERE id < 5", "1 "+first, "2 NULL", "3 "+second, "4 "+first)
		db.expect("SELECT format FROM lsnflow_checkpoint", "2")

		db.exec("UPDATE items SET v__exact = NULL WHERE id = 4", "UPDATE items SET v = NULL WHERE id = 5",
			"UPDATE items SET v = '20260105' WHERE id = 6", "UPDATE items SET v__exact = 'x' WHERE id = 7")
		db.expectDiffering(source, changes[:8], 2, 3, 4, 5, 6, 7)
	})
}

func TestAStoredCompanionIsReadAndKeptUp(t *testing.T) {
	t.Parallel()
	db := sqlite.start(t)
	dump, err := os.ReadFile("testdata/format2.companion.sqlite.sql")
	db.must(err)
	db.exec(string(dump))
	money := schema.NewType("money", 0, 0, 0)
	source := table("T", column("v", money))
	source.Database = recordedSource(db).Database
	w := db.claim(destination.Config{Pipeline: "lsnflow", Naming: destination.Naming{Template: destination.DefaultTemplate}})
	reader, err := db.open(destination.Config{Pipeline: "lsnflow"}).Read(t.Context(), source)
	db.must(err)
	var got string
	db.must(reader.Lookup(t.Context(), []schema.Row{put(1).Row}, func(row schema.Row) { got = row[1].Text() }))
	if got != "922337203685477.5807" {
		t.Errorf("read %q", got)
	}
	w.apply(w.prepare(source), put(1, "1.0000"))
	db.expect("SELECT * FROM dbo_T", "1 1 NULL", "2 1.5 NULL")
}

func TestALostCompanionStopsUntilARebuild(t *testing.T) {
	withCompanions(t, func(t *testing.T, db *database, of schema.Type, first, _ string) {
		source := table("items", column("v", of), column("last", of))
		change := put(1, parse(t, of, first), nil)
		for _, damage := range []string{"", "ADD v__exact text", "DROP COLUMN last"} {
			w := db.claim(destination.Config{})
			w.apply(w.start(source, destination.Rebuild), change)
			db.exec("ALTER TABLE items DROP COLUMN v__exact")
			if damage != "" {
				db.exec("ALTER TABLE items " + damage)
			}
			db.expectRetry(w.Audit(t.Context()))
			_, err := db.claim(destination.Config{}).tryStart(source, destination.Intent{})
			db.expectError(err, fault.ErrNeedsPerson, "items", "--rebuild")
			w = db.claim(destination.Config{})
			w.apply(w.start(source, destination.Rebuild), change)
			db.expect("SELECT v__exact FROM items", first)
			db.exec("DROP TABLE items")
		}
	})
}

func TestACompanionFollowsItsColumnsName(t *testing.T) {
	withCompanions(t, func(t *testing.T, db *database, of schema.Type, first, _ string) {
		source, change := table("items", column("v", of)), put(1, parse(t, of, first))
		db.claim(destination.Config{}).start(source, destination.RequireEmpty)
		w := db.claim(db.renaming("v: amount"))
		w.apply(w.start(source, destination.Rebuild), change)
		db.expect("SELECT amount__exact FROM items", first)

		clash := table("clash", column("v", of), column("v__exact", intType))
		db.expectError(db.claim(destination.Config{}).tryPrepare(clash), fault.ErrSettings, "v__exact", "rename")
		later := table("items", column("v", of), column("amount__exact", textType))
		_, err := db.claim(db.renaming("v: amount")).tryStart(later, destination.Intent{})
		db.expectError(err, fault.ErrSettings, "amount__exact", "rename")
		w = db.claim(db.renaming("v: amount, amount__exact: other"))
		w.start(later, destination.RequireEmpty)
		db.expect("SELECT amount__exact, other FROM items", first+" NULL")
	})
}

func TestEveryModeKeepsExactValuesAndClearsThemWhenTheyAreHidden(t *testing.T) {
	for _, mode := range []string{"mirror", "soft_delete", "history", "log"} {
		for _, hidden := range []string{"withheld", "blank", "hash"} {
			t.Run(mode+" "+hidden, func(t *testing.T) {
				withCompanions(t, func(t *testing.T, db *database, of schema.Type, first, second string) {
					source := table("items", column("v", of))
					w := db.claim(db.inMode(mode))
					target := w.start(source, destination.RequireEmpty)
					last := put(1, parse(t, of, second))
					w.apply(target, asCommit(1, put(1, parse(t, of, first))))
					w.apply(target, asCommit(2, last), asCommit(3, put(1, schema.Unavailable())))
					db.expect("SELECT v__exact FROM items", map[string][]string{
						"mirror": {second}, "soft_delete": {second}, "history": {first, second}, "log": {first, second, second},
					}[mode]...)
					db.expectDiffering(source, []destination.Change{last})

					next, intent := table("items", column("v", of)), destination.Intent{}
					next.Columns[1].Redaction = hidden
					switch hidden {
					case "withheld":
						next, intent.Withheld = table("items"), []string{"v"}
					case "hash":
						next.Columns[1].Type = schema.NewType("varchar", 64, 0, 0)
					}
					target, err := w.tryStart(next, intent)
					db.must(err)
					w.apply(target, asCommit(4, destination.Change{Row: put(1, nil).Row[:len(next.Columns)]}))
					if _, err := db.outside.Exec("SELECT v__exact FROM items"); (err != nil) != (hidden == "hash") {
						t.Fatalf("reading the companion gave %v", err)
					}
					db.expect("SELECT id FROM items WHERE v IS NOT NULL" + map[bool]string{true: " OR v__exact IS NOT NULL"}[hidden != "hash"])
				})
			})
		}
	}
}

func TestCutTimesAreRecorded(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		if db.server == sqlite.name || db.babelfish {
			t.Skip("needs a column with six digits, and a source with seven")
		}
		db.exec("CREATE TABLE items (id int PRIMARY KEY, v " + map[string]string{postgres.name: "timestamp", sqlserver.name: "datetime2(6)"}[db.server] + ")")
		source, changes := table("items", column("v", fineType)), putAll(t, fineType, "9999-12-31T23:59:59.9999999")
		w := db.claim(destination.Config{})
		err := w.tryApply(w.start(source, destination.RequireEmpty), changes...)
		db.expectError(err, fault.ErrNeedsPerson, "(id=1)", `"v"`, "__exact", "LSNFLOW_DEST_TIMES=microseconds")

		w = db.claim(cutting)
		w.apply(w.start(source, destination.RequireEmpty), changes...)
		db.expect("SELECT id FROM items WHERE v = '9999-12-31T23:59:59.999999'", "1")
		db.expectDiffering(source, changes)
		db.expectDiffering(source, putAll(t, fineType, "9999-12-31T23:59:59.9999989"), 1)
		_, err = db.claim(destination.Config{}).tryStart(source, destination.Intent{})
		db.expectError(err, fault.ErrNeedsPerson, "cut to microseconds", "LSNFLOW_DEST_TIMES=microseconds", "--rebuild")
		db.claim(cutting).start(source, destination.RequireEmpty)

		db.exec("ALTER TABLE items ADD v__exact varchar(40)")
		_, err = db.claim(destination.Config{}).tryStart(source, destination.Intent{})
		db.expectError(err, fault.ErrNeedsPerson, "already lost", "--rebuild")
		w = db.claim(destination.Config{})
		w.apply(w.start(source, destination.Rebuild), changes...)
		db.expect("SELECT v__exact FROM items", "9999-12-31T23:59:59.9999999")
		db.expectDiffering(source, changes)
	})
}

func TestATableMadeForCutTimesHasNoCompanionsUntilItIsRebuilt(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	const text = "2026-01-05T09:00:00.0000000+09:00"
	source, changes := table("items", column("v", offsetType)), putAll(t, offsetType, text)
	for _, of := range []schema.Type{schema.NewType("datetimeoffset", 0, 0, 0), offsetType} {
		source.Columns[1].Type = of
		w := db.claim(cutting)
		w.apply(w.start(source, destination.RequireEmpty), changes...)
		db.expect("SELECT count(*) FROM items i, json_each(to_json(i))", "2")
		db.expectDiffering(source, changes)
		_, err := db.claim(destination.Config{}).tryStart(source, destination.Intent{})
		db.expectError(err, fault.ErrNeedsPerson, "LSNFLOW_DEST_TIMES=microseconds")
		source = table("items", column("v", offsetType))
	}
	w := db.claim(destination.Config{})
	w.apply(w.start(source, destination.Rebuild), changes...)
	db.claim(cutting).start(source, destination.RequireEmpty)
	db.expect("SELECT v__exact FROM items", text)

	db.exec("ALTER TABLE items DROP v__exact")
	db.claim(cutting).start(source, destination.RequireEmpty)
	db.expect("SELECT count(*) FROM items i, json_each(to_json(i))", "2")
}

func TestTimesWithoutAZoneGetTheOneThatIsSet(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v timestamptz)")
	in := func(zone string) destination.Config {
		return destination.Config{Values: destination.Values{TimeZone: zone}}
	}
	for _, zone := range []string{"Berlin", "Local"} {
		_, err := dialects.Open(t.Context(), db.url, in(zone))
		db.expectError(err, fault.ErrSettings, "LSNFLOW_DEST_TIME_ZONE")
	}
	of := schema.NewType("datetime2", 0, 0, 3)
	source := table("items", column("v", of))
	db.expectError(db.claim(in("")).tryPrepare(source), fault.ErrNeedsPerson, `"v"`, "LSNFLOW_DEST_TIME_ZONE")

	changes := putAll(t, of, "2026-01-05T12:00:00", "2026-03-29T03:00:00", "2026-10-25T02:30:00", "2026-10-25T03:00:00", "0001-01-01T00:00:00", "2026-03-29T02:30:00")
	w := db.claim(in("Europe/Berlin"))
	target := w.start(source, destination.RequireEmpty)
	w.apply(target, changes[:5]...)
	db.expect("SELECT to_char(v AT TIME ZONE 'UTC', 'MM-DD HH24:MI') FROM items", "01-05 11:00", "03-29 01:00", "10-25 00:30", "10-25 02:00", "12-31 23:06")
	db.expectError(w.tryApply(target, changes[5]), fault.ErrNeedsPerson, "(id=6)", "skips", "__exact")
	db.exec("ALTER TABLE items ADD v__exact text")
	w = db.claim(in("Europe/Berlin"))
	w.apply(w.start(source, destination.RequireEmpty), changes[5])
	db.expectDiffering(source, changes)
	db.exec("UPDATE items SET v = v + interval '1 hour' WHERE id = 3")
	db.expectDiffering(source, changes, 3)

	for _, zone := range []string{"", "UTC"} {
		_, err := db.claim(in(zone)).tryStart(source, destination.Intent{})
		db.expectError(err, fault.ErrNeedsPerson, "LSNFLOW_DEST_TIME_ZONE=Europe/Berlin", "--rebuild")
	}
	w = db.claim(in("UTC"))
	w.apply(w.start(source, destination.Rebuild), changes...)
	db.expect("SELECT id FROM items WHERE v = '2026-01-05 12:00Z'", "1")
	db.expectDiffering(source, changes)
}

func TestPostgresFindsPaddedTextAndKeepsItsPadding(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	char := func(length int) schema.Type { return schema.NewType("char", length, 0, 0) }
	source := table("items", column("v", char(3)))
	source.Columns[0].Type = char(4)
	w := db.claim(db.inMode("history"))
	w.apply(w.start(source, destination.RequireEmpty), asCommit(1, put("EU  ", "a  ")))
	db.exec("CREATE VIEW report AS SELECT * FROM items")
	source = table("items", column("v", textType))
	source.Columns[0].Type = char(4)
	w.apply(w.prepare(source), asCommit(2, put("EU  ", "a")))
	db.expect("SELECT concat(id, v, '.') FROM report WHERE id = 'EU' AND v = 'a'", "EU  a  .", "EU  a.")
	db.expectDiffering(source, []destination.Change{put("EU  ", "a")})

	plain := table("plain")
	plain.Columns[0].Type = char(4)
	w = db.claim(destination.Config{})
	db.must(w.enrol(w.prepare(plain), []destination.PartitionPosition{position(0, 0), position(1, 0)}, destination.RequireEmpty))
	plain = table("plain")
	plain.Columns[0].Type = char(5)
	db.expectError(w.tryPrepare(plain), fault.ErrNeedsPerson, "key column id", "--rebuild")
}

func TestAViewThatStopsAChangeIsNamedWithItsColumn(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	sized := func(length int, number string) *schema.Table {
		return table("items", column("note", schema.NewType("nvarchar", length, 0, 0)), column("amount", schema.NewType(number, 0, 0, 0)))
	}
	db.claim(destination.Config{}).prepare(sized(10, "int"))
	db.exec("CREATE VIEW report AS SELECT * FROM items")
	db.claim(destination.Config{}).prepare(sized(20, "int"))
	db.expectError(db.claim(destination.Config{}).tryPrepare(sized(20, "bigint")), fault.ErrNeedsPerson, "view report", `"amount"`)
	db.expectError(db.claim(destination.Config{DropColumns: true}).tryPrepare(table("items")), fault.ErrNeedsPerson, "view report", "column note")
	db.exec("DROP VIEW report")
	db.claim(destination.Config{}).prepare(sized(20, "bigint"))
}

func TestColumnsOfTheFirstReleaseKeepTheirTypesAndAreStillWidened(t *testing.T) {
	withCompanions(t, func(t *testing.T, db *database, of schema.Type, first, _ string) {
		db.exec("CREATE TABLE items (id int PRIMARY KEY, v text, note " + map[string]string{postgres.name: "varchar(2)", sqlite.name: "text"}[db.server] + ")")
		narrow := of
		narrow.Scale--
		w := db.claim(destination.Config{})
		short := strings.TrimSuffix(first, first[len(first)-1:])
		w.apply(w.prepare(table("items", column("v", narrow), column("note", schema.NewType("nvarchar", 2, 0, 0)))), put(1, parse(t, narrow, short), "ab"))
		if of.Precision > 0 {
			of.Precision++
		}
		w.apply(w.prepare(table("items", column("v", of), column("note", textType))), put(2, parse(t, of, first), "longer"))
		db.expect("SELECT * FROM items", "1 "+short+"0 ab", "2 "+first+" longer")
		db.expect("SELECT format FROM lsnflow_checkpoint", "1")
	})
}

func TestADroppedColumnIsKeptAndGivesNothingToItsNamesake(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		for i, returning := range []schema.Type{longType, textType} {
			name := fmt.Sprint("t", i)
			w := db.claim(destination.Config{})
			w.apply(w.prepare(table(name, column("v", longType))), put(1, "90071992547409930.01"))
			w.apply(w.prepare(table(name)), put(1), put(2))
			db.expect("SELECT id FROM "+name+" WHERE v > 5", "1")
			source := table(name, column("v", returning))
			w.apply(w.prepare(source), put(2, "1.50"))
			db.expectDiffering(source, []destination.Change{put(1, nil), put(2, "1.50")})
		}
	})
}

func TestADroppedColumnTakesItsCompanionUnlessTheTableKeepsItsPast(t *testing.T) {
	withCompanions(t, func(t *testing.T, db *database, of schema.Type, first, second string) {
		w := db.claim(destination.Config{DropColumns: true})
		w.apply(w.prepare(table("plain", column("v", of))), put(1, parse(t, of, first)))
		w.prepare(table("plain"))
		db.expect("SELECT * FROM plain", "1")

		cfg := db.inMode("log")
		cfg.DropColumns = true
		w = db.claim(cfg)
		source := table("items", column("v", of))
		w.apply(w.start(source, destination.RequireEmpty), asCommit(1, put(1, parse(t, of, first))))
		w.prepare(table("items"))
		db.expect("SELECT v__exact FROM items", first)
		w.apply(w.prepare(source), asCommit(2, put(1, parse(t, of, second))))
		db.expect("SELECT v__dropped1__exact, v__exact FROM items", first+" NULL", "NULL "+second)

		_, err := w.tryStart(table("items"), destination.Intent{Withheld: []string{"v"}})
		db.must(err)
		db.expect("SELECT DISTINCT v, v__exact, v__dropped1, v__dropped1__exact FROM items", "NULL NULL NULL NULL")
	})
}
