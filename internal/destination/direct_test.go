package destination_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

func TestABatchThatStartsAtTheHighestKeyIsNoAppend(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.exec("CREATE TABLE keyless (id int, v varchar(20))")
		for _, name := range []string{"keyless", "keyed"} {
			w := db.claim(destination.Config{})
			target := w.prepare(table(name, column("v", textType)))
			w.apply(target, put(7, "old"))
			var changes []destination.Change
			for id := range destination.BulkRows {
				changes = append(changes, put(7+id, "new"))
			}
			w.stage(target, changes...)
			if appends, err := target.OnlyAppends(t.Context()); appends || err != nil {
				t.Errorf("%s: a batch that starts at the highest key gave %v, %v", name, appends, err)
			}
			w.apply(target)
			db.expect("SELECT v, COUNT(*) FROM "+name+" GROUP BY v", fmt.Sprint("new ", destination.BulkRows))

			for id := range changes {
				changes[id] = put(7+len(changes)+id, "above")
			}
			w.stage(target, changes...)
			if appends, err := target.OnlyAppends(t.Context()); appends != (name == "keyed") || err != nil {
				t.Errorf("%s: a batch that starts just above the highest key gave %v, %v", name, appends, err)
			}
		}
	})
}

// newRows returns enough writes of v for a direct load, with rising keys.
func newRows(from int, v string) (changes []destination.Change) {
	for id := range destination.BulkRows {
		changes = append(changes, create(from+id, v))
	}
	return changes
}

func TestPostgresLoadsOnlyNewRowsDirectly(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$")
	const last = 100 + destination.BulkRows
	for i, c := range []struct {
		name, setup    string
		staged, adding []destination.Change
		want           []string
	}{
		{name: "new rows", want: []string{"COPY new 500"}},
		{name: "new rows out of order", adding: []destination.Change{create(0, "new")}, want: []string{"COPY new 501"}},
		{name: "an update", adding: []destination.Change{put(1, "x")}, want: []string{"COPY new 500", "INSE x 1"}},
		{name: "a new row that is updated", adding: []destination.Change{create(last, "x"), put(last, "y")}, want: []string{"COPY new 500", "INSE y 1"}},
		{name: "a new row that is deleted", adding: []destination.Change{create(last, "x"), del(last, nil)}, want: []string{"COPY new 500"}},
		{name: "a row that comes back", adding: []destination.Change{del(1, nil), create(1, "x")}, want: []string{"COPY new 500", "INSE x 1"}},
		{name: "too few that are left", adding: []destination.Change{put(100, "x")}, want: []string{"INSE new 499", "INSE x 1"}},
		{name: "a wrong guess", adding: []destination.Change{create(1, "x")}, want: []string{"INSE new 500", "INSE x 1"}},
		{name: "a wrong guess beside an inherited value", adding: []destination.Change{create(1, "x"), put(2, "y"), put(2, schema.Unavailable())},
			want: []string{"INSE new 500", "INSE x 1", "INSE y 1"}},
		{name: "an unavailable value", adding: []destination.Change{create(last, schema.Unavailable())}, want: []string{"COPY new 500", "INSE NULL 1"}},
		{name: "a value that would be trimmed", adding: []destination.Change{create(last, "new ")}, want: []string{"COPY new 500"}},
		{name: "no unique key", setup: "ALTER TABLE %[1]s DROP CONSTRAINT %[1]s_pkey", adding: []destination.Change{create(1, "x")},
			want: []string{"INSE new 500", "INSE x 1"}},
		{name: "rows staged before", staged: []destination.Change{put(100, "x"), put(50, "x")}, want: []string{"INSE new 500", "INSE x 1"}},
		{name: "a rule", setup: "CREATE RULE r AS ON INSERT TO %s DO ALSO NOTIFY inserted", want: []string{"INSE new 500"}},
		{name: "a trigger", setup: "CREATE TRIGGER pass BEFORE INSERT ON %s FOR EACH ROW EXECUTE FUNCTION pass()", want: []string{"INSE new 500"}},
		{name: "row security", setup: "ALTER TABLE %s ENABLE ROW LEVEL SECURITY", want: []string{"INSE new 500"}},
	} {
		name := "t" + strconv.Itoa(i)
		t.Log(c.name)
		db.exec("CREATE TABLE "+name+" (how text DEFAULT left(current_query(), 4), v varchar(3), id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)", "INSERT INTO "+name+" (v) VALUES ('old')")
		if c.setup != "" {
			db.exec(fmt.Sprintf(c.setup, name))
		}
		w := db.claim(destination.Config{ParkRejected: true})
		target := w.prepare(table(name, column("v", textType)))
		w.stage(target, c.staged...)
		w.apply(target, append(newRows(100, "new"), c.adding...)...)
		db.expect("SELECT how, v, COUNT(*) FROM "+name+" WHERE v IS DISTINCT FROM 'old' GROUP BY how, v", c.want...)
		db.must(w.Close())
	}
}

func TestPostgresLoadsTextKeysDirectlyButNoNullKey(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE items (how text DEFAULT left(current_query(), 4), id text UNIQUE, v text)")
	source := items()
	source.Columns[0] = column("id", textType)
	w := db.claim(destination.Config{})
	target := w.prepare(source)
	w.apply(target, put(nil, "old"))
	changes := []destination.Change{create(nil, "null")}
	for id := range destination.BulkRows {
		changes = append(changes, create(fmt.Sprint(id*7919%1000), "new"))
	}
	w.apply(target, changes...)
	db.expect("SELECT how, v, COUNT(*) FROM items GROUP BY how, v", "COPY new 500", "INSE null 1")
}

func TestEachWrongGuessPausesDirectLoadsForLonger(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE items (how text DEFAULT left(current_query(), 1), id int PRIMARY KEY, v text)")
	w := db.claim(destination.Config{})
	target := w.prepare(items())
	for _, from := range []int{0, 0, 1, 2, 2, 3, 4, 5, 6, 7} {
		w.apply(target, newRows(1000*from, "v")...)
	}
	db.expect("SELECT string_agg(how, '' ORDER BY id) FROM items WHERE id % 1000 = 0", "CICIIIIC")
}

func TestARowThatADirectLoadCannotTakeStopsOrIsParked(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v text CONSTRAINT tidy CHECK (v <> 'secret'))")
	changes := append(newRows(1, "fine"), create(1000, "secret"))

	w := db.claim(destination.Config{})
	db.expectError(w.tryApply(w.prepare(items()), changes...), fault.ErrNeedsPerson, "(id=1000)", "tidy")
	db.expect("SELECT * FROM items")

	w = db.claim(destination.Config{ParkRejected: true})
	target := w.prepare(items())
	w.apply(target, changes...)
	w.expectParked("items 1000")
	w.apply(target, newRows(1000, "mended")...)
	w.expectParked()
	db.expect("SELECT v, COUNT(*) FROM items GROUP BY v", "fine 500", "mended 500")
}

func TestADirectLoadOfAFencedWorkerWritesNothing(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	stale := db.claim(destination.Config{})
	target := stale.prepare(items())
	db.claim(destination.Config{})
	db.expectError(stale.tryApply(target, newRows(1, "late")...), destination.ErrFenced)
	db.expect("SELECT * FROM items")
}

func TestAWorkerFrozenInADirectLoadIsEvicted(t *testing.T) {
	t.Parallel()
	db := wholePostgres.start(t)
	target := db.claim(destination.Config{}).prepare(items())
	asleep, wake := context.WithCancel(t.Context())
	defer wake()
	frozen, woken := make(chan struct{}), make(chan error, 1)
	go func() { woken <- target.FreezeInLoad(asleep, frozen) }()
	select {
	case <-frozen:
	case err := <-woken:
		t.Fatal(err)
	}

	patient, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	spare := db.open(destination.Config{})
	_, err := spare.Claim(patient)
	wake()
	db.must(err)
	spare.apply(spare.prepare(items()), put(1, "spare"))
	if <-woken == nil {
		t.Error("the evicted worker finished its load")
	}
	db.expect("SELECT * FROM items", "1 spare")
}

func TestAPartitionedSQLServerTableIsNotScannedForItsHighestKey(t *testing.T) {
	t.Parallel()
	standIn := testenv.StandIn(t)
	db := &database{TB: t, server: sqlserver.name, url: standIn.URL(), standIn: true}
	var err error
	db.outside, err = sqlserver.outside(db.url)
	db.must(err)
	defer db.outside.Close()
	db.exec("CREATE PARTITION FUNCTION halves (int) AS RANGE RIGHT FOR VALUES (1)",
		"CREATE PARTITION SCHEME halves AS PARTITION halves ALL TO ([PRIMARY])",
		"CREATE TABLE items (id int NOT NULL, half int NOT NULL, PRIMARY KEY (id, half)) ON halves (half)")
	source := table("items", schema.Column{Name: "half", Type: intType})
	source.Key = []int{0, 1}
	w := db.claim(destination.Config{})
	target := w.prepare(source)
	stageFrom := func(first int) {
		var changes []destination.Change
		for id := range destination.BulkRows {
			changes = append(changes, put(first+id, id%2))
		}
		w.stage(target, changes...)
	}
	stageFrom(0)
	w.apply(target)

	stageFrom(destination.BulkRows)
	before := standIn.RowsRead()
	appends, err := target.OnlyAppends(t.Context())
	db.must(err)
	if read := standIn.RowsRead() - before; !appends || read > 2 {
		t.Errorf("got %v after reading %d rows, want an append and at most a row of each partition", appends, read)
	}
}

func TestADirectLoadDoesNotTrustAnIndexThatHasGone(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	w := db.claim(destination.Config{})
	target := w.prepare(items())
	w.apply(target, put(1, "old"))
	db.exec("ALTER TABLE items DROP CONSTRAINT items_pkey")
	err := w.Commit(t.Context(), nil, nil, destination.Batch{Table: target, Changes: newRows(1, "new")})
	if err == nil || fault.Permanent(err) {
		t.Errorf("got %v, want a new session", err)
	}
	db.expect("SELECT COUNT(*) FROM items", "1")
}
