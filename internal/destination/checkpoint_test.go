package destination_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

func TestCheckpointIsStoredWithTheRows(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		reader := db.open(destination.Config{})
		if got := reader.checkpoint(); !reflect.DeepEqual(got, destination.Checkpoint{}) {
			t.Fatalf("a new destination has checkpoint %+v", got)
		}
		reader.expectParked()
		w := db.claim(destination.Config{})
		if got := reader.checkpoint(); !reflect.DeepEqual(got, destination.Checkpoint{}) {
			t.Fatalf("a claimed destination has checkpoint %+v", got)
		}
		target := w.prepare(items())
		db.must(w.enrol(target, []destination.PartitionPosition{position(0, 0), position(1, 0)}, destination.RequireEmpty))

		moment := time.Date(2026, 3, 1, 2, 3, 4, 567, time.UTC)
		cut := destination.AppliedCut{TopicID: "c", NextOffset: 9, Epoch: 2, Number: 8, LSN: schema.LSN{3: 42, 9: 1}, SourceTime: moment, PublishedAt: moment.Add(time.Second), Consistent: true}
		moved := position(1, 5)
		moved.LSN, moved.SeenAt = cut.LSN, moment
		w.stage(target, put(1, "a"))
		db.expect("SELECT * FROM items")
		db.must(w.Commit(t.Context(), &cut, []destination.Advance{{PartitionPosition: moved}}))
		want := destination.Checkpoint{Cut: cut, Consistent: true, Positions: []destination.PartitionPosition{position(0, 0), moved}}
		if got := reader.checkpoint(); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
		db.expect("SELECT items.id, v, lsn FROM items, lsnflow_checkpoint", "1 a 0000002a:00000000:0001")

		for _, phase := range []destination.Phase{destination.Loading, destination.Behind, destination.Stopped, destination.Streaming} {
			moved.Phase = phase
			db.must(w.Commit(t.Context(), nil, []destination.Advance{{PartitionPosition: moved}}))
			if got := reader.checkpoint(); got.Cut != cut || got.Consistent != (phase == destination.Streaming || phase == destination.Stopped) {
				t.Errorf("with a partition %s, got %+v", phase, got)
			}
		}
		if got := db.claim(destination.Config{Pipeline: "other"}).checkpoint(); len(got.Positions) > 0 {
			t.Errorf("another pipeline has checkpoint %+v", got)
		}
		w.apply(target, put(2, "not fenced"))
	})
}

func TestAClaimFencesTheEarlierWorker(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		stale := db.claim(destination.Config{})
		target := stale.prepare(items())
		stale.stage(target, put(1, "stale"))
		w := db.claim(destination.Config{})
		db.expectError(stale.Commit(t.Context(), &destination.AppliedCut{Number: 1}, advance(0, 0, 1)), destination.ErrFenced)
		db.expectError(stale.enrol(target, nil, destination.Rebuild), destination.ErrFenced)
		if got := w.checkpoint(); !reflect.DeepEqual(got, destination.Checkpoint{}) {
			t.Errorf("the stale worker stored %+v", got)
		}
		w.apply(w.prepare(items()), put(2, "new"))
		db.expect("SELECT * FROM items", "2 new")
	})
}

func TestSharedWorkersAreFencedByPartition(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		alone := db.claim(destination.Config{})
		target := alone.prepare(items())
		db.must(alone.enrol(target, []destination.PartitionPosition{position(0, 0), position(1, 0)}, destination.RequireEmpty))
		alone.apply(target)

		a, b := db.claim(destination.Config{Shared: true}), db.claim(destination.Config{Shared: true})
		if got := a.checkpoint(); !got.Shared || got.Cut.Consistent || got.Consistent {
			t.Errorf("after a shared claim, got %+v", got)
		}
		db.expectError(alone.tryApply(target, put(9, "alone")), destination.ErrFenced)
		a.stage(a.prepare(items()), put(1, "a"))
		b.stage(b.prepare(items()), put(2, "b"))
		db.must(a.Commit(t.Context(), nil, advance(0, 0, 1)))
		db.must(b.Commit(t.Context(), nil, advance(1, 0, 1)))
		b.stage(b.prepare(items()), put(1, "stale"))
		db.expectError(b.Commit(t.Context(), nil, advance(0, 0, 1)), destination.ErrFenced)

		db.claim(destination.Config{})
		db.expectError(a.Commit(t.Context(), nil, advance(0, 1, 2)), destination.ErrFenced)
		db.expect("SELECT * FROM items", "1 a", "2 b")
	})
}

func TestWorkersMayStartAtOnce(t *testing.T) {
	inWholeDatabases(t, func(t *testing.T, db *database) {
		ids := make([]string, 4)
		var group errgroup.Group
		for i := range ids {
			w := db.open(destination.Config{Shared: true, Naming: destination.Naming{Template: destination.DefaultTemplate}})
			group.Go(func() (err error) {
				if ids[i], err = w.Init(t.Context()); err != nil {
					return err
				}
				if _, err := w.Claim(t.Context()); err != nil {
					return err
				}
				tables, err := w.Prepare(t.Context(), []*schema.Table{items(), table("other")}, nil)
				if err != nil {
					return err
				}
				return w.enrol(tables[0], []destination.PartitionPosition{position(0, 0)}, destination.RequireEmpty)
			})
		}
		db.must(group.Wait())
		for _, id := range ids {
			db.expect("SELECT id, version FROM lsnflow_checkpoint", fmt.Sprint(id, " 2"))
		}
	})
}

func TestEnrolment(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.exec("CREATE TABLE items (id int PRIMARY KEY, v varchar(20) NOT NULL)", "INSERT INTO items VALUES (1, 'old')")
		w := db.claim(destination.Config{ParkRejected: true})
		target := w.prepare(items())
		enrol := func(next int64, how destination.Enrolment) error {
			return w.enrol(target, []destination.PartitionPosition{position(0, next)}, how)
		}
		db.expectError(enrol(1, destination.RequireEmpty), fault.ErrNeedsPerson, "items", "consume --adopt", "--rebuild")
		db.must(enrol(2, destination.Adopt))
		db.must(enrol(3, destination.RequireEmpty))
		db.expect("SELECT v, next_offset FROM items, lsnflow_offsets", "old 2")

		w.apply(target, put(2, nil))
		w.expectParked("items 2")
		w.stage(target, put(3, "before"))
		db.must(enrol(4, destination.Rebuild))
		w.apply(target, put(4, "after"))
		w.expectParked()
		db.expect("SELECT v, next_offset FROM items, lsnflow_offsets", "after 4")
	})
}

func TestARebuildLeavesTheRowsOfOtherTablesAlone(t *testing.T) {
	for _, action := range []string{"CASCADE", "SET NULL", "SET DEFAULT"} {
		t.Run(action, func(t *testing.T) {
			onEveryDialect(t, func(t *testing.T, db *database) {
				db.exec("CREATE TABLE items (id int PRIMARY KEY, v varchar(20))")
				notes := "CREATE TABLE notes (id int, item int CONSTRAINT has_item REFERENCES items (id) ON DELETE " + action + ")"
				db.skipOnStandIn("has no referential actions")
				db.exec(notes)
				rebuild := func(next int64) (worker, error) {
					w := db.claim(destination.Config{})
					at := []destination.PartitionPosition{position(0, next)}
					return w, w.Enrol(t.Context(), map[*destination.Table][]destination.PartitionPosition{w.prepare(table("earlier")): at, w.prepare(items()): at}, destination.Rebuild)
				}
				w, err := rebuild(7) // nothing refers to an empty table
				db.must(err)
				w.apply(w.prepare(table("earlier")), put(1))
				w.apply(w.prepare(items()), put(1, "a"))
				db.exec("INSERT INTO notes VALUES (10, 1)")

				_, err = rebuild(0)
				db.expect("SELECT * FROM notes", "10 1")
				if db.server != sqlite.name { // whose connection runs no action
					db.expectError(err, fault.ErrNeedsPerson, "dbo.items", `"has_item"`, `"notes"`, "drop")
					db.expect("SELECT e.id, i.id, next_offset FROM earlier e, items i, lsnflow_offsets", "1 1 7", "1 1 7")
					db.exec("ALTER TABLE notes DROP CONSTRAINT has_item")
					_, err = rebuild(0)
				}
				db.must(err)
				db.expect("SELECT * FROM items")
				db.expect("SELECT * FROM notes", "10 1")
			})
		})
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		db.claim(destination.Config{})
		db.exec("UPDATE lsnflow_checkpoint SET format = 3")
		w := db.open(destination.Config{})
		_, err := w.Init(t.Context())
		db.expectError(err, fault.ErrNeedsPerson, "format 3", "upgrade")
		_, err = w.Checkpoint(t.Context())
		db.expectError(err, fault.ErrNeedsPerson, "format 3")
	})
}
