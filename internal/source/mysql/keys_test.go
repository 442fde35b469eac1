package mysql

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

func TestAUniqueIndexThatAllowsNullIsNoKey(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (k int UNIQUE, v int NOT NULL)", "INSERT t VALUES (NULL, 1), (NULL, 2)")
		if _, err := s.describe(byComparison); !errors.Is(err, source.ErrNoKey) {
			t.Errorf("got %v, want no key", err)
		}
		expectError(t, s.db.CheckKey(t.Context(), s.table(0)), "more than one row", "(k=NULL)")
		s.exec("ALTER TABLE t ADD UNIQUE (v)")
		if key := s.table().Key; len(key) != 1 || key[0] != 1 {
			t.Errorf("got the key %v, want v", key)
		}
	})
}

func TestANamedKeyRepeatsByItsCollation(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (k varchar(5) CHARSET cp1250)", "INSERT t VALUES ('a'), ('A '), ('b')")
		table := s.table(0)
		expectError(t, s.db.CheckKey(t.Context(), table), "more than one row")
		expectError(t, s.db.CheckKeys(t.Context(), table, []schema.Row{{schema.TextValue("a")}}), "more than one row")
		must(t, s.db.CheckKeys(t.Context(), table, []schema.Row{{schema.TextValue("b")}}))
	})
}

func TestKeysWithoutAKnownOrderAreRefused(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		members := "'0'"
		for i := range 63 {
			members += fmt.Sprintf(",'m%d'", i)
		}
		for declared, flaw := range map[string]string{
			"text": "too long", "json": "too long", "enum('a','')": "empty", "enum('😀','b')": "question mark", "set(" + members + ")": "64 members",
		} {
			s.exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (k "+declared+")")
			expectError(t, poller{s.db}.Check(t.Context(), s.table(0), false), "t.k", flaw)
		}
	})
}

func TestALargeTableNeedsAnIndexOnItsWholeKey(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (k varchar(50) NOT NULL, UNIQUE (k(5)))")
		large := func() *source.Table {
			table := s.table()
			table.Origin.Rows = mostUnindexedRows + 1
			return table
		}
		expectError(t, s.db.CheckIndex(large()), "CREATE INDEX lsnflow_key ON `"+s.Name+"`.`t` (`k`)")
		s.exec("CREATE INDEX lsnflow_key ON t (k)")
		must(t, s.db.CheckIndex(large()))
		s.exec("ALTER TABLE t ALTER INDEX lsnflow_key " + map[bool]string{false: "INVISIBLE", true: "IGNORED"}[s.MariaDB])
		expectError(t, s.db.CheckIndex(large()), "no index")
	})
}

func TestNamesStayData(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (`a``; ?'` int PRIMARY KEY, `%s 客户` text CHARSET cp1250)", "INSERT t VALUES (1, 'x'), (2, 'y')", "CREATE TABLE T2 (b int)")
		if rows := s.load(s.table(), 1); len(rows) != 2 || rows[1][1].Text() != "y" {
			t.Errorf("got %v", rows)
		}
	})
}
