package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func TestAStopNamesEveryTableThatHasRowsButNoCheckpoint(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	for _, table := range []string{"a", "b"} {
		p.create(table, "id int PRIMARY KEY", "1")
		p.execAtDestination(table, "CREATE TABLE {table} (id INTEGER PRIMARY KEY)")
		p.execAtDestination(table, "INSERT INTO {table} VALUES (7)")
	}
	p.publish()
	p.run(3, "consume", "--once").expectMessage("`lsnflow consume --rebuild dbo.a --rebuild dbo.b`")
	p.run(3, "consume", "--once", "--rebuild", "dbo.a").expectMessage(
		"`lsnflow consume --rebuild dbo.b --rebuild dbo.a`", "`lsnflow consume --adopt --rebuild dbo.a`")
	p.run(0, "consume", "--once", "--rebuild", "dbo.b", "--rebuild", "dbo.a")
	p.run(0, "verify")
}

func TestARemedyKeepsTheFlagsThatHaveNotTakenEffect(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("a", "id int PRIMARY KEY", "1")
	p.create("b", "id int PRIMARY KEY", "1")
	p.sync()
	p.execAtDestination("a", "DROP TABLE {table}")
	file := filepath.Join(t.TempDir(), "tables.yml")
	p.must(os.WriteFile(file, []byte("tables: [{match: dbo.b, destination: {mode: soft_delete}}]"), 0o600))
	p.set("CONFIG=" + file)
	p.run(3, "consume", "--once", "--rebuild", "dbo.a*").expectMessage("`lsnflow consume --convert dbo.b --rebuild 'dbo.a*'`")
	p.run(3, "consume", "--once", "--convert", "dbo.b").expectMessage("`lsnflow consume --rebuild dbo.a --convert dbo.b`")
	p.run(0, "consume", "--once", "--rebuild", "dbo.a", "--convert", "dbo.b")
	p.run(0, "verify")
}
