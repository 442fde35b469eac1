package mysql

import (
	"database/sql"
	"errors"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/schema"
)

func TestAURLIsEncryptedAndCheckedOffLoopback(t *testing.T) {
	for rest, want := range map[string]string{
		"db/shop": "db", "db:3307/shop?tls_server_name=other": "other", "db/shop?tls=skip-verify": "unchecked", "db/shop?tls=false": "clear",
		"localhost/shop": "clear", "[::1]/shop": "clear", "127.0.0.1/shop?tls=true": "127.0.0.1", "localhost/shop?tls_server_name=db": "db",
	} {
		a, err := parseAddress("mysql://u:p@" + rest)
		must(t, err)
		got := "clear"
		if a.tls != nil {
			got = map[bool]string{false: a.tls.ServerName, true: "unchecked"}[a.tls.InsecureSkipVerify]
		}
		if warns := Unencrypted("mysql://u:p@" + rest); got != want || warns != (rest == "db/shop?tls=false") {
			t.Errorf("%s: got %s and a warning of %t, want %s", rest, got, warns, want)
		}
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for rest, word := range map[string]string{
		"@db": "database", "@/shop": "host", "@db:port/shop": "no URL", "@db/shop?secret=1": "unknown", "@db/shop?tls=true&tls=false": "repeated",
		"@db/shop?tls=preferred": "skip-verify", "@db/shop?tls=": "skip-verify", "@db/shop?tls=false&tls_ca=x": "ignore",
		"@db/shop?tls_ca=missing": "PEM", "@db/shop?tls_cert=missing": "tls_key", "@db/shop?text_dates=a.b.c.d": "text_dates",
	} {
		_, err := parseAddress("mysql://u:secret" + rest)
		expectError(t, err, word)
		if !errors.Is(err, fault.ErrSettings) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want wrong settings and no password", rest, err)
		}
	}
}

func TestOldServersAreRefused(t *testing.T) {
	for version, want := range map[string]bool{
		"5.7.44-log": false, "8.0.11": true, "9.6.0": true, "10.4.34-MariaDB": false, "10.5.0-MariaDB": true, "11.0.2-MariaDB": true, "": false,
	} {
		if err := checkVersion(version, strings.Contains(version, "MariaDB")); (err == nil) != want {
			t.Errorf("%q: got %v", version, err)
		}
	}
}

// newUser returns the URL of a user who has the database's name, and no rights.
func (s *server) newUser() *url.URL {
	s.t.Helper()
	s.exec("CREATE USER " + s.Name + " IDENTIFIED BY 'p@ss/word'")
	s.t.Cleanup(func() { _, _ = s.DB.Exec("DROP USER " + s.Name) })
	address, err := url.Parse(s.URL)
	must(s.t, err)
	address.User = url.UserPassword(s.Name, "p@ss/word")
	return address
}

func TestTheLineageNamesTheServer(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		db, err := Connect(t.Context(), s.URL)
		must(t, err)
		defer db.Close()
		var want string
		must(t, s.DB.QueryRow("SELECT /*!80000 @@server_uuid */ /*M! @@server_id */").Scan(&want))
		if lineage, err := db.Lineage(t.Context()); err != nil || !strings.HasSuffix(lineage, "/"+want) {
			t.Errorf("got %q and %v, want the id %s", lineage, err, want)
		}
	})
}

func TestATableWithoutAGrantIsToldFromOneThatIsGone(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE hidden (id int)", "CREATE TABLE gone (id int)")
		address := s.newUser()
		s.exec("GRANT SELECT ON gone TO "+s.Name, "DROP TABLE gone")
		db, err := Connect(t.Context(), address.String())
		must(t, err)
		defer db.Close()
		for table, want := range map[string]bool{"hidden": true, "gone": false} {
			if denied, err := db.Denies(t.Context(), schema.TableName{Schema: s.Name, Name: table}); denied != want || err != nil {
				t.Errorf("%s: got %t, %v", table, denied, err)
			}
		}
	})
}

func TestSelectOnTheWholeTableIsAllThatIsNeeded(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT t VALUES (1, 2)")
		address := s.newUser()
		_, err := Connect(t.Context(), address.String())
		expectError(t, err, "cannot open database", "GRANT SELECT")

		s.exec("GRANT SELECT (id) ON t TO " + s.Name)
		partly := connect(t, s.MySQL, address.String())
		expectError(t, poller{partly.db}.Check(t.Context(), partly.table(0), false), "GRANT SELECT on the whole table")

		s.exec("GRANT SELECT ON t TO " + s.Name)
		reader := connect(t, s.MySQL, address.String())
		must(t, poller{reader.db}.Check(t.Context(), reader.table(), false))
		if rows := reader.load(reader.table(), 9); len(rows) != 1 || len(rows[0]) != 2 {
			t.Errorf("got %v", rows)
		}

		address.User = url.UserPassword(s.Name, "wrong")
		_, err = Connect(t.Context(), address.String())
		expectError(t, err, "refused the login")
	})
}

func TestSessionsCannotWrite(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (id int)")
		_, err := s.db.db.ExecContext(t.Context(), "INSERT t VALUES (1)")
		expectError(t, err, "READ ONLY")
	})
}

// MySQL makes a certificate for itself, and MariaDB does from 11.4 on.
func TestTLSIsNeverGivenUpOrLeftUnchecked(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		var name, certificate string
		must(t, s.DB.QueryRow("SHOW GLOBAL STATUS LIKE 'Ssl_server_not_after'").Scan(&name, &certificate))
		_, err := Connect(t.Context(), s.URL+"?tls=true")
		if certificate == "" {
			expectError(t, err, "does not offer encryption")
			return
		}
		expectError(t, err, "cannot trust", "tls_ca")
		var cipher string
		must(t, connect(t, s.MySQL, s.URL+"?tls=skip-verify").db.db.QueryRow("SHOW SESSION STATUS LIKE 'Ssl_cipher'").Scan(&name, &cipher))
		if cipher == "" {
			t.Error("the session is not encrypted")
		}
	})
}

func TestASilentServerIsGivenUp(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		ctx, stop := stall.Start(t.Context(), 3*time.Second, slog.New(slog.DiscardHandler))
		defer stop()
		db, err := Connect(ctx, s.URL)
		must(t, err)
		defer db.Close()
		err = db.each(ctx, "wait", "SELECT SLEEP(600)", nil, func(*sql.Rows) error { return nil })
		if !errors.Is(err, stall.ErrStalled) || errors.Is(err, source.ErrRefused) {
			t.Errorf("got %v, want a stall", err)
		}
		_, err = db.Server(ctx)
		must(t, err)
	})
}

func TestTheClockIsThatOfTheServersZone(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		var before, after string
		const now = "SELECT CONVERT_TZ(NOW(6), '+00:00', @@GLOBAL.time_zone)"
		must(t, s.DB.QueryRow(now).Scan(&before))
		got, err := s.db.Server(t.Context())
		must(t, err)
		must(t, s.DB.QueryRow(now).Scan(&after))
		if clock := got.Clock.Format("2006-01-02 15:04:05.000000"); clock < before || clock > after || got.ReadOnly {
			t.Errorf("got %+v, want a writable server between %s and %s", got, before, after)
		}
	})
}
