package e2e

import (
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

// newSecretBase has a table whose ssn is not to reach Kafka.
func newSecretBase(t *testing.T, table, otherColumns string) *pipeline {
	t.Helper()
	p := newPipelineFrom(t, testenv.SQLServer(t), testenv.SQLite(t))
	p.exec("CREATE TABLE dbo."+table+" (id int PRIMARY KEY, v varchar(20), ssn varchar(20), w int"+otherColumns+")",
		"INSERT dbo."+table+" (id, v, ssn, w) VALUES (1, 'a', 'secret', 0)")
	return p
}

func TestAWithheldColumnThatTakesAPublishedOnesNameIsNotPolled(t *testing.T) {
	t.Parallel()
	p := newSecretBase(t, "T", "")
	p.pollBy(byComparison, "every: 20ms", "redact: {ssn: drop}")
	p.sync()
	p.startProducer()
	p.exec("UPDATE dbo.T SET w = 1")
	p.awaitRecords("T", 2)
	p.exec("BEGIN TRANSACTION; EXEC sp_rename 'dbo.T.v', 'old', 'COLUMN'; EXEC sp_rename 'dbo.T.ssn', 'v', 'COLUMN'; COMMIT")
	p.awaitRecords("T", 3)
	p.expectNoSecretInKafka()
}

func TestAComputedColumnDoesNotShowAWithheldOne(t *testing.T) {
	t.Parallel()
	p := newSecretBase(t, "T", ", label AS ssn + '!'")
	p.pollBy(byComparison, "redact: {ssn: drop}")
	p.sync()
	p.expect("T", "1|a|0")
	p.expectNoSecretInKafka()
}

func TestAViewsColumnsAreWithheldByNameAndNotByPlace(t *testing.T) {
	t.Parallel()
	for name, alters := range map[string]bool{"altered": true, "made again": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newSecretBase(t, "Base", "")
			redefine := func(columns string) {
				if alters {
					p.exec("ALTER VIEW dbo.T AS SELECT " + columns + " FROM dbo.Base")
				} else {
					p.exec("DROP VIEW dbo.T", "CREATE VIEW dbo.T AS SELECT "+columns+" FROM dbo.Base")
				}
				p.sync()
			}
			p.exec("CREATE VIEW dbo.T AS SELECT id, v, ssn FROM dbo.Base")
			p.pollBy(byComparison, "key: id", "redact: {ssn: drop}")
			p.sync()
			redefine("id, w, v, ssn")
			p.expect("T", "1|a|0")
			redefine("ssn AS social, id, w, v")
			p.sync()
			p.expect("T", "1|a|0")
			p.expectNoSecretInKafka()
		})
	}
}

func TestWhatACaptureInstanceLeftOutStaysOutOfPolls(t *testing.T) {
	t.Parallel()
	p := newSecretBase(t, "T", "")
	p.exec("EXEC sys.sp_cdc_enable_db",
		"EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'T', @role_name = NULL, @captured_column_list = N'id, v'")
	p.sync()
	p.pollBy(byComparison)
	p.sync()
	p.run(0, "resync", "dbo.T", "--reveal", "w")
	p.sync()
	p.expect("T", "1|a|0")
	p.expectNoSecretInKafka()
}

func TestATableThatWasSwappedOutIsNotPublishedUnderItsNewName(t *testing.T) {
	t.Parallel()
	p := newPolled(t, byComparison)
	p.exec("EXEC sp_rename 'dbo.T', 'Old'", "CREATE TABLE dbo.T ("+idAndValue+")", "INSERT dbo.T VALUES (7, 7)")
	p.producerStops("another table now has its name")
	p.run(0, "resync", "dbo.T")
	p.sync()
	p.expect("T", "7|7")
	if old := p.tableState("Old"); old != nil {
		t.Errorf("%s is published", old.Name)
	}
}

func TestAFilterDoesNotPassToAColumnThatTakesItsColumnsName(t *testing.T) {
	t.Parallel()
	p := newSecretBase(t, "T", "")
	p.exec("INSERT dbo.T (id, v, ssn, w) VALUES (2, 'b', '', 1)")
	p.pollBy(byComparison, "where: {w: 1}")
	p.sync()
	p.exec("EXEC sp_rename 'dbo.T.w', 'old', 'COLUMN'", "ALTER TABLE dbo.T ADD w int NOT NULL DEFAULT 1")
	p.producerRefuses("dbo.T.w", "renamed to old")
	p.pollBy(byComparison, "where: {old: 1}")
	p.sync()
	p.expectNoSecretInKafka()

	p.pollBy(byComparison, "where: {w: 1}")
	p.sync()
	if rows, err := p.rows("T"); err != nil || len(rows) != 2 {
		t.Errorf("by the new column: got %q and %v, want both rows", rows, err)
	}
}
