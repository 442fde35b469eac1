package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func TestNoCommandOrTopicHasARedactedValue(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(_ *testing.T, p *pipeline) {
		p.skipOnBabelfish("gives table names in lower case")
		p.create("T", "id int PRIMARY KEY, email varchar(20), card char(14), notes nvarchar(max) NOT NULL, born date, pin int",
			"1, 'secret-1', 'secret-1234', N'secret', '1980-02-03', 77", "2, NULL, NULL, N'secret', NULL, NULL", "3, 'secret', 'x', N'secret', NULL, 1")
		p = p.ruled("redact: {email: hash, card: 'last:4', notes: blank, born: 'first:4', pin: hash}").with("LOG_LEVEL=debug")
		p.sync()
		p.exec("UPDATE dbo.T SET email = 'secret-2' WHERE id = 1", "UPDATE dbo.T SET id = 4 WHERE id = 1", "DELETE dbo.T WHERE id = 3")
		p.run(0, "produce", "--once").expectDiscreet()
		// The copy is behind, so verify goes by the changes' old values.
		p.with("CONFIG=").run(0, "verify").expectDiscreet()
		p.sync()
		want := []string{"2|NULL|NULL|NULL|NULL|NULL", "4|" + hashOf(hashKey, "secret-2") + "|*******1234|NULL|1980******|" + hashOf(hashKey, "77")}
		p.expect("T", want...)

		p.execAtDestination("T", "UPDATE {table} SET email = 'wrong'")
		p.with("CONFIG=").run(3, "verify").expectDiscreet()
		p.run(0, "verify", "--repair").expectDiscreet()
		p.sync()
		p.expect("T", want...)
		for _, command := range []string{"plan", "doctor", "status"} {
			p.run(0, command).expectDiscreet().expectOutput("redacts email (hash), card (last:4), notes (blank)")
		}
		for _, reader := range []*pipeline{p.with("CONFIG="), p.with("KAFKA_BROKERS=")} {
			reader.run(0, "changes", "T", "--json").expectDiscreet().expectOutput(hashOf(hashKey, "secret-1"), "*******1234")
		}
		p.expectNoSecretInKafka()
	})
}

func TestARedactionHoldsUntilItIsRevealed(t *testing.T) {
	t.Parallel()
	p := newPeople(t)
	careful, looser := p.ruled("redact: {ssn: 'last:2'}"), p.ruled("redact: {ssn: 'last:3'}")
	careful.sync()
	for _, careless := range []*pipeline{p, looser, p.ruled("redact: {ssn: 'first:1'}")} {
		p.exec("UPDATE dbo.T SET v = v + 1")
		p.run(0, "resync", "*.*")
		careless.expectOneWarning("dbo.T.ssn stays redacted with last:2", "lsnflow resync dbo.T --reveal ssn")
	}
	p.sync()
	p.expect("T", "1|****et|3")

	careful.run(2, "resync", "dbo.T", "--reveal", "ssn").expectMessage("still redact", "t.yaml line 2")
	// A producer without the file shows no more than the resync's sender meant.
	looser.run(0, "resync", "dbo.T", "--reveal", "ssn")
	p.sync()
	p.expect("T", "1|***ret|3")
	careful.sync()
	p.expect("T", "1|****et|3")
	p.expectNoSecretInKafka()

	p.run(0, "resync", "dbo.T", "--reveal", "ssn")
	p.sync()
	p.sync()
	p.expect("T", "1|secret|3")
}

func TestANewRedactionReplacesWhatWasPublished(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(_ *testing.T, p *pipeline) {
		p.skipOnBabelfish("gives table names in lower case")
		p.create("T", "id int PRIMARY KEY, ssn varchar(20), notes varchar(20) NOT NULL", "1, 'secret', 'secret'")
		p.sync()
		careful := p.ruled("redact: {ssn: hash, notes: blank}").with("SKIP_LOAD=T")
		careful.run(2, "consume", "--once").expectMessage("dbo.T.ssn", "publishes as it is")
		careful.run(0, "doctor").expectOutput("under another rule")
		careful.sync()
		want := "1|" + hashOf(hashKey, "secret") + "|NULL"
		p.expect("T", want)

		// The documented steps for the topic.
		p.dropTopic(p.tableState("T").Topic.Name)
		p.run(0, "resync", "dbo.T")
		careful.publish()
		careful.rebuildTables("dbo.T")
		p.expect("T", want)
		p.expectNoSecretInKafka()
	})
}

func TestAMissingOrChangedHashKeyStopsTheProducer(t *testing.T) {
	t.Parallel()
	p := newPeople(t).ruled("redact: {ssn: hash}")
	keyless, rekeyed := p.with("HASH_KEY="), p.with("HASH_KEY="+otherHashKey)
	keyless.producerRefuses("LSNFLOW_HASH_KEY is not set")
	p.with("HASH_KEY=short").producerRefuses("could be guessed")
	p.sync()
	keyless.with("CONFIG=").producerRefuses("LSNFLOW_HASH_KEY is not set")
	p.run(0, "resync", "dbo.T")
	rekeyed.producerRefuses("is not the key", "lsnflow resync dbo.T --rehash")
	p.sync()
	rekeyed.run(2, "changes", "T").expectMessage("is not the key")
	rekeyed.run(2, "verify").expectMessage("is not the key")
	keyless.run(0, "status")
	keyless.run(0, "consume", "--once")
	p.expect("T", "1|"+hashOf(hashKey, "secret")+"|0")

	p.run(2, "resync", "dbo.T", "--rehash").expectMessage("set it to the new key")
	rekeyed.run(0, "resync", "dbo.T", "--rehash")
	rekeyed.sync()
	p.expect("T", "1|"+hashOf(otherHashKey, "secret")+"|0")
	p.producerRefuses("is not the key")

	rekeyed.serveProducer().awaitAnswer("/readyz", "200 active")
	p.run(2, "produce").expectMessage("is not the key")
}

func TestASlipInARulePublishesNothing(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.skipOnBabelfish("gives table names in lower case")
	p.create("T", personColumns+", notes varchar(max), twice AS id * 2", secretRow+", NULL")
	for options, words := range map[string]string{
		"redact: {snn: hash}":                        "snn",
		"redact: {id: hash}":                         "part of the key",
		"where: {vv: 1}":                             "vv",
		"where: {v: secret}":                         "not a int",
		"where: {notes: secret}":                     "a change may lack",
		"where: {twice: 2}":                          "computed",
		"where: {ssn: secret}, redact: {ssn: drop}":  "withheld",
		"where: {ssn: secret}, redact: {ssn: blank}": "the state topic would hold them",

		"redact: {ssn: hash}}\n  - {match: '*', redact: {SSN: blank}": "with blank",
		"where: {v: 1}}\n  - {match: '*', where: {v: 2}":              "another condition",
	} {
		p.ruled(options).run(2, "produce", "--once").expectDiscreet().expectMessage("t.yaml line 2", words)
		p.ruled(options).run(2, "plan").expectDiscreet().expectMessage("t.yaml line 2", words)
	}
	if records := p.records("T"); len(records) > 0 {
		t.Fatalf("%d records were published", len(records))
	}
	p.ruled("redact: {ssn: blank}").publish()
	p.ruled("where: {ssn: {not: secret}}").producerRefuses("the state topic would hold them")
	p.ruled("where: {ssn: {not: null}}, redact: {ssn: blank}").sync()
	p.expect("T", "1|NULL|0|NULL")
	p.expectNoSecretInKafka()
}

// Each case ends with a producer that has no table file.
func TestARuleHoldsWhateverBecomesOfItsTable(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*pipeline){
		"renamed": func(p *pipeline) { p.exec("EXEC sp_rename 'dbo.T', 'U'", "UPDATE dbo.U SET ssn = 'secret too'") },
		"made again": func(p *pipeline) {
			p.exec("DROP TABLE dbo.T")
			p.create("T", "v int, ssn varchar(20), id int PRIMARY KEY", "0, 'secret', 1", "1, 'secret', 2")
		},
		"column made again": func(p *pipeline) {
			p.exec("ALTER TABLE dbo.T DROP COLUMN ssn")
			p.publish()
			p.exec("ALTER TABLE dbo.T ADD ssn varchar(20)", "UPDATE dbo.T SET ssn = 'secret'")
			p.addInstance("T", "second")
			p.exec("UPDATE dbo.T SET ssn = 'secret too'")
		},
		"left out and back": func(p *pipeline) {
			p.create("Other", idAndValue)
			p.with("TABLES=Other").publish()
			p.exec("UPDATE dbo.T SET ssn = 'secret too'")
		},
		"state lost": func(p *pipeline) { p.dropTopic(p.controlTopics().StateTopic()) },
	} {
		for _, options := range []string{"redact: {ssn: blank}", "where: {v: 5}"} {
			t.Run(name+", "+options, func(t *testing.T) {
				t.Parallel()
				p := newPeople(t)
				careful := p.ruled(options)
				careful.publish()
				change(p)
				p.run(0, "resync", "*.*")
				if name == "state lost" && strings.HasPrefix(options, "where") {
					p.producerRefuses("had a filter before the state was lost", "give it a where")
					careful.publish()
				}
				p.publish()
				p.expectNoSecretInKafka()
			})
		}
	}
}

func TestARedactedRowIsParkedAndRetried(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.skipOnBabelfish("gives table names in lower case")
	p.create("T", personColumns+", body varchar(max)", secretRow+", "+textOfLength(60_000), "2, 'secret', 1, "+textOfLength(60_000))
	p = p.ruled("redact: {ssn: 'last:2'}, where: {v: 0}")
	small := p.with("MAX_EVENT_BYTES=20000", "ON_OVERSIZE=park")
	small.run(0, "produce", "--once").expectDiscreet()
	if parked := p.tableState("T").Parked; len(parked) != 1 || parked[0][0] != "1" {
		t.Fatalf("the parked keys are %q", parked)
	}
	p.run(0, "parked", "--retry").expectDiscreet()
	p.sync()
	p.expect("T", "1|****et|0|"+strings.Repeat("x", 60_000))
	p.expectNoSecretInKafka()
}

// A char loses its padding before it is hashed, and a varchar keeps it.
func TestAHashFollowsItsColumnsNewType(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.skipOnBabelfish("has a CDC shim that does not follow a column's type")
	p.create("T", "id int PRIMARY KEY, code char(4)", "1, 'ab'")
	p = p.ruled("redact: {code: hash}")
	p.sync()
	p.exec("ALTER TABLE dbo.T ALTER COLUMN code varchar(9)")
	p.sync()
	p.expect("T", "1|"+hashOf(hashKey, "ab  "))
	p.run(0, "verify")
}

func TestAPausedTableCatchesUpUnderItsNewRule(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"lossless", "debezium"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := newTenants(t, "1, 1, 'old'", "2, 2, 'old'").with("SCHEMA_MODE=" + mode)
			p.create("Other", idAndValue)
			p.sync()
			p.with("TABLES=Other").sync()
			p.exec("UPDATE dbo.T SET note = 'secret' WHERE id = 2", "INSERT dbo.T VALUES (3, 1, 'secret')")
			p.with("TABLES=Other").sync()
			p.ruled("where: {tenant: 1}, redact: {note: 'last:1'}").sync()
			p.expect("T", "1|1|**d", "3|1|*****t")

			p.dropTopic(p.controlTopics().StateTopic())
			p.run(0, "resync", "*.*")
			p.ruled("where: {tenant: 1}").publish()
			p.expectNoSecretInKafka()
		})
	}
}

func TestANumberIsPublishedAsTextOnlyWhileItIsRedacted(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY, pin int", "1, 77")
	p.publish()
	p.ruled("redact: {pin: 'last:1'}").publish()
	p.run(0, "resync", "dbo.T", "--reveal", "pin")
	p.publish()
	var got []string
	p.eachMessage("T", func(message consumer.Message) {
		if message.Event != nil {
			pin := message.Table.Columns[1]
			got = append(got, fmt.Sprintf("%s/%s/%s", pin.Type, pin.Redaction, pin.Type.Format(message.Event.After[1])))
		}
	})
	if want := []string{"int//77", "varchar(64)/last:1/*7", "int//77"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANewRuleClearsTheOwnersTableAndDropsNothingOfIt(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.Postgres(t))
	p.execAtDestination("T", `CREATE SCHEMA dbo; CREATE TABLE {table} (id int PRIMARY KEY, ssn varchar(40), n int, pin text);`+
		` CREATE INDEX by_n ON {table} (n); INSERT INTO {table} VALUES (1, 'secret', 77, 'secret')`)
	p.create("T", "id int PRIMARY KEY, ssn varchar(30), n int, pin varchar(9)", "1, 'secret', 77, 'secret'")
	p.ruled("redact: {pin: drop}").publish()
	if log := p.run(0, "consume", "--once", "--adopt").stderr.String(); !containsAll(log, "keeps the values", "pin") {
		t.Errorf("nothing names the column that still has its values:\n%s", log)
	}

	// A hash is too long for the column, so the row is parked.
	p.set("ON_REJECT=park", "HASH_KEY=0123456789abcdef")
	p.ruled("redact: {pin: drop, ssn: hash}").sync()
	p.expect("T", "1|NULL|77|secret")

	p = p.ruled("redact: {pin: drop, ssn: hash, n: 'last:1'}")
	p.publish()
	p.consumerStops(`"n"`)
	p.execAtDestination("T", "ALTER TABLE {table} ALTER n TYPE text, ALTER ssn TYPE text")
	p.rebuildTables("dbo.T")
	p.expectQuery("SELECT length(ssn), n, (SELECT count(*) FROM pg_indexes WHERE indexname = 'by_n') FROM {table}", "64|*7|1")
}
