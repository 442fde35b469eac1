package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/schema"
)

// family has each kind of action: through three levels, into the table itself, by text in another case, and into a key.
var family = []string{
	"CREATE TABLE P (id int PRIMARY KEY, code varchar(9) UNIQUE)",
	"CREATE TABLE C (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES P (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE G (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES C (id) ON DELETE CASCADE)",
	"CREATE TABLE N (id int PRIMARY KEY, p varchar(9), FOREIGN KEY (p) REFERENCES P (code) ON DELETE SET NULL ON UPDATE CASCADE)",
	"CREATE TABLE T (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES T (id) ON DELETE CASCADE)",
	"CREATE TABLE K (id int, p int, PRIMARY KEY (p, id), FOREIGN KEY (p) REFERENCES P (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"INSERT P VALUES (1, 'a'), (2, 'b'), (3, 'e'), (4, 'd')",
	"INSERT C VALUES (1, 1), (2, 1), (3, 2), (4, 3), (5, 4)",
	"INSERT G VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)",
	"INSERT N VALUES (1, 'A'), (2, 'b'), (3, 'é'), (4, 'd')",
	"INSERT T VALUES (1, 1), (2, 1), (3, 2), (4, 3), (5, NULL)",
	"INSERT K VALUES (1, 1), (1, 2), (1, 4)",
}

func (p mysqlPipeline) expectChildren(tables ...string) {
	p.t.Helper()
	for _, table := range tables {
		p.expect(table, p.sourceRows(table, "id", "p")...)
	}
}

func TestCascadesAreRepairedBeforeACutIsConsistent(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec(family...)
		before, _ := p.sync()
		p.exec("DELETE FROM G WHERE id = 2", "DELETE FROM P WHERE id = 1", "DELETE FROM T WHERE id = 1")
		p.run(1, "verify") // it cannot judge what is yet to be repaired
		after, _ := p.sync()
		p.expectChildren("C", "G", "N", "T", "K")
		if after.Deletes != 1+1+4+2+1+1 || after.Loaded != 1 {
			t.Errorf("got %+v, want each cascaded row once", after)
		}
		grandchild, waited := schema.TableName{Schema: p.Name, Name: "G"}, false
		for _, cut := range p.cutsAfter(before.Cut) {
			waited = waited || slices.Contains(cut.Loading, grandchild)
			for _, end := range cut.Offsets {
				if strings.HasSuffix(end.Topic, ".C") && !slices.Contains(cut.Loading, grandchild) {
					t.Errorf("cut %d vouches for G before its parents' repair has led to it", cut.Number)
				}
			}
		}
		if !waited || !p.storedCheckpoint().Consistent {
			t.Errorf("G was held: %t, and the destination ends as %+v", waited, p.storedCheckpoint().Cut)
		}

		p.exec("UPDATE P SET id = 7, code = 'x' WHERE id = 2", "UPDATE P SET id = 8 WHERE id = 7", "DELETE FROM P WHERE code = 'e'")
		p.sync()
		p.expectChildren("C", "G", "N", "K")
		p.run(0, "verify")
	})
}

func TestCascadesAreFollowedThroughWhatIsNotPublished(t *testing.T) {
	for name, settings := range map[string]struct {
		excluded string
		entries  []string
	}{
		"tables":           {"DB.P,DB.C", []string{"{match: DB.G, capture: binlog}"}},
		"rows and columns": {"DB.T", []string{"{match: DB.C, where: {id: 5}}", "{match: DB.N, redact: {p: 'last:1'}}"}},
	} {
		t.Run(name, func(t *testing.T) {
			fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
				p.exec(family...)
				p.set("EXCLUDE_TABLES=" + strings.ReplaceAll(settings.excluded, "DB", p.Name))
				p.capture(slices.Clone(settings.entries)...)
				p.sync()
				p.exec("DELETE FROM P WHERE id IN (1, 4)")
				p.sync()
				p.expectChildren("G", "K")
				p.run(0, "verify")
			})
		})
	}
}

func TestRandomCascadesAcrossRestartsLeaveTheChildrenEqual(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		p.exec(family...)
		p.set("LOAD_CHUNK_ROWS=2", "CUT_EVENTS=3", "TOPIC_PARTITIONS=2")
		r := rand.New(rand.NewPCG(14, 3))
		statements := []string{
			"INSERT IGNORE P VALUES (%[1]d, 'c%[2]d')", "INSERT IGNORE C VALUES (%d, %d)", "INSERT IGNORE G VALUES (%d, %d)", "INSERT IGNORE N VALUES (%d, 'C%d')",
			"UPDATE IGNORE C SET p = %d WHERE id = %d", "UPDATE IGNORE P SET code = 'c%d' WHERE id = %d", "REPLACE P VALUES (%d, 'c%d')",
			"INSERT IGNORE C VALUES (%d, %d)", "INSERT IGNORE G VALUES (%d, %d)",
		}
		for range 4 {
			stop := p.startProducer()
			for range 150 {
				p.exec(fmt.Sprintf(statements[r.IntN(len(statements))], r.IntN(8), r.IntN(8)))
			}
			p.exec("INSERT T SELECT MAX(id) + 1, NULL FROM T")
			p.awaitRecords("T", len(p.sourceRows("T", "id")))
			stop()
		}
		p.sync()
		p.expectChildren("C", "G", "N", "K")
	})
}

func TestACascadeIsFoundThoughItsValuesDiffer(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		const text = "varchar(9) COLLATE utf8mb4_lithuanian_ci"
		p.exec("CREATE TABLE P (id int PRIMARY KEY, other int, code "+text+" UNIQUE)", "INSERT P VALUES (1, 7, 'y'), (2, 8, 'b'), (3, 9, 'c')",
			"CREATE TABLE N (id int PRIMARY KEY, p "+text+", FOREIGN KEY (p) REFERENCES P (code) ON DELETE CASCADE)", "INSERT N VALUES (1, 'i'), (3, 'c')",
			"CREATE TABLE C (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES P (id) ON DELETE CASCADE)", "INSERT C VALUES (2, 2), (3, 3)")
		p.set("EXCLUDE_TABLES=" + p.Name + ".P")
		p.sync()
		p.exec("DELETE FROM P WHERE id IN (1, 2)", "ALTER TABLE P RENAME COLUMN id TO was", "ALTER TABLE P RENAME COLUMN other TO id", "ALTER TABLE P RENAME COLUMN was TO other")
		p.sync()
		p.expect("N", "3|c")
		p.expect("C", "3|3")
	})
}
