package destination_test

import (
	"testing"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// tryStart prepares and enrols a table as a consumer does.
func (w worker) tryStart(source *schema.Table, intent destination.Intent) (*destination.Table, error) {
	ctx := w.db.Context()
	tables, err := w.Prepare(ctx, []*schema.Table{source}, map[schema.TableName]destination.Intent{source.Name: intent})
	if err != nil {
		return nil, err
	}
	return tables[0], w.enrol(tables[0], []destination.PartitionPosition{position(0, 0)}, intent.Enrolment)
}

func (w worker) start(source *schema.Table, how destination.Enrolment) *destination.Table {
	w.db.Helper()
	target, err := w.tryStart(source, destination.Intent{Enrolment: how})
	w.db.must(err)
	return target
}

func (w worker) expectConsistent(want bool) {
	w.db.Helper()
	if got := w.checkpoint(); got.Consistent != want {
		w.db.Fatalf("consistent is %v in %+v", !want, got)
	}
}

func TestACountOfDeletesIsUnknownOnceAnOlderWorkerHasMovedOn(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		w := db.claim(destination.Config{})
		w.start(items(), destination.RequireEmpty)
		for _, deletes := range []int64{-1, 0, 7} {
			moved := advance(0, 0, 9)
			moved[0].Deletes = deletes
			db.must(w.Commit(t.Context(), nil, moved))
			if got := w.checkpoint().Positions[0].Deletes; got != deletes {
				t.Errorf("stored %d, and read %d", deletes, got)
			}
		}
		db.exec("UPDATE lsnflow_offsets SET next_offset = 12")
		if got := w.checkpoint().Positions[0].Deletes; got != -1 {
			t.Errorf("got %d deletes, want unknown", got)
		}
	})
}

func TestAnUnprovenTableIsNotConsistentUntilItIsProved(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.exec("CREATE TABLE items (id int PRIMARY KEY, v varchar(20))", "INSERT INTO items VALUES (1, 'old')")
		name := items().Name
		w, verifier := db.claim(destination.Config{}), db.open(destination.Config{})
		prove := func(breakID string, since destination.Checkpoint, want bool) {
			t.Helper()
			proved, err := verifier.Prove(t.Context(), name, breakID, since)
			db.must(err)
			if proved != want {
				t.Fatalf("Prove gave %v", proved)
			}
			w.expectConsistent(want)
		}
		set := func(proof destination.Proof) {
			t.Helper()
			db.must(w.SetProofs(t.Context(), map[schema.TableName]destination.Proof{name: proof}))
			if got := w.checkpoint().Proofs[name]; got != proof {
				t.Fatalf("stored %+v, and read %+v", proof, got)
			}
		}
		target := w.start(items(), destination.Adopt)
		w.apply(target)
		w.expectConsistent(false)
		prove("", verifier.checkpoint(), true)

		set(destination.Proof{Break: "b", Unproven: true, SweepDue: true, Cause: "a gap"})
		prove("b", verifier.checkpoint(), false)
		target.FirstProof = destination.Proof{Break: "b", Unproven: true}
		set(target.FirstProof)
		before := verifier.checkpoint()
		prove("a", before, false)
		db.must(w.enrol(target, []destination.PartitionPosition{position(0, 0)}, destination.Rebuild))
		prove("b", before, false)
		prove("b", verifier.checkpoint(), true)

		set(destination.Proof{Unproven: true})
		stopped := advance(0, 0, 0)
		stopped[0].Phase = destination.Stopped
		db.must(w.Commit(t.Context(), nil, stopped))
		w.expectConsistent(false) // as no table is left
		other := advance(0, 0, 0)
		other[0].Table.Name = "other"
		db.must(w.Commit(t.Context(), nil, other))
		w.expectConsistent(true)

		db.must(w.Distrust(t.Context()))
		set(destination.Proof{})
		w.expectConsistent(false)
		w.apply(target)
		w.expectConsistent(true)
	})
}

func TestASweepDeletesWhatIsNotListed(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.exec("CREATE TABLE items (id smallint, k varchar(9), v varchar(3), UNIQUE (id, k))")
		source := table("items", column("k", textType), column("v", textType))
		source.Key = []int{0, 1}
		if db.server == sqlserver.name {
			db.exec("DROP TABLE items", "CREATE TABLE items (id smallint, k nvarchar(9) COLLATE Latin1_General_BIN2, v varchar(3), UNIQUE (id, k))")
		}
		w := db.claim(destination.Config{ParkRejected: true})
		target := w.start(source, destination.RequireEmpty)
		w.stage(target, put(1, "a", "x"), put(1, "b", "x"), put(2, nil, "x"), put(3, nil, "x"), put(4, "a", "long"), put(5, "a", "long"), put(70000, "a", "x"))
		db.must(w.Commit(t.Context(), &destination.AppliedCut{Consistent: true}, advance(0, 0, 7)))
		keys := []schema.Row{put(1, "a").Row, put(1, "a").Row, put(2, nil).Row, put(4, "a").Row, put(70000, "a").Row}
		want, unlisted := []string{"1 a", "2 NULL"}, int64(2)
		parked := []string{"items 4 a", "items 70000 a"}
		if db.server == sqlite.name { // whose columns hold anything
			want, parked, unlisted = append(want, "4 a", "70000 a"), nil, 3
		}

		db.must(target.ListKeys(t.Context(), keys))
		if count, err := target.CountUnlisted(t.Context(), []int64{7}); count != unlisted || err != nil {
			t.Fatalf("counted %d rows, with error %v", count, err)
		}
		db.must(target.ListKeys(t.Context(), keys[:2]))
		_, err := target.Sweep(t.Context(), []int64{6}, destination.Proof{})
		db.expectError(err, destination.ErrMoved)
		db.must(target.ListKeys(t.Context(), keys[2:]))
		if count, err := target.Sweep(t.Context(), []int64{7}, destination.Proof{Break: "b"}); count != unlisted || err != nil {
			t.Fatalf("swept %d rows, with error %v", count, err)
		}
		db.expect("SELECT id, k FROM items", want...)
		db.expect("SELECT break_id FROM lsnflow_proofs", "b")
		w.expectParked(parked...)

		_, err = target.Sweep(t.Context(), []int64{7}, destination.Proof{})
		db.must(err)
		db.expect("SELECT * FROM items")
		w.expectConsistent(true)
	})
}

func TestAWithheldColumnIsKeptAndEmptied(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.exec("CREATE TABLE theirs (id int PRIMARY KEY, v varchar(20), own int DEFAULT 5)", "CREATE TABLE demanding (id int PRIMARY KEY, v varchar(20) NOT NULL)")
		withhold := func(name string) error {
			_, err := db.claim(destination.Config{}).tryStart(table(name), destination.Intent{Withheld: []string{"V", "own"}})
			return err
		}
		reveal := func(name string) {
			w := db.claim(destination.Config{})
			w.apply(w.start(table(name, column("v", textType)), destination.RequireEmpty), put(1, "secret"))
		}
		for _, name := range []string{"ours", "theirs", "ours"} {
			reveal(name)
			intents := map[schema.TableName]destination.Intent{table(name).Name: {Withheld: []string{"v"}}}
			if plan, err := db.open(destination.Config{}).Plan(t.Context(), []*schema.Table{table(name)}, intents); err != nil || len(plan.Statements) > 0 {
				t.Fatalf("planned %+v, with error %v", plan, err)
			}
			db.must(withhold(name))
			db.expect("SELECT id, v FROM "+name, "1 NULL")
		}
		db.expect("SELECT own FROM theirs", "5")

		// The column leaves the definition first, and is withheld later. It is emptied once.
		reveal("theirs")
		db.claim(destination.Config{}).prepare(table("theirs"))
		db.must(withhold("theirs"))
		db.expect("SELECT v FROM theirs", "NULL")
		db.exec("UPDATE theirs SET v = 'mine'")
		db.must(withhold("theirs"))
		db.expect("SELECT v FROM theirs", "mine")

		reveal("demanding")
		db.expectError(withhold("demanding"), fault.ErrNeedsPerson, `"v"`, "withheld", "drop it")
		db.exec("ALTER TABLE demanding DROP COLUMN v")
		db.must(withhold("demanding"))
	})
}

func TestWithholdingAColumnFencesTheWorkersThatStillWriteIt(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		stale, w := db.claim(destination.Config{Shared: true}), db.claim(destination.Config{Shared: true})
		old := stale.start(items(), destination.RequireEmpty)
		target, err := w.tryStart(table("items"), destination.Intent{Withheld: []string{"v"}})
		db.must(err)
		db.expectError(stale.tryApply(old, put(1, "secret")), destination.ErrFenced)
		w.apply(target, put(1))
		db.expect("SELECT * FROM items", "1 NULL")
	})
}
