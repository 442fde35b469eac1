package destination_test

import (
	"net"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

func TestPostgresRefusesValuesThatItWouldChange(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE DOMAIN short AS varchar(6)")
	money, moment := schema.NewType("money", 0, 0, 0), schema.NewType("datetime2", 0, 0, 7)
	for i, c := range []struct {
		declared          string
		of                schema.Type
		good, bad, reason string
	}{
		{"text", textType, "a", "secret\x00", `"v" holds a NUL`},
		{"text", textType, "宽", "secret\xff", `"v" is not valid Unicode`},
		{"varchar(6)", textType, "宽宽宽宽宽宽", "secret ", `"v" is too long`},
		{"short", textType, "a", "secret ", `"v" is too long`},
		{"char(7)", textType, "a      ", "secret", `"v" would be padded`},
		{"json", textType, `{"a": 1}`, "secret", "22P02"},
		{"smallint", intType, "-32768", "32768", `"v" is out of range`},
		{"numeric(4,2)", money, "-99.9900", "100.0000", `"v" is out of range`},
		{"numeric(4,2)", money, "0.0100", "0.0010", `"v" would be rounded`},
		{"timestamp", moment, "2020-01-01T00:00:00.0000010", "2020-01-01T00:00:00.0000001", `"v" would be rounded`},
	} {
		source := table("t"+strconv.Itoa(i), column("v", c.of))
		db.exec("CREATE TABLE " + source.Name.Name + " (id int PRIMARY KEY, v " + c.declared + ")")
		good, bad := parse(t, c.of, c.good), schema.TextValue(c.bad)
		if c.of != textType {
			bad = parse(t, c.of, c.bad)
		}
		w := db.claim(destination.Config{})
		target := w.prepare(source)
		w.apply(target, put(1, bad), put(1, good))
		expectRows(t, target, []schema.Row{put(1, good).Row})
		db.expectError(w.tryApply(target, put(2, bad)), fault.ErrNeedsPerson, "(id=2)", c.reason)
		db.must(w.Close())
	}
}

func TestPostgresParksWhatItCannotStage(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	source := &schema.Table{Name: items().Name, Columns: []schema.Column{{Name: "k", Type: textType}, column("v", textType)}, Key: []int{0}}
	w := db.claim(destination.Config{ParkRejected: true})
	target := w.prepare(source)
	w.apply(target, put("a", "1"), put("b\x00", "2"), put("c", "3"), put("d", "\x00"), put("d", schema.Unavailable()))
	db.expect("SELECT * FROM items", "a 1", "c 3")
	w.expectParked("items b\x00", "items d")
	w.apply(target, del("b\x00", nil))
	w.expectParked("items d")
}

func TestPostgresParksARefusedDelete(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE items (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text)", "CREATE TABLE notes (item int REFERENCES items)")
	w := db.claim(destination.Config{ParkRejected: true})
	target := w.prepare(items())
	w.apply(target, put(7, "a"), put(8, "b"))
	db.exec("INSERT INTO notes VALUES (8)")
	w.apply(target, del(7, nil), del(8, nil))
	db.expect("SELECT * FROM items", "8 b")
	w.expectParked("items 8")
}

func TestPostgresDefersForeignKeysThatItMayNotSuspend(t *testing.T) {
	t.Parallel()
	db := wholePostgres.start(t)
	role := testenv.Name(t)
	db.exec("CREATE ROLE "+role, "CREATE TABLE parent (id int PRIMARY KEY)",
		"CREATE TABLE child (id int PRIMARY KEY, parent int CONSTRAINT has_parent REFERENCES parent)", "GRANT ALL ON parent, child TO "+role)
	t.Cleanup(func() { db.exec("DROP OWNED BY "+role, "DROP ROLE "+role) })
	address, err := url.Parse(db.url)
	db.must(err)
	address.RawQuery += "&role=" + role
	db.url = address.String()

	db.exec("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	_, err = db.open(destination.Config{}).Init(t.Context())
	db.expectError(err, fault.ErrNeedsPerson, "public", "grant")
	db.exec("GRANT CREATE ON SCHEMA public TO " + role)

	parent, child := family()
	db.expectError(db.claim(destination.Config{}).tryPrepare(parent, child), fault.ErrNeedsPerson, "has_parent", "session_replication_role", "DEFERRABLE")
	db.exec("ALTER TABLE child ALTER CONSTRAINT has_parent DEFERRABLE")
	db.expectError(db.claim(destination.Config{Shared: true}).tryPrepare(parent, child), fault.ErrNeedsPerson, "has_parent")

	w := db.claim(destination.Config{})
	parents, children := w.prepare(parent), w.prepare(child)
	if len(w.TiedTables()) != 1 {
		t.Error("deferred foreign keys do not ask for consistent commits")
	}
	w.stage(children, put(10, 1))
	w.apply(parents, put(1))
	db.expect("SELECT * FROM child", "10 1")
	db.expectError(w.tryApply(parents, del(1)), fault.ErrNeedsPerson, "has_parent")
}

func TestPostgresNeverTakesADeadlockForARefusedRow(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v text NOT NULL)",
		"CREATE FUNCTION deadlock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE deadlock_detected; END $$",
		"CREATE TRIGGER deadlock AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION deadlock()")
	// In the second commit, the deadlock comes during the search for a row that really is refused.
	for _, changes := range [][]destination.Change{{put(1, "a")}, {put(1, nil), put(2, "b")}} {
		w := db.claim(destination.Config{ParkRejected: true})
		err := w.tryApply(w.prepare(items()), changes...)
		if err == nil || fault.Permanent(err) || !strings.Contains(err.Error(), "40P01") {
			t.Fatalf("a deadlock gave %v, want an error that is retried", err)
		}
		db.expect("SELECT row_key FROM lsnflow_parked")
		db.must(w.Close())
	}
}

func TestPostgresURLProblemsNameTheSetting(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	address, err := url.Parse(db.url)
	db.must(err)
	address.User = url.UserPassword("nobody", "secret")
	for _, bad := range []string{address.String(), "postgres://u:secret@127.0.0.1:port/d", "postgres://u:secret#@127.0.0.1/d",
		"postgres://127.0.0.1:" + address.Port() + "/secret@127.0.0.1/d", "mysql://u:secret@127.0.0.1", "u:secret"} {
		_, err := dialects.Open(t.Context(), bad, destination.Config{})
		db.expectError(err, fault.ErrSettings, "LSNFLOW_DEST_URL")
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	db.must(err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	address.Host = listener.Addr().String()
	_, err = dialects.Open(t.Context(), address.String(), destination.Config{})
	if err == nil || fault.Permanent(err) {
		t.Fatalf("a server that hangs up gave %v", err)
	}
	db.expectError(err, err, address.Host, "LSNFLOW_DEST_URL")
}

func TestPostgresCommitsHaveAnIdleTimeout(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE items (id int PRIMARY KEY, v text, idle text DEFAULT current_setting('idle_in_transaction_session_timeout'))")
	w := db.claim(destination.Config{})
	w.apply(w.prepare(items()), put(1, "a"))
	db.expect("SELECT idle FROM items", "10s")
}

func TestPostgresSharedWorkersDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	db := wholePostgres.start(t)
	db.url += "&lock_timeout=1s"
	first := db.claim(destination.Config{Shared: true})
	db.must(first.enrol(first.prepare(items()), []destination.PartitionPosition{position(0, 0)}, destination.RequireEmpty))

	// This stands for a worker in the middle of a commit.
	other, err := db.outside.BeginTx(t.Context(), nil)
	db.must(err)
	_, err = other.Exec("SELECT 1 FROM lsnflow_checkpoint FOR KEY SHARE")
	db.must(err)
	w := db.claim(destination.Config{Shared: true})
	w.stage(w.prepare(items()), put(1, "a"))
	db.must(w.Commit(t.Context(), nil, advance(0, 0, 1)))
	if _, err := db.open(destination.Config{}).Claim(t.Context()); err == nil {
		t.Error("a sole worker claimed the destination during a shared worker's commit")
	}
	db.must(other.Rollback())
}
