package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

const awkwardTexts = `''; ' '; 'a'; 'A'; 'a '; 'a\t'; 'a\0'; 'á'; 'B'; 'b  '; 'ss'; 'ß'; 'z'; 'Ä'; 'ae'; '?'; '\\'; ''''; '%'; '_'`

// keyCases gives each type values that are easy to order or to round wrongly.
func keyCases(mariaDB bool) map[string]string {
	nines := strings.Repeat("9", 35) + "." + strings.Repeat("9", 29)
	cases := map[string]string{
		"tinyint":                    "-128; -1; 0; 127",
		"int unsigned":               "0; 2147483648; 4294967295",
		"bigint":                     "-9223372036854775808; 9007199254740992; 9007199254740993; 9223372036854775807",
		"bigint unsigned":            "0; 9223372036854775807; 9223372036854775808; 18446744073709551614; 18446744073709551615",
		"decimal(65,30)":             fmt.Sprintf("-%[1]s9; 0; %[1]s8; %[1]s9", nines),
		"decimal(5,2) zerofill":      "0; 1.5; 100",
		"float":                      "-0.1; 0; 1.2345678; 1.2345679; 16777216; 3e38",
		"float(7,3)":                 "0.1; 0.101; 1234.567",
		"double":                     "0.1; 0.30000000000000004; 0.3; 1e308",
		"bit(1)":                     "0; 1",
		"bit(64)":                    "0; 1; 256; 9223372036854775808; 18446744073709551614; 18446744073709551615",
		"year":                       "0; 1901; 2000; 2155",
		"date":                       "'0001-01-01'; '2024-02-29'; '9999-12-31'",
		"time(6)":                    "'-838:59:59'; '-10:00:00'; '-00:00:00.000001'; 0; '9:00:00'; '33:00:00'; '100:00:00'",
		"datetime(6)":                "'0001-01-01'; '2024-03-31 02:30:00'; '2024-03-31 02:30:00.000001'; '9999-12-31 23:59:59.999999'",
		"timestamp(3)":               "'1970-01-01 00:00:01'; '2024-10-27 00:30:00'; '2024-10-27 01:30:00.001'",
		"date COMMENT 'text'":        "0; '2020-00-15'; '2021-02-28'; '2021-02-31'; '2021-03-01'",
		"datetime(1) COMMENT 'text'": "0; '2020-00-15 1:2:3.4'; '2021-02-31'; '2021-03-01'",
		"timestamp COMMENT 'text'":   "0; '1970-01-01 00:00:01'; '2021-03-01'",
		`enum('z','2','1','it''s','a,b','c\\d','é')`: "'no member'; 1; 2; 3; 4; 5; 6; 7",
		"set('z','a','m')":                           "0; 1; 2; 3; 4; 7",
		"binary(2)":                                  "X''; X'0001'; X'20'; X'FF'; X'FFFF'",
		"varbinary(2)":                               "X''; X'00'; X'0000'; X'20'; X'61'; X'41'; X'FF'",
		"char(3)":                                    awkwardTexts,
		"varchar(3) CHARSET ucs2":                    awkwardTexts,
		"varchar(3) CHARSET sjis":                    "'表'; 'ｱ'; 'a'; 'あ'",
		"varchar(700)":                               "CONCAT(REPEAT('宽', 699), 'b'); CONCAT(REPEAT('宽', 699), 'c'); CONCAT(REPEAT('宽', 699), 'a')",
	}
	collations := []string{"utf8mb4_bin", "utf8mb4_general_ci", "utf8mb4_unicode_ci", "latin1_german2_ci", "latin1_general_cs", "utf16_bin"}
	if mariaDB {
		collations = append(collations, "utf8mb4_nopad_bin", "utf8mb4_general_nopad_ci")
		cases["inet6"] = "'::1'; '::a'; '::10'; '::ffff:1.2.3.4'; 'ffff::'"
		cases["uuid"] = "'ffffffff-0000-1000-8000-000000000001'; '00000000-0000-1000-8000-000000000002'; 'a0000000-0000-4000-8000-000000000000'"
	} else {
		collations = append(collations, "utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_bin")
	}
	for _, collation := range collations {
		cases["varchar(3) COLLATE "+collation] = awkwardTexts
	}
	return cases
}

// ranked orders the rows by comparisons alone, since a sort may look at only a part of each text.
const ranked = "SELECT n FROM (SELECT n, part, (SELECT COUNT(*) FROM t u WHERE NOT t.k <=> NULL AND u.k <=> NULL OR u.k < t.k) k FROM t) q ORDER BY "

func TestEachKeyTypeIsPagedInTheServersOrderAndLookedUp(t *testing.T) {
	onEachServer(t, func(t *testing.T, plain *server) {
		asText := connect(t, plain.MySQL, plain.URL+"?text_dates=t.k")
		for declared, values := range keyCases(plain.MariaDB) {
			s := plain
			if strings.HasSuffix(declared, "'text'") {
				s = asText
			}
			for _, shape := range []struct{ null, index, order string }{
				{"NOT NULL", ", PRIMARY KEY (k, part)", "k, part"},
				{"NULL", ", KEY (part, k DESC)", "part, k DESC"},
				{"NULL", "", "k, part"},
			} {
				s.exec("DROP TABLE IF EXISTS t, seed", fmt.Sprintf("CREATE TABLE t (k %s %s, part int NOT NULL, n int%s)", declared, shape.null, shape.index),
					fmt.Sprintf("CREATE TABLE seed (k %s %s UNIQUE, n int AUTO_INCREMENT KEY) ENGINE=MEMORY", declared, shape.null),
					"INSERT IGNORE seed (k) VALUES ("+strings.ReplaceAll(values, "; ", "), (")+")"+map[string]string{"NULL": ", (NULL)"}[shape.null],
					"INSERT IGNORE t SELECT k, 1, n FROM seed", "INSERT IGNORE t SELECT k, 2, -n FROM seed")
				table := s.table(0, 1)
				must(t, checkKeyTypes(table))
				if along := keyPath(table); along.index != "" && !along.terms[1].descending {
					shape.order = strings.TrimSuffix(shape.order, " DESC") // MariaDB before 10.8 has no descending indexes
				}
				query := ranked + shape.order
				if declarationOf(table, 0).hasMembers() {
					query = strings.Replace(query, "u.k < t.k", "u.k + 0 < t.k + 0", 1)
				}
				rows, want := s.load(table, 1), s.selectNumbers(query)
				if got := numbers(rows, 2); !slices.Equal(got, want) || len(want) < 4 {
					t.Errorf("%s%s: loaded %v, want %v", declared, shape.index, got, want)
				}
				var keys []schema.Row
				var skipped source.Bookmark
				for _, row := range rows {
					var err error
					if skipped, err = s.db.Skip(t.Context(), table, skipped, 1); err != nil || shape.index != "" && !slices.Equal(skipped.After, table.KeyOf(row)) {
						t.Errorf("%s%s: a range ends at %v with %v, want %s", declared, shape.index, skipped.After, err, table.DescribeKey(row))
					}
					keys = append(keys, table.KeyOf(row))
					if found := s.lookUp(table, table.KeyOf(row)); len(found) != 1 || !slices.Equal(found[0], row) {
						t.Errorf("%s%s: the lookup of %s gives %d rows, or another", declared, shape.index, table.DescribeKey(row), len(found))
					}
				}
				if found := s.lookUp(table, keys...); len(found) != len(want) {
					t.Errorf("%s%s: one lookup of all keys gives %d rows, want %d", declared, shape.index, len(found), len(want))
				}
				must(t, s.db.CheckKey(t.Context(), table))
			}
		}
	})
}

// fill gives the table t so many rows, with n from 0.
func (s *server) fill(count int, values string) {
	s.t.Helper()
	digit := "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	s.exec(fmt.Sprintf("INSERT t SELECT %s FROM (SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d n FROM %[2]s a, %[2]s b, %[2]s c, %[2]s e) q WHERE n < %d",
		values, digit, count), "ANALYZE TABLE t")
}

// rowsRead returns how many rows the server has touched for lsnflow's one connection.
func (s *server) rowsRead() (sum int64) {
	s.t.Helper()
	rows, err := s.db.db.QueryContext(s.t.Context(), "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler_read%' OR Variable_name = 'Handler_icp_attempts'")
	must(s.t, err)
	defer rows.Close()
	for rows.Next() {
		var name string
		var count int64
		must(s.t, rows.Scan(&name, &count))
		sum += count
	}
	return sum
}

func TestLoadsLookupsAndPollsSeek(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		const count = 5000
		for columns, values := range map[string]string{
			"a int, b bigint unsigned":                        "n DIV 2500, n",
			"a enum('z','y'), b varchar(9) CHARSET latin1":    "n DIV 2500 + 1, n",
			"a varchar(9) COLLATE utf8mb4_bin, b binary(4)":   "n DIV 2500, n",
			"a decimal(40,2), b datetime(3)":                  "n DIV 2500, FROM_UNIXTIME(n)",
			"a varchar(9) CHARSET cp1250, b timestamp(3)":     "n DIV 2, FROM_UNIXTIME(n + 1)",
			"a time, b varchar(9) COLLATE utf8mb4_unicode_ci": "n DIV 2500, n",
		} {
			s.exec("DROP TABLE IF EXISTS t", "CREATE TABLE t ("+columns+", at datetime, v int, PRIMARY KEY (a, b), KEY (at))")
			s.fill(count, values+", FROM_UNIXTIME(1e9 + n DIV 1000), n")
			table, err := s.describe(rules.Capture{Method: rules.Column, Column: "AT"})
			must(t, err)
			var rows []schema.Row
			for _, step := range []struct {
				name string
				read func() int
			}{
				{"load", func() int {
					rows = s.load(table, 100)
					return len(rows)
				}},
				{"lookup", func() int {
					var keys []schema.Row
					for _, row := range rows {
						keys = append(keys, table.KeyOf(row))
					}
					return len(s.lookUp(table, keys...))
				}},
				{"poll", func() (polled int) {
					for poll := (source.Poll{More: true}); poll.More && polled <= count; polled += len(poll.Rows) {
						poll, err = poller{s.db}.Poll(t.Context(), table, poll.Next, 100)
						must(t, err)
					}
					return polled
				}},
			} {
				before := s.rowsRead()
				if got, touched := step.read(), s.rowsRead()-before; got != count || touched > 5*count {
					t.Errorf("%s: a %s gives %d rows, and touches %d", columns, step.name, got, touched)
				}
			}
		}
	})
}

func TestALoadRestartsOnceItsOrderHasChanged(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		for before, after := range map[string]string{
			"enum('a','B')": "enum('B','a')", "char(1) COLLATE utf8mb4_general_ci": "char(1) COLLATE utf8mb4_bin",
		} {
			s.exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (k "+before+" PRIMARY KEY)", "INSERT t VALUES ('a'), ('B')")
			first, err := s.db.Chunk(t.Context(), s.table(), source.Bookmark{}, 1)
			must(t, err)
			s.exec("ALTER TABLE t MODIFY k " + after)
			if next, err := s.db.Chunk(t.Context(), s.table(), first.Next, 9); err != nil || !next.Restarted || len(next.Rows) != 2 {
				t.Errorf("%s: got %+v and %v, want both rows again", after, next, err)
			}
		}
	})
}

func TestLargeRowsEndAChunkOrStayUnread(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (id int PRIMARY KEY, b longblob, j json, x text CHARSET ucs2, g point)")
		s.fill(6, "n, REPEAT('x', IF(n = 5, 1, 3000000)), '[1]', 'é', POINT(1, 2)")
		table := s.table()
		if chunk, err := s.db.Chunk(t.Context(), table, source.Bookmark{}, 100); err != nil || len(chunk.Rows) != 3 || chunk.Last {
			t.Errorf("got %d rows and %v, want 3 and more to come", len(chunk.Rows), err)
		}
		whole := s.load(table, 100)
		table.RowLimit = 1000
		rows := s.load(table, 100)
		if len(whole) != 6 || source.UnreadBytes(rows[0]) < 3000000 || !slices.Equal(rows[5], whole[5]) {
			t.Errorf("got %d rows, %d unread bytes, and a small row of %v", len(whole), source.UnreadBytes(rows[0]), rows[5])
		}
	})
}

func TestReadsPassRowLocksAndGiveWayToTableLocks(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT t VALUES (1, 0)")
		table := s.table()
		writer, err := s.DB.Conn(t.Context())
		must(t, err)
		defer writer.Close()
		_, err = writer.ExecContext(t.Context(), "BEGIN; UPDATE t SET v = 1; INSERT t VALUES (2, 1)")
		must(t, err)
		if got := numbers(s.load(table, 9), 1); !slices.Equal(got, []int64{0}) {
			t.Errorf("got %v, want the committed row alone", got)
		}
		_, err = writer.ExecContext(t.Context(), "ROLLBACK; LOCK TABLES t WRITE")
		must(t, err)
		if _, err := s.db.Chunk(t.Context(), table, source.Bookmark{}, 9); !errors.Is(err, source.ErrBlocked) || !errors.Is(err, source.ErrRefused) {
			t.Errorf("got %v, want a read that gave way", err)
		}
		if locked, err := s.describe(byComparison); !errors.Is(err, source.ErrBlocked) && (err != nil || len(locked.Columns) != 2) {
			t.Errorf("got %v and %v, want the whole table or a read that gave way", locked, err)
		}
		_, err = writer.ExecContext(t.Context(), "UNLOCK TABLES")
		must(t, err)
	})
}

func TestAReadOfAnAlteredTableAsksForTheCatalog(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		for _, change := range []string{"DROP TABLE t", "ALTER TABLE t DROP v", "ALTER TABLE t MODIFY v text", "ALTER TABLE t MODIFY v decimal(9,3)"} {
			s.exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT t VALUES (1, 0)")
			table := s.table()
			s.exec(change)
			if _, err := s.db.Chunk(t.Context(), table, source.Bookmark{}, 9); !errors.Is(err, source.ErrCatalogChanged) {
				t.Errorf("%s: got %v", change, err)
			}
		}
	})
}

func TestAKeyWhoseMembersHaveChangedIsNotMissed(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE t (k enum('a','b') PRIMARY KEY)", "INSERT t VALUES ('a')")
		table := s.table()
		s.exec("ALTER TABLE t MODIFY k enum('c','b','a')", "INSERT t VALUES ('c')")
		if rows := s.lookUp(table, schema.Row{schema.TextValue("a")}); len(rows) != 1 || rows[0][0].Text() != "a" {
			t.Errorf("got %v, want a", rows)
		}
		if _, err := s.db.Chunk(t.Context(), table, source.Bookmark{}, 9); !errors.Is(err, source.ErrCatalogChanged) {
			t.Errorf("got %v, want the catalog read again", err)
		}
	})
}

func TestTextThatUnicodeLacksIsRefused(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		for _, c := range []struct {
			charset, stored, want string
			key                   int
		}{
			{"cp1250", "3F81", "", 0}, {"sjis", "8740", "", 0}, {"tis620", "DB", "", 0},
			{"cp932", "3F8790", "?≒", 0}, {"cp932", "8790", "", 1},
		} {
			s.exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (id int, v varchar(5) CHARSET "+c.charset+")", "INSERT t VALUES (1, X'"+c.stored+"')")
			chunk, err := s.db.Chunk(t.Context(), s.table(c.key), source.Bookmark{}, 9)
			if c.want == "" {
				expectError(t, err, "t.v", c.charset, "no exact equal")
			} else if err != nil || chunk.Rows[0][1].Text() != c.want {
				t.Errorf("%s: got %v and %v, want %s", c.charset, chunk.Rows, err, c.want)
			}
		}
	})
}
