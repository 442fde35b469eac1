package destination_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/dev/schematest"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// unsigned turns -0 into 0: keys compare them as equal, and SQLite stores only 0.
func unsigned(source *schema.Table, row schema.Row) schema.Row {
	for i, c := range source.Columns {
		if kind := c.Type.Kind(); (kind == schema.KindReal || kind == schema.KindFloat) && row[i].IsPresent() && row[i].Float() == 0 {
			row[i] = schema.FloatValue(0)
		}
	}
	return row
}

func describeRows(rows []schema.Row) []string {
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = fmt.Sprintf("%#v", row)
	}
	slices.Sort(texts)
	return texts
}

func expectRows(t rapid.TB, target *destination.Table, want []schema.Row) {
	t.Helper()
	got, err := target.Rows(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	if got, want := describeRows(got), describeRows(want); !slices.Equal(got, want) {
		t.Fatalf("got %.2000q\nwant %.2000q", got, want)
	}
}

func TestRandomChangesLeaveTheTableEqualToAModel(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		w := db.claim(destination.Config{})
		for seed := range 40 {
			source := schematest.Table().Example(seed)
			db.adapt(source)
			source.Name.Name = "t?\"'" + strconv.Itoa(seed)
			source.Database = "Shop"
			target := w.prepare(source)
			pool := rapid.SliceOfN(schematest.Row(source), 12, 12).Example(seed)
			choices := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 1<<20), 4, 4), 40, 40).Example(seed)

			// committed and written are what an unavailable value falls back to.
			model, committed, written := map[string]schema.Row{}, map[string]schema.Row{}, map[string]schema.Row{}
			var batch []destination.Change
			for step, choice := range choices {
				row := slices.Clone(unsigned(source, pool[choice[0]%len(pool)]))
				for _, k := range source.Key {
					row[k] = unsigned(source, pool[choice[1]%4])[k]
				}
				key := fmt.Sprintf("%#v", source.KeyOf(row))
				change := destination.Change{Delete: choice[2]%4 == 1, Row: slices.Clone(row)}
				if lost := choice[3] % 16; lost < len(row) && !slices.Contains(source.Key, lost) {
					change.Row[lost], row[lost] = schema.Unavailable(), schema.Value{}
					for _, earlier := range []schema.Row{committed[key], written[key]} {
						if earlier != nil {
							row[lost] = earlier[lost]
						}
					}
				}
				if change.Delete {
					delete(model, key)
				} else {
					model[key], written[key] = row, row
				}
				if batch = append(batch, change); choice[2]%5 == 0 {
					w.stage(target, batch...)
					batch = nil
				}
				if step%10 >= 8 {
					w.apply(target, batch...)
					batch = nil
					committed, written = maps.Clone(model), map[string]schema.Row{}
					expectRows(t, target, slices.Collect(maps.Values(model)))
				}
			}
		}
	})
}

func TestEveryTypeArrivesExactly(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		w := db.claim(destination.Config{})
		for i, of := range schematest.Types() {
			of = db.nearest(of)
			source := table("t"+strconv.Itoa(i), column("v", of))
			values := slices.Concat(schematest.Ends(of), rapid.SliceOfN(schematest.Value(of), 50, 50).Example(i), []schema.Value{{}})
			var changes []destination.Change
			var want []schema.Row
			for id, v := range values {
				row := put(id, v).Row
				changes = append(changes, put(id, v))
				if db.server == sqlite.name {
					row = unsigned(source, row)
				}
				want = append(want, row)
			}
			target := w.prepare(source)
			w.apply(target, changes...)
			t.Run(of.String(), func(t *testing.T) { expectRows(t, target, want) })
		}
	})
}

func TestValuesInTextReadAsTheSourceWritesThem(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		w := db.claim(destination.Config{})
		for i, c := range []struct {
			of   schema.Type
			text string
		}{
			{schema.NewType("decimal", 0, 38, 5), "-0.00050"},
			{schema.NewType("money", 0, 0, 0), "10000.0000"},
			{schema.NewType("char", 4, 0, 0), "01  "},
			{schema.NewType("date", 0, 0, 0), "0001-01-01"},
			{schema.NewType("time", 0, 0, 3), "23:59:59.999"},
			{schema.NewType("datetime2", 0, 0, 7), "9999-12-31T23:59:59.9999999"},
			{schema.NewType("datetimeoffset", 0, 0, 0), "2024-02-29T12:00:00+05:45"},
		} {
			name := "t" + strconv.Itoa(i)
			db.exec("CREATE TABLE " + name + " (id int, v varchar(40))")
			w.apply(w.prepare(table(name, column("v", c.of))), put(1, parse(t, c.of, c.text)))
			db.expect("SELECT CAST(v AS text) FROM "+name, c.text)
		}
	})
}

func TestExistingTablesAreUsedAsTheyAre(t *testing.T) {
	for name, definition := range map[string]string{
		"keyless":   `("V" text, note varchar(9) DEFAULT 'default', "ID" bigint)`,
		"keyed":     `("V" text, note varchar(9) DEFAULT 'default', "ID" integer PRIMARY KEY)`,
		"wider key": `("V" text, note varchar(9) DEFAULT 'default', "ID" int, UNIQUE ("ID", note))`,
	} {
		t.Run(name, func(t *testing.T) {
			onEveryDialect(t, func(t *testing.T, db *database) {
				db.exec(`CREATE TABLE "ITEMS" `+definition, `INSERT INTO "ITEMS" VALUES ('a', 'mine', 1), ('b', 'mine', 2), ('c', 'mine', 3)`)
				w := db.claim(destination.Config{})
				w.apply(w.prepare(items()), put(1, "x"), del(2, nil), put(4, "y"), put(4, "z"), del(5, nil))
				db.expect(`SELECT * FROM "ITEMS"`, "x mine 1", "c mine 3", "z default 4")
			})
		})
	}
}

func TestKeysAreExactAndMayBeNull(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		source := &schema.Table{Name: items().Name, Columns: []schema.Column{column("k", textType), column("v", intType)}, Key: []int{0}}
		w := db.claim(destination.Config{})
		target := w.prepare(source)
		padded := "a "
		if db.server == sqlserver.name { // where, as at the source, no collation counts trailing spaces
			padded = " a"
		}
		w.apply(target, put("a", 1), put("A", 2), put(padded, 3), put(nil, 4), put(nil, 5), put("", 6))
		w.apply(target, del("A", nil), put(nil, 7))
		db.expect("SELECT * FROM items", "a 1", padded+" 3", "NULL 7", " 6")
		w.apply(target, del(nil, nil))
		db.expect("SELECT v FROM items", "1", "3", "6")
	})
}

func TestLargeBatches(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		w := db.claim(destination.Config{})
		target := w.prepare(items())
		batch := func(from, to int, v string) (changes []destination.Change) {
			for id := to; id >= from; id-- {
				changes = append(changes, put(id, v))
			}
			return changes
		}
		w.apply(target, batch(1, 5000, "appended")...)
		w.apply(target, batch(5000, 6000, "overlaps")...)
		w.stage(target, batch(7001, 8000, "early")...)
		w.apply(target, batch(7501, 8000, "late")...)
		db.expect("SELECT v, COUNT(*) FROM items GROUP BY v", "appended 4999", "overlaps 1001", "early 500", "late 500")
	})
}

func TestAnUnavailableValueOutlivesADeleteInAnEarlierBatch(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		w := db.claim(destination.Config{})
		target := w.prepare(items())
		w.apply(target, put(1, "old"))
		w.stage(target, put(1, "new"), del(1, nil))
		w.apply(target, put(1, schema.Unavailable()))
		db.expect("SELECT * FROM items", "1 new")
	})
}

func TestARefusedRowStopsOrIsParked(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.exec("CREATE TABLE items (id int PRIMARY KEY, v varchar(20) NOT NULL, CONSTRAINT tidy CHECK (v NOT LIKE 's%'))")
		var changes []destination.Change
		for id := range 100 {
			changes = append(changes, put(id, "fine"))
		}
		changes[50], changes[70] = put(50, "secret"), put(70, nil)

		w := db.claim(destination.Config{})
		db.expectError(w.tryApply(w.prepare(items()), changes...), fault.ErrNeedsPerson, "dbo.items", "(id=50)", "tidy", "LSNFLOW_ON_REJECT")
		db.expect("SELECT * FROM items")

		w = db.claim(destination.Config{ParkRejected: true})
		target := w.start(items(), destination.RequireEmpty)
		w.apply(target, changes...)
		db.expect("SELECT COUNT(*) FROM items", "98")
		w.expectParked("items 50", "items 70")
		if w.checkpoint().Consistent {
			t.Error("the checkpoint is consistent while rows are parked")
		}
		w.apply(target, put(50, "still bad"), del(70, nil), put(1, "so is this"))
		w.expectParked("items 1", "items 50")
		w.apply(target, put(50, "mended"), put(1, schema.Unavailable()))
		w.expectParked("items 1")
		w.apply(target, put(1, "mended"))
		db.expect("SELECT id FROM items WHERE v = 'mended'", "1", "50")
		if !w.checkpoint().Consistent {
			t.Error("the checkpoint is not consistent once no row is parked")
		}
	})
}

func TestRowsMayTradeUniqueValues(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.exec("CREATE TABLE items (id int PRIMARY KEY, v varchar(20) CHECK (v <> 'bad'), note varchar(9) DEFAULT 'default')",
			"CREATE UNIQUE INDEX one_v ON items (v)", "INSERT INTO items VALUES (1, 'a', 'one'), (2, 'b', 'two'), (3, 'c', 'three')")
		w := db.claim(destination.Config{ParkRejected: true})
		target := w.prepare(items())
		if len(w.TiedTables()) != 1 {
			t.Error("a unique index does not ask for consistent commits")
		}
		w.apply(target, put(4, "c"), put(1, "b"), put(2, "a"), put(3, "d"))
		db.expect("SELECT * FROM items", "1 b one", "2 a two", "3 d three", "4 c default")

		// Row 3 keeps d, so row 4 cannot have it.
		w.apply(target, put(1, "a"), put(3, "bad"), put(4, "d"), put(2, "b"))
		db.expect("SELECT * FROM items", "1 a one", "2 b two", "3 d three", "4 c default")
		w.expectParked("items 3", "items 4")

		db.expectError(db.claim(destination.Config{Shared: true}).tryPrepare(items()), fault.ErrNeedsPerson, "one_v", "LSNFLOW_CONSISTENCY")
	})
}

func family() (parent, child *schema.Table) {
	return table("parent"), table("child", column("parent", intType))
}

func TestForeignKeysLetRowsArriveInAnyOrder(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		if db.server == sqlserver.name {
			t.Skip("SQL Server cannot suspend foreign keys for one connection; see TestSQLServerAppliesTablesInTheOrderOfTheirForeignKeys")
		}
		db.exec("CREATE TABLE parent (id int PRIMARY KEY)", "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE)")
		w := db.claim(destination.Config{})
		parent, child := family()
		parents, children := w.prepare(parent), w.prepare(child)
		if len(w.TiedTables()) > 0 {
			t.Error("suspended foreign keys ask for consistent commits")
		}
		w.apply(children, put(10, 1))
		w.apply(parents, put(1))
		w.apply(parents, del(1))
		db.expect("SELECT * FROM child", "10 1")

		// Nor does a rebuild reach a table that is not replicated.
		w.apply(parents, put(1))
		db.exec("CREATE TABLE notes (parent int REFERENCES parent ON DELETE CASCADE)", "INSERT INTO notes VALUES (1)")
		w = db.claim(destination.Config{})
		w.prepare(child)
		db.must(w.enrol(w.prepare(parent), []destination.PartitionPosition{position(0, 0)}, destination.Rebuild))
		db.expect("SELECT * FROM parent")
		db.expect("SELECT * FROM notes", "1")
	})
}
