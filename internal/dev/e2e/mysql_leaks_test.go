package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// guardSecrets publishes all tables but E, and of T neither a nor b. K has no secret.
func (p mysqlPipeline) guardSecrets() {
	p.t.Helper()
	p.exec("CREATE TABLE T (id int PRIMARY KEY, a text, b text, v text)", "INSERT T VALUES (1, 'secret', 'secret', 'v')",
		"CREATE TABLE E (id int PRIMARY KEY, a text)", "INSERT E VALUES (1, 'secret')", "CREATE TABLE K (id int PRIMARY KEY)")
	p.set("EXCLUDE_TABLES="+p.Name+".E", "EXCLUDE_COLUMNS="+p.Name+".T.b")
	p.capture(compareAll, "{match: DB.T, redact: {a: blank}}")
	p.sync()
}

func TestAMySQLRenameRevealsNothing(t *testing.T) {
	for name, change := range map[string]struct {
		statements string
		// stops is true if something that the settings name is gone. held names the table or column that then stays back.
		stops bool
		held  string
	}{
		"redacted column":        {"ALTER TABLE T RENAME COLUMN a TO x", true, "x"},
		"excluded column":        {"ALTER TABLE T RENAME COLUMN b TO x", true, "x"},
		"column's name reused":   {"ALTER TABLE T CHANGE b x text, ADD b text", false, "x"},
		"onto a published one":   {"ALTER TABLE T DROP v, CHANGE b v text", true, ""},
		"generated column":       {"ALTER TABLE T ADD x varchar(9) AS (CONCAT(b, '')) VIRTUAL", false, ""},
		"ruled table":            {"RENAME TABLE T TO X", true, "X"},
		"excluded table":         {"RENAME TABLE E TO X", true, "X"},
		"rotated table":          {"RENAME TABLE T TO X; CREATE TABLE T LIKE X", false, "X"},
		"onto a published table": {"DROP TABLE K; RENAME TABLE T TO K", true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
				p.guardSecrets()
				p.exec(strings.Split(change.statements, "; ")...)
				if change.stops {
					p.producerRefuses("is gone, and may have been renamed")
				} else {
					p.sync()
				}
				p.expectNoSecretInKafka()
				if change.held == "" {
					return
				}

				// Even with the settings taken out, the new name needs a resync.
				p.set("EXCLUDE_TABLES=", "EXCLUDE_COLUMNS=")
				p.capture(compareAll)
				p.sync()
				p.expectNoSecretInKafka()
				table, arguments := "T", []string{"resync", p.Name + ".T", "--reveal", "x"}
				if change.held == "X" {
					table, arguments = "X", []string{"resync", p.Name + ".X"}
				}
				p.run(0, arguments...)
				p.sync()
				if rows, err := p.rows(table); err != nil || !strings.Contains(fmt.Sprint(rows), "secret") {
					t.Errorf("after the resync: got %q and %v, want the value", rows, err)
				}
			})
		})
	}
}

func TestBesideMySQLSecretsANewTableIsPublishedIfItIsNamed(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.guardSecrets()
		p.exec("CREATE TABLE N (id int PRIMARY KEY)", "INSERT N VALUES (1)", "ALTER TABLE K ADD v int", "INSERT K VALUES (1, 2)")
		p.capture(compareAll, "{match: DB.T, redact: {a: blank}}", "{match: DB.N, capture: compare}")
		p.sync()
		p.expect("N", "1")
		p.expect("K", "1|2")
	})
}

func TestAMySQLColumnThatTakesAPublishedNameUnderARunningProducerIsNotRead(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.guardSecrets()
		p.capture("{match: 'DB.*', capture: compare, every: 20ms}", "{match: DB.T, redact: {a: blank}}")
		p.startConsumer()
		producer := p.start("produce")
		p.exec("INSERT K VALUES (1)")
		p.await("K", "1")
		p.exec("ALTER TABLE T DROP v, CHANGE b v text")
		producer.wait(2).expectMessage("may have been renamed")
		p.expectNoSecretInKafka()
	})
}

func TestAMySQLFilterTakesNoValueThatCouldNotMatch(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec("CREATE TABLE T (id int PRIMARY KEY, e enum('hidden','ok'), s set('a','b'), span time)")
		for where, words := range map[string]string{"e: {not: hiden}": "no member", "s: {not: a}": "as text", "span: {not: '09:00'}": "as text"} {
			p.capture("{match: DB.T, capture: compare, where: {" + where + "}}")
			p.producerRefuses(words)
		}
	})
}
