package destination_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

// openHistory gives items the mode history, in a table of the given name and a pipeline of its own.
func (db *database) openHistory(name string) (worker, *destination.Table) {
	cfg := db.withOptions("mode: history")
	cfg.Pipeline, cfg.Naming.Template = name, name+"_{table}"
	w := db.claim(cfg)
	target := w.prepare(items())
	db.must(w.enrol(target, []destination.PartitionPosition{position(0, 0)}, destination.RequireEmpty))
	return w, target
}

// stamped makes a change the event at an offset, in a source commit of its own.
func stamped(change destination.Change, offset, second int) destination.Change {
	change.Offset = int64(offset)
	change.Stamp = &destination.Stamp{Op: schema.OpUpdate, At: placed.Add(time.Duration(second) * time.Second), LSN: schema.LSN{8: byte(offset >> 8), 9: byte(offset)}}
	return change
}

// expectSameVersions compares the tables of two openHistory, in each version's value, start and end, and in some further columns.
func (db *database) expectSameVersions(first, second string, further ...string) {
	db.Helper()
	var same string
	for _, name := range append(further, "v", "_valid_from", "_valid_to", "_from_lsn", "_to_lsn", "_from_read", "_to_read") {
		same += fmt.Sprintf(` AND (a."%[1]s" = b."%[1]s" OR a."%[1]s" IS NULL AND b."%[1]s" IS NULL)`, name)
	}
	const lacking = `SELECT a.id, a."_version" FROM %s_items a WHERE NOT EXISTS (SELECT 1 FROM %s_items b WHERE a.id = b.id AND a."_version" = b."_version"%s)`
	db.expect(fmt.Sprintf(lacking, first, second, same))
	db.expect(fmt.Sprintf(lacking, second, first, same))
}

func TestLoneEventsMakeTheHistoryThatChainsDo(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		lone, loneTable := db.openHistory("lone")
		chained, chainedTable := db.openHistory("chained")
		chainedTable.ChainEveryKey()
		random := rand.New(rand.NewPCG(1, 2))
		offset := 0
		for commit := range 16 {
			var changes []destination.Change
			for i := range 10 {
				id := i
				if commit%2 == 1 {
					id = random.IntN(12)
				}
				change := []destination.Change{put(id, "a"), put(id, "b"), put(id, nil), del(id, nil)}[random.IntN(4)]
				offset++
				change = stamped(change, offset, offset-random.IntN(40)) // the clock may go back
				change.Stamp.Read = random.IntN(4) == 0
				changes = append(changes, change)
			}
			lone.apply(loneTable, changes...)
			db.must(chained.Commit(t.Context(), nil, nil, destination.Batch{Table: chainedTable, Changes: changes}))
		}
		db.expect(`SELECT 1 WHERE EXISTS (SELECT 1 FROM lone_items WHERE "_version" > 4)`, "1")
		db.expectSameVersions("lone", "chained", "_seq")
	})
}

func TestAHistoryIsTheSameWhereverItsSourceCommitsAreCut(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		whole, wholeTable := db.openHistory("whole")
		cut, cutTable := db.openHistory("cut")
		random := rand.New(rand.NewPCG(3, 4))
		var all []destination.Change
		var unread [2][]destination.Change // by partition
		for offset := 1; offset <= 240; offset++ {
			id, commit := random.IntN(6), offset/12
			change := stamped([]destination.Change{put(id, "a"), put(id, "b"), put(id, "c"), del(id, nil)}[random.IntN(4)], offset, commit)
			change.Partition, change.Stamp.LSN = int32(id%2), schema.LSN{8: 1, 9: byte(commit)}
			all = append(all, change)
			unread[change.Partition] = append(unread[change.Partition], change)
		}
		whole.apply(wholeTable, all...)
		for len(unread[0])+len(unread[1]) > 0 {
			var piece []destination.Change
			for partition, changes := range unread {
				count := min(random.IntN(9), len(changes))
				piece, unread[partition] = append(piece, changes[:count]...), changes[count:]
			}
			db.must(cut.Commit(t.Context(), nil, nil, destination.Batch{Table: cutTable, Changes: piece}))
		}
		db.expect(`SELECT 1 WHERE EXISTS (SELECT 1 FROM whole_items WHERE "_version" > 4)`, "1")
		db.expectSameVersions("whole", "cut")
	})
}

func TestPostgresLoadsFirstVersionsOnlyAboveTheHighestKey(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	direct, _ := db.openHistory("direct")
	staged, stagedTable := db.openHistory("staged")
	db.exec("ALTER TABLE direct_items ADD how text DEFAULT left(current_query(), 4)")
	db.must(direct.Close())
	direct, directTable := db.openHistory("direct")
	offset := 0
	apply := func(changes ...destination.Change) {
		for i := range changes {
			offset++
			changes[i] = stamped(changes[i], offset, offset)
			changes[i].Stamp.Read = i%2 == 1
		}
		direct.apply(directTable, changes...)
		staged.stage(stagedTable, changes...)
		staged.apply(stagedTable)
		db.expectSameVersions("direct", "staged", "_seq")
	}
	apply(newRows(1, "first")...)
	db.expect("SELECT how, COUNT(*) FROM direct_items GROUP BY how", "COPY 500")

	apply(put(500, "second"), del(500, nil))
	db.exec("DELETE FROM direct_items WHERE id = 500 AND _version = 1", "DELETE FROM staged_items WHERE id = 500 AND _version = 1")
	apply(newRows(500, "again")...)
	db.expect("SELECT _version, v FROM direct_items WHERE id = 500", "2 second", "3 again")
}
