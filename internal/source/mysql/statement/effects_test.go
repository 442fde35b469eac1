package statement

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

func TestEffects(t *testing.T) {
	t.Parallel()
	kinds := map[Kind]string{
		Written: "written", RowsMoved: "moved", Replaced: "replaced", Defined: "defined", KeyDropped: "unkeyed", ColumnRemoved: "removed", ColumnModified: "modified",
		IndexDropped: "unindexed", PrimaryKeyChanged: "rekeyed",
	}
	for text, want := range map[string]string{
		"-- a note\n/* TRUNCATE u */ truncate `a``b`":                          "moved d.a`b",
		`TRUNCATE TABLE "e" . 宽`:                                               "moved e.宽",
		"/*!40000 DROP TABLE IF EXISTS t, e.u*/":                               "replaced d.t, replaced e.u",
		"DROP TEMPORARY TABLE IF EXISTS t":                                     "",
		"drop schema if exists e":                                              "replaced e.",
		"RENAME TABLE t WAIT 1 TO _t_del, _t_gho TO t":                         "replaced d.t, replaced d._t_del, replaced d._t_gho, replaced d.t",
		"RENAME USER a TO b":                                                   "",
		"CREATE TABLE IF NOT EXISTS t (id int)":                                "defined d.t",
		"CREATE OR REPLACE TABLE t (id int)":                                   "replaced d.t",
		"CREATE UNIQUE INDEX i ON e.t (a)":                                     "defined e.t",
		"CREATE DEFINER=`a`@`%` TRIGGER g AFTER INSERT ON t DELETE FROM u":     "",
		"SET STATEMENT max_statement_time=1 FOR TRUNCATE t":                    "moved d.t",
		"ALTER TABLE t DROP KEY a, DROP `key`, DROP FOREIGN KEY f":             "defined d.t, unindexed d.t, removed d.t key, unkeyed d.t",
		"ALTER TABLE t DROP PRIMARY KEY, ADD CONSTRAINT c PRIMARY KEY (a)":     "defined d.t, rekeyed d.t, rekeyed d.t",
		"DROP INDEX `PRIMARY` ON t":                                            "defined d.t, rekeyed d.t",
		"ALTER TABLE t DROP CONSTRAINT IF EXISTS c":                            "defined d.t, unkeyed d.t, unindexed d.t",
		"ALTER TABLE t DROP SYSTEM VERSIONING":                                 "defined d.t, replaced d.t",
		`ALTER TABLE t ADD a enum('x\', DROP b', ','), MODIFY COLUMN c int`:    "defined d.t, modified d.t c",
		"ALTER TABLE t CHANGE a A int, CHANGE b c int, RENAME COLUMN e TO f":   "defined d.t, modified d.t a, removed d.t b, removed d.t e",
		"ALTER TABLE t RENAME INDEX a TO b, RENAME TO u":                       "defined d.t, replaced d.t, replaced d.u",
		"ALTER TABLE t ALGORITHM=INPLACE, DROP PARTITION a":                    "defined d.t, moved d.t",
		"ALTER TABLE t EXCHANGE PARTITION a WITH TABLE u":                      "defined d.t, moved d.t, moved d.u",
		"ALTER TABLE t ADD PARTITION (PARTITION b VALUES LESS THAN (9))":       "defined d.t",
		"ALTER IGNORE TABLE t ADD UNIQUE (a)":                                  "defined d.t, replaced d.t",
		"ALTER TABLE t CONVERT TO CHARACTER SET ascii":                         "defined d.t, modified d.t",
		"REPLACE /* checksum */ INTO percona.checksums SELECT count(*) FROM t": "written percona.",
		"UPDATE e.t SET a = 1":                                                 "written d., written e.",
		"ALTER TABLE":                                                          "defined d.",
		"TRUNCATE `unended":                                                    "moved d.unended",
	} {
		var got []string
		for _, effect := range Effects(text, "d", 0) {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s.%s %s", kinds[effect.Kind], effect.Table.Schema, effect.Table.Name, effect.Column)))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestForeignKeysAreThoseWithAnAction(t *testing.T) {
	t.Parallel()
	keys := ForeignKeys(schema.TableName{Schema: "d", Name: "t"}, "CREATE TABLE `t` (`a` int COMMENT 'FOREIGN KEY (x), it''s',"+
		" CONSTRAINT `f` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE RESTRICT,"+
		" CONSTRAINT `g` FOREIGN KEY (`a`, `b`) REFERENCES `e`.`p` (`x`, `y`) ON DELETE SET NULL ON UPDATE CASCADE) ENGINE=InnoDB")
	want := source.ForeignKey{
		Child: schema.TableName{Schema: "d", Name: "t"}, Parent: schema.TableName{Schema: "e", Name: "p"},
		Columns: []string{"a", "b"}, Referenced: []string{"x", "y"}, OnDelete: source.Reset, OnUpdate: source.Follow,
	}
	if len(keys) != 1 || fmt.Sprint(*keys[0]) != fmt.Sprint(want) {
		t.Errorf("got %v, want only %v", keys, want)
	}
}
